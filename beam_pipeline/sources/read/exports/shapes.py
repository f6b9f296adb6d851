"""The shapes that labelling tools draw, as objects. Angles are in degrees, clockwise on the screen."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.errors import Rejected
from beam_pipeline.images.masks import object_mask
from beam_pipeline.images.outlines import with_pixels
from beam_pipeline.model.annotation import POLYGONS, Corners, Instance, Outline, polygon_object
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.sample import normal_text
from beam_pipeline.sources.values import RawCell, cell_text, is_number

MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, AttributeError)
_ELLIPSE_POINTS = 72
_MAX_MASK_PIXELS = 1 << 28

Point = Sequence[float]


def object_of(line: int, name: RawCell, shape: Callable[..., Instance], *arguments: Any) -> Instance:
    """A shape that cannot be made, or has no class, is an object with a problem."""
    text = class_name(name)
    try:
        found = shape(*arguments)
    except Rejected as reason:
        found = Instance(line, problem=str(reason))
    except MALFORMED:
        found = Instance(line, problem="its shape is malformed")
    return found._replace(line=line, name=text, problem=found.problem or ("" if text else "it has no class"))


def class_name(name: RawCell) -> str:
    return normal_text(cell_text(name).strip())


def no_area(kind: object) -> Rejected:
    return Rejected(f"its shape is {str(kind)[:40]!r}, and a record holds only boxes and areas")


def stated_size(width: RawCell, height: RawCell) -> Size | None:
    if all(is_number(side) and 1 <= float(side) < 2**31 for side in (width, height)):
        return Size(int(float(width)), int(float(height)))
    return None


def polygon(points: Iterable[Point]) -> Instance:
    return polygon_object(0, "", [[float(number) for x, y in points for number in (x, y)]])


def rectangle(box: Corners, angle: float = 0, pivot: Point = (0, 0), size: Size | None = None) -> Instance:
    """Reversed corners stay so, and are reported later."""
    left, top, right, bottom = box
    points = [(left, top), (right, top), (right, bottom), (left, bottom)]
    return _turned(points, angle, pivot, size) if angle % 360 else polygon(points)._replace(box=box)


def ellipse(centre: Point, radii: Point, angle: float, size: Size | None) -> Instance:
    (x, y), (across, down) = centre, radii
    steps = (math.tau * step / _ELLIPSE_POINTS for step in range(_ELLIPSE_POINTS))
    return _turned([(x + across * math.cos(step), y + down * math.sin(step)) for step in steps], angle, centre, size)


def _turned(points: Sequence[Point], angle: float, pivot: Point, size: Size | None) -> Instance:
    """Tools let such shapes reach far past the edge, so the box is clipped here."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    offsets = ((x - pivot[0], y - pivot[1]) for x, y in points)
    # Rounded, since machines differ in a sine's last digits.
    found = polygon(
        (round(pivot[0] + x * cos - y * sin, 6), round(pivot[1] + x * sin + y * cos, 6)) for x, y in offsets
    )
    if size is None:
        return found
    return found._replace(box=Corners(*(min(max(at, 0.0), side) for at, side in zip(found.box, size * 2, strict=True))))


def mask_size(size: Size | None) -> Size:
    if size is None or size.area > _MAX_MASK_PIXELS:
        raise Rejected(f"its mask needs the size of its image, which may have up to {_MAX_MASK_PIXELS:,} pixels")
    return size


def patch(pixels: NDArray[Any], left: int, top: int, size: Size | None) -> Instance:
    """A mask of a part of the image."""
    size = mask_size(size)
    whole = np.zeros((size.height, size.width), bool, order="F")
    inside = pixels[max(0, -top) : max(0, size.height - top), max(0, -left) : max(0, size.width - left)]
    whole[max(0, top) :, max(0, left) :][: inside.shape[0], : inside.shape[1]] = inside
    return with_pixels(Instance(0), whole, size)


class GroupMember(NamedTuple):
    instance: Instance
    group: Hashable  # none: it stands alone
    is_box: bool


def grouped(members: Iterable[GroupMember], size: Size | None) -> tuple[Instance, ...]:
    """Shapes of one class in one group are one object, as in the tools' own COCO exports."""
    groups: dict[Hashable, list[GroupMember]] = defaultdict(list)
    for place, one in enumerate(members):
        groups[place if one.group is None or one.instance.problem else (one.instance.name, one.group)].append(one)
    return tuple(_merged(group, size) if group[1:] else group[0].instance for group in groups.values())


def _merged(group: list[GroupMember], size: Size | None) -> Instance:
    """A box beside a polygon or a mask only bounds it."""
    parts = [one.instance for one in group if not one.is_box] or [one.instance for one in group]
    outlines = [one.outline for one in parts if one.outline]
    if size and any(outline.kind != POLYGONS for outline in outlines):
        pixels = np.zeros((size.height, size.width), bool)
        for one in parts:
            pixels |= object_mask(one, size, False, "its group").view(bool)
        merged = with_pixels(parts[0], pixels, size)
    else:
        merged = parts[0]._replace(outline=Outline(POLYGONS, tuple(piece for one in outlines for piece in one.pieces)))
    lefts, tops, rights, bottoms = zip(*(one.instance.box for one in group), strict=True)
    return merged._replace(box=Corners(min(lefts), min(tops), max(rights), max(bottoms)))
