"""Find the versions of images in buckets by listing them, a range of names at a time."""

import bisect
import itertools
import zlib
from collections.abc import Iterable, Iterator

import msgspec

from beam_pipeline.model.refs import FILE_INPUT, FileVersion, ImageRef
from beam_pipeline.model.sample import Listed, Sample
from beam_pipeline.steps.check import ref_of
from beam_pipeline.steps.run import Run
from beam_pipeline.storage.archives import ENDINGS
from beam_pipeline.storage.ranges import stats_of

_RANGE_PATHS = 10_000  # on average


class RemoteFile(msgspec.Struct):
    path: str
    version: FileVersion


def is_found_by_listing(ref: ImageRef, run: Run) -> bool:
    return (
        run.has_remote_images
        and ref.input == FILE_INPUT
        and ref.path.startswith(("gs://", "s3://"))
        and not ENDINGS.search(ref.path)
    )


def _paths(listed: Listed, run: Run) -> Iterator[str]:
    for sample in listed.samples:
        # The check refuses what is no sample.
        is_sound = isinstance(sample, Sample) and isinstance(sample.path, str) and not sample.problem
        if is_sound and is_found_by_listing(ref_of(sample), run):
            yield sample.path


def cut_paths(listed: Listed, run: Run) -> Iterator[str]:
    """A few paths, drawn by hash. Between two of them lies a range."""
    return (path for path in _paths(listed, run) if zlib.crc32(path.encode(errors="replace")) % _RANGE_PATHS == 0)


def in_order(_: None, cuts: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(cuts)))


def paths_by_range(listed: Listed, run: Run, cuts: tuple[str, ...]) -> Iterator[tuple[int, str]]:
    return ((bisect.bisect(cuts, path), path) for path in _paths(listed, run))


def remote_files(paths: list[str]) -> Iterator[RemoteFile]:
    """`paths` are those of one range."""
    for _, of_bucket in itertools.groupby(sorted(set(paths)), key=lambda path: path.split("/")[:3]):
        yield from (RemoteFile(path, FileVersion(stat.size, stat.stamp)) for path, stat in stats_of(list(of_bucket)))
