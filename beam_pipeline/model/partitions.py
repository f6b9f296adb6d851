"""A partition is the rows that are shuffled into shards together: a whole split, or one value of --shard-by in it."""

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
