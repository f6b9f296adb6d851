"""Resize and pad to the target."""

import numpy as np
from PIL import Image

from beam_pipeline.images.codecs import has_simd_resizer
from beam_pipeline.images.colour import Pixels, as_float32, shape_of, with_channels
from beam_pipeline.images.opening import check_size
from beam_pipeline.model.geometry import Box, Geometry, Size
from beam_pipeline.model.recipe import Colour


def _scale_with_pillow(pixels: Pixels, box: Box, size: Size, filter_name: str) -> Pixels:
    """Channel by channel, since Pillow has no 16-bit colour, and would weigh by alpha a second time."""
    corners = box.left, box.top, box.left + box.width, box.top + box.height
    planes = (Image.fromarray(np.ascontiguousarray(plane)) for plane in np.moveaxis(pixels, 2, 0))
    resample = Image.Resampling[filter_name.upper()]
    return np.stack([np.asarray(plane.resize(size, resample, corners)) for plane in planes], axis=2)


if has_simd_resizer():
    from beam_pipeline.images.simd import scale as _scale
else:
    _scale = _scale_with_pillow


def resize(pixels: Pixels, covered: Box, geometry: Geometry, filter_name: str, has_alpha: bool = True) -> Pixels:
    """Crop and scale. `covered` is the part of `pixels` that the upright image fills, perhaps already reduced."""
    if not geometry.resizes:
        return pixels
    check_size(*geometry.scaled)  # --fit cover can enlarge a thin image without bound
    if pixels.dtype != np.uint8:
        # The resizer's integer arithmetic gives the same bytes on every CPU; its float arithmetic need not.
        deep = _resize_integers(np.rint(pixels * 65535).astype(np.uint16), covered, geometry, filter_name, has_alpha)
        return deep.astype(np.float32) / np.float32(65535)
    return _resize_integers(pixels, covered, geometry, filter_name, has_alpha)


def _resize_integers(pixels: Pixels, covered: Box, geometry: Geometry, filter_name: str, has_alpha: bool) -> Pixels:
    height, width, _ = pixels.shape
    crop, scaled, shrink = geometry.crop, geometry.scaled, covered.width / geometry.upright.width
    left, top = covered.left + crop.left * shrink, covered.top + crop.top * shrink
    box = Box(left, top, min(crop.width * shrink, width - left), min(crop.height * shrink, height - top))
    if not has_alpha:
        return _scale(pixels, box, scaled, filter_name)
    return _unmultiplied(_scale(_premultiplied(pixels), box, scaled, filter_name))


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
