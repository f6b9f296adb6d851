"""COCO's JSON, read as a stream: boxes, polygons, runs, crowds and keypoints."""

import array
import io
import itertools
import math
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import ijson
import msgspec

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.inputs.streams import head, open_binary
from beam_pipeline.model.annotation import (
    DETECTION,
    PACKED_RUNS,
    POLYGONS,
    RUNS,
    Annotation,
    Corners,
    Instance,
    Keypoint,
    Outline,
)
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.sample import DEFAULT_SPLIT, Sample, normal_text
from beam_pipeline.sources.annotated.joined import Fragment, JoinedSource
from beam_pipeline.sources.arguments import Argument
from beam_pipeline.sources.lists.grid import Grid
from beam_pipeline.sources.lists.layout import ImagePlace, Memory, flags_of
from beam_pipeline.sources.lists.locate import locate
from beam_pipeline.sources.lists.paths import PathColumn
from beam_pipeline.sources.lists.sampling import SAMPLE_ROWS
from beam_pipeline.sources.names import SPLIT_LIKE
from beam_pipeline.sources.source import Part
from beam_pipeline.sources.text import text_encoding
from beam_pipeline.sources.values import cell_text, whole_number
from beam_pipeline.wording import counted

_IMAGES, _OBJECTS, _KEYPOINTS = range(3)  # the parts
_SECTION = re.compile(r'\ufeff?\s*\{\s*"(info|licenses?|images|annotations|categories|type|description|version)"\s*:')
_BESIDE = "_annotations.coco.json"
_MALFORMED = (KeyError, TypeError, ValueError, OverflowError, AttributeError)


def _items(path: str, section: str) -> Iterator[Any]:
    encoding = text_encoding(head(path), None)
    with open_binary(path) as file:
        text = io.TextIOWrapper(file, "utf-8-sig" if encoding == "utf-8" else encoding, newline="")
        stream = SimpleNamespace(read=lambda size: text.read(size).encode())  # ijson takes only UTF-8, with no mark
        try:
            yield from ijson.items(stream, f"{section}.item", use_float=True)
        except (ijson.JSONError, UnicodeError) as error:
            problem = str(error).partition("\n")[0].removeprefix("b'")[:80]
            raise DataError(f"{path} is cut short or is not valid JSON ({problem}); export it again") from None


def is_coco(path: str, start: bytes) -> bool:
    """A line of JSON Lines may begin alike, but is short and has others below it."""
    if not _SECTION.match(start.decode(text_encoding(start, None), "ignore")):
        return False
    with open_binary(path) as file:
        if re.match(rb".*\}[ \r]*\n\s*\{", file.read(1 << 16)):
            return False
    with closing(_items(path, "images")) as images:  # type: ignore[type-var]
        first = next(images, None)
    return isinstance(first, dict) and "file_name" in first


def coco_files_in(folder: str) -> list[str]:
    """Where COCO itself and CVAT keep them, or Roboflow."""
    store = storage.at(folder)
    tops = store.some_children(folder, 20)
    names = [top + _BESIDE for top in ("", *tops) if top.lower().rstrip("/") in ("", *SPLIT_LIKE)]
    names = [name for name in names if storage.exists(storage.join(folder, name))]
    if "annotations/" in tops:
        inside = store.some_children(storage.join(folder, "annotations"), 20)
        names += [f"annotations/{name}" for name in inside if re.fullmatch(r"instances.*\.json", name)]
    return names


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


