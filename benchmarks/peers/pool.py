"""A pool with OpenCV, each task writing a shard: pool.py LIST OUT SIZE PROCESSES area|linear"""

import multiprocessing
import sys
from pathlib import Path

import cv2
from records import record

source, out, size, processes = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
interpolation = {"area": cv2.INTER_AREA, "linear": cv2.INTER_LINEAR}[sys.argv[5]]
lines, shards = source.read_text().splitlines(), 8 * processes
cv2.setNumThreads(0)


def write_shard(number: int) -> None:
    with open(out / f"train-{number:05d}.tfrecord", "wb") as file:
        for line in lines[number::shards]:
            name, label = line.rsplit(None, 1)
            image = cv2.imread(f"{source.parent}/{name}", cv2.IMREAD_COLOR_RGB)
            pixels = cv2.resize(image, (size, size), interpolation=interpolation).tobytes()
            file.write(record(name, int(label), pixels, size, 3))


out.mkdir()
with multiprocessing.get_context("fork").Pool(processes) as pool:
    pool.map(write_shard, range(shards), 1)
