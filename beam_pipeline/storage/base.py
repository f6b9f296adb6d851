"""The few file operations that shardwright needs, whatever holds the files."""

import errno
import itertools
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple, Protocol

from beam_pipeline.errors import UsageError


class Stat(NamedTuple):
    size: int
    stamp: int  # changes with the content: a hash of mtime and ctime, or an object's generation or ETag
    modified: float  # when the content was written, in seconds since the epoch
    changed: float = 0.0  # its ctime. A stamp that is made of times may miss a second change in the same instant
    inode: int = 0


PAGE = 1000  # names in one listing of a bucket
LAST_CHARACTER = "\U0010ffff"
NO_FILE = Stat(0, -1, 0.0)


class Writer(Protocol):
    def write(self, data: bytes | memoryview, /) -> object: ...


def no_such_file(path: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "No such file", path)


def cannot_publish(path: str) -> UsageError:
    store = "/".join(path.split("/")[:3])
    return UsageError(
        f"{store} has no conditional write, so one build could undo another in silence; build on a disk, in gs:// or "
        "in an S3 store that honours If-Match and If-None-Match, and copy the dataset from there"
    )


def within(files: Iterator[tuple[str, Stat]], start: str, stop: str | None) -> Iterator[tuple[str, Stat]]:
    for name, stat in files:
        if stop is not None and name >= stop:
            return
        if name >= start:
            yield name, stat


class Storage(ABC):
    """A missing file raises FileNotFoundError; any other fault raises StorageError."""

    lists_ranges = False  # whether `walk_range` costs only what it yields

    @abstractmethod
    def stat(self, path: str) -> Stat | None:
        """Describe a regular file, or return None if there is none."""

    @abstractmethod
    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        """Read a file or a range of it. The result is short where the file ends first."""

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """Open a file for seekable reading. It holds the bytes that `read` gives."""

    @abstractmethod
    def create(self, path: str) -> AbstractContextManager[Writer]:
        """Stream a file that appears whole, and durably, when the block ends without an error."""

    @abstractmethod
    def swap(self, path: str, expected: bytes | None, data: bytes) -> bool:
        """Replace a small file if it holds `expected` (None: if it is absent), as one step."""

    @abstractmethod
    def walk(self, folder: str) -> Iterator[tuple[str, Stat]]:
        """Yield every file below a folder, by relative name, in sorted order.

        On a disk, a broken link, a FIFO and the like come with `NO_FILE`. So does a folder that may not be read,
        whose name ends in a slash.
        """

    @abstractmethod
    def copy(self, source: str, target: str) -> None:
        """Duplicate a file that will never change, without moving its bytes if possible. An equal target stays."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Delete a file if it exists."""

    def names(self, folder: str) -> Iterator[str]:
        """As `walk`, where the names are enough."""
        return (name for name, _ in self.walk(folder))

    def read_as_listed(self, path: str, stamp: int, start: int = 0, length: int | None = None) -> bytes:
        """Read a file whose stamp is known. The bytes are of that stamp, or newer if it cannot come back."""
        return self.read(path, start, length)

    def read_listed_file(self, path: str, size: int, stamp: int) -> tuple[bytes, bool]:
        """Its bytes, and whether they may be recorded under that stamp. An object's old stamp never comes back."""
        return self.read_as_listed(path, stamp), True

    def length(self, path: str) -> int:
        """How many bytes can be read. `Stat.size` is less where GCS keeps an object packed."""
        with self.open(path) as file:
            return file.seek(0, os.SEEK_END)

    def check_can_publish(self, scratch: str) -> None:
        """Refuse a store in which `swap` is not one step. It may write in the folder `scratch` to find out."""
        return

    def write(self, path: str, data: bytes) -> None:
        with self.create(path) as file:
            file.write(data)

    def write_lightly(self, path: str, data: bytes) -> None:
        """For a great many files that can be made again: a crash may leave one cut."""
        self.write(path, data)

    def read_if_present(self, path: str) -> bytes | None:
        try:
            return self.read(path)
        except FileNotFoundError:
            return None

    def create_new(self, path: str, data: bytes) -> bool:
        """Write a small file unless it exists."""
        return self.swap(path, None, data)

    def walk_range(self, folder: str, start: str, stop: str | None = None) -> Iterator[tuple[str, Stat]]:
        """As `walk`, for the names from `start` to just before `stop`. A bucket lists only those, a page at a time."""
        return within(self.walk(folder), start, stop)

    def children(self, folder: str) -> list[str]:
        """Name what is directly in a folder, in sorted order; the names of folders end in a slash."""
        return self.some_children(folder, sys.maxsize)

    def some_children(self, folder: str, most: int) -> list[str]:
        """As `children`. Disks and buckets do it at a bounded cost in a folder of any size."""
        first_parts = ("".join(name.partition("/")[:2]) for name in self.names(folder))
        return [child for child, _ in itertools.islice(itertools.groupby(first_parts), most)]

    def is_folder(self, path: str) -> bool:
        return next(self.walk(path), None) is not None

    # Object stores have no real folders or links, so they leave these three as they are.

    def remove_if_empty(self, folder: str) -> None:
        return

    def sync(self, folder: str) -> None:
        """Make the names in a folder survive a power cut."""
        return

    def link(self, path: str, target: str, replaces: str) -> None:
        """Point a symbolic link at `target`, unless something is there whose target is not like `replaces`."""
        return
