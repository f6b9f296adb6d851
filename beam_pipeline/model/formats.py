"""Recognise raster formats by their first bytes."""

import io
import re
import struct
from contextlib import suppress
from typing import NamedTuple

_SIGNATURES = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)|(?P<PNG>\x89PNG\r\n\x1a\n)|(?P<GIF>GIF8[79]a)|(?P<PPM>P[1-6]\s+[#0-9])"
    rb"|(?P<BMP>BM.{13}\0\0\0)|(?P<TIFF>II[*+]\0|MM\0[*+])|(?P<WEBP>RIFF....WEBP)"
    rb"|(?P<AVIF>....ftyp(?:....){0,8}?avi[fs])|(?P<HEIF>....ftyp(?:hei[cxms]|hev[cxms]|mif1|msf1))",
    re.S,
)
_PNG_CHANNELS = {0: 1, 2: 3, 6: 4}  # by colour type


def image_format(data: bytes) -> str | None:
    found = _SIGNATURES.match(data)
    return found.lastgroup if found else None


class FileHeader(NamedTuple):
    format: str
    height: int
    width: int
    channels: int | None


def file_header(data: bytes) -> FileHeader | None:
    """What a PNG or a JPEG says of itself."""
    name = image_format(data)
    if name == "PNG" and len(data) >= 26:
        width, height, _, colour_type = struct.unpack_from(">IIBB", data, 16)
        return FileHeader(name, height, width, _PNG_CHANNELS.get(colour_type))
    if name == "JPEG":
        from PIL.JpegImagePlugin import JpegImageFile

        with suppress(OSError, SyntaxError, ValueError):
            image = JpegImageFile(io.BytesIO(data))
            return FileHeader(name, image.height, image.width, len(image.getbands()))
    return None
