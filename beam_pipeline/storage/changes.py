"""Stop a build if a file that it reads twice, or in parts, is replaced or edited meanwhile."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from beam_pipeline import storage
from beam_pipeline.errors import DataError


class Seen(NamedTuple):
    """A file on a disk or in a bucket, as it once was."""

    path: str
    size: int
    stamp: int

    def check(self) -> None:
        now = storage.holder_of(self.path).stat(self.path)
        if not now:
            raise DataError(
                f"{self.path} does not exist: it changed while the build was reading it, or a worker cannot see it"
            )
        if (now.size, now.stamp) != (self.size, self.stamp):
            raise DataError(f"{self.path} changed while the build was reading it; run the build again")


_first_looks: ContextVar[dict[str, Seen | None] | None] = ContextVar("first looks", default=None)


def look_at(path: str) -> Seen | None:
    """For a member of an archive, that is the archive. None if there is no such file."""
    looks = _first_looks.get()
    if looks is not None and path in looks:
        return looks[path]
    if archive := storage.archives.archive_of(path):
        return archive.seen
    stat = storage.holder_of(path).stat(path)
    seen = stat and Seen(path, stat.size, stat.stamp)
    return seen if looks is None else looks.setdefault(path, seen)


def note(path: str) -> None:
    """Call this before a source's file is read."""
    if _first_looks.get() is not None:
        look_at(path)


@contextmanager
def keeping_first_looks() -> Iterator[None]:
    """In this block, `look_at` gives each file as it was when it was first read."""
    before = _first_looks.set({})
    try:
        yield
    finally:
        _first_looks.reset(before)


@contextmanager
def unchanged(files: Iterable[Seen | None]) -> Iterator[None]:
    """The files are checked after an error too, since a change explains it better than a parser can."""
    try:
        yield
    except Exception:
        _check(files)
        raise
    _check(files)


def _check(files: Iterable[Seen | None]) -> None:
    if distinct := sorted(set(filter(None, files))):
        storage.in_parallel(distinct[0].path, Seen.check, distinct)
