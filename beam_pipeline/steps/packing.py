"""How values cross a shuffle, or pass between processes: in batches, pickled and compressed."""

import pickle
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import zstandard

from beam_pipeline.model.table import Integers, Table, places_by_number

_T = TypeVar("_T")
_SMALL_BYTES = 8 << 10  # about 200 rows

Packed = tuple[str, bytes]  # a key, and a frozen list of the items that go to it


class Group(NamedTuple):
    """All that a shuffle has brought to one key."""

    key: str
    batches: list[bytes]

    def items(self) -> list[Any]:
        return [item for batch in self.batches for item in thawed(batch)]

    def is_small(self) -> bool:
        return sum(map(len, self.batches)) < _SMALL_BYTES


class _Zstd(threading.local):
    """Setting these up costs more than a small batch, and threads cannot share them."""

    def __init__(self) -> None:
        self.compressor, self.decompressor = zstandard.ZstdCompressor(1), zstandard.ZstdDecompressor()


_zstd = _Zstd()


def frozen(value: object) -> bytes:
    """The local runner holds every row in memory. Rows are much alike, so they shrink to a fraction."""
    return _zstd.compressor.compress(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))


def thawed(data: bytes) -> Any:
    return pickle.loads(_zstd.decompressor.decompress(data))


def is_small(data: bytes) -> bool:
    return len(data) < _SMALL_BYTES


def pack(key: Hashable, items: list[_T]) -> Packed:
    """A shuffle costs a tenth as much for batches as for single items."""
    return str(key), frozen(items)


def pack_items(keyed_items: Iterable[tuple[Hashable, object]]) -> list[Packed]:
    by_key: dict[Hashable, list[object]] = defaultdict(list)
    for key, item in keyed_items:
        by_key[key].append(item)
    return [pack(key, items) for key, items in by_key.items()]


def pack_table(table: Table, numbers: Integers) -> Iterator[Packed]:
    """Each row goes to the key that its number gives."""
    return (pack(number, [table.take(places)]) for number, places in places_by_number(numbers))


def of_kind(items: Iterable[object], kind: type[_T]) -> list[_T]:
    return [item for item in items if isinstance(item, kind)]


def batches(
    items: Iterable[_T], size_of: Callable[[_T], int], most_bytes: int, most_items: int | None = None
) -> Iterator[list[_T]]:
    """Each ends with the item that takes it to either limit."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= most_bytes or len(batch) == most_items:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
