"""Group what an export writes, so that memory stays bounded."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_T = TypeVar("_T")


def batches(items: Iterable[_T], size_of: Callable[[_T], int], most_items: int, most_bytes: int) -> Iterator[list[_T]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= most_bytes or len(batch) == most_items:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
