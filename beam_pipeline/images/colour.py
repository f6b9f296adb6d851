"""Bring every mode and depth to grey, RGB or RGBA pixels: uint8, or float32 in [0, 1] where 8 bits would lose depth."""

import functools
import io
import itertools
import re
from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from beam_pipeline.errors import Rejected
from beam_pipeline.images.opening import decoder_verdict
from beam_pipeline.model.geometry import Shape
from beam_pipeline.model.recipe import Colour, Recipe

Pixels = NDArray[Any]  # height, width, channels

DEEP_MODES = ("I;16", "I;16L", "I;16B", "I;16N", "I", "F")
_BITS_PER_SAMPLE, _PHOTOMETRIC, _SAMPLE_FORMAT = 258, 262, 339  # TIFF's tags
_WHITE_IS_ZERO = 0
_GREY_MODES = ("1", "L", "LA", "La")
_PNG_BIT_DEPTH = 24  # where the header has it
_UNSIGNED = 1
_PNM_HEADER_WORD = re.compile(rb"#[^\r\n]*|[^\s#]+")
_shape = functools.lru_cache(maxsize=1024)(Shape)  # finding one is quicker than making it


def shape_of(pixels: Pixels) -> Shape:
    return _shape(*pixels.shape)


def to_pillow(pixels: Pixels) -> Image.Image:
    if shape_of(pixels).channels == 1:
        return Image.fromarray(pixels.squeeze(axis=2))
    return Image.fromarray(pixels)


def pixels_of(image: Image.Image, data: bytes, recipe: Recipe) -> Pixels:
    """The pixels of a loaded image; `data` is its file."""
    if image.mode in DEEP_MODES:
        return _deep_pixels(image, data, recipe)
    if image.format == "PNG" and "transparency" in image.info:
        _rescale_transparent_colour(image, bit_depth=data[_PNG_BIT_DEPTH])
    profile = image.info.get("icc_profile")
    if not isinstance(profile, bytes):  # a damaged TIFF may hold a number there
        profile = None
    if image.mode == "CMYK" and profile:  # ink values mean little without their profile
        image = _to_srgb(image, profile)
    mode = _plain_mode(image)
    if image.mode != mode:
        with decoder_verdict(image.format):  # a palette is parsed only now
            image = image.convert(mode)
    if _wants_srgb(profile, recipe) and mode != "L":
        image = _to_srgb(image, profile)
    return np.frombuffer(image.tobytes(), np.uint8).reshape(image.height, image.width, len(mode))


def _plain_mode(image: Image.Image) -> str:
    if image.has_transparency_data:
        return "RGBA"
    if image.mode in _GREY_MODES:
        return "L"
    return "RGB"


def _rescale_transparent_colour(image: Image.Image, bit_depth: int) -> None:
    """Pillow brings the pixels to 8 bits but leaves the tRNS colour at the file's depth."""
    colour = image.info["transparency"]
    if image.mode == "L" and bit_depth < 8:
        image.info["transparency"] = colour * 255 // (2**bit_depth - 1)
    elif image.mode == "RGB" and bit_depth == 16:
        image.info["transparency"] = tuple(value >> 8 for value in colour)


def _deep_values(image: Image.Image, data: bytes) -> tuple[Pixels, int]:
    """Of deep grey, with the value that its file declares to be white."""
    values, tags = np.asarray(image)[..., None], getattr(image, "tag_v2", {})
    bits, *_ = tags.get(_BITS_PER_SAMPLE, (16,))  # may be 12
    sample_format, *_ = tags.get(_SAMPLE_FORMAT, (_UNSIGNED,))
    if bits == 32 and image.mode == "I" and sample_format == _UNSIGNED:
        values = values.view(np.uint32)  # Pillow has only signed ones
    if image.format == "PPM" and image.mode == "I":
        return values, pnm_header(data)[2]
    return values, 2 ** min(bits, 16) - 1


def _deep_pixels(image: Image.Image, data: bytes, recipe: Recipe) -> Pixels:
    values, white = _deep_values(image, data)
    if image.format == "PPM" and image.mode == "I":
        # Pillow has stretched the file's own values, which a range speaks of, to 16 bits.
        if recipe.value_range:
            values = values * (white / 65535)
        white = 65535
    pixels = scale_values(values, recipe, whole_top=white)
    if getattr(image, "tag_v2", {}).get(_PHOTOMETRIC) == _WHITE_IS_ZERO:  # Pillow heeds that only up to 8 bits
        pixels = 1 - pixels
    if "transparency" not in image.info:
        return pixels
    opaque = (values != image.info["transparency"]).astype(np.float32)
    return np.concatenate([pixels, pixels, pixels, opaque], axis=2)


