"""The whole way from a file's bytes, or an array's row, to the stored image."""

import functools
import io
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np
import simplejpeg
from PIL import Image, ImageOps

from beam_pipeline.errors import Rejected
from beam_pipeline.images import bands, colour, fit
from beam_pipeline.images.colour import Pixels, shape_of
from beam_pipeline.images.decode import Decoded, decode, decode_deep_colour, from_values, loaded, plain_jpeg, whole
from beam_pipeline.images.opening import check_size, decoder_verdict, load_image, open_image, strict_pillow
from beam_pipeline.images.preprocessing import Preprocessor
from beam_pipeline.images.repair import repaired
from beam_pipeline.images.small_png import plain_png
from beam_pipeline.model.entry import PixelFacts
from beam_pipeline.model.fingerprints import content_id
from beam_pipeline.model.geometry import Shape, Size
from beam_pipeline.model.recipe import FLOAT_ENCODINGS, Encoded, Recipe
from beam_pipeline.model.refs import ArraySpec

Admit = Callable[[int], AbstractContextManager[object]]  # waits until there is room for so many pixels

_MAX_STORED_BYTES = 2**31 - 2**24  # protobuf cannot parse a larger Example
_MAX_JPEG_SIDE = 65500
_NO_FACTS = PixelFacts()
_WHITE = {"<u2": 65535, ">u2": 65535}
_OWN_CHANNELS = {"1": 1, "L": 1, "I;16": 1, "RGB": 3, "P": 3, "RGBA": 4}
_size = functools.lru_cache(maxsize=64)(Size)  # finding one is quicker than making it

_Stored = tuple[bytes, Shape, str]  # the first fields of an `Encoded`


def convert_file(data: bytes, recipe: Recipe, admit: Admit = nullcontext, step: Preprocessor | None = None) -> Encoded:
    """Raises Rejected if the bytes are no whole, supported image. Any other error is not the image's fault."""
    try:
        return _convert(data, data, recipe, admit, step)
    except Rejected as reason:
        with strict_pillow:
            whole_file = repaired(data, str(reason))
        if whole_file is None:
            raise
    return _convert(whole_file, data, recipe, admit, step)


def _convert(data: bytes, source: bytes, recipe: Recipe, admit: Admit, step: Preprocessor | None) -> Encoded:
    """`data` is the `source` file, or that repaired."""
    if recipe.encoding != "original" and not (step or recipe.bands or recipe.page):
        name, plain = ("PNG", plain_png(data)) if data[:4] == b"\x89PNG" else ("JPEG", plain_jpeg(data, recipe))
        if plain:
            return Encoded(*_encode(_fitted(plain, recipe), recipe), content_id(source), name, plain.size)
    header = bands.header_of(data, recipe.page)
    # Without --bands, a file's bands are stored if they fill the channels. Else the dataset will be refused.
    is_whole = header.bands == recipe.channels or (header.bands, recipe.channels) == (3, None)
    lost = 0 if recipe.bands or is_whole else header.bands
    if header.tiff is not None and header.needs_own_decoder(recipe):
        chosen = recipe.bands or tuple(range(1, 1 + (1 if lost else header.bands)))
        with admit(bands.tiff_weight(header.tiff)):
            decoded = from_values(bands.tiff_values(header.tiff, data, recipe.page or 1), chosen, recipe)
            decoded = _preprocessed(step, decoded, recipe)
            name, stored = "TIFF", _encode_file(decoded, recipe)
    else:
        with strict_pillow:
            image, name = open_image(data, header.place)
            with admit(image.width * image.height * (6 if header.needs_own_decoder(recipe) else 1)):
                decoded = _decoded(image, name, data, header, recipe, step)
                if recipe.encoding == "original" and not step and _can_keep(image, name, decoded, recipe):
                    stored = data, shape_of(decoded.pixels), name
                else:
                    image.close()
                    stored = _encode_file(decoded, recipe)
    _, shape, _ = stored
    facts = PixelFacts(
        peak=decoded.peak or 0,
        bands=lost,
        pages=header.pages if header.pages > 1 and not recipe.page else 0,
        is_deep_grey=_stays_deep_grey(decoded, recipe),
        is_transparent=recipe.channels is None and shape.channels == 4 and _is_transparent(decoded.pixels),
    )
    return Encoded(*stored, content_id(source), name, decoded.size, None if facts == _NO_FACTS else facts)


def _is_transparent(pixels: Pixels) -> bool:
    return bool(colour.as_uint8(pixels[..., 3]).min() < 255)


def lost_pages(count: int) -> str:
    return f"has {count:,} pages, and a record holds one; choose it with --page N, such as --page 1"


def lost_bands(count: int) -> str:
    examples = {2: "1", 3: "1,2,3"}.get(count, "1,2,3 or --bands 1,2,3,4")
    return f"has {count} bands, and not all are colour or alpha; choose which to store, as in --bands {examples}"


