"""The whole way from a file's bytes, or an array's row, to the stored image."""

import hashlib
import io
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import simplejpeg
from PIL import Image

from beam_pipeline.errors import Rejected, ShardwrightError
from beam_pipeline.images import colour, fit
from beam_pipeline.images.colour import Pixels
from beam_pipeline.images.decode import Decoded, decode, plain_jpeg, whole
from beam_pipeline.images.opening import TOO_LARGE, open_image, strict_pillow
from beam_pipeline.model.recipe import FLOAT_ENCODINGS, Encoded, Recipe

Admit = Callable[[int], AbstractContextManager[object]]  # waits until there is room for so many pixels

_MAX_STORED_BYTES = 2**31 - 2**24  # protobuf cannot parse a larger Example
_MAX_JPEG_SIDE = 65500
_OWN_CHANNELS = {"1": 1, "L": 1, "I;16": 1, "RGB": 3, "P": 3, "RGBA": 4}


def content_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def convert_file(data: bytes, recipe: Recipe, admit: Admit = nullcontext) -> Encoded:
    """Raises Rejected if the bytes are no whole, supported image."""
    name = "image"
    try:
        if recipe.encoding != "original" and (plain := plain_jpeg(data, recipe)):
            return Encoded(*_encode(_fitted(plain, recipe), recipe), content_id(data), "JPEG", *plain.size)
        with strict_pillow:
            image, name = open_image(data)
            with admit(image.width * image.height):
                decoded = decode(image, name, data, recipe)
                if recipe.encoding == "original" and _can_keep(image, name, decoded, recipe):
                    stored = (data, decoded.size[1], decoded.size[0], decoded.pixels.shape[2], name)
                else:
                    image.close()
                    stored = _encode(_fitted(decoded, recipe), recipe)
    except (ShardwrightError, MemoryError, ConnectionError):
        raise
    except Image.DecompressionBombError:
        raise Rejected(f"the image is {TOO_LARGE}") from None
    except Exception as error:  # decoders raise all sorts; the bytes are in memory, so no disk is to blame
        raise Rejected(f"truncated or damaged {name}: {error or type(error).__name__}") from None
    return Encoded(*stored, content_id(data), name, *decoded.size)


def convert_array(data: bytes, dtype: str, shape: tuple[int, int, int], reading: str, recipe: Recipe) -> Encoded:
    height, width, channels = shape
    if dtype == "|u1" and recipe.only_copies:
        return Encoded(data, height, width, channels, "RAW", content_id(data), reading, width, height)
    pixels = np.frombuffer(data, dtype).reshape(shape)
    if dtype != "|u1" or recipe.value_range:
        pixels = colour.scale_values(pixels, recipe, whole_top=65535 if dtype[1:] == "u2" else 255)
    return Encoded(*_encode(_fitted(whole(pixels), recipe), recipe), content_id(data), reading, width, height)


def _can_keep(image: Image.Image, name: str, decoded: Decoded, recipe: Recipe) -> bool:
    """Whether TensorFlow's decoders, which ignore EXIF and profiles, get the declared image from the file as it is."""
    channels = decoded.pixels.shape[2]
    return (
        name in ("JPEG", "PNG")
        and not decoded.turned
        and (_OWN_CHANNELS.get(image.mode) == channels or image.mode == "P")
        and recipe.channels in (None, channels)
        and not (recipe.icc == "srgb" and image.info.get("icc_profile"))
        and not (recipe.value_range and decoded.pixels.dtype != np.uint8)
    )


def _fitted(decoded: Decoded, recipe: Recipe) -> Pixels:
    pixels = decoded.pixels
    channels = recipe.channels or pixels.shape[2]
    if recipe.encoding == "jpeg":
        channels = min(channels, 3)
    if pixels.shape[2] == 4 and channels != 4:
        pixels = colour.flatten(pixels, recipe.background)
    pixels = fit.resize(pixels, decoded.size, decoded.box, recipe)
    return fit.pad(colour.with_channels(pixels, channels), recipe)


def _encode(pixels: Pixels, recipe: Recipe) -> tuple[bytes, int, int, int, str]:
    height, width, channels = pixels.shape
    is_float = recipe.encoding in FLOAT_ENCODINGS
    if pixels.size * (4 if is_float else 1) > _MAX_STORED_BYTES:
        raise Rejected(f"{width}x{height} pixels exceed the 2 GB that one Example can hold; give a smaller --size")
    if is_float:
        return colour.as_float32(pixels).astype("<f4", copy=False).tobytes(), height, width, channels, "FLOAT32"
    pixels = colour.as_uint8(pixels)
    if recipe.encoding == "raw":
        return pixels.tobytes(), height, width, channels, "RAW"
    if recipe.encoding != "jpeg":
        return png_bytes(pixels), height, width, channels, "PNG"
    if max(width, height) > _MAX_JPEG_SIDE:
        raise Rejected(f"{width}x{height} is too long for a JPEG; give a smaller --size or use --encoding png")
    space, sampling = ("GRAY", "Gray") if channels == 1 else ("RGB", "420")
    data = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), recipe.quality, space, sampling, fastdct=False)
    return data, height, width, channels, "JPEG"


def png_bytes(pixels: Pixels) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "PNG", compress_level=3)
    return file.getvalue()
