"""Draw a record's boxes, keypoints and masks on its thumbnail."""

import colorsys

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from beam_pipeline.images.masks import Mask, from_png
from beam_pipeline.model.annotation import IGNORED, Instance
from beam_pipeline.model.features import Record
from beam_pipeline.model.layout import Layout
from beam_pipeline.model.recipe import Colour
from beam_pipeline.sources.read.record_objects import objects_of

_TINT = 0.45
_MOST_NAMES = 12  # more would hide the image
_GOLDEN = 0.618  # of a turn between neighbouring ids' hues, which keeps any few apart


def class_colour(class_id: int) -> Colour:
    if class_id == 0:
        return 110, 118, 130
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(class_id * _GOLDEN % 1, 0.8, 0.95))
    return red, green, blue


def with_annotations(thumbnail: Image.Image, record: Record, layout: Layout, only: int | None) -> Image.Image:
    """`only` is a class to show alone."""
    pixels = np.array(thumbnail.convert("RGB"))
    objects = [one for one in objects_of(record, layout) or () if only in (None, one.number)]
    if "class_mask" in layout.roles:
        mask = _scaled(record[layout.roles["class_mask"]].first, thumbnail)
        for class_id in np.unique(mask).tolist():
            if class_id == only or (only is None and class_id not in (0, IGNORED)):
                _tint(pixels, mask == class_id, class_colour(class_id))
        pixels[(mask == IGNORED) & (np.indices(mask.shape).sum(axis=0) % 6 < 2)] = 255  # hatched
    for one in objects:
        if one.outline:
            _tint(pixels, _scaled(one.outline.pieces[0], thumbnail) > 0, class_colour(one.number or 0))
    picture = Image.fromarray(pixels)
    for one in objects:
        _outline(picture, one, is_named=only is None and len(objects) <= _MOST_NAMES)
    return picture


def _scaled(png: bytes, like: Image.Image) -> Mask:
    return np.asarray(Image.fromarray(from_png(png)).resize(like.size, Image.Resampling.NEAREST))


def _tint(pixels: Mask, where: np.ndarray, colour: Colour) -> None:
    pixels[where] = pixels[where] * (1 - _TINT) + np.array(colour) * _TINT
    inner = np.pad(where, 1, "edge")
    is_inside = inner[:-2, 1:-1] & inner[2:, 1:-1] & inner[1:-1, :-2] & inner[1:-1, 2:]
    pixels[where & ~is_inside] = colour


def _outline(picture: Image.Image, one: Instance, is_named: bool) -> None:
    pen, colour, (width, height) = ImageDraw.Draw(picture), class_colour(one.number or 0), picture.size
    left, top = one.box.xmin * (width - 1), one.box.ymin * (height - 1)
    pen.rectangle((left, top, one.box.xmax * (width - 1), one.box.ymax * (height - 1)), outline=colour, width=2)
    if is_named:
        font = ImageFont.load_default(14)
        name = one.name[:20] if one.name.isascii() and one.name.isprintable() else str(one.number)  # the font is Latin
        length = font.getlength(name) + 6
        left, top = max(0, min(left, width - length)), max(0, top - 17)
        pen.rectangle((left, top, left + length, top + 17), fill=colour)
        pen.text((left + 3, top), name, "black", font)
    for x, y, visibility in one.keypoints:
        if visibility:
            pen.circle((x * width, y * height), max(2, width / 110), "white" if visibility == 2 else None, "black")
