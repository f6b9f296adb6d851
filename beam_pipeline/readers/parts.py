"""Divide a split among workers, each of which reads only its own records."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from beam_pipeline.dataset.manifest import Shard
from beam_pipeline.dataset.versions import Version
from beam_pipeline.errors import UsageError


class ShardSlice(NamedTuple):
    """Consecutive records of one shard."""

    shard: Shard
    first: int
    records: int
    offset: int  # of the first, before any compression


def part_of(version: Version, split: str | Sequence[str], index: int, count: int) -> list[ShardSlice]:
    """The parts are equal to within one record, since synchronous training waits for the slowest."""
    if not 0 <= index < count:
        raise UsageError(f"shard={index, count} must be (index, count), with 0 <= index < count")
    shards = version.shards_of(split)
    share = _share_of_each if all(shard.partition and not shard.is_gzip for shard in shards) else _share_of_all
    slices = []
    for shard, taken in zip(shards, share(shards, index, count), strict=True):
        if taken:
            offset = 0
            if taken.start:
                offset, _ = version.offsets(shard)[taken.start]
            slices.append(ShardSlice(shard, taken.start, len(taken), offset))
    return slices


def _share_of_all(shards: list[Shard], index: int, count: int) -> Iterator[range]:
    """One run of records, so that a worker opens few shards."""
    total, before = sum(shard.records for shard in shards), 0
    start, stop = total * index // count, total * (index + 1) // count
    for shard in shards:
        yield range(max(start - before, 0), min(stop - before, shard.records))
        before += shard.records


def _share_of_each(shards: list[Shard], index: int, count: int) -> Iterator[range]:
    """A part of every shard, so that each worker sees every value of --shard-by. The odd records go round in turn."""
    before = 0
    for shard in shards:
        numbers = range(before, before + shard.records)
        sizes = [len(numbers[(worker - before) % count :: count]) for worker in range(index + 1)]
        yield range(sum(sizes[:index]), sum(sizes))
        before += shard.records


def in_pieces(version: Version, slices: list[ShardSlice], records: int) -> list[ShardSlice]:
    """Cut into slices of at most so many records."""
    pieces = []
    for whole in slices:
        offsets, stop = version.offsets(whole.shard), whole.first + whole.records
        for first in range(whole.first, stop, records):
            offset, _ = offsets[first]
            pieces.append(ShardSlice(whole.shard, first, min(records, stop - first), offset))
    return pieces


def record_bytes(version: Version, shard: Shard) -> int:
    """The mean size of a record in memory."""
    if shard.is_gzip:
        return sum(length for _, length in version.offsets(shard)) // shard.records
    return shard.bytes // shard.records
