"""Resize to the target, with SIMD."""

import functools
import threading

import numpy as np
from cykooz_resizer import CropBox, FilterType, ImageData, PixelType, ResizeAlg, ResizeOptions, Resizer

from beam_pipeline.images.colour import Pixels, as_float32, with_channels
from beam_pipeline.model.recipe import Recipe

Box = tuple[float, float, float, float]  # left, top, width, height
Size = tuple[int, int]  # width, height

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


def placement(source: Size, target: Size, fit: str) -> tuple[Box, Size]:
    """The part of the source that is used, and the size that it is scaled to."""
    (width, height), (target_width, target_height) = source, target
    is_wider = width * target_height > height * target_width
    if fit == "stretch":
        return (0, 0, width, height), target
    if fit == "crop":
        used_width = height * target_width / target_height if is_wider else width
        used_height = height if is_wider else width * target_height / target_width
        return ((width - used_width) / 2, (height - used_height) / 2, used_width, used_height), target
    if is_wider:
        return (0, 0, width, height), (target_width, max(1, round(height * target_width / width)))
    return (0, 0, width, height), (max(1, round(width * target_height / height)), target_height)


@functools.lru_cache(maxsize=256)
def _options(filter_name: str, box: Box) -> ResizeOptions:
    return ResizeOptions(_ALGORITHMS[filter_name], False, CropBox(*box))


def resize(pixels: Pixels, size: Size, covered: Box, recipe: Recipe) -> Pixels:
    """Scale an image of the given true size, which covers a box of `pixels`."""
    if recipe.size is None:
        return pixels
    used, scaled = placement(size, recipe.size, recipe.fit)
    if scaled == size and used[2:] == size:
        return pixels
    height, width, channels = pixels.shape
    shrink = covered[2] / size[0]
    left, top = covered[0] + used[0] * shrink, covered[1] + used[1] * shrink
    box = left, top, min(used[2] * shrink, width - left), min(used[3] * shrink, height - top)
    # The resizer's integer arithmetic gives the same bytes on every CPU; its float arithmetic need not.
    whole = pixels if pixels.dtype == np.uint8 else np.rint(pixels * 65535).astype(np.uint16)
    source = ImageData(width, height, _PIXEL_TYPES[whole.itemsize, channels], _premultiplied(whole).tobytes())
    target = ImageData(*scaled, _PIXEL_TYPES[whole.itemsize, channels])
    if not hasattr(_per_thread, "resizer"):
        _per_thread.resizer = Resizer()
    _per_thread.resizer.resize(source, target, _options(recipe.filter, box))
    result = _unmultiplied(np.frombuffer(target.get_buffer(), whole.dtype).reshape(scaled[1], scaled[0], channels))
    return result if whole is pixels else result.astype(np.float32) / np.float32(65535)


# The resizer can weigh colours by alpha itself, but it divides in floats, rounded differently on each instruction set.


def _premultiplied(pixels: Pixels) -> Pixels:
    if pixels.shape[2] != 4:
        return pixels
    top, result = int(np.iinfo(pixels.dtype).max), pixels.copy()
    alpha = pixels[..., 3].astype(f"u{2 * pixels.itemsize}")
    for channel in range(3):
        result[..., channel] = (pixels[..., channel] * alpha + top // 2) // top
    return result


def _unmultiplied(pixels: Pixels) -> Pixels:
    if pixels.shape[2] != 4:
        return pixels
    top, result = int(np.iinfo(pixels.dtype).max), pixels.copy()
    alpha = pixels[..., 3:].astype(np.uint32)
    result[..., :3] = np.minimum((pixels[..., :3].astype(np.uint32) * top + alpha // 2) // np.maximum(alpha, 1), top)
    return result


def pad(pixels: Pixels, recipe: Recipe) -> Pixels:
    """Centre the pixels on a canvas of the target size; with four channels the border is transparent."""
    height, width, channels = pixels.shape
    if recipe.fit != "pad" or recipe.size in (None, (width, height)):
        return pixels
    assert recipe.size is not None
    colour = np.array([[[*recipe.pad_color, 0]]], np.uint8)
    if channels != 4:
        colour = with_channels(np.ascontiguousarray(colour[..., :3]), channels)
    canvas = np.empty((recipe.size[1], recipe.size[0], channels), pixels.dtype)
    canvas[:] = colour if pixels.dtype == np.uint8 else as_float32(colour)
    left, top = (recipe.size[0] - width) // 2, (recipe.size[1] - height) // 2
    canvas[top : top + height, left : left + width] = pixels
    return canvas
