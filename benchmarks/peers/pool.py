"""A pool without TensorFlow, each task writing a shard: pool.py LIST OUT SIZE CHANNELS PROCESSES WAY

WAY is `area` or `linear` for OpenCV with that filter, or `bare` for shardwright's own decoder, resizer and hashes.
"""

import hashlib
import multiprocessing
import struct
import sys
from pathlib import Path

import google_crc32c

from beam_pipeline.tfrecord.example import before_image, map_entry  # quicker than protobuf, to the peer's advantage

source, out, way = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[6]
size, channels, processes = map(int, sys.argv[3:6])
lines = source.read_text().splitlines()
shards = 8 * processes
sides = {"depth": channels, "height": size, "width": size}
fixed = b"".join(map_entry(name, ("int64", [side])) for name, side in sides.items())

if way == "bare":
    from beam_pipeline.images.convert import convert_file
    from beam_pipeline.model.spec import Spec

    recipe = Spec(size=size, channels=channels).recipe()

    def pixels_of(path: str) -> bytes:
        with open(path, "rb") as file:
            return convert_file(file.read(), recipe).data
else:
    import cv2

    cv2.setNumThreads(0)
    mode = cv2.IMREAD_COLOR_RGB if channels == 3 else cv2.IMREAD_GRAYSCALE
    interpolation = {"area": cv2.INTER_AREA, "linear": cv2.INTER_LINEAR}[way]

    def pixels_of(path: str) -> bytes:
        return cv2.resize(cv2.imread(path, mode), (size, size), interpolation=interpolation).tobytes()


def checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFF_FFFF)


def write_shard(number: int) -> None:
    digest = hashlib.sha256()
    with open(out / f"train-{number:05d}.tfrecord", "wb") as file:
        for line in lines[number::shards]:
            name, label = line.rsplit(None, 1)
            pixels = pixels_of(f"{source.parent}/{name}")
            features = fixed + map_entry("filename", ("bytes", [name])) + map_entry("label", ("int64", [int(label)]))
            payload = before_image(features, "image_raw", "bytes", len(pixels)) + pixels
            length = struct.pack("<Q", len(payload))
            file.write(record := b"".join((length, checksum(length), payload, checksum(payload))))
            if way == "bare":
                digest.update(record)


out.mkdir()
with multiprocessing.get_context("fork").Pool(processes) as pool:
    pool.map(write_shard, range(shards), 1)
