"""Find near copies without comparing, or listing, all pairs.

A hash is cut into 16 bands, and only records that agree in a whole band are compared. A record's search ends at its
first near copy, so the work for thousands of copies of one image grows only with their number.
"""

from collections.abc import Iterator

import numpy as np

from beam_pipeline.model.table import Integers, Places, places_by_number
from beam_pipeline.steps.audit.findings import NearCopies, Relation
from beam_pipeline.steps.audit.hashing import FREQUENCIES
from beam_pipeline.steps.audit.measure import TRAINING, UNLABELLED, Hashed
from beam_pipeline.steps.packing import Group, Packed, pack

MOST_DISTANCE = 31  # of 256 bits
_MIRROR = np.uint64(0xAAAA_AAAA_AAAA_AAAA)  # mirroring flips the signs of the odd horizontal frequencies
_RECORDS_PER_KEY = 200_000
_COMPARED_AT_ONCE = 1 << 17


def _band_values(hashed: Hashed, band: int) -> Integers:
    """The same for an image and for its mirror image."""
    values = hashed.hash.view("<u2")[band::FREQUENCIES].astype(np.int64)
    lesser: Integers = np.minimum(values, values ^ (int(_MIRROR) & 0xFFFF))
    return lesser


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
    """For each row, the start and the end of the run of equal rows that it is in."""
    is_start = np.any([np.diff(column, prepend=column[:1] - 1) != 0 for column in columns], axis=0)
    starts = np.flatnonzero(is_start)
    lengths = np.diff(starts, append=len(is_start))
    return np.repeat(starts, lengths), np.repeat(starts + lengths, lengths)


def _search(relation: Relation, band: int, hashed: Hashed, sides: Integers) -> Iterator[NearCopies]:
    """A duplicate is sought among the earlier records of one's own side, and any other copy on the other sides."""
    values = _band_values(hashed, band)
    order = np.lexsort((hashed.record, sides, values))
    (bucket, bucket_end), (side, side_end) = _runs(values[order]), _runs(values[order], sides[order])
    ranges = [(bucket, side), (side_end, bucket_end)]
    if relation is Relation.DUPLICATE:
        ranges = [(side, np.arange(len(order)))]
    for starts, ends in ranges:
        yield from _first_copies(relation, hashed.take(order), starts, ends)


def _first_copies(relation: Relation, hashed: Hashed, starts: Places, ends: Places) -> Iterator[NearCopies]:
    """Each row seeks from its start to its end, in ever larger steps."""
    words = hashed.hash.view(np.uint64).reshape(-1, 4)
    # The bits that mirroring leaves alone fit in two words, and rule out nearly every candidate.
    left, right = ((words[:, half] & ~_MIRROR) | (words[:, half + 1] & ~_MIRROR) << 1 for half in (0, 2))
    seekers, tried = np.flatnonzero(starts < ends), 0
    while len(seekers):
        width = max(1, min(tried, _COMPARED_AT_ONCE // len(seekers)))
        candidates = np.minimum(starts[seekers] + tried + np.arange(width)[:, None], ends[seekers] - 1)
        least = np.bitwise_count(left[seekers] ^ left[candidates])
        least += np.bitwise_count(right[seekers] ^ right[candidates])
        steps, places = np.divmod(np.flatnonzero(least <= MOST_DISTANCE), len(seekers))
        rows, copies = seekers[places], candidates[steps, places]
        differences = words[rows] ^ words[copies]
        plain, mirrored = (np.bitwise_count(one).sum(1, np.int64) for one in (differences, differences ^ _MIRROR))
        distances = np.minimum(plain, mirrored)
        found = NearCopies(
            np.full(len(rows), relation), hashed.record[rows], hashed.record[copies], distances, mirrored < plain
        )
        near = np.flatnonzero(distances <= MOST_DISTANCE)
        done, firsts = np.unique(places[near], return_index=True)
        yield found.take(near[firsts])
        tried += width
        seekers = np.delete(seekers, done)
        seekers = seekers[starts[seekers] + tried < ends[seekers]]


def by_record(copies: NearCopies) -> Iterator[Packed]:
    for part, places in places_by_number(copies.record // _RECORDS_PER_KEY):
        yield pack(part, [copies.take(places)])


def nearest(tables: list[NearCopies]) -> NearCopies:
    return NearCopies.joined(tables).nearest()
