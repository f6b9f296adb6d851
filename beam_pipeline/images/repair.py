"""Repair files that decoders refuse although no pixel is missing."""

import io
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import simplejpeg
from PIL import PngImagePlugin

from beam_pipeline.errors import Rejected

_MAX_CHUNKS = 1000  # other than those of pixel data
_NEEDED_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_PNG_HEADER = struct.Struct(">16xIIBB2xB")
_PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
# Where each pass of an interlaced PNG starts, and its steps.
_ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
_END_OF_IMAGE = b"\xff\xd9"
_BASELINE, _EXTENDED, _PROGRESSIVE, _SCAN = 0xC0, 0xC1, 0xC2, 0xDA
_JPEG_MARKER = re.compile(rb"\xff+(?P<code>[^\0\xd0-\xd8\xff])")


def repaired(data: bytes, reason: str) -> bytes | None:
    """The file without the fault for which it was rejected, or None. Call this inside `strict_pillow`."""
    if reason.startswith("truncated or damaged PNG"):
        return _without_faulty_chunks(data)
    if "Premature end of JPEG file" in reason:
        return _with_end_marker(data)
    return None


def png_chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """The type and the whole of each chunk, as far as they are complete."""
    view, position = memoryview(data), 8
    while (end := position + 12 + int.from_bytes(view[position : position + 4])) <= len(data):
        yield bytes(view[position + 4 : position + 8]), view[position:end]
        position = end


def has_right_checksum(chunk: memoryview) -> bool:
    return zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])


def lacks_rows(png: bytes) -> bool:
    width, height, depth, colour, is_interlaced = _PNG_HEADER.unpack_from(png)
    wanted = 0
    for left, top, across, down in _ADAM7 if is_interlaced else [(0, 0, 1, 1)]:
        if columns := len(range(left, width, across)):
            wanted += len(range(top, height, down)) * (1 + (columns * depth * _PNG_CHANNELS[colour] + 7) // 8)
    inflater, rest = zlib.decompressobj(), b"".join(chunk[8:-4] for kind, chunk in png_chunks(png) if kind == b"IDAT")
    while wanted and (piece := inflater.decompress(rest, min(wanted, 16 << 20))):
        wanted, rest = wanted - len(piece), inflater.unconsumed_tail
    return wanted > 0


def _without_faulty_chunks(data: bytes) -> bytes | None:
    kept: list[bytes | memoryview] = [data[:8]]
    others = dropped = 0
    stream = PngImagePlugin.PngStream(io.BytesIO(data))
    position = 8
    for kind, chunk in png_chunks(data):
        others += kind != b"IDAT"
        if others > _MAX_CHUNKS:
            return None
        is_ancillary = kind[:1].islower() and kind not in _NEEDED_CHUNKS
        if kind == b"IHDR":
            _is_readable(stream, kind, position, chunk)  # later chunks are read by its colour type
        if is_ancillary and not (has_right_checksum(chunk) and _is_readable(stream, kind, position, chunk)):
            dropped += 1
        else:
            kept.append(chunk)
        position += len(chunk)
        if kind == b"IEND":
            break
    return b"".join(kept) if dropped else None


def _is_readable(stream: PngImagePlugin.PngStream, kind: bytes, position: int, chunk: memoryview) -> bool:
    if not kind.isalpha():
        return False
    if not hasattr(stream, f"chunk_{kind.decode()}"):
        return True
    assert stream.fp
    stream.fp.seek(position + 8)
    try:
        stream.call(kind, position + 8, len(chunk) - 12)
    except Exception:  # Pillow raises all sorts
        return False
    return True


def _with_end_marker(jpeg: bytes) -> bytes:
    """Any warning counts here: a cut file that is padded with zeros has only "extraneous bytes" to show for it."""
    with suppress(ValueError, KeyError):
        _, _, space, _ = simplejpeg.decode_jpeg_header(jpeg)
        target = "CMYK" if space in ("CMYK", "YCCK") else "GRAY"
        simplejpeg.decode_jpeg(jpeg + _END_OF_IMAGE, target, min_width=1, min_height=1, strict=True)
        if _has_every_scan(jpeg):
            return jpeg + _END_OF_IMAGE
    raise Rejected("truncated or damaged JPEG: the file ends before its last pixel")


def _has_every_scan(jpeg: bytes) -> bool:
    """A file that is cut between two scans decodes without complaint, but lacks detail or a whole colour."""
    finished: dict[int, set[int]] = defaultdict(set)  # the coefficients of each component
    position, components, is_progressive = 2, 0, False
    while found := _JPEG_MARKER.search(jpeg, position):
        marker, start = ord(found["code"]), found.end()
        position = start + max(2, int.from_bytes(jpeg[start : start + 2]))
        segment = jpeg[start + 2 : position]
        if len(segment) < 6:
            continue
        if marker in (_BASELINE, _EXTENDED, _PROGRESSIVE):
            components, is_progressive = segment[5], marker == _PROGRESSIVE
        elif marker == _SCAN:
            first, last, precision = segment[-3:] if is_progressive else (0, 63, 0)
            for component in segment[1:-3:2]:
                finished[component].update(() if precision & 15 else range(first, last + 1))
    return 0 < components == sum(len(coefficients) == 64 for coefficients in finished.values())
