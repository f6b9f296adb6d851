"""A lot is the rows of one split that are shuffled into shards together: all of them, or one value of --shard-by."""

import bisect
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from beam_pipeline.model.features import Value

BY_SOURCE = "source"
BY_LABEL = "label"


class Lot(NamedTuple):
    split: str
    value: str = ""  # empty without --shard-by


class LotShard(Struct, frozen=True):
    """Which of a value's shards this is. That stays the same while other values come and go, and its name does not."""

    value: str
    number: int
    count: int


class Span(NamedTuple):
    """The shards of one lot."""

    value: str
    first: int  # among those of its split
    shards: int
    rows: int


class SplitShards:
    """The shards of one split, lot after lot."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._in_order = list(spans)
        self.spans = {span.value: span for span in self._in_order}

    def lot_shard(self, number: int) -> LotShard:
        span = self._in_order[bisect.bisect_right(self._in_order, number, key=lambda span: span.first) - 1]
        return LotShard(span.value, number - span.first, span.shards)

    def number_of(self, wanted: LotShard) -> int | None:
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
