"""Resize with cykooz.resizer, which uses SIMD."""

import functools
import threading

import numpy as np
from cykooz_resizer import CropBox, FilterType, ImageData, PixelType, ResizeAlg, ResizeOptions, Resizer

from beam_pipeline.images.colour import Pixels
from beam_pipeline.model.geometry import Box, Size

_ALGORITHMS = {
    "bicubic": ResizeAlg.convolution(FilterType.catmull_rom),
    "bilinear": ResizeAlg.convolution(FilterType.bilinear),
    "lanczos": ResizeAlg.convolution(FilterType.lanczos3),
    "box": ResizeAlg.convolution(FilterType.box),
    "nearest": ResizeAlg.nearest(),
}
_PIXEL_TYPES = {(1, 1): PixelType.U8, (1, 3): PixelType.U8x3, (1, 4): PixelType.U8x4}
_PIXEL_TYPES |= {(2, 1): PixelType.U16, (2, 3): PixelType.U16x3, (2, 4): PixelType.U16x4}
_NUDGE = 1e-9  # pixels
_per_thread = threading.local()  # a Resizer keeps scratch buffers


@functools.lru_cache(maxsize=256)
def _options(filter_name: str, box: Box) -> ResizeOptions:
    return ResizeOptions(_ALGORITHMS[filter_name], False, CropBox(*box))


def _off_centre(start: float, step: float) -> float:
    """The resizer crashes when it enlarges a crop whose first pixel lies exactly on the centre of a source pixel."""
    return start - _NUDGE if step < 1 and start > _NUDGE and abs((start + step / 2) % 1 - 0.5) < _NUDGE / 2 else start


def scale(pixels: Pixels, box: Box, size: Size, filter_name: str) -> Pixels:
    height, width, channels = pixels.shape
    pixel_type = _PIXEL_TYPES[pixels.itemsize, channels]
    left, top = _off_centre(box.left, box.width / size.width), _off_centre(box.top, box.height / size.height)
    box = Box(left, top, box.width, box.height)
    source = ImageData(width, height, pixel_type, pixels.tobytes())
    target = ImageData(size.width, size.height, pixel_type)
    if not hasattr(_per_thread, "resizer"):
        _per_thread.resizer = Resizer()
    _per_thread.resizer.resize(source, target, _options(filter_name, box))
    return np.frombuffer(target.get_buffer(), pixels.dtype).reshape(size.height, size.width, channels)
