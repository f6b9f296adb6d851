"""Decode a small, sound PNG of 8-bit grey or colour with no metadata to heed. Opening it would cost Pillow the most."""

import functools
import re
import struct
import zlib

import imagecodecs  # which loads each codec on first use

from beam_pipeline.images.decode import Decoded
from beam_pipeline.images.repair import has_right_checksum
from beam_pipeline.model.geometry import Box, Shape, Size

_HEADER = re.compile(rb"\x89PNG\r\n\x1a\n\0\0\0\rIHDR(....)(....)\x08([\0\x02\x06])\0\0\0....", re.S)
_HEADER_BYTES = 33
_CHANNELS = {b"\0": 1, b"\x02": 3, b"\x06": 4}
_CHUNK_START = struct.Struct(">I4s")
_IDLE_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"pHYs", b"tIME", b"bKGD")
_END = b"\0\0\0\0IEND\xaeB`\x82"
_MAX_PIXELS = 512 * 512


def plain_png(data: bytes) -> Decoded | None:
    """None leaves the file, and the verdict on it, to Pillow."""
    header = data[:_HEADER_BYTES]
    if not (declared := _declared(header)):
        return None
    shape, size, covered, length = declared
    try:
        # libspng stops at the last pixel, and would miss damage after it. So it gets the rows only to unfilter them.
        inflater = zlib.decompressobj()
        rows = inflater.decompress(_compressed_rows(data), length + 1)
        if not inflater.eof or len(rows) != length:
            return None
        chunk = b"IDAT" + zlib.compress(rows, 0)
        stored = b"".join((header, (len(chunk) - 4).to_bytes(4), chunk, zlib.crc32(chunk).to_bytes(4), _END))
        return Decoded(imagecodecs.spng_decode(stored).reshape(shape), size, covered)
    except (imagecodecs.SpngError, struct.error, zlib.error):
        return None


@functools.lru_cache(maxsize=1024)
def _declared(header: bytes) -> tuple[Shape, Size, Box, int] | None:
    """The last value is the length of all rows, each with a byte that names its filter."""
    found = _HEADER.fullmatch(header)
    if found is None or not has_right_checksum(memoryview(header)[8:]):
        return None
    width, height, channels = int.from_bytes(found[1]), int.from_bytes(found[2]), _CHANNELS[found[3]]
    if not 0 < width * height <= _MAX_PIXELS:
        return None
    length = height * (1 + width * channels)
    return Shape(height, width, channels), Size(width, height), Box(0, 0, width, height), length


def _compressed_rows(png: bytes) -> bytes:
    """Empty if a chunk is damaged, or may bear on the pixels."""
    start, parts = _HEADER_BYTES, []
    while not png.startswith(_END, start):
        length, kind = _CHUNK_START.unpack_from(png, start)
        end = start + 8 + length
        if kind == b"IDAT":
            parts.append(png[start + 8 : end])
        elif parts or kind not in _IDLE_CHUNKS:
            return b""
        if not png.startswith(zlib.crc32(png[start + 4 : end]).to_bytes(4), end):
            return b""
        start = end + 4
    return b"".join(parts)
