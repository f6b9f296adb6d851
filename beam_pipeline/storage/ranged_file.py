"""A seekable file over ranged requests."""

import io
from collections.abc import Callable
from typing import Any, BinaryIO

_READ_AHEAD = 4 << 20


class _RangedFile(io.RawIOBase):
    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read, self._size, self._position = read, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._position)
        data = self._read(self._position, length) if length > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def open_ranged(read: Callable[[int, int], bytes], size: int) -> BinaryIO:
    return io.BufferedReader(_RangedFile(read, size), _READ_AHEAD)