def pnm_header(data: bytes) -> tuple[int, int, int, int]:
    """The width, the height, the value of white, and where the pixels start."""
    words = (found for found in _PNM_HEADER_WORD.finditer(data) if not found.group().startswith(b"#"))
    _magic, width, height, white = itertools.islice(words, 4)
    return int(width[0]), int(height[0]), int(white[0]), white.end() + 1


def peak_of(values: Pixels, white: int, recipe: Recipe) -> int | None:
    """The highest value, if white is only assumed to be 65535: many sensors fill fewer bits."""
    if white != 65535 or recipe.value_range or values.dtype.kind not in "iu":
        return None
    return highest(values, white)


def highest(values: Pixels, white: int) -> int:
    """White itself counts only in an image of black and white, since it also marks a hot pixel or a gap in the data."""
    return int(values.max(initial=0, where=values < white) or values.max())


def grey_peak(image: Image.Image, data: bytes, recipe: Recipe) -> int | None:
    return peak_of(*_deep_values(image, data), recipe) if image.mode in DEEP_MODES else None


def chosen_bands(pixels: Pixels, bands: Sequence[int]) -> Pixels:
    count = shape_of(pixels).channels
    if max(bands) > count:
        raise Rejected(f"it has no band {max(bands)}, only {count}")
    return pixels.take([band - 1 for band in bands], axis=2)


def in_srgb(pixels: Pixels, profile: object, recipe: Recipe) -> Pixels:
    """Under --icc srgb. Profiles are applied at 8 bits."""
    if not _wants_srgb(profile, recipe) or shape_of(pixels).channels == 1:
        return pixels
    return np.asarray(_to_srgb(to_pillow(as_uint8(pixels)), profile))


def _wants_srgb(profile: object, recipe: Recipe) -> TypeGuard[bytes]:
    return recipe.icc == "srgb" and isinstance(profile, bytes) and profile[16:20] == b"RGB "


def scale_values(values: Pixels, recipe: Recipe, whole_top: int) -> Pixels:
    """Map numbers to [0, 1] by one rule for all images: stretching each to its own range would distort them."""
    if not np.isfinite(values).all():
        raise Rejected("the pixels hold NaN or infinity; replace those values")
    if values.dtype.kind in "fb":
        whole_top = 1
    low, high = recipe.value_range or (0, whole_top)
    if recipe.value_range is None:
        least, most = float(values.min()), float(values.max())
        if least < -1e-5 or most > high + 1e-5:
            raise Rejected(
                f"{values.dtype.name} pixels run from {least:g} to {most:g}, outside 0 to {high}; "
                "say which values are black and white with --value-range LOW,HIGH"
            )
    scaled = (values.astype(np.float32) - np.float32(low)) / np.float32(high - low)
    return np.clip(scaled, 0, 1, out=scaled)


@functools.lru_cache(maxsize=8)
def _srgb_transform(profile: bytes, mode: str) -> Any:
    from PIL import ImageCms

    try:
        target = "RGBA" if mode == "RGBA" else "RGB"
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, target)
    except (ImageCms.PyCMSError, OSError):
        return None  # viewers pass over a broken profile too


def _to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    if transform := _srgb_transform(profile, image.mode):
        image = transform.apply(image)
    return image


def flatten(pixels: Pixels, background: Colour) -> Pixels:
    """Lay RGBA pixels on a colour."""
    if pixels.dtype == np.uint8:
        image = Image.fromarray(pixels)
        canvas = Image.new("RGB", image.size, background)
        canvas.paste(image, mask=image)
        return np.asarray(canvas)
    alpha = pixels[..., 3:]
    return np.asarray(pixels[..., :3] * alpha + np.array(background, np.float32) / 255 * (1 - alpha))


def with_channels(pixels: Pixels, channels: int) -> Pixels:
    """Convert opaque grey or RGB pixels."""
    _, _, own_channels = pixels.shape
    if own_channels == channels:
        return pixels
    if (own_channels, channels) == (1, 3):
        return np.concatenate((pixels, pixels, pixels), 2)
    if channels == 1:
        if pixels.dtype == np.uint8:
            return np.asarray(Image.fromarray(pixels).convert("L"))[..., None]
        return pixels[..., 0:1] * 0.299 + pixels[..., 1:2] * 0.587 + pixels[..., 2:3] * 0.114
    opaque = 255 if pixels.dtype == np.uint8 else 1
    result = np.full((*pixels.shape[:2], channels), opaque, pixels.dtype)
    result[..., :3] = pixels
    return result


def as_uint8(pixels: Pixels) -> Pixels:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == np.uint16:
        return (pixels >> 8).astype(np.uint8)  # as TensorFlow reads a PNG
    return np.asarray(np.rint(np.clip(pixels, 0, 1) * 255), np.uint8)


def as_float32(pixels: Pixels) -> Pixels:
    if pixels.dtype.kind == "u":
        return pixels.astype(np.float32) / np.float32(np.iinfo(pixels.dtype).max)
    return np.clip(pixels, 0, 1)
