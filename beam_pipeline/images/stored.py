"""Stored images as NumPy arrays."""

import io

import numpy as np
from PIL import Image

from beam_pipeline.images.colour import Pixels, as_uint8
from beam_pipeline.images.opening import strict_pillow
from beam_pipeline.model.features import Record
from beam_pipeline.model.fields.base import StoredImage
from beam_pipeline.model.geometry import Shape

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_BARE_TYPES = {"RAW": "u1", "FLOAT32": "<f4"}


def decode_stored(data: bytes, stored_format: str, shape: Shape, is_deep_grey: bool = False) -> Pixels:
    """A JPEG or a PNG needs only the shape's channels."""
    if stored_format in _BARE_TYPES:
        return np.frombuffer(bytearray(data), _BARE_TYPES[stored_format]).reshape(shape)
    with strict_pillow:
        image: Image.Image = Image.open(io.BytesIO(data), formats=("JPEG", "PNG"))
        if is_deep_grey:
            return np.array(image, np.uint16)[..., None]
        if image.mode == "I;16":  # Pillow would clip it
            image = Image.fromarray(as_uint8(np.asarray(image)))
        if image.has_transparency_data:
            image = image.convert("RGBA")
        return np.array(image.convert(_MODES[shape.channels])).reshape(image.height, image.width, shape.channels)


def stored_pixels(record: Record, image: StoredImage) -> Pixels:
    sides = zip(image.decoded_shape, image.sides, strict=True)
    shape = Shape(*[side or (record[name].first if name else 0) for side, name in sides])
    if image.encoding == "float-list":
        return np.array(record[image.name].values, np.float32).reshape(shape)
    return decode_stored(record[image.name].first, image.encoding.upper(), shape, image.is_deep_grey)
