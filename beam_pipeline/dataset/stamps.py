"""Which state each source file was in when its content was last read, so that a rebuild need not read it again.

This is a cache beside the versions, with a file for each shard. Losing it costs only time.
"""

import zlib
from collections.abc import Iterable
from contextlib import suppress

import msgspec
from msgspec import Struct

from beam_pipeline import storage
from beam_pipeline.dataset.manifest import Shard
from beam_pipeline.dataset.names import STAMPS
from beam_pipeline.model.entry import Entry
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.rows import MaskStamp


class Stamps(Struct):
    images: list[int] = []  # one for each record
    masks: list[MaskStamp | None] = []  # the same, or none at all
    rejects: list[Entry] = []
    rejected_by: str = ""  # the release, settings and libraries whose verdicts those are


def _name(shard: Shard) -> str:
    """Under --shard-by, a shard keeps its stamps when it gets another number."""
    return fingerprint(shard.index_sha256.entries, shard.split, msgspec.to_builtins(shard.partition) or shard.name)


def read_stamps(out: str, shard: Shard) -> Stamps:
    with suppress(FileNotFoundError, zlib.error, msgspec.DecodeError):
        data = storage.at(out).read(storage.join(out, STAMPS, _name(shard)))
        return msgspec.msgpack.decode(zlib.decompress(data), type=Stamps)
    return Stamps()


def write_stamps(out: str, shard: Shard, stamps: Stamps) -> None:
    store, path = storage.at(out), storage.join(out, STAMPS, _name(shard))
    with suppress(UnicodeEncodeError):  # a reject's path has stray bytes
        if (data := zlib.compress(msgspec.msgpack.encode(stamps), 1)) != store.read_if_present(path):
            store.write_lightly(path, data)


def remove_other_stamps(out: str, shards: Iterable[Shard]) -> None:
    store, folder = storage.at(out), storage.join(out, STAMPS)
    stale = set(store.children(folder)) - set(map(_name, shards))
    storage.in_parallel(folder, store.delete, [storage.join(folder, name) for name in stale if name.isalnum()])
