"""What an image looks like: a hash that its near copies share, and whether it shows anything at all."""

import hashlib

import numpy as np
from PIL import Image

from beam_pipeline.images.colour import Pixels, as_float32, as_uint8, flatten, to_pillow

FREQUENCIES = 16  # in each direction, so a hash has 256 bits
_SIDE = 64
_BLANK_RANGE = 8  # of 255
_BEHIND = (128, 128, 128)  # what is transparent, so that both black and white shapes show
# Whole numbers, whose sums a float holds exactly, so that every machine agrees.
_COSINES = np.rint(1024 * np.cos(np.pi * np.outer(np.arange(FREQUENCIES) + 1, np.arange(_SIDE) + 0.5) / _SIDE))


def hash_and_blankness(pixels: Pixels) -> tuple[bytes, bool]:
    """The hash is the signs of the low frequencies, with two bytes for each vertical one."""
    image = _opaque(as_uint8(pixels))
    grey = _shrunk(image.convert("L"))
    is_blank = bool(np.ptp(grey) <= _BLANK_RANGE and np.ptp(_shrunk(image), axis=(0, 1)).max() <= _BLANK_RANGE)
    if pixels.dtype != np.uint8 and pixels.shape[2] != 4:  # a deep image may use little of its range
        unit = as_float32(pixels)
        grey = _shrunk(_opaque(as_uint8((unit - unit.min()) / (np.ptp(unit) or 1))).convert("L"))
    amplitudes = (_COSINES @ grey @ _COSINES.T).ravel()
    if min(image.size) < FREQUENCIES:
        amplitudes[:] = 0
    bits = amplitudes > 0
    # Flat, striped, symmetric and tiny images lack some frequencies, which must not make them all alike.
    if not amplitudes.all():
        digest = np.frombuffer(hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).digest(), np.uint8)
        bits = np.where(amplitudes == 0, np.unpackbits(digest), bits)
    return np.packbits(bits).tobytes(), is_blank


def _opaque(pixels: Pixels) -> Image.Image:
    return to_pillow(flatten(pixels, _BEHIND) if pixels.shape[2] == 4 else pixels)


def _shrunk(image: Image.Image) -> Pixels:
    return np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BOX))