def _decoded(
    image: Image.Image, name: str, data: bytes, header: bands.Header, recipe: Recipe, step: Preprocessor | None
) -> Decoded:
    if step and image.mode in colour.DEEP_MODES:  # the function gets the file's own values, so that it can window them
        load_image(image, name, data)
        with decoder_verdict(name):
            upright = ImageOps.exif_transpose(image) if recipe.exif else image.copy()
        return _applied(step, upright, recipe)
    if header.needs_own_decoder(recipe):
        decoded = decode_deep_colour(image, name, data, recipe)
    else:
        decoded = _with_bands(decode(image, name, data, replace(recipe, size=None) if step else recipe), recipe)
        if header.white == 65535:  # Pillow has kept the top 8 bits, which tell enough
            top = colour.highest(decoded.pixels[..., :3], 255) - (name == "PPM")  # which it rounds
            decoded = decoded._replace(peak=max(top, 0) << 8 | 255)
    return _preprocessed(step, decoded, recipe)


def _with_bands(decoded: Decoded, recipe: Recipe) -> Decoded:
    if not recipe.bands:
        return decoded
    return decoded._replace(pixels=colour.chosen_bands(decoded.pixels, recipe.bands), has_alpha=False)


def _preprocessed(step: Preprocessor | None, decoded: Decoded, recipe: Recipe) -> Decoded:
    if not step:
        return decoded
    result = _applied(step, colour.to_pillow(colour.as_uint8(decoded.pixels)).copy(), recipe)
    return result._replace(peak=decoded.peak or result.peak, has_alpha=decoded.has_alpha)


def _applied(step: Preprocessor, upright: Image.Image, recipe: Recipe) -> Decoded:
    result = step(upright).copy()  # a copy has no file behind it
    check_size(*result.size)
    return loaded(result, b"", recipe)


def convert_pixels(data: bytes, array_spec: ArraySpec, recipe: Recipe, step: Preprocessor | None = None) -> Encoded:
    size = _size(array_spec.shape.width, array_spec.shape.height)
    if recipe.page and recipe.page > 1:
        raise Rejected(f"it has no page {recipe.page}, only 1")
    if array_spec.dtype == "|u1" and _is_as_wanted(array_spec.shape, size, recipe):
        return Encoded(data, array_spec.shape, "RAW", content_id(data), array_spec.reading, size)
    check_size(*size)
    decoded = _with_bands(whole(np.frombuffer(data, array_spec.dtype).reshape(array_spec.shape)), recipe)
    values, white = decoded.pixels, _WHITE.get(array_spec.dtype, 255)
    if step and shape_of(values).channels == 1 and array_spec.dtype in ("<u2", "<f4"):
        decoded = _applied(step, colour.to_pillow(values).copy(), recipe)
    else:
        if array_spec.dtype != "|u1" or recipe.value_range:
            peak = colour.peak_of(values[..., :3], white, recipe)
            decoded = decoded._replace(pixels=colour.scale_values(values, recipe, white), peak=peak)
        decoded = _preprocessed(step, decoded, recipe)
    facts = PixelFacts(decoded.peak) if decoded.peak else None
    stored = _encode(_fitted(decoded, recipe), recipe)
    return Encoded(*stored, content_id(data), array_spec.reading, decoded.size, facts)


def _is_as_wanted(shape: Shape, size: Size, recipe: Recipe) -> bool:
    if recipe.encoding != "raw" or recipe.value_range or recipe.bands or recipe.preprocess:
        return False
    return recipe.size in (None, size) and recipe.channels in (None, shape.channels)


def _stays_deep_grey(decoded: Decoded, recipe: Recipe) -> bool:
    is_deep = decoded.peak is not None and decoded.pixels.dtype != np.uint8
    return is_deep and recipe.keeps_deep_grey and shape_of(decoded.pixels).channels == 1


def _encode_file(decoded: Decoded, recipe: Recipe) -> _Stored:
    if _stays_deep_grey(decoded, recipe):
        return _png_bytes(np.rint(decoded.pixels * 65535).astype(np.uint16)), shape_of(decoded.pixels), "PNG"
    return _encode(_fitted(decoded, recipe), recipe)


def _can_keep(image: Image.Image, name: str, decoded: Decoded, recipe: Recipe) -> bool:
    """Whether TensorFlow's decoders, which ignore EXIF and profiles, get the declared image from the file as it is."""
    channels = shape_of(decoded.pixels).channels
    return (
        name in ("JPEG", "PNG")
        and not (decoded.is_turned or recipe.bands)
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
    if own_channels == 4 and channels != 4:
        pixels = colour.flatten(pixels, recipe.background)
    if recipe.size in (None, decoded.size):
        return colour.with_channels(pixels, channels)
    geometry = recipe.geometry(decoded.size)
    pixels = fit.resize(pixels, decoded.covered, geometry, recipe.filter, decoded.has_alpha)
    return fit.pad(colour.with_channels(pixels, channels), geometry, recipe.pad_color)


def _encode(pixels: Pixels, recipe: Recipe) -> _Stored:
    shape, is_float = shape_of(pixels), recipe.encoding in FLOAT_ENCODINGS
    if pixels.size * (4 if is_float else 1) > _MAX_STORED_BYTES:
        raise Rejected(
            f"{shape.width}x{shape.height} pixels exceed the 2 GB that one Example can hold; give a smaller --size"
        )
    if is_float:
        return colour.as_float32(pixels).astype("<f4", copy=False).tobytes(), shape, "FLOAT32"
    pixels = colour.as_uint8(pixels)
    if recipe.encoding == "raw":
        return pixels.tobytes(), shape, "RAW"
    if recipe.encoding == "jpeg":
        return _jpeg_bytes(pixels, recipe.quality), shape, "JPEG"
    return _png_bytes(pixels), shape, "PNG"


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
