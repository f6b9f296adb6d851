"""Recognise raster formats by their first bytes."""

import re

_SIGNATURES = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)|(?P<PNG>\x89PNG\r\n\x1a\n)|(?P<GIF>GIF8[79]a)|(?P<PPM>P[1-6]\s+[#0-9])"
    rb"|(?P<BMP>BM.{13}\0\0\0)|(?P<TIFF>II[*+]\0|MM\0[*+])|(?P<WEBP>RIFF....WEBP)"
    rb"|(?P<AVIF>....ftyp(?:....){0,8}?avi[fs])|(?P<HEIF>....ftyp(?:hei[cxms]|hev[cxms]|mif1|msf1))",
    re.S,
)


def image_format(data: bytes) -> str | None:
    found = _SIGNATURES.match(data)
    return found.lastgroup if found else None