@dataclass(kw_only=True)
class CocoSource(JoinedSource):
    paths: PathColumn
    names: dict[str, str]  # of the categories, by their ids as text
    flags: dict[str, str]  # the reading options that were given
    wants_outlines: bool
    keypoints_path: str = ""  # of a second file

    def layouts(self) -> dict[str, object]:
        return ImagePlace(flags=self.flags, paths=self.paths).recorded(self.path)

    def parts(self, is_parallel: bool = False) -> list[Part]:
        return [Part(_IMAGES), Part(_OBJECTS), *([Part(_KEYPOINTS)] if self.keypoints_path else [])]

    def places(self) -> list[str]:
        return [self.path, self.paths.rule.root]

    def fragments(self, part: Part) -> Iterator[Fragment]:
        """An item's line is its place in its section, counted from 1."""
        if part.start == _IMAGES:
            yield from itertools.starmap(self._image, enumerate(_items(self.path, "images"), 1))
            return
        is_second = part.start == _KEYPOINTS
        for line, item in enumerate(_items(self.keypoints_path if is_second else self.path, "annotations"), 1):
            item = item if isinstance(item, dict) else {}
            twin = cell_text(item.get("id")) if self.keypoints_path else ""
            yield Fragment(cell_text(item.get("image_id")), None, self._object(line, item), twin, is_second)

    def _image(self, line: int, item: Any) -> Fragment:
        sample = Sample("", split=self.split or DEFAULT_SPLIT, source=self.name, line=line, source_number=self.number)
        try:
            key, path = self.paths.rule.resolve(self.paths.text([item["file_name"]]))
            size = Size(int(float(item.get("width") or 0)), int(float(item.get("height") or 0)))
            number = whole_number(item["id"])
        except (*_MALFORMED, Rejected) as error:
            reason = str(error) if isinstance(error, Rejected) else "the image needs an id and a file_name"
            return Fragment(f"line {line}", sample._replace(problem=reason))
        source_id = number if number is not None and 0 <= number < 2**63 else None
        annotation = Annotation(self.name, stated_size=size if size.area else None, source_id=source_id)
        return Fragment(cell_text(item["id"]), sample._replace(key=key, path=path, annotation=annotation))

    def _object(self, line: int, item: dict[str, Any]) -> Instance:
        try:
            category = cell_text(item["category_id"])
            if category not in self.names:
                raise Rejected(f"its category {category!r} is not among the categories")
            points = iter(item.get("keypoints") or ())
            area = float(item.get("area") or 0)
            return Instance(
                line,
                _box(item),
                self.names[category],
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


def open_coco(argument: Argument, path: str, exclude: str, memory: Memory) -> CocoSource:
    categories = [one for one in _items(path, "categories") if isinstance(one, dict) and "id" in one]
    if not categories:
        raise DataError(f"{argument.name} has no categories, so it is no file of objects; give instances or keypoints")
    names = {cell_text(one["id"]): normal_text(cell_text(one.get("name", one["id"])).strip()) for one in categories}
    images = itertools.islice(_items(path, "images"), SAMPLE_ROWS)
    rows = [[one.get("file_name")] for one in images if isinstance(one, dict)]
    grid = Grid(argument.name, ["file_name"], rows, list(range(1, len(rows) + 1)), None)
    _, paths = locate([grid], path, argument, exclude, memory.root_of(path, argument.options))
    keypoints: list[str] = []
    with suppress(TypeError):
        keypoints = max((list(map(str, one.get("keypoints") or ())) for one in categories), key=len)
    are_numbers = all(number.isdecimal() and len(number) < 18 for number in names)
    parts = [f"COCO, {counted(len(names), 'class')}", *([counted(len(keypoints), "keypoint")] if keypoints else [])]
    return CocoSource(
        name=argument.name,
        path=path,
        layout="; ".join([*parts, f"images in {storage.shortened(paths.rule.root.rstrip('/') or '/')}"]),
        split=DEFAULT_SPLIT,
        schema=DETECTION,
        class_ids={int(number): name for number, name in names.items()} if are_numbers else {},
        keypoint_names=tuple(keypoints),
        paths=paths,
        names=names,
        flags=flags_of(argument.options),
        wants_outlines=argument.options.instance_masks,
    )


def takes_keypoints(first: CocoSource, second: CocoSource) -> bool:
    """Join a file of keypoints to the file of instances for the same images."""
    if first.keypoint_names or not second.keypoint_names or first.paths.rule.root != second.paths.rule.root:
        return False
    if first.split != second.split or not second.names.items() <= first.names.items():
        return False
    first.keypoints_path, first.keypoint_names = second.path, second.keypoint_names
    first.layout += f"; keypoints from {second.name}"
    return True
