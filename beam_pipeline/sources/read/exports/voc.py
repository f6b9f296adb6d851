"""Pascal VOC's XML file for an image."""

import re
from collections.abc import Iterator

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.model.annotation import Corners, Instance
from beam_pipeline.model.sample import normal_text
from beam_pipeline.sources.description import ExportRules
from beam_pipeline.sources.read.exports.labelled import Labelled
from beam_pipeline.sources.read.exports.shapes import stated_size
from beam_pipeline.sources.read.exports.xml_tree import MAX_XML_BYTES, Element, parse_xml
from beam_pipeline.sources.values import is_number


def is_voc(path: str, start: str) -> object:
    return re.match(r"<.*?annotation[\s>]", start, re.S) and re.search(r"<(object|filename|size)[\s>]", start)


def read_voc(path: str, rules: ExportRules) -> Iterator[Labelled]:
    document = parse_xml(storage.at(path).read(path, 0, MAX_XML_BYTES + 1))
    if "annotation" not in document.children:
        raise Rejected("the XML file has no <annotation>")
    root = document.child("annotation")
    objects = tuple(map(_instance, root.children["object"]))
    fields = {name: root.text_of(name) for name in root.children}
    size = stated_size(root.child("size").text_of("width"), root.child("size").text_of("height"))
    yield Labelled(root.text_of("filename"), objects=objects, size=size, fields=fields)


def _instance(element: Element) -> Instance:
    corners = [element.child("bndbox").text_of(name) for name in Corners._fields]
    if not all(map(is_number, corners)) or not element.text_of("name"):
        return Instance(element.line, problem="it lacks a name, or one of the four corners")
    flags = [(flag, element.text_of(flag).lower()) for flag in ("difficult", "truncated")]
    return Instance(
        element.line,
        Corners(*map(float, corners)),
        normal_text(element.text_of("name")),
        flags=tuple((flag, int(text in ("1", "true"))) for flag, text in flags if text),
    )
