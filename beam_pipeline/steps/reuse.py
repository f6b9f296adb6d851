"""Fetch stored images from old shards, checking each record on the way."""

import gzip
import os
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from typing import IO

from beam_pipeline import storage
from beam_pipeline.dataset.index import Entry
from beam_pipeline.errors import StorageError
from beam_pipeline.model.recipe import Encoded
from beam_pipeline.steps.baseline import OldShard
from beam_pipeline.tfrecord.framing import payload_of

Wanted = tuple[int, Entry]  # a shard of the baseline, and a record in it

_WINDOW_BYTES = 16 << 20
_LOCAL_WINDOW_BYTES = 1 << 20  # stays in the CPU's cache
_GAP_BYTES = 256 << 10  # reading across a gap this small is cheaper than another request


def stored_images(wanted: list[Wanted], shards: list[OldShard]) -> Generator[Encoded | None, None, None]:
    """Yield each image in order, or None where its record is damaged or gone."""
    paths = {number: storage.join(shards[number].folder, shards[number].shard.name) for number in dict(wanted)}
    place = next(iter(paths.values()), "")
    try:
        with ExitStack() as stack:
            packed = [(number, entry) for number, entry in wanted if paths[number].endswith(".gz")]
            spool = stack.enter_context(tempfile.TemporaryFile()) if packed else None
            spooled = _unpack(packed, paths, shards, spool) if spool else {}
            for window in _windows(wanted, _WINDOW_BYTES if storage.is_remote(place) else _LOCAL_WINDOW_BYTES):
                runs = _runs([item for item in window if not paths[item[0]].endswith(".gz")])
                fetched = storage.in_parallel(place, lambda run: _fetch(paths[run[0][0]], run), runs)
                images = {key: image for found in fetched for key, image in found.items()}
                for number, entry in window:
                    if spool and (number, entry.offset) in spooled:
                        yield _image(os.pread(spool.fileno(), entry.length, spooled[number, entry.offset]), 0, entry)
                    else:
                        yield images.get((number, entry.offset))
    except OSError as error:
        raise StorageError(f"cannot copy records from {place}: {error}") from error


def _image(data: bytes, start: int, entry: Entry) -> Encoded | None:
    end = start + entry.length
    # Comparing with the index also catches a sound record that is not the one we want.
    payload = payload_of(data, start, end) if int.from_bytes(data[end - 4 : end], "little") == entry.crc else None
    if payload is None:
        return None
    stored = payload[len(payload) - entry.image_length :], entry.height, entry.width, entry.channels, entry.format
    return Encoded(*stored, entry.content, entry.source_format, entry.source_width, entry.source_height)


def _windows(wanted: list[Wanted], most: int) -> Iterator[list[Wanted]]:
    start = size = 0
    for end, (_, entry) in enumerate(wanted, 1):
        size += entry.length
        if size >= most or end == len(wanted):
            yield wanted[start:end]
            start, size = end, 0


def _runs(window: list[Wanted]) -> list[list[Wanted]]:
    """Neighbours in an old shard mostly stay neighbours, so one read brings many records."""
    runs: list[list[Wanted]] = []
    last_number = last_end = -1
    for number, entry in sorted(window, key=lambda item: (item[0], item[1].offset)):
        if number != last_number or entry.offset - last_end > min(_GAP_BYTES, 4 * entry.length):
            runs.append([])
        runs[-1].append((number, entry))
        last_number, last_end = number, entry.offset + entry.length
    return runs


def _fetch(path: str, run: list[Wanted]) -> dict[tuple[int, int], Encoded | None]:
    start, last = run[0][1].offset, run[-1][1]
    try:
        data = storage.at(path).read(path, start, last.offset + last.length - start)
    except FileNotFoundError:
        return {}
    return {(number, entry.offset): _image(data, entry.offset - start, entry) for number, entry in run}


def _unpack(
    wanted: list[Wanted], paths: dict[int, str], shards: list[OldShard], spool: IO[bytes]
) -> dict[tuple[int, int], int]:
    """Gzip can only be read in sequence, so pass through each old shard once and set the wanted records aside."""
    by_shard: dict[int, dict[int, int]] = defaultdict(dict)
    for number, entry in wanted:
        by_shard[number][entry.offset] = entry.length
    places = {}
    for number, lengths in by_shard.items():
        shard = shards[number].shard
        if shard.bytes > _WINDOW_BYTES and len(lengths) * 64 < shard.records:
            continue  # decoding these few again is quicker than unpacking all the others
        with (
            suppress(FileNotFoundError, EOFError, gzip.BadGzipFile, zlib.error),
            storage.at(paths[number]).open(paths[number]) as file,
            gzip.GzipFile(fileobj=file) as stream,
        ):
            for offset in sorted(lengths):
                stream.seek(offset)
                record = stream.read(lengths[offset])
                places[number, offset] = spool.tell()
                spool.write(record)
    spool.flush()
    return places
