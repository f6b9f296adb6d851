"""Rows that hold all of an image's objects, as Hugging Face's do."""

import itertools
import math
from contextlib import suppress

from msgspec.structs import replace

from beam_pipeline.errors import Rejected
from beam_pipeline.model.annotation import DETECTION
from beam_pipeline.sources.description import PLAIN_NUMBERS, BoxFormat, ObjectColumns, Roles
from beam_pipeline.sources.detect import boxes
from beam_pipeline.sources.detect.grid import Grid
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.split_column import find_split_column
from beam_pipeline.sources.names import rank
from beam_pipeline.sources.read.boxes import corners_of
from beam_pipeline.sources.read.objects import object_fields
from beam_pipeline.sources.values import RawCell, items

_BOX_NAMES = ("bbox", "bboxes", "boxes", "box")
_CLASS_NAMES = ("class_name", "category_name", "label_name", "category", "categories", "category_id", "label", "labels")
_IN_PIXELS: tuple[BoxFormat, ...] = ("xywh", "xyxy")  # the usual formats
_IN_FRACTIONS: tuple[BoxFormat, ...] = (*_IN_PIXELS, "cxcywh", "yxyx")


def object_roles(grid: Grid, image: int, argument: Argument, look_at: boxes.LookAt) -> Roles | None:
    """None, if the rows have no objects, or the flags ask for something else."""
    options = argument.options
    is_wanted = options.schema in (None, "standard", "tfds", DETECTION) and options.label_type == "auto"
    if not is_wanted or options.masks or options.mask_column or grid.dialect or not (found := _find_objects(grid)):
        return None
    parent, fields = found
    own = [title for title in grid.titles if title == parent or title.startswith(parent + "/")] if parent else fields
    essential = (title for title in own if title == parent or _is_box_name(title.rpartition("/")[2]))
    if any(options.feature.get(title) == "skip" for title in essential):
        return None
    free = [index for index, title in enumerate(grid.titles) if index != image and title not in own]
    if (labels := grid.named(("label",), free)) and options.schema != DETECTION:
        as_labels = {"label_column": grid.title(labels[0]), "feature": dict.fromkeys(own, "skip")}
        raise Ambiguous(
            f"{grid.name} has both objects and a label for each image, and a dataset holds one or the other",
            [Answer("the objects are read", {"schema": DETECTION}), Answer("the labels are read", as_labels)],
        )
    rule, size = _object_columns(grid, parent, fields, argument, look_at), boxes.size_columns(grid, free)
    split = find_split_column(grid, free, argument, has_images=True)
    prefix, group = parent and parent + "/", options.group_column
    read = {*rule.box, rule.label, rule.area, *rule.flags.values()}
    unread = [grid.title(index) for index in free if index not in size]
    unread = [title for title in unread if not split or title != split.column]
    return Roles(
        objects=replace(rule, size=tuple(map(grid.title, size))),
        split=split,
        group=None if group is None else grid.title(grid.find("--split-by", group)),
        left_out=(*unread, *(prefix + name for name in fields if name not in read)),
    )


def _is_box_name(name: str) -> bool:
    return rank(name, _BOX_NAMES) is not None


def _find_objects(grid: Grid) -> tuple[str, list[str]] | None:
    """Their column, and the names of their fields."""
    lists = {
        title: [member for cell in cells for member in cell]
        for index, title in enumerate(grid.titles)
        if (cells := [cell for cell in grid.column(index) if isinstance(cell, list)])
    }
    for title, members in lists.items():
        parent, _, name = title.rpartition("/")
        is_nested = any(isinstance(one, list) for one in members) or (parent and not members)
        if _is_box_name(name) and is_nested:
            siblings = (one.rpartition("/") for one in lists if len(lists[one]) == len(members) or parent)
            return parent, [field for above, _, field in siblings if above == parent]
        fields = list(dict.fromkeys(key for one in members if isinstance(one, dict) for key in one))
        if any(map(_is_box_name, fields)):
            return title, fields
    return ("objects", ["bbox", "category"]) if lists.get("objects") == [] else None


def _object_columns(
    grid: Grid, parent: str, fields: list[str], argument: Argument, look_at: boxes.LookAt
) -> ObjectColumns:
    rows, objects = [], []
    for row in grid.rows:
        cells = dict(zip(grid.titles, row, strict=True))
        with suppress(Rejected):
            columns = [[one[name] for one in object_fields(cells, parent, [name])] for name in fields]
            found = list(map(list, itertools.zip_longest(*columns)))  # a field that is not read may be shorter
            rows += [row] * len(found)
            objects += found
    inner, everything = Grid(grid.name, fields, objects, [], None), list(range(len(fields)))
    box, flags = inner.named(_BOX_NAMES, everything)[0], boxes.flag_columns(inner, everything)
    area = next(iter(inner.named(("area",), everything)), None)
    taken = (box, area, *flags.values(), *inner.named(("id",), everything))
    free = [index for index in everything if index not in taken]
    named, given = inner.named(_CLASS_NAMES, free), argument.options.label_column
    if given is None and named and all(inner.go_together(named[0], other) for other in named):
        given = fields[named[0]]
    label = boxes.class_column(inner, free, given and str(given).removeprefix(parent + "/"))
    numbers = boxes.as_numbers([(row, items(one[box])) for row, one in zip(rows, objects, strict=True)], PLAIN_NUMBERS)
    units, box_format = boxes.find_units(argument, numbers), None
    try:
        if numbers or argument.options.box_format:
            formats = _IN_PIXELS if units == "pixels" else _IN_FRACTIONS
            box_format = boxes.find_format(argument, numbers, units, formats, look_at)
    except Ambiguous:
        areas = inner.column(area) if area is not None and units == "pixels" and len(numbers) == len(objects) else []
        fitting = [one for one in _IN_PIXELS if areas and _have_areas([box for _, box in numbers], one, areas)]
        if len(fitting) != 1:
            raise
        box_format = fitting[0]
    return ObjectColumns(
        parent=parent,
        box=(fields[box],),
        label=label,
        area=fields[area] if area is not None and units == "pixels" else None,
        flags={flag: fields[index] for flag, index in flags.items()},
        box_format=box_format,
        box_units=units,
    )


def _have_areas(numbers: list[list[float]], box_format: BoxFormat, areas: list[RawCell]) -> bool:
    corners = (corners_of(one, box_format) for one in numbers)
    return all(
        isinstance(area, int | float)
        and math.isclose((box.xmax - box.xmin) * (box.ymax - box.ymin), area, rel_tol=0.01, abs_tol=1)
        for box, area in zip(corners, areas, strict=True)
    )
