"""The VGG Image Annotator, versions 1 and 2. In JSON, a line is the image's place in the file."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Any, Literal

import ijson

from beam_pipeline.errors import DataError
from beam_pipeline.inputs.streams import first_bytes
from beam_pipeline.model.annotation import Corners, Instance
from beam_pipeline.sources.description import ExportRules
from beam_pipeline.sources.names import plain_name
from beam_pipeline.sources.read.exports import shapes
from beam_pipeline.sources.read.exports.csv_rows import CsvRow, find_header, rows_by_image
from beam_pipeline.sources.read.exports.labelled import ANY_OBJECT, NO_CLASS, Candidates, Labelled
from beam_pipeline.sources.read.text import text_encoding
from beam_pipeline.sources.read.typed_rows import json_items
from beam_pipeline.sources.values import cell_text

_CSV_SHAPES = ("region_shape_attributes",)
_WITH_NAMED_OPTIONS = ("dropdown", "radio", "checkbox")  # those of an "image" attribute have addresses

Entry = dict[str, Any]  # about one image
OptionNames = dict[tuple[str, str], dict[str, str]]  # by "file" or "region", and attribute: the name of each id


def is_via(path: str, start: str) -> object:
    if not start.startswith(("{", "[")):
        return find_header(iter(start.splitlines()), _CSV_SHAPES)
    return re.search(r'"(_via_settings|_via_img_metadata|shape_attributes|base64_img_data)"\s*:', start) or (
        re.search(r'"regions"\s*:', start) and re.search(r'"file_attributes"\s*:', start)
    )


def _form(path: str, rules: ExportRules) -> Literal["csv", "list", "mapping", "project"]:
    start = first_bytes(path)
    text = start.decode(text_encoding(start, None), "ignore").lstrip("\ufeff \t\r\n")
    if not text.startswith("{"):
        return "list" if text.startswith("[") else "csv"
    with closing(json_items(path, "", rules.choices.get("list_encoding"), ijson.kvitems)) as pairs:
        return "project" if "_via_" in text and next(pairs)[0].startswith("_via_") else "mapping"


def _entries(path: str, rules: ExportRules) -> Iterator[tuple[int, Entry]]:
    form, encoding = _form(path, rules), rules.choices.get("list_encoding")
    if form == "csv":
        return _csv_entries(path, rules)
    if form == "list":
        return enumerate(json_items(path, "item", encoding), 1)
    pairs = json_items(path, "_via_img_metadata" if form == "project" else "", encoding, ijson.kvitems)
    return enumerate((entry for _, entry in pairs), 1)


def _option_names(path: str, rules: ExportRules) -> OptionNames:
    """Entries hold the ids of options, and only a project has their names. If two share a name, the ids stay."""
    if _form(path, rules) != "project":
        return {}
    found: OptionNames = {}
    try:
        for kind, attributes in json_items(path, "_via_attributes", rules.choices.get("list_encoding"), ijson.kvitems):
            for attribute, declared in (attributes or {}).items():
                options = declared.get("options") if declared.get("type") in _WITH_NAMED_OPTIONS else None
                names = {option: shapes.class_name(name) or option for option, name in (options or {}).items()}
                if len(set(names.values())) == len(names):
                    found[kind, attribute] = names
    except shapes.MALFORMED:
        raise DataError(f"{path}: its _via_attributes are malformed; save the project again") from None
    return found


def _csv_entries(path: str, rules: ExportRules) -> Iterator[tuple[int, Entry]]:
    def cell(row: CsvRow, name: str) -> str:
        return next((text for title, text in row.cells.items() if plain_name(title) == name), "")

    for rows in rows_by_image(path, rules, _CSV_SHAPES, lambda row: (cell(row, "filename"), cell(row, "file_size"))):
        regions = []
        for row in rows:
            try:
                own, shape, attributes = (
                    json.loads(cell(row, f"{kind}_attributes") or "{}") for kind in ("file", "region_shape", "region")
                )
            except (ValueError, RecursionError):
                raise DataError(
                    f"{path}:{row.line}: a cell of attributes is not JSON; export as JSON instead"
                ) from None
            regions += [{"shape_attributes": shape, "region_attributes": attributes}] * bool(shape)
        yield rows[0].line, {"filename": cell(row, "filename"), "regions": regions, "file_attributes": own}


def _regions(entry: Entry) -> list[Entry]:
    """Version 1 numbers them, and a deleted one may be null."""
    regions = entry.get("regions") or []
    if isinstance(regions, dict):
        regions = [regions[number] for number in sorted(regions, key=lambda number: (len(number), number))]
    return list(filter(None, regions))


def _values(holder: Entry, kind: str, option_names: OptionNames) -> dict[str, list[str]]:
    """Of the attributes of a "file" or a "region" that are filled in. A checkbox gives each ticked option."""
    found = {}
    for attribute, value in (holder.get(f"{kind}_attributes") or {}).items():
        options = [option for option, is_set in value.items() if is_set] if isinstance(value, dict) else [value]
        names = option_names.get((kind, attribute), {})
        if filled := [name for one in options if (name := shapes.class_name(names.get(cell_text(one), one)))]:
            found[attribute] = filled
    return found


def via_candidates(path: str, rules: ExportRules) -> Candidates:
    of_regions: set[str] = set()
    of_files: dict[str, Counter[str]] = defaultdict(Counter)  # how many images have each value
    has_regions, images = False, 0
    for line, entry in _entries(path, rules):
        images += 1
        try:
            for name, values in _values(entry, "file", {}).items():
                of_files[name][repr(values)] += 1
            for region in _regions(entry):
                has_regions = True
                of_regions.update(_values(region, "region", {}))
        except shapes.MALFORMED:
            raise DataError(f"{path}:{line}: the image's entry is malformed; export it again") from None
    # VIA gives every image an attribute's default, which is then no rival to the regions.
    defaults = {name for name, counts in of_files.items() if has_regions and max(counts.values()) == images > 1}
    return Candidates(sorted(of_regions) or [NO_CLASS] * has_regions, sorted(of_files.keys() - defaults))


def read_via(path: str, rules: ExportRules) -> Iterator[Labelled]:
    column, option_names = rules.choices.get("label_column", NO_CLASS), _option_names(path, rules)
    for line, entry in _entries(path, rules):
        try:
            own = _values(entry, "file", option_names)
            yield Labelled(
                cell_text(entry["filename"]),
                line,
                tuple(_instance(line, region, column, option_names) for region in _regions(entry)),
                tuple(own.get(column, ())) if rules.task == "classes" else (),
                fields={name: ",".join(values) for name, values in own.items()},
            )
        except shapes.MALFORMED:
            yield Labelled(line=line, problem="the image's entry is malformed, or has no filename")


def _instance(line: int, region: Entry, column: str, option_names: OptionNames) -> Instance:
    names = [ANY_OBJECT] if column == NO_CLASS else _values(region, "region", option_names).get(column, [""])
    if len(names) > 1:
        return Instance(line, problem="it has several classes")
    return shapes.object_of(line, names[0], _shape, region.get("shape_attributes"))


def _shape(shape: Entry) -> Instance:
    def numbers(*names: str) -> list[float]:
        return [float(shape[name]) for name in names]

    match kind := shape["name"]:
        case "rect":
            left, top, width, height = numbers("x", "y", "width", "height")
            return shapes.rectangle(Corners(left, top, left + width, top + height))
        case "polygon":
            return shapes.polygon(zip(shape["all_points_x"], shape["all_points_y"], strict=True))
        case "polyline" if all(shape[name][0] == shape[name][-1] for name in ("all_points_x", "all_points_y")):
            return _shape(shape | {"name": "polygon"})
        case "circle":
            return shapes.ellipse(numbers("cx", "cy"), numbers("r", "r"), 0, None)
        case "ellipse":
            return shapes.ellipse(numbers("cx", "cy"), numbers("rx", "ry"), math.degrees(shape.get("theta", 0)), None)
    raise shapes.no_area(kind)
