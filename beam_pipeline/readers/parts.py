"""Divide a split among workers, each of which reads only its own records."""

from collections.abc import Sequence
from typing import NamedTuple

from beam_pipeline.dataset.manifest import Shard
from beam_pipeline.dataset.versions import Version
from beam_pipeline.errors import UsageError


class Stretch(NamedTuple):
    """Consecutive records of one shard."""

    shard: Shard
    first: int
    records: int
    offset: int  # of the first, before any compression


def part_of(version: Version, split: str | Sequence[str], index: int, count: int) -> list[Stretch]:
    """The parts are equal to within one record, since synchronous training waits for the slowest."""
    if not 0 <= index < count:
        raise UsageError(f"shard={index, count} must be (index, count), with 0 <= index < count")
    shards = version.shards_of(split)
    total = sum(shard.records for shard in shards)
    start, stop = total * index // count, total * (index + 1) // count
    stretches, before = [], 0
    for shard in shards:
        first, last = max(start - before, 0), min(stop - before, shard.records)
        before += shard.records
        if first < last:
            offset = 0
            if first:
                offset, _ = version.offsets(shard)[first]
            stretches.append(Stretch(shard, first, last - first, offset))
    return stretches


def record_bytes(version: Version, shard: Shard) -> int:
    """The mean size of a record in memory."""
    if shard.name.endswith(".gz"):
        return sum(length for _, length in version.offsets(shard)) // shard.records
    return shard.bytes // shard.records
