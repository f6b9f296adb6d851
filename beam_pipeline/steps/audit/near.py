"""Find near copies without comparing, or listing, all pairs.

A hash is cut into 16 bands, and only records that agree in a whole band are compared. A record's search ends at its
first near copy, so thousands of copies of one image cost no more than as many other images.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.model.table import Integers, Places, places_by_number
from beam_pipeline.steps.audit.findings import NearCopies, Relation
from beam_pipeline.steps.audit.hashing import FREQUENCIES
from beam_pipeline.steps.audit.measure import TRAINING, UNLABELLED, Hashed
from beam_pipeline.steps.packing import Group, Packed, pack

MOST_DISTANCE = 31  # of 256 bits
_MIRROR = 0xAAAA_AAAA_AAAA_AAAA  # mirroring flips the signs of the odd horizontal frequencies
_RECORDS_PER_KEY = 200_000
_COMPARED_AT_ONCE = 1 << 18


def _band_values(hashed: Hashed, band: int) -> Integers:
    """The same for an image and for its mirror image."""
    values: Integers = hashed.hash.view("<u2")[band::FREQUENCIES].astype(np.int64)
    return np.minimum(values, values ^ (_MIRROR & 0xFFFF))


def by_band(hashed: Hashed, records: int) -> Iterator[Packed]:
    for band in range(FREQUENCIES):
        for part, places in places_by_number(_band_values(hashed, band) % (1 + records // _RECORDS_PER_KEY)):
            yield pack(part * FREQUENCIES + band, [hashed.take(places)])


def search_band(group: Group) -> list[NearCopies]:
    hashed, band = Hashed.joined(group.items()), int(group.key) % FREQUENCIES
    held_out, labelled = hashed.take(hashed.split != TRAINING), hashed.take(hashed.label != UNLABELLED)
    searches = (
        _search(Relation.TRAINING_LEAK, band, hashed, np.minimum(hashed.split, 0)),
        _search(Relation.HELD_OUT_LEAK, band, held_out, held_out.split),
        _search(Relation.CONFLICT, band, labelled, labelled.label),
        _search(Relation.DUPLICATE, band, hashed, hashed.split),
    )
    return [NearCopies.joined([found for search in searches for found in search])]


def _runs(*columns: Integers) -> tuple[Places, Places]:
    """For each row, the start and the length of the run of equal rows that it is in."""
    is_start = np.any([np.diff(column, prepend=column[:1] - 1) != 0 for column in columns], axis=0)
    starts = np.flatnonzero(is_start)
    lengths = np.diff(starts, append=len(is_start))
    return np.repeat(starts, lengths), np.repeat(lengths, lengths)


def _search(relation: Relation, band: int, hashed: Hashed, sides: Integers) -> Iterator[NearCopies]:
    """A duplicate is sought among the earlier records of one's own side, and any other copy on the other sides."""
    values = _band_values(hashed, band)
    order = np.lexsort((hashed.record, sides, values))
    records, words = hashed.record[order], hashed.hash[order].view(np.uint64).reshape(-1, 4)
    (bucket, bucket_size), (side, side_size) = _runs(values[order]), _runs(values[order], sides[order])
    # Each record has `count` candidates, which start at `first` and wrap around in its bucket.
    first, count = side + side_size, bucket_size - side_size
    if relation is Relation.DUPLICATE:
        first, count = side, np.arange(len(order)) - side
    seekers, tried = np.flatnonzero(count), 0
    while len(seekers):
        width = max(1, min(tried, _COMPARED_AT_ONCE // len(seekers)))
        column = seekers[:, None]
        steps = np.minimum(tried + np.arange(width), count[column] - 1)
        candidates = bucket[column] + (first[column] - bucket[column] + steps) % bucket_size[column]
        differences = words[column] ^ words[candidates]
        plain, mirrored = _bits(differences), _bits(differences ^ np.uint64(_MIRROR))
        distances = np.minimum(plain, mirrored)
        is_near = distances <= MOST_DISTANCE
        is_done = is_near.any(axis=1)
        hits = np.flatnonzero(is_done), is_near[is_done].argmax(axis=1)
        yield NearCopies(
            np.full(is_done.sum(), relation),
            records[seekers[is_done]],
            records[candidates[hits]],
            distances[hits],
            mirrored[hits] < plain[hits],
        )
        tried += width
        seekers = seekers[~is_done & (count[seekers] > tried)]


def _bits(words: NDArray[np.uint64]) -> Integers:
    counts: Integers = np.einsum("...i->...", np.bitwise_count(words), dtype=np.int64)
    return counts


def by_record(copies: NearCopies) -> Iterator[Packed]:
    for part, places in places_by_number(copies.record // _RECORDS_PER_KEY):
        yield pack(part, [copies.take(places)])


def nearest(tables: list[NearCopies]) -> NearCopies:
    return NearCopies.joined(tables).nearest()
