"""Resize to the target, with SIMD."""

import functools
import threading

import numpy as np
from cykooz_resizer import CropBox, FilterType, ImageData, PixelType, ResizeAlg, ResizeOptions, Resizer

from beam_pipeline.images.colour import Pixels, as_float32, shape_of, with_channels
from beam_pipeline.model.geometry import Box, Geometry
from beam_pipeline.model.recipe import Colour

_ALGORITHMS = {
    "bicubic": ResizeAlg.convolution(FilterType.catmull_rom),
    "bilinear": ResizeAlg.convolution(FilterType.bilinear),
    "lanczos": ResizeAlg.convolution(FilterType.lanczos3),
    "box": ResizeAlg.convolution(FilterType.box),
    "nearest": ResizeAlg.nearest(),
}
_PIXEL_TYPES = {(1, 1): PixelType.U8, (1, 3): PixelType.U8x3, (1, 4): PixelType.U8x4}
_PIXEL_TYPES |= {(2, 1): PixelType.U16, (2, 3): PixelType.U16x3, (2, 4): PixelType.U16x4}
_per_thread = threading.local()  # a Resizer keeps scratch buffers


@functools.lru_cache(maxsize=256)
def _options(filter_name: str, box: Box) -> ResizeOptions:
    return ResizeOptions(_ALGORITHMS[filter_name], False, CropBox(*box))


def resize(pixels: Pixels, covered: Box, geometry: Geometry, filter_name: str) -> Pixels:
    """Crop and scale. `covered` is the part of `pixels` that the upright image fills, perhaps already reduced."""
    if not geometry.resizes:
        return pixels
    if pixels.dtype != np.uint8:
        # The resizer's integer arithmetic gives the same bytes on every CPU; its float arithmetic need not.
        deep = _resize_integers(np.rint(pixels * 65535).astype(np.uint16), covered, geometry, filter_name)
        return deep.astype(np.float32) / np.float32(65535)
    return _resize_integers(pixels, covered, geometry, filter_name)


def _resize_integers(pixels: Pixels, covered: Box, geometry: Geometry, filter_name: str) -> Pixels:
    height, width, channels = pixels.shape
    crop, scaled, shrink = geometry.crop, geometry.scaled, covered.width / geometry.upright.width
    left, top = covered.left + crop.left * shrink, covered.top + crop.top * shrink
    box = Box(left, top, min(crop.width * shrink, width - left), min(crop.height * shrink, height - top))
    pixel_type = _PIXEL_TYPES[pixels.itemsize, channels]
    source = ImageData(width, height, pixel_type, _premultiplied(pixels).tobytes())
    target = ImageData(scaled.width, scaled.height, pixel_type)
    if not hasattr(_per_thread, "resizer"):
        _per_thread.resizer = Resizer()
    _per_thread.resizer.resize(source, target, _options(filter_name, box))
    resized = np.frombuffer(target.get_buffer(), pixels.dtype)
    return _unmultiplied(resized.reshape(scaled.height, scaled.width, channels))


# The resizer can weigh colours by alpha itself, but it divides in floats, rounded differently on each instruction set.


def _premultiplied(pixels: Pixels) -> Pixels:
    if shape_of(pixels).channels != 4:
        return pixels
    top, result = int(np.iinfo(pixels.dtype).max), pixels.copy()
    alpha = pixels[..., 3].astype(f"u{2 * pixels.itemsize}")
    for channel in range(3):
        result[..., channel] = (pixels[..., channel] * alpha + top // 2) // top
    return result


def _unmultiplied(pixels: Pixels) -> Pixels:
    if shape_of(pixels).channels != 4:
        return pixels
    top, result = int(np.iinfo(pixels.dtype).max), pixels.copy()
    alpha = pixels[..., 3:].astype(np.uint32)
    result[..., :3] = np.minimum((pixels[..., :3].astype(np.uint32) * top + alpha // 2) // np.maximum(alpha, 1), top)
    return result


def pad(pixels: Pixels, geometry: Geometry, colour: Colour) -> Pixels:
    """With four channels the border is transparent."""
    if geometry.stored == geometry.scaled:
        return pixels
    height, width, channels = pixels.shape
    border = np.array([[[*colour, 0]]], np.uint8)
    if channels != 4:
        border = with_channels(np.ascontiguousarray(border[..., :3]), channels)
    canvas = np.empty((geometry.stored.height, geometry.stored.width, channels), pixels.dtype)
    canvas[:] = border if pixels.dtype == np.uint8 else as_float32(border)
    left, top = geometry.left_margin, geometry.top_margin
    canvas[top : top + height, left : left + width] = pixels
    return canvas
