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
Tags = dict[str, list[str]]  # classes, by control


class _Task(NamedTuple):
    line: int
    data: Value
    annotations: list[Results]  # the oldest first, and none that was cancelled
    was_cancelled: bool

    @property
    def has_rival_annotations(self) -> bool:
        return any(one != self.annotations[0] for one in self.annotations)


class _Region(NamedTuple):
    value: Value
    classes: Tags
    control: str  # that drew it


def is_label_studio(path: str, start: str) -> object:
    def has(key: str, value: str = "") -> bool:
        return re.search(rf'"({key})"\s*:\s*{value}', start) is not None

    is_full = has("annotations|completions|predictions", r"\[") and has("from_name|was_cancelled|completed_by|drafts")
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
    tasks: dict[str, _Task] = {}  # merged exports may repeat an id for another image
    for item in sorted(items, key=_age):
        results = list(_minimal_results(item))
        not_data = {*_BOOKKEEPING, *dict(results)}
        data = {name: value for name, value in item.items() if name not in not_data}
        task = tasks.setdefault(repr(data), _Task(line, data, [], False))
        if (results or item.get("annotation_id")) and not item.get("was_cancelled"):
            task.annotations.append(results)
    return iter(tasks.values())


def _minimal_results(item: Value) -> Iterator[tuple[str, Value]]:
    """An item holds the task's data, then its id, and then a field for each control. A lone choice is bare text."""
    before_id = list(itertools.takewhile(lambda name: name != "id", item))
    surely_data = [] if "annotator" in before_id else before_id  # else its keys have been sorted
    for name, value in item.items():
        if name in _BOOKKEEPING:
            continue
        if isinstance(value, str) and name not in surely_data and not mentions_image(value):
            yield name, {"choices": [value]}
        for member in value if isinstance(value, list) else [value]:
            if isinstance(member, dict):
                yield name, member


def _classes(value: Value) -> list[str]:
    names = next((names for key, names in value.items() if key.endswith("labels")), None) or value.get("choices")
    return list(map(shapes.class_name, names or ["/".join(path) for path in value.get("taxonomy", ())]))


def _regions_and_tags(results: Results) -> tuple[list[_Region], Tags]:
    """Several controls may speak of one region, and each repeats its shape."""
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
    return list(map(_region, same_shape.values())), tags


def _region(results: Results) -> _Region:
    """Its labels outrank its choices."""
    labels = [(control, value) for control, value in results if any(key.endswith("labels") for key in value)]
    classes = {control: names for control, value in labels or results if (names := _classes(value))}
    control, shape = results[0]
    return _Region(shape, classes, control)


def _image_fields(task: _Task) -> set[str]:
    return {name for name, value in task.data.items() if isinstance(value, str) and mentions_image(value)}


def _is_unpaired(region: _Region, image_fields: set[str]) -> bool:
    """A task may show several images. The tag that shows one usually has the name of its field, but need not."""
    return len(image_fields) > 1 and region.value.get(_VIEW) not in image_fields


def label_studio_candidates(path: str, rules: ExportRules) -> Candidates:
    of_regions: set[str] = set()
    of_images: set[str] = set()
    drawing: set[str] = set()
    images: set[str] = set()
    are_rivals = is_unpaired = are_repeated = False
    for task in _tasks(path, rules):
        images |= (fields := _image_fields(task))
        are_repeated |= task.has_rival_annotations
        try:
            for regions, tags in map(_regions_and_tags, task.annotations):
                of_images.update(tags)
                for region in regions:
                    drawing.add(region.control)
                    of_regions.update(region.classes)
                    are_rivals |= len(region.classes) > 1
                    is_unpaired |= _is_unpaired(region, fields)
        except shapes.MALFORMED:
            raise DataError(f"{path}:{task.line}: the task's labels are malformed; export it again") from None
    if is_unpaired and len(drawing) > 1 and not of_regions:
        raise DataError(
            f"{path} does not say which of a task's images each region is on; give each <Image> tag the name of its "
            "field, and export as JSON"
        )
    of_objects = sorted(of_regions) or [NO_CLASS] * bool(drawing)
    if of_objects and not are_rivals and not is_unpaired:
        of_objects = [",".join(of_objects)]
    others = {"path_column": sorted(images), "annotation": ["first", "last"] * are_repeated}
    return Candidates(of_objects, sorted(of_images), others, is_unpaired)


def read_label_studio(path: str, rules: ExportRules) -> Iterator[Labelled]:
    controls, which = rules.choices.get("label_column", NO_CLASS).split(","), rules.choices.get("annotation")
    field = rules.choices.get("path_column", "image")
    for task in _tasks(path, rules):
        image = cell_text(task.data.get(field))
        image = unquote(served[1]) if (served := _SERVED.fullmatch(image)) else image
        labelled = Labelled(image, task.line, fields=task.data, original_name=_UPLOAD_PREFIX.sub("", image))
        if not task.annotations:
            yield labelled._replace(is_unannotated=True, is_cancelled=task.was_cancelled)
        elif task.has_rival_annotations and not which:
            yield labelled._replace(problem="the task has several annotations; give --annotation first or last")
        else:
            results = task.annotations[-1 if which == "last" else 0]
            regions, tags = _on_image(field, _image_fields(task), results, controls)
            size = _stated_size(regions)
            yield labelled._replace(
                objects=tuple(_instance(task.line, region, controls, size) for region in regions),
                tags=tuple(name for control in controls for name in tags.get(control, ())),
                size=size,
                is_relative=size is None,
            )


def _on_image(field: str, image_fields: set[str], results: Results, controls: list[str]) -> tuple[list[_Region], Tags]:
    """Where the export does not say which image a region is on, the user has named the controls of this one."""

    def is_of_other_control(region: _Region) -> bool:
        return controls != [NO_CLASS] and bool(region.classes) and region.classes.keys().isdisjoint(controls)

    others = image_fields - {field}
    regions, tags = _regions_and_tags([(name, value) for name, value in results if value.get(_VIEW) not in others])
    return [one for one in regions if not (_is_unpaired(one, image_fields) and is_of_other_control(one))], tags


def _stated_size(regions: list[_Region]) -> Size | None:
    """It is 1x1 for a region that was saved before its image had loaded."""
    sizes = (shapes.stated_size(one.value.get("original_width"), one.value.get("original_height")) for one in regions)
    return next((size for size in sizes if size and size.area > 1), None)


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
    return shapes.rectangle(Corners(left, top, left + width, top + height), angle, (left, top), size)
