"""Decode an opened image, whole and upright."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import Image

from beam_pipeline.errors import Rejected
from beam_pipeline.images.colour import Pixels, pixels_of
from beam_pipeline.images.fit import Box, placement
from beam_pipeline.model.recipe import SMALL_IMAGE, Recipe

_ORIENTATION_TAG = 0x0112
# EXIF orientation: swap the axes, then mirror left-right, then mirror top-bottom.
_STEPS = {2: (0, 1, 0), 3: (0, 1, 1), 4: (0, 0, 1), 5: (1, 0, 0), 6: (1, 1, 0), 7: (1, 1, 1), 8: (1, 0, 1)}
_UNDO = {6: 8, 8: 6}
_LEAST_REDUCED_SIDE = 96  # in a smaller image, the part-filled pixels at the edge weigh too much
_LOST_DATA = ("remature end", "bad Huffman code", "bad arithmetic code", "instead of RST")


class Decoded(NamedTuple):
    pixels: Pixels
    size: tuple[int, int]  # upright width and height, before any reduction
    box: Box  # the part of `pixels` that the image covers: a reduced JPEG ends within its last pixel
    turned: bool = False


def whole(pixels: Pixels, turned: bool = False) -> Decoded:
    height, width = pixels.shape[:2]
    return Decoded(pixels, (width, height), (0, 0, width, height), turned)


def decode(image: Image.Image, name: str, data: bytes, recipe: Recipe) -> Decoded:
    if name == "JPEG":
        return _decode_jpeg(image, data, recipe)
    if name == "TIFF":  # Pillow turns these itself as it loads them
        orientation = _orientation(image)
        image.load()
        decoded = whole(pixels_of(image, data, recipe))
        return decoded if recipe.exif else _turn(decoded, _UNDO.get(orientation, orientation))
    image.load()
    return _turn(whole(pixels_of(image, data, recipe)), _orientation(image) if recipe.exif else 1)


def plain_jpeg(data: bytes, recipe: Recipe) -> Decoded | None:
    """Decode a small grey or colour JPEG with no metadata to heed. Pillow's header parser would add a twentieth."""
    if data[:3] != b"\xff\xd8\xff" or recipe.icc == "srgb" or _has_exif_or_xmp(data):
        return None
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError):
        return None
    if space not in ("YCbCr", "Gray") or width * height > SMALL_IMAGE:
        return None
    factor = _reduction(width, height, False, recipe)
    pixels = _strict_jpeg(data, "L" if space == "Gray" else "RGB", width, height, factor)
    return None if pixels is None else Decoded(pixels, (width, height), (0, 0, width / factor, height / factor))


def _has_exif_or_xmp(jpeg: bytes) -> bool:
    """Both are APP1 segments. A header that cannot be followed to the scan may hide one."""
    position = 2
    while (marker := jpeg[position : position + 2]) != b"\xff\xda":
        if not b"\xff\xc0" <= marker < b"\xff\xff" or marker == b"\xff\xe1":
            return True
        position += 2 + int.from_bytes(jpeg[position + 2 : position + 4])
    return False


def _orientation(image: Image.Image) -> int:
    if image.info or image.format == "TIFF":
        with suppress(Exception):  # broken metadata does not spoil the pixels
            return int(image.getexif().get(_ORIENTATION_TAG, 1))
    return 1


def _turn(decoded: Decoded, orientation: int) -> Decoded:
    if orientation not in _STEPS:
        return decoded
    swap, mirror, flip = _STEPS[orientation]
    pixels, size, (left, top, width, height), _ = decoded
    # Moving whole pixels is several times faster than moving each channel.
    cells = np.ascontiguousarray(pixels).view(f"V{pixels.shape[2] * pixels.itemsize}")[..., 0]
    if swap:
        cells, size, width, height = cells.T, (size[1], size[0]), height, width
    if mirror:
        cells, left = cells[:, ::-1], cells.shape[1] - width
    if flip:
        cells, top = cells[::-1], cells.shape[0] - height
    turned = cells.copy().view(pixels.dtype).reshape(*cells.shape, -1)
    return Decoded(turned, size, (left, top, width, height), True)


def _reduction(width: int, height: int, swapped: bool, recipe: Recipe) -> int:
    """How far the DCT may shrink a JPEG while leaving the resizer twice the pixels that it needs."""
    if recipe.size is None or recipe.filter == "nearest":
        return 1
    used, scaled = placement((height, width) if swapped else (width, height), recipe.size, recipe.fit)
    room = min(used[2] / scaled[0] / 2, used[3] / scaled[1] / 2, min(width, height) / _LEAST_REDUCED_SIDE)
    return next((factor for factor in (8, 4, 2) if factor <= room), 1)


def _decode_jpeg(image: Image.Image, data: bytes, recipe: Recipe) -> Decoded:
    orientation = _orientation(image) if recipe.exif else 1
    width, height = image.size
    factor = _reduction(width, height, orientation in (5, 6, 7, 8), recipe)
    pixels = _strict_jpeg(data, image.mode, width, height, factor)
    if pixels is None or image.mode == "CMYK" or (recipe.icc == "srgb" and "icc_profile" in image.info):
        is_checked = pixels is not None
        drafted = image.draft(None, (width // factor, height // factor)) if factor > 1 else None
        factor = round(width / drafted[1][2]) if drafted else 1
        image.load()
        if not is_checked and _ends_in_filler(image):
            raise Rejected("truncated or damaged JPEG: its last rows are missing")
        pixels = pixels_of(image, data, recipe)
    return _turn(Decoded(pixels, (width, height), (0, 0, width / factor, height / factor)), orientation)


def _strict_jpeg(data: bytes, mode: str, width: int, height: int, factor: int) -> Pixels | None:
    """Decode, refusing lost data that Pillow would fill with grey. None means a harmless oddity, left to Pillow."""
    width, height = math.ceil(width / factor), math.ceil(height / factor)
    try:
        space = "GRAY" if mode == "L" else mode
        pixels: Pixels = simplejpeg.decode_jpeg(data, space, min_width=width, min_height=height, strict=True)
    except ValueError as error:
        if any(mark in str(error) for mark in _LOST_DATA):
            raise Rejected(f"truncated or damaged JPEG: {error}") from None
        return None
    return pixels if pixels.shape[:2] == (height, width) else None


def _ends_in_filler(image: Image.Image) -> bool:
    """The strict decoder stops at its first warning, which may hide a later one about lost data."""
    corner = np.asarray(image.crop((max(0, image.width - 16), image.height - 1, image.width, image.height)))
    return bool(np.isin(corner, (127, 128) if image.mode == "CMYK" else 128).all())
