"""Images that are rows of an array."""

import fcntl
import itertools
import os
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

import numpy as np

from beam_pipeline import storage
from beam_pipeline.errors import StorageError
from beam_pipeline.inputs.array_files import ArrayFile, array_stream
from beam_pipeline.inputs.base import Fetched, Input, by_kind
from beam_pipeline.inputs.files import part_stat, readers
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.refs import ImageRef
from beam_pipeline.storage import Stat
from beam_pipeline.storage.changes import unchanged

ARRAY_INPUT = "array"
_SMALL_ENOUGH_TO_DOWNLOAD = 1 << 30
_WORTH_A_REQUEST = 16 << 10  # bytes in a row
_GAP_BYTES = 256 << 10  # reading across it is cheaper than another request


def _array_of(ref: ImageRef) -> ArrayFile:
    assert isinstance(ref.container, ArrayFile)
    return ref.container


@contextmanager
def _local_copy(array: ArrayFile) -> Iterator[IO[bytes]]:
    """The processes of one machine share it. The first to come fills it, and the first to finish unlinks it."""
    name = fingerprint(os.getuid(), array.name, array.seen)
    path = os.path.join(tempfile.gettempdir(), f"shardwright-array-{name}")
    with ExitStack() as stack:
        try:
            copy = stack.enter_context(open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b"))
            if os.fstat(copy.fileno()).st_uid != os.getuid():
                raise PermissionError(f"{path} belongs to another user")
            stack.callback(_unlink, path)
            fcntl.flock(copy, fcntl.LOCK_EX)
            if copy.seek(0, os.SEEK_END) < array.end:
                _fill(copy, array)
            fcntl.flock(copy, fcntl.LOCK_UN)
        except OSError as error:
            raise StorageError(f"cannot unpack {array.name} into {tempfile.gettempdir()}: {error}") from error
        yield copy


def _unlink(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def _fill(copy: IO[bytes], array: ArrayFile) -> None:
    """Its last byte is written after all checks, so a copy of full length is a sound one."""
    copy.seek(0)
    with unchanged([array.seen]):
        pieces = _pieces(array)
        held = next(pieces, b"")
        for piece in pieces:
            copy.write(held)
            held = piece
    copy.write(held)
    copy.flush()
    if copy.tell() < array.end:
        raise array.truncated()


def _pieces(array: ArrayFile) -> Iterator[bytes]:
    with array_stream(array.path, array.member) as file:
        left = array.end
        while piece := file.read(min(left, 1 << 20)):
            left -= len(piece)
            yield piece
        file.read(1)  # a checksum comes after the rows


class _OpenArray:
    """Random access to rows. A compressed array has none, and short rows in a bucket would take too many requests."""

    def __init__(self, array: ArrayFile, stack: ExitStack) -> None:
        self._array, self._row_bytes = array, array.row_bytes
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None  # None: rows are fetched from the bucket
        self.seen = array.seen  # None once it is copied
        has_short_rows = array.row_bytes < _WORTH_A_REQUEST and array.end <= _SMALL_ENOUGH_TO_DOWNLOAD
        if array.is_plain and not storage.is_remote(array.path):
            self._file = stack.enter_context(storage.at(array.path).open(array.path))
        elif not array.is_plain or array.is_fortran or has_short_rows:
            self._file, self.seen = stack.enter_context(_local_copy(array)), None

    def images(self, refs: Sequence[ImageRef]) -> list[bytes]:
        """In the order height, width, channels."""
        array, numbers = self._array, [ref.row for ref in refs]
        rows = self._rows(self._file, numbers) if self._file else self._fetch(numbers)
        if min(map(len, rows)) < self._row_bytes:
            raise array.truncated()
        if not array.is_channels_first:
            return rows
        channels = [ref.pixels.shape.channels for ref in refs if ref.pixels]
        return [
            np.frombuffer(row, array.dtype).reshape(n, -1).T.tobytes() for row, n in zip(rows, channels, strict=True)
        ]

    def _fetch(self, numbers: list[int]) -> list[bytes]:
        """Rows that lie close together come in one request, and the requests overlap."""
        array, size, store = self._array, self._row_bytes, storage.at(self._array.path)
        runs: list[list[int]] = []
        next_row = 0
        for number in sorted(set(numbers)):
            gap = (number - next_row) * size
            if not runs or gap > _GAP_BYTES:
                runs.append([])
            runs[-1].append(number)
            next_row = number + 1

        def fetch(run: list[int]) -> dict[int, bytes]:
            first, count = run[0], run[-1] - run[0] + 1
            data = store.read_as_listed(array.path, array.stamp, array.offset + first * size, count * size)
            return {number: data[(number - first) * size : (number - first + 1) * size] for number in run}

        fetched = {number: row for rows in readers().map(fetch, runs) for number, row in rows.items()}
        return [fetched[number] for number in numbers]

    def _rows(self, file: IO[bytes], numbers: list[int]) -> list[bytes]:
        array, size = self._array, self._row_bytes
        if not array.is_fortran:
            descriptor, start = file.fileno(), array.offset
            return [os.pread(descriptor, size, start + number * size) for number in numbers]
        with self._lock:
            mapped = np.memmap(file, array.dtype, "r", array.offset, array.shape, "F")
            return [mapped[number].tobytes() for number in numbers]


class ArrayInput(Input):
    def __init__(self) -> None:
        self._opened: dict[ArrayFile, _OpenArray] = {}
        self._stack = ExitStack()
        self._lock = threading.Lock()

    def stats(self, refs: Sequence[ImageRef]) -> Iterator[Stat]:
        def of_array(array: ArrayFile, its_refs: Sequence[ImageRef]) -> Iterator[Stat]:
            return itertools.repeat(part_stat(array.path, array.stamp)._replace(size=array.file_size), len(its_refs))

        return by_kind([_array_of(ref) for ref in refs], refs, of_array)

    def read(self, refs: Sequence[ImageRef]) -> Iterator[Fetched]:
        return by_kind([_array_of(ref) for ref in refs], refs, self._read)

    def _read(self, array: ArrayFile, refs: Sequence[ImageRef]) -> Iterator[Fetched]:
        with self._lock:
            if array not in self._opened:
                self._opened[array] = _OpenArray(array, self._stack)
            opened = self._opened[array]
        with unchanged([opened.seen]):
            return map(Fetched, opened.images(refs))

    def close(self) -> None:
        self._opened.clear()
        self._stack.close()
