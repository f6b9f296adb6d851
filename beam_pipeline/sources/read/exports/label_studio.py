"""Label Studio's JSON and JSON-MIN. A line is the task's place in the file, and predictions are never read."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.annotation import Corners, Instance
from beam_pipeline.model.geometry import Size
from beam_pipeline.sources.description import ExportRules
from beam_pipeline.sources.read.dialect import mentions_image
from beam_pipeline.sources.read.exports import shapes
from beam_pipeline.sources.read.exports.brush import brush_pixels
from beam_pipeline.sources.read.exports.labelled import ANY_OBJECT, NO_CLASS, Candidates, Labelled
from beam_pipeline.sources.read.typed_rows import json_items
from beam_pipeline.sources.values import cell_text

_GEOMETRY = ("x", "y", "width", "height", "radiusX", "radiusY", "rotation", "points", "rle", "vertices", "imageDataURL")
_BOOKKEEPING = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement", "state")
_VIEW = "to_name"  # the tag that shows the image; JSON-MIN leaves it out
_SERVED = re.compile(r"(?:https?://[^/]+)?/data/(?:upload/(?:[0-9]+/)?|local-files/?\?d=)(.*)")
_UPLOAD_PREFIX = re.compile(r"\A[0-9a-f]{8}(?:[0-9a-f]{24})?-")

Value = dict[str, Any]
Results = list[tuple[str, Value]]  # of one annotation: each value with the name of its control


class _Task(NamedTuple):
    line: int
    data: Value
    annotations: list[Results]  # the oldest first, and none that was cancelled
    was_cancelled: bool


class _Region(NamedTuple):
    value: Value
    classes: dict[str, list[str]]  # by control


def is_label_studio(path: str, start: str) -> object:
    def has(key: str, value: str = "") -> bool:
        return re.search(rf'"({key})"\s*:\s*{value}', start) is not None

    is_full = has("annotations|completions", r"\[") and (has("from_name|was_cancelled|completed_by") or has("drafts"))
    is_minimal = (has("annotation_id") and has("annotator")) or has(r"(rectangle|polygon|ellipse|brush)labels", r"\[")
    return start.startswith("[") and (is_full or is_minimal or (has("format", '"rle"') and has("rle", r"\[")))


def _tasks(path: str, rules: ExportRules) -> Iterator[_Task]:
    """JSON-MIN has an item for each annotation, one after another."""
    items = enumerate(json_items(path, "item", rules.choices.get("list_encoding")), 1)
    line = 0
    try:
        for _, group in itertools.groupby(items, lambda pair: pair[1].get("id", [pair[0]])):
            lines, same = zip(*group, strict=True)
            line = lines[0]
            if isinstance(same[0].get("data"), dict):
                yield from map(_full_task, lines, same)
            else:
                yield from _minimal_tasks(line, same)
    except shapes.MALFORMED:
        raise DataError(f"{path}: a task after number {max(0, line - 1)} is malformed; export it again") from None


def _full_task(line: int, item: Value) -> _Task:
    given = sorted(item.get("annotations") or item.get("completions") or [], key=_age)
    annotations = [
        [(one["from_name"], _with_size(one)) for one in annotation.get("result") or () if "from_name" in one]
        for annotation in given
        if not annotation.get("was_cancelled") and not annotation.get("skipped")
    ]
    return _Task(line, item["data"], annotations, bool(given or item.get("cancelled_annotations")) and not annotations)


def _age(annotation: Value) -> str:
    return cell_text(annotation.get("created_at"))


def _with_size(result: Value) -> Value:
    return {name: result.get(name) for name in ("original_width", "original_height", _VIEW)} | dict(result["value"])


def _minimal_tasks(line: int, items: tuple[Value, ...]) -> Iterator[_Task]:
    """An item holds the task's data, then its id, and then a field for each control. A lone choice is bare text."""
    annotations = defaultdict(list)
    for item in sorted(items, key=_age):
        names = [name for name in item if name not in _BOOKKEEPING]
        order = [*item, "id", "annotator"]
        is_in_order = order.index("id") < order.index("annotator")
        results: Results = []
        for name in names:
            value, may_be_control = item[name], not is_in_order or order.index(name) > order.index("id")
            if isinstance(value, str) and may_be_control and not mentions_image(value):
                results.append((name, {"choices": [value]}))
            elif isinstance(value, list | dict):
                results += [(name, one) for one in (value if isinstance(value, list) else [value]) if type(one) is dict]
        data = {name: item[name] for name in names if name not in dict(results)}
        is_done = (results or item.get("annotation_id")) and not item.get("was_cancelled")
        annotations[repr(data)].append((data, results if is_done else None))
    for same in annotations.values():  # merged exports may repeat an id for another image
        data, _ = same[0]
        yield _Task(line, data, [results for _, results in same if results is not None], False)


def _classes(value: Value) -> list[str]:
    names = next((names for key, names in value.items() if key.endswith("labels")), None) or value.get("choices")
    return list(map(shapes.class_name, names or ["/".join(path) for path in value.get("taxonomy", ())]))


