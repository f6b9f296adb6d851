"""Images that are rows of an array."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import IO

import numpy as np

from beam_pipeline import storage
from beam_pipeline.errors import StorageError
from beam_pipeline.inputs.array_files import ArrayFile, array_stream
from beam_pipeline.inputs.base import Fetched
from beam_pipeline.inputs.files import readers
from beam_pipeline.model.refs import FileVersion, ImageRef
from beam_pipeline.model.rows import Slot

ARRAY_INPUT = "array"
_SMALL_ENOUGH_TO_DOWNLOAD = 1 << 30
_GAP_BYTES = 256 << 10  # reading across it is cheaper than another request


def _array_of(ref: ImageRef) -> ArrayFile:
    assert isinstance(ref.container, ArrayFile)
    return ref.container


class _OpenArray:
    """Random access to rows. A compressed array has none, so it is unpacked once into a temporary file."""

    def __init__(self, array: ArrayFile, stack: ExitStack) -> None:
        self._array, self._row_bytes = array, array.row_bytes
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None  # None: rows are fetched from the bucket
        self._is_copy = False
        if array.is_plain and not storage.is_remote(array.path):
            self._file = stack.enter_context(storage.at(array.path).open(array.path))
        elif not array.is_plain or array.is_fortran or array.end <= _SMALL_ENOUGH_TO_DOWNLOAD:
            self._file, self._is_copy = stack.enter_context(tempfile.TemporaryFile()), True  # noqa: SIM115
            self._copy_to(self._file)

    def _copy_to(self, spool: IO[bytes]) -> None:
        array = self._array
        with array_stream(array.path, array.member) as file:
            try:
                shutil.copyfileobj(file, spool, 1 << 20)
                spool.flush()
            except OSError as error:
                if error.errno is None:  # gzip's, which the stream explains
                    raise
                raise StorageError(f"cannot unpack {array.name} into {tempfile.gettempdir()}: {error}") from error
        array.check_unchanged()
        if spool.tell() < array.end:
            raise array.truncated()

    def check_unchanged(self) -> None:
        if not self._is_copy:
            self._array.check_unchanged()

    def images(self, refs: list[ImageRef]) -> list[bytes]:
        """In the order height, width, channels."""
        numbers = [ref.row for ref in refs]
        rows = self._fetch(numbers) if self._file is None else {n: self._row(self._file, n) for n in numbers}
        return [self._image(rows[ref.row], ref) for ref in refs]

    def _image(self, data: bytes, ref: ImageRef) -> bytes:
        array = self._array
        if len(data) < self._row_bytes:
            self.check_unchanged()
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
            self.check_unchanged()  # mapping a file that has shrunk would fail
            return bytes(np.memmap(file, array.dtype, "r", array.offset, array.shape, "F")[number].tobytes())


class ArrayInput:
    is_cheap_to_open = False

    def __init__(self) -> None:
        self._opened: dict[ArrayFile, _OpenArray] = {}
        self._stack = ExitStack()
        self._lock = threading.Lock()

    def versions(self, refs: Sequence[ImageRef]) -> Iterator[FileVersion | None]:
        return (_array_of(ref).version for ref in refs)

    def read(self, slots: Sequence[Slot]) -> Iterator[Fetched]:
        refs = [slot.ref for slot in slots]
        arrays = {array: self._open(array) for array in set(map(_array_of, refs))}
        rows = {a: iter(opened.images([ref for ref in refs if ref.container == a])) for a, opened in arrays.items()}
        images = [Fetched(next(rows[_array_of(ref)])) for ref in refs]
        for array in arrays.values():
            array.check_unchanged()
        return iter(images)

    def _open(self, array: ArrayFile) -> _OpenArray:
        with self._lock:
            if array not in self._opened:
                self._opened[array] = _OpenArray(array, self._stack)
            return self._opened[array]

    def close(self) -> None:
        self._opened.clear()
        self._stack.close()
