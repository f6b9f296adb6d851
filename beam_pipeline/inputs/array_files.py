"""Where the numbers lie in IDX, .npy and .npz files. Nothing is ever unpickled."""

import math
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.inputs.files import file_stat
from beam_pipeline.inputs.streams import open_binary
from beam_pipeline.storage.changes import Seen, look_at, unchanged

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_IDX_START = struct.Struct(">HBB")  # zero, the type, and the number of axes


class ArrayFile(NamedTuple):
    path: str
    member: str  # within a .npz
    file_size: int  # when this header was read, as is the stamp
    stamp: int
    offset: int  # of the first number, after any decompression
    dtype: str
    shape: tuple[int, ...]
    is_fortran: bool
    is_plain: bool  # the offset holds in the file as it is stored
    seen: Seen | None  # by another file's header, the bytes would be garbage
    is_channels_first: bool = False

    @property
    def name(self) -> str:
        return f"{self.path}:{self.member}" if self.member else self.path

    @property
    def rows(self) -> int:
        return math.prod(self.shape[:1])

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.shape[1:]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.row_shape) * np.dtype(self.dtype).itemsize

    @property
    def end(self) -> int:
        return self.offset + self.rows * self.row_bytes

    def truncated(self) -> DataError:
        return DataError(f"{self.name} is truncated: it holds fewer than its {self.rows:,} rows; copy it again")


def is_array(start: bytes) -> bool:
    if len(start) < 8:
        return False
    zero, type_code, axes = _IDX_START.unpack_from(start)
    is_idx = zero == 0 and type_code in _IDX_TYPES and 1 <= axes <= 4
    return is_idx or start.startswith((b"\x93NUMPY", b"PK\x03\x04"))


@contextmanager
def array_stream(path: str, member: str) -> Iterator[IO[bytes]]:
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
    with array_stream(path, "") as file:
        if file.read(2) != b"PK":
            return [""]
        names = [name.removesuffix(".npy") for name in zipfile.ZipFile(file).namelist() if name.endswith(".npy")]
    if not names:
        raise DataError(f"{path} is a zip file without arrays; end its name in .zip, and it is read as a folder")
    return names


def open_array(path: str, member: str) -> ArrayFile:
    seen, version = look_at(path), file_stat(path) or storage.NO_FILE  # if it is missing, opening it says so
    with array_stream(path, member) as file:
        start = file.read(4)
        try:
            if start == b"\x93NUM":
                file.seek(0)
                major, _ = np.lib.format.read_magic(file)
                header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
                shape, is_fortran, dtype = header(file)
            else:
                _, type_code, axes = _IDX_START.unpack(start)
                dtype, is_fortran = np.dtype(_IDX_TYPES[type_code]), False
                shape = struct.unpack(f">{axes}I", file.read(4 * axes))
        except (ValueError, KeyError, struct.error) as error:
            raise DataError(f"{path} has a damaged array header ({error}); write it again") from None
        offset = file.tell()
    is_plain = not member and not storage.is_in_archive(path) and storage.at(path).read(path, 0, 4) == start
    is_fortran = is_fortran and len(shape) > 1
    array = ArrayFile(path, member, version.size, version.stamp, offset, dtype.str, shape, is_fortran, is_plain, seen)
    if is_plain and not dtype.hasobject and version.size < array.end and storage.at(path).length(path) < array.end:
        raise array.truncated()
    return array


def check_type(array: ArrayFile, kinds: str) -> None:
    if np.dtype(array.dtype).kind not in kinds:
        what = "Python objects, which need pickle and are never loaded" if "O" in array.dtype else array.dtype
        raise DataError(f"{array.name} holds {what}; save a plain numeric array, as np.stack makes")


def read_range(array: ArrayFile, start: int, stop: int) -> NDArray[Any]:
    """Consecutive rows of an array with short rows, such as labels."""
    first, last = start, stop
    order: Literal["C", "F"] = "C"
    if array.is_fortran:  # a row's numbers lie all over the file
        first, last, order = 0, array.rows, "F"
    with unchanged([array.seen]), array_stream(array.path, array.member) as file:
        file.seek(array.offset + first * array.row_bytes)
        data = file.read((last - first) * array.row_bytes)
    if len(data) < (last - first) * array.row_bytes:
        raise array.truncated()
    rows = np.frombuffer(data, array.dtype).reshape((-1, *array.row_shape), order=order)
    return rows[start - first : stop - first]
