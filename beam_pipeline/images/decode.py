"""Decode an opened image, whole and upright."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import Image

from beam_pipeline.errors import Rejected
from beam_pipeline.images import bands, colour
from beam_pipeline.images.colour import Pixels, pixels_of, shape_of
from beam_pipeline.images.opening import decoder_verdict, load_image
from beam_pipeline.model.geometry import EXIF_ORIENTATIONS, UPRIGHT, Box, Orientation, Size
from beam_pipeline.model.recipe import SMALL_IMAGE, Recipe

_ORIENTATION_TAG = 0x0112
_LEAST_REDUCED_SIDE = 96  # in a smaller image, the part-filled pixels at the edge weigh too much
_LOST_DATA = ("remature end", "bad Huffman code", "bad arithmetic code", "instead of RST")
_PLAIN_SPACES = {"YCbCr": "RGB", "Gray": "GRAY"}


class Decoded(NamedTuple):
    pixels: Pixels
    size: Size  # of the upright image, before any reduction
    covered: Box  # the part of `pixels` that the image fills: a reduced JPEG ends within its last pixel
    is_turned: bool = False
    peak: int | None = None  # its highest value, if 65535 was taken for white
    has_alpha: bool = True  # else a fourth channel is data


def whole(pixels: Pixels) -> Decoded:
    height, width, _ = pixels.shape
    return _reduced(pixels, Size(width, height), 1)


def _reduced(pixels: Pixels, size: Size, factor: int) -> Decoded:
    return Decoded(pixels, size, Box(0, 0, size.width / factor, size.height / factor))


def decode(image: Image.Image, name: str, data: bytes, recipe: Recipe) -> Decoded:
    if name == "JPEG":
        return _decode_jpeg(image, data, recipe)
    turn = UPRIGHT
    if name == "TIFF" and not recipe.exif:  # Pillow turns these itself as it loads them
        turn = _orientation(image).undone()
    load_image(image, name, data)
    if name != "TIFF" and recipe.exif:
        turn = _orientation(image)
    return _turn(loaded(image, data, recipe), turn)


def loaded(image: Image.Image, data: bytes, recipe: Recipe) -> Decoded:
    return whole(pixels_of(image, data, recipe))._replace(peak=colour.grey_peak(image, data, recipe))


def decode_deep_colour(image: Image.Image, name: str, data: bytes, recipe: Recipe) -> Decoded:
    """A PNG or a PNM, at its full depth."""
    load_image(image, name, data)
    values = bands.deep_colour_values(data, name)._replace(profile=image.info.get("icc_profile"))
    return _turn(from_values(values, recipe.bands, recipe), _orientation(image) if recipe.exif else UPRIGHT)


def from_values(values: bands.Values, chosen: tuple[int, ...] | None, recipe: Recipe) -> Decoded:
    """Unless bands are `chosen`, they are grey or RGB, and then perhaps alpha."""
    numbers, alpha = values.bands, None
    if chosen:
        numbers = colour.chosen_bands(numbers, chosen)
    elif shape_of(numbers).channels in (2, 4):
        numbers, alpha = numbers[..., :-1], numbers[..., -1:]
    pixels = numbers
    if numbers.dtype != np.uint8 or values.white != 255 or alpha is not None:
        pixels = colour.scale_values(numbers, recipe, values.white)
    if alpha is not None:  # a range speaks of brightness, and not of this
        alpha = colour.scale_values(alpha, replace(recipe, value_range=None), values.white)
        if values.is_premultiplied:
            pixels = np.minimum(pixels / np.maximum(alpha, np.float32(1e-9)), 1)
    if values.is_inverted:
        pixels = (255 if pixels.dtype == np.uint8 else 1) - pixels
    if alpha is not None:
        pixels = np.concatenate([colour.with_channels(pixels, 3), alpha], axis=2)
    if not chosen:
        pixels = colour.in_srgb(pixels, values.profile, recipe)
    decoded = whole(pixels)._replace(peak=colour.peak_of(numbers, values.white, recipe), has_alpha=not chosen)
    return _turn(decoded, EXIF_ORIENTATIONS.get(values.orientation, UPRIGHT) if recipe.exif else UPRIGHT)


def plain_jpeg(data: bytes, recipe: Recipe) -> Decoded | None:
    """Decode a small grey or colour JPEG with no metadata to heed. Pillow's header parser would add 5% to the time."""
    if data[:3] != b"\xff\xd8\xff" or recipe.icc == "srgb" or _has_exif_or_xmp(data):
        return None
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError):
        return None
    size = Size(width, height)
    if space not in _PLAIN_SPACES or size.area > SMALL_IMAGE:
        return None
    factor = _reduction(size, recipe)
    pixels = _strict_jpeg(data, _PLAIN_SPACES[space], size, factor)
    if pixels is None:
        return None
    return _reduced(pixels, size, factor)


