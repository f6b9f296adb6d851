"""A partition is the rows that are shuffled into shards together: a whole split, or one value of --shard-by in it."""

import bisect
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from beam_pipeline.model.features import Value

BY_SOURCE = "source"
BY_LABEL = "label"


class Partition(NamedTuple):
    split: str
    value: str = ""  # empty without --shard-by


class PartitionShard(Struct, frozen=True):
    """Which of a value's shards this is. That stays the same while other values come and go, and its name does not."""

    value: str
    number: int
    count: int


class Span(NamedTuple):
    """The shards of one partition."""

    value: str
    first: int  # among those of its split
    shards: int
    rows: int


class SplitShards:
    """The shards of one split, partition after partition."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._in_order = list(spans)
        self.spans = {span.value: span for span in self._in_order}

    def partition_shard(self, number: int) -> PartitionShard:
        span = self._in_order[bisect.bisect_right(self._in_order, number, key=lambda span: span.first) - 1]
        return PartitionShard(span.value, number - span.first, span.shards)

    def number_of(self, wanted: PartitionShard) -> int | None:
        """None if the value is gone, or is now divided otherwise."""
        span = self.spans.get(wanted.value)
        if span is None or span.shards != wanted.count:
            return None
        return span.first + wanted.number


def names_column(shard_by: str, feature: str) -> bool:
    """In any letter case. A column without a header may be given by its number."""
    return feature.casefold() in (shard_by.casefold(), f"column_{shard_by}")


def value_text(value: Value) -> str:
    """7 and 7.0 are one batch."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)
