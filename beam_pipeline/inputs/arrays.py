"""Images that are rows of an array."""

import fcntl
import os
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

import msgspec
import numpy as np

from beam_pipeline import storage
from beam_pipeline.errors import StorageError
from beam_pipeline.inputs.array_files import ArrayFile, array_stream
from beam_pipeline.inputs.base import Fetched
from beam_pipeline.inputs.files import part_version, readers
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.refs import FileVersion, ImageRef
from beam_pipeline.model.rows import Slot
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

    def images(self, refs: list[ImageRef]) -> list[bytes]:
        """In the order height, width, channels."""
        numbers = [ref.row for ref in refs]
        rows = self._fetch(numbers) if self._file is None else {n: self._row(self._file, n) for n in numbers}
        return [self._image(rows[ref.row], ref) for ref in refs]

    def _image(self, data: bytes, ref: ImageRef) -> bytes:
        array = self._array
        if len(data) < self._row_bytes:
            raise array.truncated()
        if array.is_channels_first and ref.pixels:
            return np.frombuffer(data, array.dtype).reshape(ref.pixels.shape.channels, -1).T.tobytes()
        return data

    def _fetch(self, numbers: list[int]) -> dict[int, bytes]:
        """Rows that lie close together come in one request, and the requests overlap."""
        array, size = self._array, self._row_bytes
        runs: list[list[int]] = []
        next_row = 0
        for number in sorted(set(numbers)):
            skipped_bytes = (number - next_row) * size
            if not runs or skipped_bytes > _GAP_BYTES:
                runs.append([])
            runs[-1].append(number)
            next_row = number + 1

        def fetch(run: list[int]) -> dict[int, bytes]:
            first, count = run[0], run[-1] - run[0] + 1
            data = storage.at(array.path).read_as_listed(
                array.path, array.stamp, array.offset + first * size, count * size
            )
            return {number: data[(number - first) * size : (number - first + 1) * size] for number in run}

        return {number: row for rows in readers().map(fetch, runs) for number, row in rows.items()}

    def _row(self, file: IO[bytes], number: int) -> bytes:
        array = self._array
        if not array.is_fortran:
            return os.pread(file.fileno(), self._row_bytes, array.offset + number * self._row_bytes)
        with self._lock:
            return bytes(np.memmap(file, array.dtype, "r", array.offset, array.shape, "F")[number].tobytes())


class ArrayInput:
    is_cheap_to_open = False

    def __init__(self) -> None:
        self._opened: dict[ArrayFile, _OpenArray] = {}
        self._stack = ExitStack()
        self._lock = threading.Lock()

    def versions(self, refs: Sequence[ImageRef]) -> Iterator[FileVersion | None]:
        versions = {
            array: msgspec.structs.replace(part_version(array.path, array.stamp), size=array.file_size)
            for array in set(map(_array_of, refs))
        }
        return (versions[_array_of(ref)] for ref in refs)

    def read(self, slots: Sequence[Slot]) -> Iterator[Fetched]:
        refs = [slot.ref for slot in slots]
        arrays = {array: self._open(array) for array in set(map(_array_of, refs))}
        with unchanged([opened.seen for opened in arrays.values()]):
            rows = {a: iter(one.images([ref for ref in refs if ref.container == a])) for a, one in arrays.items()}
        return iter([Fetched(next(rows[_array_of(ref)])) for ref in refs])

    def _open(self, array: ArrayFile) -> _OpenArray:
        with self._lock:
            if array not in self._opened:
                self._opened[array] = _OpenArray(array, self._stack)
            return self._opened[array]

    def close(self) -> None:
        self._opened.clear()
        self._stack.close()