def _has_exif_or_xmp(jpeg: bytes) -> bool:
    """Both are APP1 segments. A header that cannot be followed to the scan may hide one."""
    position = 2
    while (marker := jpeg[position : position + 2]) != b"\xff\xda":
        if not b"\xff\xc0" <= marker < b"\xff\xff" or marker == b"\xff\xe1":
            return True
        position += 2 + int.from_bytes(jpeg[position + 2 : position + 4])
    return False


def _orientation(image: Image.Image) -> Orientation:
    if image.info or image.format == "TIFF":
        with suppress(Exception):  # broken metadata does not spoil the pixels
            return EXIF_ORIENTATIONS.get(int(image.getexif().get(_ORIENTATION_TAG, 1)), UPRIGHT)
    return UPRIGHT


def _turn(decoded: Decoded, turn: Orientation) -> Decoded:
    if turn == UPRIGHT:
        return decoded
    pixels = decoded.pixels
    left, top, width, height = decoded.covered
    # Moving whole pixels is several times faster than moving each channel.
    cells = np.ascontiguousarray(pixels).view(f"V{shape_of(pixels).channels * pixels.itemsize}").squeeze(axis=2)
    if turn.swaps_axes:
        cells, width, height = cells.T, height, width
    rows, columns = cells.shape
    if turn.mirrors:
        cells, left = cells[:, ::-1], columns - width
    if turn.flips:
        cells, top = cells[::-1], rows - height
    turned = cells.copy().view(pixels.dtype).reshape(rows, columns, -1)
    size, covered = turn.upright_size(decoded.size), Box(left, top, width, height)
    return decoded._replace(pixels=turned, size=size, covered=covered, is_turned=True)


def _reduction(upright: Size, recipe: Recipe) -> int:
    """How far the DCT may shrink a JPEG while leaving the resizer twice the pixels that it needs."""
    if recipe.filter == "nearest":
        return 1
    room = min(recipe.geometry(upright).shrinkage / 2, min(upright) / _LEAST_REDUCED_SIDE)
    return next((factor for factor in (8, 4, 2) if factor <= room), 1)


def _decode_jpeg(image: Image.Image, data: bytes, recipe: Recipe) -> Decoded:
    turn = _orientation(image) if recipe.exif else UPRIGHT
    size = Size(*image.size)
    factor = _reduction(turn.upright_size(size), recipe)
    pixels = _strict_jpeg(data, "GRAY" if image.mode == "L" else image.mode, size, factor)
    if pixels is None or image.mode == "CMYK" or (recipe.icc == "srgb" and "icc_profile" in image.info):
        is_checked = pixels is not None
        factor = _draft(image, factor)
        with decoder_verdict("JPEG"):
            image.load()
        if not is_checked and _ends_in_filler(image):
            raise Rejected("truncated or damaged JPEG: its last rows are missing")
        pixels = pixels_of(image, data, recipe)
    return _turn(_reduced(pixels, size, factor), turn)


def _draft(image: Image.Image, factor: int) -> int:
    """Ask Pillow to reduce a JPEG as it loads it, and return the factor that it chose."""
    width, height = image.size
    if factor > 1 and (drafted := image.draft(None, (width // factor, height // factor))):
        _, (_, _, reduced_width, _) = drafted
        return round(width / reduced_width)
    return 1


def _strict_jpeg(data: bytes, space: str, size: Size, factor: int) -> Pixels | None:
    """Decode, refusing lost data that Pillow would fill with grey. None means a harmless oddity, left to Pillow."""
    width, height = math.ceil(size.width / factor), math.ceil(size.height / factor)
    try:
        pixels: Pixels = simplejpeg.decode_jpeg(data, space, min_width=width, min_height=height, strict=True)
    except (ValueError, KeyError) as error:
        if any(mark in str(error) for mark in _LOST_DATA):
            raise Rejected(f"truncated or damaged JPEG: {error}") from None
        return None
    if pixels.shape[:2] != (height, width):
        return None
    return pixels


def _ends_in_filler(image: Image.Image) -> bool:
    """The strict decoder stops at its first warning, which may hide a later one about lost data."""
    corner = np.asarray(image.crop((max(0, image.width - 16), image.height - 1, image.width, image.height)))
    return bool(np.isin(corner, (127, 128) if image.mode == "CMYK" else 128).all())
