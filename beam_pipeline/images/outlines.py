"""Outlines that cannot be followed until the image's size is known."""

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco

from beam_pipeline.errors import Rejected
from beam_pipeline.images.masks import segment_ids
from beam_pipeline.model.annotation import (
    PACKED_RUNS,
    ROW_STRETCHES,
    SEGMENT,
    STRETCHES,
    Annotation,
    Corners,
    Instance,
    Outline,
)
from beam_pipeline.model.geometry import Size

_FEWEST_RUNS = 8  # that can show their direction


def completed(annotation: Annotation, upright: Size, segments: bytes | None) -> Annotation:
    """With runs and a box for each object that has such an outline. `segments` is the picture of its objects."""
    ids = None if segments is None else segment_ids(segments, upright)
    objects, listed = [], {0, *annotation.void}
    for one in annotation.objects:
        if one.outline and one.outline.kind in (STRETCHES, ROW_STRETCHES):
            one = _with_stretches(one, one.outline, upright)
        elif one.outline and one.outline.kind == SEGMENT and ids is not None:
            listed.add(number := int(one.outline.pieces[0]))
            one = with_pixels(one, ids == number, upright)
        objects.append(one)
    if ids is not None and not any(one.problem for one in objects):
        others = set(np.unique(ids).tolist()) - listed
        if others:
            raise Rejected(f"the picture of its segments holds the id {min(others)}, which its segments_info lacks")
    return annotation._replace(objects=tuple(objects))


def _with_stretches(instance: Instance, outline: Outline, upright: Size) -> Instance:
    numbers = np.frombuffer(outline.pieces[0], np.uint32).astype(np.int64)
    starts, lengths = numbers[::2] - 1, numbers[1::2]
    if starts.min(initial=0) < 0 or (starts + lengths).max(initial=0) > upright.area:
        return instance._replace(problem=f"its runs do not fit in the image's {upright.width}x{upright.height} pixels")
    pixels = np.zeros(upright.area, bool)
    for start, length in zip(starts.tolist(), lengths.tolist(), strict=True):
        pixels[start : start + length] = True
    columns, rows = pixels.reshape(upright.width, upright.height), pixels.reshape(upright.height, upright.width)
    by_rows = outline.kind == ROW_STRETCHES
    lines, other_lines = (rows, columns) if by_rows else (columns, rows)
    if len(starts) >= _FEWEST_RUNS and _raggedness(other_lines) * 4 < _raggedness(lines):
        way = "down the columns" if by_rows else "along the rows"
        return instance._replace(problem=f"its runs make a shape only {way}; correct them, or --run-order")
    return with_pixels(instance, rows if by_rows else columns.T, upright)


def _raggedness(lines: NDArray[np.bool_]) -> int:
    """Runs that are cut into lines of the wrong length seldom lie beside each other."""
    return int(np.count_nonzero(lines[1:] != lines[:-1]))


def with_pixels(instance: Instance, pixels: NDArray[np.bool_], upright: Size) -> Instance:
    runs = coco.encode(np.asfortranarray(pixels, np.uint8))
    if not (area := float(coco.area(runs))):
        return instance._replace(problem="its mask has no pixels")
    left, top, width, height = coco.toBbox(runs).tolist()
    box, outline = Corners(left, top, left + width, top + height), Outline(PACKED_RUNS, (runs["counts"],), upright)
    return instance._replace(box=box, area=area, outline=outline)
