"""CVAT for images 1.1, read as a stream."""

import re
from collections.abc import Iterator
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.annotation import BACKGROUNDS, SEGMENTATION, Corners, Instance
from beam_pipeline.model.geometry import Size
from beam_pipeline.sources.description import ExportRules
from beam_pipeline.sources.read.exports import shapes
from beam_pipeline.sources.read.exports.labelled import Labelled
from beam_pipeline.sources.read.exports.xml_tree import Element, stream_xml
from beam_pipeline.sources.values import whole_number

_SCOPES = ("project", "task", "job")  # of an export


def is_cvat(path: str, start: str) -> object:
    return re.match(r"(?=<).*?<annotations[\s>]", start, re.S) and re.search(r"<meta>|<image\s[^>]*name=", start)


def cvat_classes(path: str, rules: ExportRules) -> dict[int, str]:
    """Those of the declared labels that can serve the task, in their order."""
    with closing(stream_xml(path)) as elements:
        meta = next((one for one in elements if one.name != "version"), Element(0))
    labels = [one for scope in _SCOPES for one in meta.child(scope).child("labels").children["label"]]
    kinds = ("tag",) if rules.task == "classes" else ("rectangle", "polygon", "ellipse", "mask")
    names = [shapes.class_name(one.text_of("name")) for one in labels if one.text_of("type") in ("", "any", *kinds)]
    kept = (name for name in names if name and not (rules.task == SEGMENTATION and name in BACKGROUNDS))
    return dict(enumerate(dict.fromkeys(kept), 1))


def read_cvat(path: str, rules: ExportRules) -> Iterator[Labelled]:
    subset = ""
    for element in stream_xml(path):
        if element.name == "meta":
            subset = element.child("task").text_of("subset") or element.child("job").text_of("subset")
        elif element.name == "track":
            raise DataError(f"{path}:{element.line}: it has tracks of a video; export it as 'CVAT for images 1.1'")
        elif element.name == "image":
            yield _image(element, element.attributes.get("subset", subset))


def _image(image: Element, subset: str) -> Labelled:
    given = image.attributes
    size = shapes.stated_size(given.get("width"), given.get("height"))
    drawn = sorted((one for one in image.in_order if one.name != "tag"), key=_layer)
    tags = (shapes.class_name(one.attributes.get("label")) for one in image.children["tag"])
    labelled = Labelled(given.get("name", ""), image.line, tags=tuple(dict.fromkeys(tags)), size=size, subset=subset)
    try:
        return labelled._replace(objects=shapes.grouped((_member(one, size) for one in drawn), size), fields=given)
    except Rejected as reason:
        return labelled._replace(problem=str(reason))


def _layer(shape: Element) -> int:
    return whole_number(shape.attributes.get("z_order")) or 0


def _member(shape: Element, size: Size | None) -> shapes.GroupMember:
    given = shape.attributes
    instance = shapes.object_of(shape.line, given.get("label"), _shape, shape, size)
    flags = (("occluded", int(given["occluded"].lower() in ("1", "true"))),) if "occluded" in given else ()
    group = whole_number(given.get("group_id")) or None
    return shapes.GroupMember(instance._replace(flags=flags), group, shape.name == "box")


def _shape(shape: Element, size: Size | None) -> Instance:
    given = shape.attributes

    def numbers(*names: str) -> list[float]:
        return [float(given[name]) for name in names]

    if given.get("outside") == "1":
        raise Rejected("it is marked as outside the image")
    angle = float(given.get("rotation") or 0)
    match shape.name:
        case "box":
            box = Corners(*numbers("xtl", "ytl", "xbr", "ybr"))
            return shapes.rectangle(box, angle, ((box.xmin + box.xmax) / 2, (box.ymin + box.ymax) / 2), size)
        case "polygon":
            return shapes.polygon([*map(float, point.split(","))] for point in given["points"].strip("; ").split(";"))
        case "ellipse":
            return shapes.ellipse(numbers("cx", "cy"), numbers("rx", "ry"), angle, size)
        case "mask":
            left, top, width, height = map(int, numbers("left", "top", "width", "height"))
            return shapes.patch(_pixels(given["rle"], Size(width, height)), left, top, size)
    raise shapes.no_area(shape.name)


def _pixels(text: str, patch: Size) -> NDArray[np.bool_]:
    """The runs go along the rows, and the first is of background."""
    runs = list(map(int, text.split(",")))
    if sum(runs) != shapes.mask_size(patch).area or min(runs) < 0:
        raise Rejected(f"the runs of its mask do not add up to {patch.width}x{patch.height} pixels")
    return np.repeat(np.arange(len(runs)) % 2 > 0, runs).reshape(patch.height, patch.width)
