"""Where the numbers lie in IDX, .npy and .npz files, and reading rows of them. Nothing is ever unpickled."""

import math
import os
import shutil
import struct
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline import storage
from beam_pipeline.errors import DataError, StorageError
from beam_pipeline.sources.text import open_binary

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_SMALL_ENOUGH_TO_DOWNLOAD = 1 << 30


class ArrayFile(NamedTuple):
    path: str
    member: str  # within a .npz
    offset: int  # of the first number, after any decompression
    dtype: str
    shape: tuple[int, ...]
    is_fortran: bool
    is_plain: bool  # the offset holds in the file as it is stored
    image_shape: tuple[int, ...] = ()  # of one row: height, width, channels
    channels_first: bool = False
    reading: str = ""  # all that makes a row's bytes an image, in words; a rebuild compares it

    @property
    def name(self) -> str:
        return f"{self.path}:{self.member}" if self.member else self.path

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * np.dtype(self.dtype).itemsize

    def truncated(self) -> DataError:
        return DataError(f"{self.name} is truncated: it holds fewer than its {self.shape[0]:,} rows; copy it again")


def is_array(start: bytes) -> bool:
    is_idx = len(start) >= 8 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES and 1 <= start[3] <= 4
    return is_idx or start.startswith((b"\x93NUMPY", b"PK\x03\x04"))


@contextmanager
def _stream(path: str, member: str) -> Iterator[IO[bytes]]:
    try:
        with open_binary(path) as file:
            if not member:
                yield file
                return
            with zipfile.ZipFile(file) as archive, archive.open(member + ".npy") as inner:
                yield inner
    except (zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{path} is a truncated or damaged .npz ({error}); copy it again") from None


def members(path: str) -> list[str]:
    """The arrays of a .npz; for a file of one array, one empty name."""
    with _stream(path, "") as file:
        if file.read(2) != b"PK":
            return [""]
        names = [name[:-4] for name in zipfile.ZipFile(file).namelist() if name.endswith(".npy")]
    if not names:
        raise DataError(f"{path} is a zip file without arrays; unpack an archive, and save a spreadsheet as CSV")
    return names


def open_array(path: str, member: str) -> ArrayFile:
    with _stream(path, member) as file:
        start = file.read(4)
        try:
            if start == b"\x93NUM":
                file.seek(0)
                major, _ = np.lib.format.read_magic(file)
                header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
                shape, is_fortran, dtype = header(file)
            else:
                dtype, is_fortran = np.dtype(_IDX_TYPES[start[2]]), False
                shape = struct.unpack(f">{start[3]}I", file.read(4 * start[3]))
        except (ValueError, KeyError, IndexError, struct.error) as error:
            raise DataError(f"{path} has a damaged array header ({error}); write it again") from None
        offset = file.tell()
    store = storage.at(path)
    is_plain = not member and store.read(path, 0, 4) == start
    array = ArrayFile(path, member, offset, dtype.str, shape, is_fortran and len(shape) > 1, is_plain)
    stat = store.stat(path)
    if is_plain and stat and shape and not dtype.hasobject and stat.size < offset + shape[0] * array.row_bytes:
        raise array.truncated()
    return array


def check_type(array: ArrayFile, kinds: str) -> None:
    if np.dtype(array.dtype).kind not in kinds:
        what = "Python objects, which need pickle and are never loaded" if "O" in array.dtype else array.dtype
        raise DataError(f"{array.name} holds {what}; save a plain numeric array, as np.stack makes")


def read_range(array: ArrayFile, start: int, stop: int) -> NDArray[Any]:
    """Consecutive rows of an array with short rows, such as labels."""
    first, last = (0, array.shape[0]) if array.is_fortran else (start, stop)
    with _stream(array.path, array.member) as file:
        file.seek(array.offset + first * array.row_bytes)
        data = file.read((last - first) * array.row_bytes)
    if len(data) < (last - first) * array.row_bytes:
        raise array.truncated()
    rows = np.frombuffer(data, array.dtype).reshape((-1, *array.shape[1:]), order="F" if array.is_fortran else "C")
    return rows[start - first : stop - first]


class RowReader:
    """Random access to image rows. A compressed array has none, so it is unpacked once into a temporary file."""

    def __init__(self) -> None:
        self._files: dict[ArrayFile, tuple[IO[bytes] | None, int]] = {}
        self._stack = ExitStack()
        self._lock = threading.Lock()

    def _open(self, array: ArrayFile) -> tuple[IO[bytes] | None, int]:
        length = array.row_bytes
        if array.is_plain and not storage.is_remote(array.path):
            return self._stack.enter_context(storage.at(array.path).open(array.path)), length
        if array.is_plain and not array.is_fortran and array.shape[0] * length > _SMALL_ENOUGH_TO_DOWNLOAD:
            return None, length
        spool = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with _stream(array.path, array.member) as file:
            try:
                shutil.copyfileobj(file, spool, 1 << 20)
                spool.flush()
            except OSError as error:
                if error.errno is None:  # gzip's, which the stream explains
                    raise
                raise StorageError(f"cannot unpack {array.name} into {tempfile.gettempdir()}: {error}") from error
        if spool.tell() < array.offset + array.shape[0] * length:
            raise array.truncated()
        return spool, length

    def read(self, array: ArrayFile, row: int) -> bytes:
        """One image's bytes, as height, width, channels."""
        if (opened := self._files.get(array)) is None:
            with self._lock:
                opened = self._files[array] = self._files.get(array) or self._open(array)
        file, length = opened
        if file is None:
            data = storage.at(array.path).read(array.path, array.offset + row * length, length)
        elif array.is_fortran:
            with self._lock:
                data = np.memmap(file, array.dtype, "r", array.offset, array.shape, "F")[row].tobytes()
        else:
            data = os.pread(file.fileno(), length, array.offset + row * length)
        if len(data) < length:
            raise array.truncated()
        if array.channels_first:
            return np.frombuffer(data, array.dtype).reshape(array.image_shape[2], -1).T.tobytes()
        return data

    def close(self) -> None:
        self._files.clear()
        self._stack.close()
