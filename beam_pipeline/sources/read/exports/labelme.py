"""LabelMe's JSON file for an image. An object's line is its place in `shapes`."""

import base64
import functools
import json
import math
import re
from collections.abc import Iterator
from typing import Any

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.images.masks import from_png
from beam_pipeline.model.annotation import IGNORED_REGION, Corners, Instance
from beam_pipeline.model.geometry import Size
from beam_pipeline.sources.description import ExportRules
from beam_pipeline.sources.read.exports import shapes
from beam_pipeline.sources.read.exports.labelled import Labelled
from beam_pipeline.sources.values import cell_text

_MAX_BYTES = 256 << 20
_IGNORE = "__ignore__"


def is_labelme(path: str, start: str) -> object:
    """The image's copy may fill the whole start, and so may the shapes."""
    if re.search(r'"shapes"\s*:\s*\[', start):
        return start[0] == "{" and re.search(r'"(imagePath|imageData|points)"\s*:', start)
    return re.match(r'\{[^\0]{0,2000}?"imageData"\s*:\s*"[^"]*\Z', start)


def read_labelme(path: str, rules: ExportRules) -> Iterator[Labelled]:
    if len(data := storage.at(path).read(path, 0, _MAX_BYTES + 1)) > _MAX_BYTES:
        raise Rejected(f"the JSON file is over the limit of {_MAX_BYTES >> 20} MiB; save it without the image's data")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Rejected(f"the JSON file is malformed ({error}); save it again, as UTF-8") from None
    try:
        size = shapes.stated_size(document.get("imageWidth"), document.get("imageHeight"))
        objects = shapes.grouped((_member(line, one, size) for line, one in enumerate(document["shapes"], 1)), size)
        tags = tuple(shapes.class_name(name) for name, is_set in (document.get("flags") or {}).items() if is_set)
    except shapes.MALFORMED:
        raise Rejected("the JSON file lacks LabelMe's list of shapes, or its flags are malformed") from None
    yield Labelled(
        cell_text(document.get("imagePath")),
        objects=tuple(one._replace(problem=IGNORED_REGION) if one.name == _IGNORE else one for one in objects),
        tags=tags,
        size=size,
        fields={name: value for name, value in document.items() if name not in ("shapes", "imageData")},
        data=functools.partial(_decoded, document["imageData"]) if document.get("imageData") else None,
    )


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except (ValueError, TypeError):
        raise Rejected("the picture in the JSON file is not base64") from None


def _member(line: int, shape: dict[str, Any], size: Size | None) -> shapes.GroupMember:
    instance = shapes.object_of(line, shape.get("label"), _shape, shape, size)
    return shapes.GroupMember(
        instance, cell_text(shape.get("group_id")) or None, shape.get("shape_type") == "rectangle"
    )


def _shape(shape: dict[str, Any], size: Size | None) -> Instance:
    points = [(float(x), float(y)) for x, y in shape["points"]]
    match kind := shape.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle" | "rotation":
            return shapes.polygon(points)
        case "rectangle":
            xs, ys = zip(*points, strict=True)
            return shapes.rectangle(Corners(min(xs), min(ys), max(xs), max(ys)))
        case "circle":
            centre, on_rim = points
            return shapes.ellipse(centre, [math.dist(centre, on_rim)] * 2, 0, size)
        case "mask":
            left, top = points[0]
            return shapes.patch(from_png(_decoded(shape["mask"])) > 0, int(left), int(top), size)
    raise shapes.no_area(kind)
