"""The whole way from a file's bytes, or an array's row, to the stored image."""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import Image, ImageOps

from beam_pipeline.errors import Rejected
from beam_pipeline.images import colour, fit
from beam_pipeline.images.colour import Pixels, shape_of
from beam_pipeline.images.decode import Decoded, decode, plain_jpeg, plain_png, whole
from beam_pipeline.images.mend import mended
from beam_pipeline.images.opening import check_size, decoder_verdict, open_image, strict_pillow
from beam_pipeline.images.own_step import OwnStep
from beam_pipeline.model.fingerprints import content_id
from beam_pipeline.model.geometry import Shape, Size
from beam_pipeline.model.recipe import FLOAT_ENCODINGS, Encoded, Recipe
from beam_pipeline.model.refs import PixelLayout

Admit = Callable[[int], AbstractContextManager[object]]  # waits until there is room for so many pixels

_MAX_STORED_BYTES = 2**31 - 2**24  # protobuf cannot parse a larger Example
_MAX_JPEG_SIDE = 65500
_WHITE = {"<u2": 65535, ">u2": 65535}
_OWN_CHANNELS = {"1": 1, "L": 1, "I;16": 1, "RGB": 3, "P": 3, "RGBA": 4}


class _Stored(NamedTuple):
    data: bytes
    shape: Shape
    format: str

    def made_from(self, source: bytes, source_format: str, size: Size) -> Encoded:
        return Encoded(self.data, self.shape, self.format, content_id(source), source_format, size)


def convert_file(data: bytes, recipe: Recipe, admit: Admit = nullcontext, step: OwnStep | None = None) -> Encoded:
    """Raises Rejected if the bytes are no whole, supported image. Any other error is not the image's fault."""
    try:
        return _convert(data, data, recipe, admit, step)
    except Rejected as reason:
        with strict_pillow:
            repaired = mended(data, str(reason))
        if repaired is None:
            raise
    return _convert(repaired, data, recipe, admit, step)


def _convert(data: bytes, source: bytes, recipe: Recipe, admit: Admit, step: OwnStep | None) -> Encoded:
    """`data` is the `source` file, or that mended."""
    if recipe.encoding != "original" and not step:
        if plain := plain_jpeg(data, recipe):
            return _encode(_fitted(plain, recipe), recipe).made_from(source, "JPEG", plain.size)
        if plain := plain_png(data):
            return _encode(_fitted(plain, recipe), recipe).made_from(source, "PNG", plain.size)
    with strict_pillow:
        image, name = open_image(data)
        with admit(image.width * image.height):
            decoded = (
                _after(step, _upright(image, name, data, recipe), recipe) if step else decode(image, name, data, recipe)
            )
            if recipe.encoding == "original" and not step and _can_keep(image, name, decoded, recipe):
                stored = _Stored(data, shape_of(decoded.pixels), name)
            else:
                image.close()
                stored = _encode(_fitted(decoded, recipe), recipe)
    return stored.made_from(source, name, decoded.size)


def _upright(image: Image.Image, name: str, data: bytes, recipe: Recipe) -> Image.Image:
    """At full size. Deep grey keeps its own values, so that a scan can be windowed."""
    if image.mode not in colour.DEEP_MODES:
        return colour.to_pillow(decode(image, name, data, replace(recipe, size=None)).pixels).copy()
    with decoder_verdict(name):
        image.load()
        return ImageOps.exif_transpose(image) if recipe.exif else image.copy()


def _after(step: OwnStep, upright: Image.Image, recipe: Recipe) -> Decoded:
    result = step(upright).copy()  # a copy has no file behind it
    check_size(*result.size)
    return whole(colour.pixels_of(result, b"", recipe))


def convert_pixels(data: bytes, layout: PixelLayout, recipe: Recipe, step: OwnStep | None = None) -> Encoded:
    size = Size(layout.shape.width, layout.shape.height)
    if layout.dtype == "|u1" and recipe.only_copies:
        return Encoded(data, layout.shape, "RAW", content_id(data), layout.reading, size)
    check_size(*size)
    pixels = np.frombuffer(data, layout.dtype).reshape(layout.shape)
    is_deep_grey = layout.shape.channels == 1 and layout.dtype in ("<u2", "<f4")
    if (layout.dtype != "|u1" or recipe.value_range) and not (step and is_deep_grey):
        pixels = colour.scale_values(pixels, recipe, whole_top=_WHITE.get(layout.dtype, 255))
    decoded = whole(pixels)
    if step:
        decoded = _after(step, colour.to_pillow(pixels if is_deep_grey else colour.as_uint8(pixels)).copy(), recipe)
    return _encode(_fitted(decoded, recipe), recipe).made_from(data, layout.reading, decoded.size)


def _can_keep(image: Image.Image, name: str, decoded: Decoded, recipe: Recipe) -> bool:
    """Whether TensorFlow's decoders, which ignore EXIF and profiles, get the declared image from the file as it is."""
    channels = shape_of(decoded.pixels).channels
    return (
        name in ("JPEG", "PNG")
        and not decoded.is_turned
        and (_OWN_CHANNELS.get(image.mode) == channels or image.mode == "P")
        and recipe.channels in (None, channels)
        and not (recipe.icc == "srgb" and image.info.get("icc_profile"))
        and not (recipe.value_range and decoded.pixels.dtype != np.uint8)
    )


def _fitted(decoded: Decoded, recipe: Recipe) -> Pixels:
    pixels = decoded.pixels
    _, _, own_channels = pixels.shape
    channels = recipe.channels or own_channels
    if recipe.encoding == "jpeg":
        channels = min(channels, 3)
    if own_channels == channels and recipe.size in (None, decoded.size):
        return pixels
    if own_channels == 4 and channels != 4:
        pixels = colour.flatten(pixels, recipe.background)
    geometry = recipe.geometry(decoded.size)
    pixels = fit.resize(pixels, decoded.covered, geometry, recipe.filter)
    return fit.pad(colour.with_channels(pixels, channels), geometry, recipe.pad_color)


def _encode(pixels: Pixels, recipe: Recipe) -> _Stored:
    shape, is_float = shape_of(pixels), recipe.encoding in FLOAT_ENCODINGS
    if pixels.size * (4 if is_float else 1) > _MAX_STORED_BYTES:
        raise Rejected(
            f"{shape.width}x{shape.height} pixels exceed the 2 GB that one Example can hold; give a smaller --size"
        )
    if is_float:
        return _Stored(colour.as_float32(pixels).astype("<f4", copy=False).tobytes(), shape, "FLOAT32")
    pixels = colour.as_uint8(pixels)
    if recipe.encoding == "raw":
        return _Stored(pixels.tobytes(), shape, "RAW")
    if recipe.encoding == "jpeg":
        return _Stored(_jpeg_bytes(pixels, recipe.quality), shape, "JPEG")
    return _Stored(_png_bytes(pixels), shape, "PNG")


def _jpeg_bytes(pixels: Pixels, quality: int) -> bytes:
    height, width, channels = pixels.shape
    if max(width, height) > _MAX_JPEG_SIDE:
        raise Rejected(f"{width}x{height} is too long for a JPEG; give a smaller --size or use --encoding png")
    space, sampling = "RGB", "420"
    if channels == 1:
        space, sampling = "GRAY", "Gray"
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, space, sampling, fastdct=False))


def _png_bytes(pixels: Pixels) -> bytes:
    file = io.BytesIO()
    colour.to_pillow(pixels).save(file, "PNG", compress_level=3)
    return file.getvalue()
