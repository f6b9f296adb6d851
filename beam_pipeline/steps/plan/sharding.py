"""How many shards each partition gets, and which old shard may become which new one."""

import bisect
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from beam_pipeline.dataset.manifest import Shard
from beam_pipeline.dataset.names import number_of_shard, shard_name, split_of_shard
from beam_pipeline.dataset.spec import MAX_SHARDS
from beam_pipeline.errors import UsageError
from beam_pipeline.model import placement
from beam_pipeline.model.partitions import BY_SOURCE, Partition, PartitionShard
from beam_pipeline.steps.plan.survey import Block, Survey
from beam_pipeline.steps.run import Run
from beam_pipeline.wording import byte_size, counted

_MANY_SHARDS = 100
_TINY_ROWS, _TINY_BYTES = 100, 10_000_000  # a shard is tiny if it is under both


class Span(NamedTuple):
    """The shards of one partition."""

    first: int  # among those of its split
    shards: int
    rows: int


class Sharding:
    def __init__(self, survey: Survey, run: Run) -> None:
        self._spec = spec = run.spec
        self.spans: dict[Partition, Span] = {}
        taken = Counter[str]()
        for partition in _in_order(survey.partition_rows, run):
            rows = survey.partition_rows[partition]
            count = spec.shards or placement.default_shards(rows, survey.estimated_bytes[partition])
            self.spans[partition] = Span(taken[partition.split], count, rows)
            taken[partition.split] += count
        if max(taken.values(), default=0) > MAX_SHARDS:
            raise UsageError(
                f"--shard-by {spec.shard_by} would make {max(taken.values()):,} shards in one split, and the limit is "
                f"{MAX_SHARDS:,}; choose a column with fewer values, such as the day or the batch"
            )
        self._starts = [(split, span.first, value) for (split, value), span in self.spans.items()]  # in order
        self.counts = dict(taken)  # by split
        self.first_ranks = _first_ranks(survey.blocks)  # only without a shuffle
        self.warnings = self._too_many(survey) + self._too_small(survey)

    def name(self, split: str, number: int) -> str:
        return shard_name(split, number, self.counts[split], self._spec.compression)

    def names(self) -> list[str]:
        return [self.name(split, number) for split, count in self.counts.items() for number in range(count)]

    def partition_shard(self, name: str) -> PartitionShard | None:
        if self._spec.shard_by is None:
            return None
        split, number = split_of_shard(name), number_of_shard(name)
        after = bisect.bisect_right(self._starts, (split, number), key=lambda start: start[:2])
        _, first, value = self._starts[after - 1]
        return PartitionShard(value, number - first, self.spans[Partition(split, value)].shards)

    def successor(self, old: Shard) -> str | None:
        """The name of the shard that the same rows would go to now, if there is one."""
        if old.split not in self.counts:
            return None
        if old.partition and self._spec.shard_by is not None:
            span = self.spans.get(Partition(old.split, old.partition.value))
            if span and span.shards == old.partition.count:
                return self.name(old.split, span.first + old.partition.number)
            if self._spec.shard_by != BY_SOURCE:  # a source's value is its path, which changes if the project moves
                return None
        return old.name if self.name(old.split, number_of_shard(old.name)) == old.name else None

    def _too_many(self, survey: Survey) -> list[str]:
        """Empty shards in a small split beside a large one are normal."""
        rows, shards = max(survey.partition_rows.values(), default=0), self._spec.shards or 0
        if not 0 < rows < shards:
            return []
        return [
            f"--shards {shards} is more than the {counted(rows, 'row')} of the largest "
            f"{'value' if self._spec.shard_by else 'split'}. Empty shards are written too, and many take long; "
            "drop --shards to get a fitting number"
        ]

    def _too_small(self, survey: Survey) -> list[str]:
        shards = sum(self.counts.values())
        if self._spec.shard_by is None or shards < _MANY_SHARDS:
            return []
        rows, size = survey.partition_rows.total() // shards, survey.estimated_bytes.total() // shards
        if rows >= _TINY_ROWS or size >= _TINY_BYTES:
            return []
        return [
            f"--shard-by {self._spec.shard_by} makes {shards:,} shards of about {counted(rows, 'row')} and "
            f"{byte_size(size)} each, which are slow to write and to read; choose something with fewer values"
        ]


def _in_order(partitions: Mapping[Partition, int], run: Run) -> list[Partition]:
    """Sources as they were given, and values as they sort, with 9 before 10."""
    given = run.source_partitions if run.spec.shard_by == BY_SOURCE else ()
    places = {path: place for place, path in enumerate(given)}

    def order(partition: Partition) -> tuple[str, int, str, str]:
        padded = partition.value.zfill(20) if partition.value.isdecimal() else partition.value
        return partition.split, places.get(partition.value, 0), padded, partition.value

    return sorted(partitions, key=order)


def _first_ranks(blocks: Counter[Block]) -> dict[Block, int]:
    """How many rows of its partition come before each block."""
    ranks, before = {}, Counter[Partition]()
    for block in sorted(blocks):
        ranks[block] = before[block.partition]
        before[block.partition] += blocks[block]
    return ranks
