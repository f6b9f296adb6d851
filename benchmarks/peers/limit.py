"""The least that a build must do: limit.py LIST|IMAGES.npy OUT SIZE PROCESSES [unchanged]

It starts Beam, shuffles the rows, and gives each process whole shards. They and their indexes equal a build's.
It checks no input, handles no error and keeps no versions. With `unchanged`, it only looks at every file.
"""

import collections
import gzip
import hashlib
import multiprocessing
import os
import sys
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import csv
from records import record

from beam_pipeline.model.placement import RECORD_OVERHEAD, default_shards

SHUFFLES = 6  # as in a build's graph
COLUMNS = """key path row size stamp content label extras offset length crc image_length height width channels format
    source_format source_width source_height reason"""

source, out, size, processes = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
is_array, is_unchanged = source.suffix == ".npy", sys.argv[5:] == ["unchanged"]
channels = 1 if is_array else 3


def start_beam() -> None:
    import apache_beam as beam

    with beam.Pipeline("FnApiRunner") as pipeline:
        pairs = pipeline | beam.Create([("key", None)])
        for number in range(SHUFFLES):
            pairs |= f"Shuffle {number}" >> beam.GroupByKey()
            pairs |= f"Forget {number}" >> beam.MapTuple(lambda key, _: (key, None))


def read_rows() -> pa.Table:
    if not is_array:
        return csv.read_csv(source, csv.ReadOptions(column_names=["key", "label"]), csv.ParseOptions(delimiter=" "))
    labels, name = np.load(source.with_name(source.name.replace("images", "labels"))), source.name
    return pa.table(
        {"key": [f"{name}#{n}" for n in range(len(labels))], "label": labels, "row": np.arange(len(labels))}
    )


def ranks(keys: list[str]) -> bytes:
    return b"".join([hashlib.blake2b(f"0:{key}".encode(), digest_size=8, person=b"order").digest() for key in keys])


def shuffled(rows: pa.Table, pool) -> list[pa.Table]:
    """Into shards, as docs/format.md says."""
    pieces = (batch["key"].to_pylist() for batch in rows.to_batches(20_000))
    hashes = np.frombuffer(b"".join(pool.imap(ranks, pieces)), ">u8").astype(np.uint64)
    count = default_shards(len(rows), len(rows) * (size * size * channels + RECORD_OVERHEAD))
    shard_sizes = np.bincount(((hashes >> 32) * count >> 32).astype(int), minlength=count)
    return [rows.take(part) for part in np.split(hashes.argsort(), shard_sizes.cumsum()[:-1])]


def fingerprint(rows: pa.Table) -> bytes:
    columns = rows.to_pydict()
    columns["stamp"] = [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, columns["key"])]
    return hashlib.sha256(msgspec.json.encode(columns)).digest()


# These two yield each image's pixels, then its index columns from `path` to `content`, then its `source_` columns.


def from_array(rows: pa.Table):
    numbers, path, origin = rows["row"].to_numpy(), str(source), (f"array of {size}x{size}x1 uint8", size, size)
    length = source.stat().st_size
    for number, image in zip(numbers.tolist(), np.load(source, mmap_mode="r")[numbers], strict=True):
        pixels = image.tobytes()
        yield pixels, (path, number, length, 0, hashlib.sha256(pixels).hexdigest()[:32]), origin


def from_files(rows: pa.Table):
    import imagecodecs

    from beam_pipeline.dataset.spec import Spec
    from beam_pipeline.images.convert import convert_file

    recipe, folder = Spec(size=size).recipe(), str(source.parent)
    for key in rows["key"].to_pylist():
        length = os.stat(key).st_size
        file = os.open(key, os.O_RDONLY)
        data = os.read(file, length)
        os.fstat(file)  # a build must see whether it was changed meanwhile
        os.close(file)
        if key.endswith(".png"):  # these are sound, grey and of the right size
            pixels, origin = imagecodecs.spng_decode(data).repeat(3).tobytes(), ("PNG", size, size)
            content = hashlib.sha256(data).hexdigest()[:32]
        else:
            image = convert_file(data, recipe)
            pixels, origin, content = image.data, (image.source_format, *image.source_size), image.content
        yield pixels, (f"{folder}/{key}", -1, length, 0, content), origin


def write_shard(name: str, rows: pa.Table) -> tuple[bytes, pa.Array, collections.Counter]:
    keys, labels = rows["key"].to_pylist(), rows["label"].to_pylist()
    stored, digest, offset = (size * size * channels, size, size, channels, "RAW"), hashlib.sha256(), 0
    images, entries, places = from_array(rows) if is_array else from_files(rows), [], []
    with open(out / f"{name}.tfrecord", "wb", buffering=1 << 18) as file:
        for key, label, (pixels, identity, origin) in zip(keys, labels, images, strict=True):
            framed = record(key, label, pixels, size, channels)
            file.write(framed)
            digest.update(framed)
            length, crc = len(framed), int.from_bytes(framed[-4:], "little")
            entries.append((key, *identity, label, "", offset, length, crc, *stored, *origin, ""))
            places.append(f"{offset} {length}\n")
            offset += length
    index = msgspec.json.encode({"columns": COLUMNS.split(), "rows": entries})
    (out / f"{name}.idx").write_text("".join(places))
    (out / f"{name}.records.json.gz").write_bytes(gzip.compress(index, 1))
    return digest.digest(), pa.array([entry[5] for entry in entries], pa.string()), collections.Counter(labels)


out.mkdir(exist_ok=True)
os.chdir(source.parent)
with multiprocessing.get_context("fork").Pool(processes) as pool:
    start_beam()
    shards = shuffled(read_rows(), pool)
    if is_unchanged:
        print(len(pool.map(fingerprint, shards, 1)), "shards")
    else:
        tasks = [(f"train-{number:05d}-of-{len(shards):05d}", rows) for number, rows in enumerate(shards)]
        written = pool.starmap(write_shard, tasks, 1)
        print(len(pa.chunked_array([contents for _, contents, _ in written]).unique()), "distinct images")
