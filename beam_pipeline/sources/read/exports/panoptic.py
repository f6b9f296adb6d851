"""COCO's panoptic JSON. Each image has a PNG, whose colours are the ids of its segments."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from beam_pipeline.errors import DataError
from beam_pipeline.model.annotation import SEGMENT, Instance, Outline
from beam_pipeline.sources.description import ExportRules
from beam_pipeline.sources.read.coco import FILE_NAME, numbered_classes, read_categories, source_id_of
from beam_pipeline.sources.read.exports import shapes
from beam_pipeline.sources.read.exports.labelled import Labelled
from beam_pipeline.sources.read.typed_rows import json_items
from beam_pipeline.sources.values import cell_text, whole_number


def is_panoptic(path: str, start: str) -> object:
    """The annotations may begin far into the file."""
    if not start.startswith("{") or not re.search(r'"(images|annotations|categories)"\s*:\s*\[', start):
        return False
    if '"image_id"' in start and '"segments_info"' not in start:
        return False
    with suppress(DataError), closing(json_items(path, "annotations.item")) as annotations:
        return isinstance(first := next(annotations, None), dict) and "segments_info" in first
    return False


def panoptic_classes(path: str, rules: ExportRules) -> dict[int, str]:
    names, _ = read_categories(path)
    if not (classes := numbered_classes(names)):
        raise DataError(f"{path} needs categories, each with a whole number as its id")
    return classes


def read_panoptic(path: str, rules: ExportRules) -> Iterator[Labelled]:
    """A line is a place in `annotations`. Only the list of images is held in memory."""
    names, line = panoptic_classes(path, rules), 0
    images: dict[str, dict[str, Any]] = {}
    for item in json_items(path, "images.item"):
        if not isinstance(item, dict) or "id" not in item or cell_text(item["id"]) in images:
            raise DataError(f"{path}: image number {len(images) + 1} has no id, or that of another; correct it")
        images[cell_text(item["id"])] = item
    for line, item in enumerate(json_items(path, "annotations.item"), 1):
        try:
            objects = tuple(_instance(line, segment, names) for segment in item["segments_info"])
            labelled = _image(line, images.pop(cell_text(item["image_id"])))
            yield labelled._replace(objects=objects, segments=item[FILE_NAME].replace("\\", "/"))
        except shapes.MALFORMED:
            yield Labelled(line=line, problem="it needs segments_info, a file_name and an image_id of its own")
    for after, item in enumerate(images.values(), line + 1):
        yield _image(after, item)._replace(is_unannotated=True)


def _image(line: int, item: dict[str, Any]) -> Labelled:
    size = shapes.stated_size(item.get("width"), item.get("height"))
    return Labelled(cell_text(item.get(FILE_NAME)), line, size=size, fields=item, source_id=source_id_of(item))


def _instance(line: int, segment: dict[str, Any], names: dict[int, str]) -> Instance:
    number, category = whole_number(segment.get("id")), whole_number(segment.get("category_id"))
    if number is None or not 0 <= number < 1 << 24:
        return Instance(line, problem="its id is no colour")
    if category is None or category not in names:
        return Instance(line, problem=f"its category {segment.get('category_id')!r} is not among the categories")
    flags = (("is_crowd", int(bool(whole_number(segment["iscrowd"])))),) if "iscrowd" in segment else ()
    return Instance(
        line, name=names[category], number=category, flags=flags, outline=Outline(SEGMENT, (b"%d" % number,))
    )
