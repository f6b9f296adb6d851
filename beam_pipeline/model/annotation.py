"""What a source says is on an image: objects, or a class mask. All of it refers to the upright image."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from beam_pipeline.model.fingerprints import Spelled, fingerprint
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.refs import InnerImage

DETECTION, SEGMENTATION = "detection", "segmentation"
FLAGS = ("is_crowd", "difficult", "truncated", "group_of", "occluded")
MAX_CLASS_ID = 1_000_000  # in a label map
IGNORED = 255  # in a class mask
CROPPED, WITH_ITS_IMAGE = "it lies outside the crop", "its image was rejected"  # why a sound object is left out
REPEATED = "it repeats an earlier row of its file"
IGNORED_REGION = "it marks a region to ignore"  # and is `IGNORED` in a class mask
NO_FAULTS = (CROPPED, WITH_ITS_IMAGE, REPEATED, IGNORED_REGION)  # they do not count against --max-rejects
BACKGROUNDS = {"__background__", "background", "_background_"}
POLYGONS, RUNS, PACKED_RUNS, PICTURE = "polygons", "runs", "packed runs", "picture"
# These three become runs, and give their object its box, once the image has been read.
STRETCHES = "stretches"  # 32-bit pairs of a start, counted from 1 down the columns, and a length
ROW_STRETCHES = "row stretches"  # the same, counted along the rows
SEGMENT = "segment"  # its id, as digits, in the picture at `Annotation.mask`


class Corners(NamedTuple):
    xmin: float
    ymin: float
    xmax: float
    ymax: float


class Outline(NamedTuple):
    """An object's mask, in few bytes."""

    kind: str
    pieces: tuple[bytes, ...]  # a JSON list for each polygon; or one of 32-bit runs, COCO's string of runs, or a PNG
    size: Size | None = None  # that the runs are for


class Keypoint(NamedTuple):
    x: float
    y: float
    visibility: int  # 0 not labelled, 1 hidden, 2 visible


class Instance(NamedTuple):
    """One object."""

    line: int
    box: Corners = Corners(0, 0, 0, 0)
    name: str = ""  # of its class
    number: int | None = None  # the source's own id for its class
    area: float | None = None  # in the square of the coordinates' unit
    flags: tuple[tuple[str, int], ...] = ()
    outline: Outline | None = None
    keypoints: tuple[Keypoint, ...] = ()
    problem: str = ""


class Annotation(NamedTuple):
    source: str = ""  # the file that the objects' lines are in
    objects: tuple[Instance, ...] = ()
    is_relative: bool = False  # coordinates run from 0 to 1, and are not pixels
    stated_size: Size | None = None
    source_id: int | None = None
    mask: str = ""  # the path of its class mask
    mask_member: InnerImage | None = None
    has_segments: bool = False  # that mask is a picture of its objects instead, as in COCO's panoptic files
    # By --class-map: the old and the new ids of a class mask, and the segments that are no objects now.
    new_ids: tuple[tuple[int, int], ...] = ()
    void: tuple[int, ...] = ()

    @property
    def is_class_mask(self) -> bool:
        return bool(self.mask) and not self.has_segments

    def fingerprint(self) -> str:
        """Of all that shapes the record, apart from the mask's file."""
        objects = list(map(_spelled_object, self.objects))
        new_ids = [self.new_ids] if self.new_ids else []
        return fingerprint(objects, self.is_relative, _spelled_size(self.stated_size), self.source_id, *new_ids)


def polygon_object(line: int, name: str, polygons: Sequence[Sequence[float]]) -> Instance:
    """Each polygon is x, y, x, y and so on. Its box is the one around them all."""
    if not polygons or any(len(one) < 6 or len(one) % 2 or not math.isfinite(sum(one)) for one in polygons):
        return Instance(line, name=name, problem="its polygon is not three or more points")
    xs, ys = ([float(number) for one in polygons for number in one[start::2]] for start in (0, 1))
    outline = Outline(POLYGONS, tuple(msgspec.json.encode(list(one)) for one in polygons))
    return Instance(line, Corners(min(xs), min(ys), max(xs), max(ys)), name, outline=outline)


# Datasets store fingerprints, so the words below belong to the format. They stay if a class or a field is renamed.


def _spelled_size(size: Size | None) -> Spelled | None:
    return size and Spelled("Size", width=size.width, height=size.height)


def _spelled_object(one: Instance) -> tuple[object, ...]:
    box = Spelled("Corners", xmin=one.box.xmin, ymin=one.box.ymin, xmax=one.box.xmax, ymax=one.box.ymax)
    shape = one.outline
    outline = shape and Spelled("Outline", kind=shape.kind, pieces=shape.pieces, size=_spelled_size(shape.size))
    points = tuple(Spelled("Keypoint", x=at.x, y=at.y, visibility=at.visibility) for at in one.keypoints)
    return 0, box, one.name, one.number, one.area, one.flags, outline, points, one.problem


def moved_keypoint(names: Sequence[str], others: Sequence[str]) -> tuple[str, str] | None:
    """The first two names that claim the same place. A number only stands in for a name."""
    pairs = zip(names, others, strict=False)
    return next(
        ((one, other) for one, other in pairs if one != other and not (one.isdecimal() or other.isdecimal())), None
    )
