"""COCO's JSON, read as a stream: boxes, polygons, runs, crowds and keypoints."""

import array
import itertools
import math
from collections.abc import Iterator
from typing import Any

import msgspec

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.annotation import PACKED_RUNS, POLYGONS, RUNS, Annotation, Corners, Instance, Keypoint, Outline
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.sample import normal_text
from beam_pipeline.sources.description import CocoDescription
from beam_pipeline.sources.read.joined import Fragment, JoinedSource
from beam_pipeline.sources.read.paths import PathResolver
from beam_pipeline.sources.read.source import Part
from beam_pipeline.sources.read.typed_rows import json_items
from beam_pipeline.sources.values import cell_text, group_of, whole_number
from beam_pipeline.wording import counted

FILE_NAME = "file_name"
_IMAGES, _OBJECTS, _KEYPOINTS = range(3)  # the parts
_MALFORMED = (KeyError, TypeError, ValueError, OverflowError, AttributeError)


def read_categories(path: str) -> tuple[dict[str, str], tuple[str, ...]]:
    """The name of each id, and the names of the keypoints."""
    categories = [one for one in json_items(path, "categories.item") if isinstance(one, dict) and "id" in one]
    names: dict[str, str] = {}
    for one in categories:
        number, name = cell_text(one["id"]), normal_text(cell_text(one.get("name") or one["id"]).strip(" \t\0"))
        if names.setdefault(number, name) != name:
            raise DataError(f"{path}: the category {number} is both {names[number]!r} and {name!r}; keep one")
    skeletons = [tuple(map(str, one["keypoints"])) for one in categories if isinstance(one.get("keypoints"), list)]
    longest = max(skeletons, key=len, default=())
    if any(longest[: len(skeleton)] != skeleton for skeleton in skeletons):  # no name would hold for every class
        return names, tuple(map(str, range(len(longest))))
    return names, longest


def numbered_classes(names: dict[str, str]) -> dict[int, str]:
    """Nothing, unless every category's id is a whole number."""
    are_numbers = all(number.isdecimal() and len(number) < 18 for number in names)
    return {int(number): name for number, name in names.items()} if are_numbers else {}


def source_id_of(image: dict[str, Any]) -> int | None:
    number = whole_number(image["id"])
    return number if number is not None and 0 <= number < 2**63 else None


def _run_total(packed: str) -> int:
    """COCO's string holds five bits to a character, and from the fourth run on, each as a difference."""
    runs: list[int] = []
    value = bits = 0
    for code in packed.encode():
        value, bits = value | ((code - 48) & 0x1F) << bits, bits + 5
        if not 48 <= code < 112 or bits > 35:
            return -1
        if not (code - 48) & 0x20:
            value -= ((code - 48) & 0x10 > 0) << bits
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return sum(runs) if not bits and min(runs, default=0) >= 0 else -1


def _outline(given: Any) -> Outline | None:
    if isinstance(given, dict):
        (height, width), counts = map(int, given["size"]), given["counts"]
        is_packed = isinstance(counts, str)
        if (_run_total(counts) if is_packed else sum(counts)) != height * width:  # pycocotools would not notice
            raise Rejected(f"the runs of its mask do not add up to {width}x{height} pixels")
        if is_packed:
            return Outline(PACKED_RUNS, (counts.encode(),), Size(width, height))
        return Outline(RUNS, (array.array("I", counts).tobytes(),), Size(width, height))
    polygons = [given] if given and not isinstance(given[0], list) else given or []
    kept = [points[: len(points) // 2 * 2] for points in polygons if len(points) >= 6]
    if not all(math.isfinite(sum(points)) for points in kept):
        raise Rejected("a point of its polygon is no finite number")
    return Outline(POLYGONS, tuple(map(msgspec.json.encode, kept))) if kept else None


def _box(item: dict[str, Any]) -> Corners:
    if item.get("bbox"):
        left, top, width, height = map(float, item["bbox"])
        return Corners(left, top, left + width, top + height)
    if isinstance(polygons := item.get("segmentation"), list) and (points := [n for one in polygons for n in one]):
        return Corners(min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2]))
    raise Rejected("it has no bbox")


