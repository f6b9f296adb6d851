"""The rows from which a list's reading is decided."""

import heapq
import itertools
import math
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

SAMPLE_ROWS = 1000
_TITLE_ROWS = 40
_SAMPLE_CHARACTERS = 4 << 20
_SCANNED_ROWS = 1_000_000
_SCANNED_CHARACTERS = 64 << 20
_T = TypeVar("_T")


def first_rows(rows: Iterable[_T]) -> list[_T]:
    sample, size = [], 0
    for row in rows:
        sample.append(row)
        size += len(str(row))
        if len(sample) >= SAMPLE_ROWS + _TITLE_ROWS or size > _SAMPLE_CHARACTERS:
            break
    return sample


@dataclass
class _Sampled(Generic[_T]):
    row: _T
    size: int
    count: int = 1


def sampled_rows(rows: Iterable[_T], text_of: Callable[[_T], str]) -> list[_T]:
    """The rows with the lowest hashes, in the order of those, so that shuffling a list changes nothing.

    A repeated row is repeated here in proportion, or one odd row among many equal ones would look common.
    """
    sampled: dict[int, _Sampled[_T]] = {}
    highest: list[int] = []  # the hashes in `sampled`, negated for the heap
    bound, held, scanned = math.inf, 0, 0
    for row in itertools.islice(rows, _SCANNED_ROWS):
        text = text_of(row)
        # The multiplication spreads CRCs of lines that differ only in a digit.
        code = zlib.crc32(text.encode(errors="surrogatepass")) * 0x9E3779B1 % 2**32
        if code in sampled:
            sampled[code].count += 1
        elif code < bound:
            sampled[code] = _Sampled(row, len(text))
            heapq.heappush(highest, -code)
            held += len(text)
            while len(sampled) > SAMPLE_ROWS or (held > _SAMPLE_CHARACTERS and len(sampled) > 1):
                bound = dropped = -heapq.heappop(highest)
                held -= sampled.pop(dropped).size
        scanned += len(text)
        if scanned > _SCANNED_CHARACTERS:
            break
    total = sum(item.count for item in sampled.values())
    share = min(1, SAMPLE_ROWS / max(1, total))
    return [item.row for _, item in sorted(sampled.items()) for _ in range(math.ceil(item.count * share))]
