"""Move objects with the pixels, and give them their class ids."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from beam_pipeline.errors import Rejected
from beam_pipeline.model.annotation import CROPPED, Annotation, Corners, Instance, Keypoint
from beam_pipeline.model.geometry import Geometry, Size

_OVERSHOOT, _OVERSHOOT_PIXELS = 0.05, 2  # of a side, or else in pixels: so far a box may pass the edge
_HIDDEN = Keypoint(0, 0, 0)


class FittedObject(NamedTuple):
    """An object on the stored image. Its coordinates run from 0 to 1."""

    source: Instance
    class_id: int
    box: Corners
    area: float  # in stored pixels
    keypoints: list[Keypoint]


class LeftOut(Struct, array_like=True, frozen=True):
    place: int  # among the row's objects
    reason: str


class ClassIds(NamedTuple):
    names: Mapping[int, str]
    by_name: Mapping[str, int]
    shift: int = 0  # added to the sources' own ids
    is_fixed: bool = False  # by --classes, so that names outrank the sources' ids

    def id_of(self, instance: Instance) -> int:
        if instance.number is not None and not (self.is_fixed and instance.name):
            class_id = instance.number + self.shift
            if class_id in self.names or not self.is_fixed:
                return class_id
        elif instance.name in self.by_name:
            return self.by_name[instance.name]
        cure = f"; name it with --class-map {instance.name}=NAME" if instance.name.isdecimal() else ""
        raise Rejected(f"the class {instance.name or instance.number!r} is not in --classes{cure}")


class FittedObjects(NamedTuple):
    kept: list[FittedObject]
    left_out: list[LeftOut]


def fit_objects(annotation: Annotation, geometry: Geometry, classes: ClassIds, keypoints: int) -> FittedObjects:
    stated, upright = annotation.stated_size, geometry.upright
    if stated and stated != upright:
        cure = "draw the objects again, or correct the size"
        if stated == Size(upright.height, upright.width):
            cure = "use --no-exif if, and only if, they were drawn without heeding its EXIF orientation"
        raise Rejected(
            f"the annotations are for {stated.width}x{stated.height} pixels, but the upright image has "
            f"{upright.width}x{upright.height}; {cure}"
        )
    unit = upright if annotation.is_relative else Size(1, 1)
    fitted = FittedObjects([], [])
    for place, instance in enumerate(annotation.objects):
        try:
            if instance.problem:
                raise Rejected(instance.problem)
            fitted.kept.append(_fitted(instance, classes.id_of(instance), unit, geometry, keypoints))
        except Rejected as reason:
            fitted.left_out.append(LeftOut(place, str(reason)))
    return fitted


def _fitted(instance: Instance, class_id: int, unit: Size, geometry: Geometry, keypoints: int) -> FittedObject:
    xmin, ymin, xmax, ymax = instance.box
    box = Corners(xmin * unit.width, ymin * unit.height, xmax * unit.width, ymax * unit.height)
    _check(box, geometry.upright)
    if instance.outline and instance.outline.size not in (None, geometry.upright):
        raise Rejected("its mask is of another size than the upright image")
    crop = geometry.crop
    left, right = max(box.xmin, crop.left), min(box.xmax, crop.left + crop.width)
    top, bottom = max(box.ymin, crop.top), min(box.ymax, crop.top + crop.height)
    if left >= right or top >= bottom:
        raise Rejected(CROPPED if geometry.crops else "the box lies outside the image")
    area = (right - left) * (bottom - top)
    if instance.area is not None:
        kept_share = area / ((box.xmax - box.xmin) * (box.ymax - box.ymin)) if geometry.crops else 1
        area = instance.area * unit.area * kept_share
    points = [_moved(point, unit, geometry) for point in instance.keypoints[:keypoints]]
    return FittedObject(
        instance,
        class_id,
        Corners(*geometry.on_stored(left, top), *geometry.on_stored(right, bottom)),
        area * geometry.scaled.area / (crop.width * crop.height),
        points + [_HIDDEN] * (keypoints - len(points)),
    )


def _check(box: Corners, size: Size) -> None:
    if not all(map(math.isfinite, box)):
        raise Rejected("a corner of the box is no finite number")
    if box.xmin > box.xmax or box.ymin > box.ymax:
        raise Rejected("the box's corners are reversed")
    if box.xmin == box.xmax or box.ymin == box.ymax:
        raise Rejected("the box has no extent")
    for low, high, side in ((box.xmin, box.xmax, size.width), (box.ymin, box.ymax, size.height)):
        if max(-low, high - side) > max(_OVERSHOOT * side, _OVERSHOOT_PIXELS):
            raise Rejected(f"the box runs far past the edge of the image, which is {size.width}x{size.height}")


def _moved(point: Keypoint, unit: Size, geometry: Geometry) -> Keypoint:
    x, y, crop = point.x * unit.width, point.y * unit.height, geometry.crop
    if point.visibility and crop.left <= x <= crop.left + crop.width and crop.top <= y <= crop.top + crop.height:
        return Keypoint(*geometry.on_stored(x, y), point.visibility)
    return _HIDDEN


class StoredAnnotations(NamedTuple):
    """What a record holds besides its image."""

    objects: list[FittedObject]
    masks: list[bytes]  # PNGs: one for each object, or the class mask