def _regions_and_tags(results: Results) -> tuple[list[_Region], dict[str, list[str]]]:
    """Several controls may speak of one region, and each repeats its shape. Its labels outrank its choices."""
    same_shape: dict[tuple[str, int], Results] = defaultdict(list)
    counts: Counter[tuple[str, str]] = Counter()
    tags = {}
    for control, value in results:
        if shape := [value[name] for name in _GEOMETRY if name in value]:
            place = repr([value.get(_VIEW), *shape])
            counts[control, place] += 1
            same_shape[place, counts[control, place]].append((control, value))
        elif names := _classes(value):
            tags[control] = names
    regions = []
    for group in same_shape.values():
        labelled = [pair for pair in group if any(key.endswith("labels") for key in pair[1])] or group
        regions.append(_Region(group[0][1], {control: names for control, one in labelled if (names := _classes(one))}))
    return regions, tags


def _image_fields(task: _Task) -> set[str]:
    return {name for name, value in task.data.items() if isinstance(value, str) and mentions_image(value)}


def _regions_on(field: str, task: _Task, regions: list[_Region]) -> list[_Region]:
    """A task may show several images, and a tag usually has the name of its field."""
    others = _image_fields(task) - {field}
    return [region for region in regions if region.value.get(_VIEW) not in others]


def label_studio_candidates(path: str, rules: ExportRules) -> Candidates:
    of_regions: set[str] = set()
    of_images: set[str] = set()
    images: set[str] = set()
    has_regions = must_choose = are_repeated = False
    for task in _tasks(path, rules):
        images.update(_image_fields(task))
        are_repeated |= any(one != task.annotations[0] for one in task.annotations)
        try:
            for regions, tags in map(_regions_and_tags, task.annotations):
                of_images.update(tags)
                of_regions.update(control for region in regions for control in region.classes)
                has_regions |= bool(regions)
                must_choose |= any(len(region.classes) > 1 for region in regions)
                must_choose |= len(images) > 1 and any(region.value.get(_VIEW) not in images for region in regions)
        except shapes.MALFORMED:
            raise DataError(f"{path}:{task.line}: the task's labels are malformed; export it again") from None
    of_objects = sorted(of_regions) if must_choose else [",".join(sorted(of_regions)) or NO_CLASS] * has_regions
    others = {"path_column": sorted(images), "annotation": ["first", "last"] * are_repeated}
    return Candidates(of_objects, sorted(of_images), others)


def read_label_studio(path: str, rules: ExportRules) -> Iterator[Labelled]:
    controls, which = rules.choices.get("label_column", NO_CLASS).split(","), rules.choices.get("annotation")
    field = rules.choices.get("path_column", "image")
    for task in _tasks(path, rules):
        image = cell_text(task.data.get(field))
        image = unquote(served[1]) if (served := _SERVED.fullmatch(image)) else image
        labelled = Labelled(image, task.line, fields=task.data, original_name=_UPLOAD_PREFIX.sub("", image))
        if not task.annotations:
            yield labelled._replace(is_unannotated=True, is_cancelled=task.was_cancelled)
        elif not which and any(one != task.annotations[0] for one in task.annotations):
            yield labelled._replace(problem="the task has several annotations; give --annotation first or last")
        else:
            regions, tags = _regions_and_tags(task.annotations[-1 if which == "last" else 0])
            regions = _regions_on(field, task, regions)
            sizes = (shapes.stated_size(*map(one.value.get, ("original_width", "original_height"))) for one in regions)
            size = next((one for one in sizes if one and one.area > 1), None)  # 1x1, if the image had not loaded
            yield labelled._replace(
                objects=tuple(_instance(task.line, region, controls, size) for region in regions),
                tags=tuple(name for control in controls for name in tags.get(control, ())),
                size=size,
                is_relative=size is None,
            )


def _instance(line: int, region: _Region, controls: list[str], size: Size | None) -> Instance:
    names = [name for control in controls for name in region.classes.get(control, ())]
    if len(names) > 1:
        return Instance(line, problem="it has several classes")
    return shapes.object_of(line, ANY_OBJECT if controls == [NO_CLASS] else "".join(names), _shape, region.value, size)


def _shape(value: Value, size: Size | None) -> Instance:
    """Coordinates are percentages. A rectangle turns about its first corner, and an ellipse about its centre."""
    unit, angle = size or Size(1, 1), float(value.get("rotation") or 0)

    def point(x: float, y: float) -> tuple[float, float]:
        return round(float(x) * unit.width / 100, 9), round(float(y) * unit.height / 100, 9)

    if "rle" in value:
        return shapes.patch(brush_pixels(bytes(list(value["rle"])), shapes.mask_size(size)), 0, 0, size)
    if "points" in value:
        return shapes.polygon(itertools.starmap(point, value["points"]))
    if angle % 360 and not size:
        raise Rejected("it is rotated, and the task does not give the size of its image")
    if "radiusX" in value:
        return shapes.ellipse(point(value["x"], value["y"]), point(value["radiusX"], value["radiusY"]), angle, unit)
    if "height" not in value:
        raise shapes.no_area("keypoint" if "x" in value else "vector or bitmask")
    (left, top), (width, height) = point(value["x"], value["y"]), point(value["width"], value["height"])
    return shapes.turned_rectangle(Corners(left, top, left + width, top + height), angle, (left, top), size)
