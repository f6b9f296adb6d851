"""Read TFRecord framing: an 8-byte length, its CRC, the payload, and its CRC."""

import gzip
import io
import struct
import zlib
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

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


def _is_header(data: bytes) -> bool:
    return len(data) >= _HEADER.size and _HEADER.unpack_from(data)[1] == masked_crc(data[:8])


def payload_of(data: bytes, start: int = 0, end: int | None = None) -> bytes | None:
    """The payload of the one whole record that lies in `data[start:end]`, or None if it is damaged."""
    end = len(data) if end is None else end
    header = data[start : start + _HEADER.size]
    if end > len(data) or not _is_header(header) or _HEADER.unpack(header)[0] != end - start - OVERHEAD:
        return None
    payload = data[start + _HEADER.size : end - 4]
    return payload if masked_crc(payload) == int.from_bytes(data[end - 4 : end], "little") else None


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


def compression_of(start: bytes) -> str:
    """Judge by a file's first 12 bytes. A record's length can begin like gzip, so its CRC is asked first."""
    if _is_header(start) or len(start) < 2:
        return "none"
    if start[:3] == b"\x1f\x8b\x08":
        return "gzip"
    return "zlib" if start[0] & 0x8F == 8 and int.from_bytes(start[:2]) % 31 == 0 else "none"


def decompressed(file: IO[bytes], compression: str) -> Any:
    if compression == "gzip":
        return gzip.GzipFile(fileobj=file, mode="rb")
    return io.BufferedReader(_Inflater(file)) if compression == "zlib" else file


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
            if not _is_header(header):
                hint = "; this may not be a TFRecord file" if not number else ", so the rest cannot be found"
                raise RecordError(path, number, offset, f"the length fails its checksum{hint}")
            length = _HEADER.unpack(header)[0]
            if length > _MAX_PAYLOAD:
                raise RecordError(path, number, offset, f"the length, {length:,} bytes, is over the 2 GB limit")
            payload, crc = _read_exactly(stream, length), stream.read(4)
            if len(crc) < 4:
                raise RecordError(path, number, offset, f"the file ends inside this record of {length:,} bytes")
            yield Frame(number, offset, payload, masked_crc(payload) == int.from_bytes(crc, "little"))
            number, offset = number + 1, offset + length + OVERHEAD
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise RecordError(path, number, offset, f"the compression is damaged ({error})") from None
