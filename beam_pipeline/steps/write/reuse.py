"""Fetch stored images from old shards, checking each record on the way."""

import gzip
import os
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Generator
from contextlib import ExitStack, suppress
from typing import IO

from msgspec import Struct

from beam_pipeline import storage
from beam_pipeline.errors import StorageError
from beam_pipeline.model.entry import Entry
from beam_pipeline.model.geometry import Shape, Size
from beam_pipeline.model.recipe import Encoded
from beam_pipeline.model.rows import OldFile
from beam_pipeline.steps.packing import batches
from beam_pipeline.tfrecord.framing import last_crc, payload_of


class StoredRecord(Struct, gc=False):
    file: OldFile
    entry: Entry


_Address = tuple[int, int]  # a shard of the baseline, and an offset in it

_WINDOW_BYTES = 16 << 20
_LOCAL_WINDOW_BYTES = 1 << 20  # stays in the CPU's cache
_GAP_BYTES = 256 << 10  # reading across a gap this small is cheaper than another request


def _address(old: StoredRecord) -> _Address:
    return old.file.number, old.entry.offset


def stored_images(wanted: list[StoredRecord]) -> Generator[Encoded | None, None, None]:
    """Yield each image in order, or None where its record is damaged or gone."""
    paths = {old.file.number: old.file.path for old in wanted}
    gzipped = {number for number, path in paths.items() if path.endswith(".gz")}
    place = next(iter(paths.values()), "")
    window_bytes = _WINDOW_BYTES if storage.is_remote(place) else _LOCAL_WINDOW_BYTES
    try:
        with ExitStack() as stack:
            spool, spooled = None, {}
            if gzipped:
                spool = stack.enter_context(tempfile.TemporaryFile())
                spooled = _unpack([old for old in wanted if old.file.number in gzipped], spool)
            for window in batches(wanted, lambda old: old.entry.length, window_bytes):
                runs = _runs([old for old in window if old.file.number not in gzipped])
                images: dict[_Address, Encoded | None] = {}
                for found in storage.in_parallel(place, _fetch, runs):
                    images.update(found)
                for old in window:
                    if spool and _address(old) in spooled:
                        yield _image(os.pread(spool.fileno(), old.entry.length, spooled[_address(old)]), old.entry)
                    else:
                        yield images.get(_address(old))
    except OSError as error:
        raise StorageError(f"cannot copy records from {place}: {error}") from error


def _image(record: bytes | memoryview, entry: Entry) -> Encoded | None:
    # Comparing with the index also catches a sound record that is not the one we want.
    if last_crc(record) != entry.crc or (payload := payload_of(record)) is None:
        return None
    return Encoded(
        data=memoryview(payload)[len(payload) - entry.image_length :],
        shape=Shape(entry.height, entry.width, entry.channels),
        format=entry.format,
        content=entry.content,
        source_format=entry.source_format,
        source_size=Size(entry.source_width, entry.source_height),
        facts=entry.facts,
        payload=payload,
        framed=record,
    )


def _runs(window: list[StoredRecord]) -> list[list[StoredRecord]]:
    """Neighbours in an old shard mostly stay neighbours, so one read brings many records."""
    runs: list[list[StoredRecord]] = []
    last_shard = last_end = -1
    for old in sorted(window, key=_address):
        if old.file.number != last_shard or old.entry.offset - last_end > min(_GAP_BYTES, 4 * old.entry.length):
            runs.append([])
        runs[-1].append(old)
        last_shard, last_end = old.file.number, old.entry.end
    return runs


def _fetch(run: list[StoredRecord]) -> dict[_Address, Encoded | None]:
    first, last = run[0], run[-1]
    path, start = first.file.path, first.entry.offset
    try:
        data = memoryview(storage.at(path).read(path, start, last.entry.end - start))
    except FileNotFoundError:
        return {}
    return {_address(old): _image(data[old.entry.offset - start : old.entry.end - start], old.entry) for old in run}


def _unpack(wanted: list[StoredRecord], spool: IO[bytes]) -> dict[_Address, int]:
    """Gzip can only be read in sequence, so pass through each old shard once and set the wanted records aside."""
    by_shard: dict[OldFile, dict[int, int]] = defaultdict(dict)
    for old in wanted:
        by_shard[old.file][old.entry.offset] = old.entry.length
    places = {}
    for shard, lengths in by_shard.items():
        number, path = shard.number, shard.path
        if shard.bytes > _WINDOW_BYTES and len(lengths) * 64 < shard.records:
            continue  # decoding these few again is quicker than unpacking all the others
        with (
            suppress(FileNotFoundError, EOFError, gzip.BadGzipFile, zlib.error),
            storage.at(path).open(path) as file,
            gzip.GzipFile(fileobj=file) as stream,
        ):
            for offset in sorted(lengths):
                stream.seek(offset)
                record = stream.read(lengths[offset])
                places[number, offset] = spool.tell()
                spool.write(record)
    spool.flush()
    return places