class CocoSource(JoinedSource[CocoDescription]):
    def __init__(self, description: CocoDescription) -> None:
        super().__init__(description)
        self._paths, self._second = PathResolver(description.images, [FILE_NAME]), description.keypoints_path
        self._names, self.keypoint_names = read_categories(self.path)
        if self._second:
            _, self.keypoint_names = read_categories(self._second)
        self.class_ids = numbered_classes(self._names)

    def in_words(self) -> str:
        words = [f"COCO, {counted(len(self._names), 'class')}"]
        if self.keypoint_names:
            origin = f" from {storage.shortened(self._second)}" if self._second else ""
            words.append(counted(len(self.keypoint_names), "keypoint") + origin)
        return "; ".join([*words, f"images in {storage.shortened(self._paths.paths.root)}"])

    def parts(self, is_parallel: bool = False) -> list[Part]:
        return [Part(_IMAGES), Part(_OBJECTS), *([Part(_KEYPOINTS)] if self._second else [])]

    def files_read(self, part: Part | None = None) -> list[str]:
        return [self.path, self._second] if self._second else [self.path]

    def places(self) -> list[str]:
        return [self.path, self._paths.root]

    def fragments(self, part: Part) -> Iterator[Fragment]:
        """An item's line is its place in its section, counted from 1."""
        if part.start == _IMAGES:
            yield from itertools.starmap(self._image, enumerate(json_items(self.path, "images.item"), 1))
            return
        is_second = part.start == _KEYPOINTS
        for line, item in enumerate(json_items(self._second if is_second else self.path, "annotations.item"), 1):
            item = item if isinstance(item, dict) else {}
            twin = cell_text(item.get("id")) if self._second else ""
            yield Fragment(cell_text(item.get("image_id")), None, self._object(line, item), twin, is_second)

    def _image(self, line: int, item: Any) -> Fragment:
        sample = self.new_sample(line)
        try:
            key, path = self._paths.of_row([item[FILE_NAME]])
            sample = sample._replace(key=key, path=path)
            split = self.split_of(key, path)
            size = Size(int(float(item.get("width") or 0)), int(float(item.get("height") or 0)))
            source_id = source_id_of(item)
            if field := self.description.group_field:
                sample = sample._replace(group=group_of(item.get(field)))
        except (*_MALFORMED, Rejected) as error:
            reason = str(error) if isinstance(error, Rejected) else "the image needs an id and a file_name"
            return Fragment(f"line {line}", sample._replace(problem=reason))
        annotation = Annotation(self.name, stated_size=size if size.area else None, source_id=source_id)
        return Fragment(cell_text(item["id"]), sample._replace(split=split, annotation=annotation))

    def _object(self, line: int, item: dict[str, Any]) -> Instance:
        try:
            category = cell_text(item["category_id"])
            if category not in self._names:
                raise Rejected(f"its category {category!r} is not among the categories")
            points = iter(item.get("keypoints") or ())
            area = float(item.get("area") or 0)
            return Instance(
                line,
                _box(item),
                self._names[category],
                int(category) if self.class_ids else None,
                area if 0 < area < math.inf else None,
                (("is_crowd", int(bool(int(item["iscrowd"])))),) if item.get("iscrowd") is not None else (),
                _outline(item.get("segmentation")) if self.wants_outlines else None,
                tuple(Keypoint(float(x), float(y), int(v)) for x, y, v in zip(points, points, points, strict=True)),
            )
        except Rejected as reason:
            return Instance(line, problem=str(reason))
        except _MALFORMED:
            return Instance(line, problem="its category_id, bbox, segmentation or keypoints is malformed")
