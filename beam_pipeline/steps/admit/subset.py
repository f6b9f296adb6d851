"""--limit: keep the samples whose keys have the lowest hashes, so that the subset is stable."""

import heapq
import itertools
from collections.abc import Iterable

from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.sample import Listed, Sample

_HASH_RANGE = 2**60


def _hash(sample: Sample) -> int:
    """The check refuses what is no sample. A row that could not be read has no key."""
    if not isinstance(sample, Sample):
        return 0
    return int(fingerprint("limit", sample.key or (sample.path, sample.line))[:15], 16)


def lowest_hashes(listed: Listed, count: int) -> list[int]:
    return heapq.nsmallest(count, map(_hash, listed.samples))


def lowest_of(parts: Iterable[list[int]], count: int) -> list[int]:
    return heapq.nsmallest(count, itertools.chain.from_iterable(parts))


def cut_of_share(share: float) -> list[int]:
    return [int(share * _HASH_RANGE)]


def within_limit(listed: Listed, lowest: list[int]) -> Listed:
    """The last of `lowest` is the highest hash that is kept."""
    kept = [sample for sample in listed.samples if _hash(sample) <= lowest[-1]]
    return Listed(kept, listed.passed_over._replace(beyond_limit=len(listed.samples) - len(kept)), listed.strays)
