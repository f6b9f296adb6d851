"""Read TFRecord framing: an 8-byte length, its CRC, the payload, and its CRC."""

import gzip
import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple, cast

import google_crc32c

from beam_pipeline.errors import DataError

OVERHEAD = 16
_HEADER = struct.Struct("<QI")
_MAX_PAYLOAD = 2**31  # protobuf's own limit
_PIECE = 8 << 20


class RecordError(DataError):
    def __init__(self, path: str, number: int, offset: int, problem: str) -> None:
        super().__init__(path, number, offset, problem)
        self.path, self.number, self.offset, self.problem = path, number, offset, problem

    def __str__(self) -> str:
        return f"{self.path}: record {self.number} at offset {self.offset}: {self.problem}"


class Frame(NamedTuple):
    number: int
    offset: int  # uncompressed
    payload: bytes
    is_intact: bool


def masked_crc(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFF_FFFF


def _stated_length(header: bytes) -> int | None:
    """None unless these bytes begin with a record's length and its right CRC."""
    if len(header) < _HEADER.size:
        return None
    length, crc = _HEADER.unpack_from(header)
    if crc == masked_crc(header[:8]):
        return int(length)
    return None


def payload_of(record: bytes | memoryview) -> bytes | None:
    """The payload of one whole record, or None if it is damaged."""
    if _stated_length(bytes(record[: _HEADER.size])) != len(record) - OVERHEAD:
        return None
    payload = bytes(record[_HEADER.size : -4])
    if masked_crc(payload) == last_crc(record):
        return payload
    return None


def last_crc(record: bytes | memoryview) -> int:
    return int.from_bytes(record[-4:], "little")


class _Inflater(io.RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._state = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data and not self._state.eof:
            pending = self._state.unconsumed_tail or self._file.read(1 << 16)
            data = self._state.decompress(pending, len(buffer))
            if not data and not pending:
                raise EOFError("the compressed stream ends early")
        buffer[: len(data)] = data
        return len(data)


def is_record_start(start: bytes) -> bool:
    """Whether a file's first bytes, after any gunzipping, are a record's header."""
    if compression_of(start) == "zlib":
        with suppress(zlib.error):
            start = zlib.decompressobj().decompress(start, _HEADER.size)
    return _stated_length(start) is not None


def compression_of(start: bytes) -> str:
    """Judge by a file's first 12 bytes. A record's length can begin like gzip, so its CRC is asked first."""
    if _stated_length(start) is not None or len(start) < 2:
        return "none"
    if start[:3] == b"\x1f\x8b\x08":
        return "gzip"
    zlib_header = int.from_bytes(start[:2])
    if zlib_header & 0x8F00 == 0x0800 and zlib_header % 31 == 0:
        return "zlib"
    return "none"


def decompressed(file: IO[bytes], compression: str) -> IO[bytes]:
    if compression == "gzip":
        return cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb"))
    if compression == "zlib":
        return io.BufferedReader(_Inflater(file))
    return file


def _read_exactly(stream: IO[bytes], length: int) -> bytes:
    """Memory follows the bytes that are really there, not the length that is claimed."""
    if length <= _PIECE:
        return stream.read(length)
    pieces = []
    while length and (piece := stream.read(min(length, _PIECE))):
        pieces.append(piece)
        length -= len(piece)
    return b"".join(pieces)


def frames(stream: IO[bytes], path: str) -> Iterator[Frame]:
    """Yield each record. Damage that hides where the next record starts raises RecordError."""
    number = offset = 0
    try:
        while header := stream.read(_HEADER.size):
            if len(header) < _HEADER.size:
                raise RecordError(path, number, offset, "the file ends inside the record's header")
            if (length := _stated_length(header)) is None:
                hint = ", so the rest cannot be found"
                if number == 0:
                    hint = "; this may not be a TFRecord file"
                raise RecordError(path, number, offset, f"the length fails its checksum{hint}")
            if length > _MAX_PAYLOAD:
                raise RecordError(path, number, offset, f"the length, {length:,} bytes, is over the 2 GB limit")
            payload, crc = _read_exactly(stream, length), stream.read(4)
            if len(crc) < 4:
                raise RecordError(path, number, offset, f"the file ends inside this record of {length:,} bytes")
            yield Frame(number, offset, payload, masked_crc(payload) == int.from_bytes(crc, "little"))
            number, offset = number + 1, offset + length + OVERHEAD
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise RecordError(path, number, offset, f"the compression is damaged ({error})") from None
