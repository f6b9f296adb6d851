"""Find the versions of images in buckets by listing them, a range of names at a time."""

import bisect
import itertools
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from beam_pipeline.model.refs import FILE_INPUT
from beam_pipeline.model.sample import Listed, Sample
from beam_pipeline.storage import Stat
from beam_pipeline.storage.archives import ENDINGS
from beam_pipeline.storage.ranges import stats_of

_RANGE_PATHS = 10_000  # on average


class RemoteFile(NamedTuple):
    path: str
    stat: Stat


def is_found_by_listing(path: str, its_input: str) -> bool:
    return its_input == FILE_INPUT and path.startswith(("gs://", "s3://")) and not ENDINGS.search(path)


def _paths(listed: Listed) -> Iterator[str]:
    for sample in listed.samples:
        # The check refuses what is no sample.
        is_sound = isinstance(sample, Sample) and isinstance(sample.path, str) and not sample.problem
        if is_sound and is_found_by_listing(sample.path, sample.array_row.input if sample.array_row else FILE_INPUT):
            yield sample.path


def cut_paths(listed: Listed) -> Iterator[str]:
    """A few paths, drawn by hash. Between two of them lies a range."""
    return (path for path in _paths(listed) if zlib.crc32(path.encode(errors="replace")) % _RANGE_PATHS == 0)


def in_order(_: None, cuts: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(cuts)))


def paths_by_range(listed: Listed, cuts: tuple[str, ...]) -> Iterator[tuple[int, str]]:
    return ((bisect.bisect(cuts, path), path) for path in _paths(listed))


def remote_files(paths: list[str]) -> Iterator[RemoteFile]:
    """`paths` are those of one range."""
    for _, of_bucket in itertools.groupby(sorted(set(paths)), key=lambda path: path.split("/")[:3]):
        yield from itertools.starmap(RemoteFile, stats_of(list(of_bucket)))
