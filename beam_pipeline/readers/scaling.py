"""Scale NumPy pixels for training."""

import math

import numpy as np

from beam_pipeline.errors import check_choice
from beam_pipeline.images.colour import Pixels, as_float32


def check_scale(scale: str | None) -> None:
    check_choice("scale", scale, (None, "none", "unit", "centered", "standardize"))


def scaled(image: Pixels, scale: str | None) -> Pixels:
    """The same arithmetic as `load` does in TensorFlow."""
    if scale in (None, "none"):
        return image
    unit = as_float32(image)
    if scale == "standardize":
        return np.asarray((unit - unit.mean()) / max(unit.std(), 1 / 255 / math.sqrt(unit.size)), np.float32)
    if scale == "centered":
        return unit - np.float32(0.5)
    return unit
