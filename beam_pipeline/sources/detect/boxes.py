"""Lists of boxes: their columns, their convention and their units."""

import dataclasses
import functools
import re
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected, UsageError
from beam_pipeline.model.annotation import DETECTION
from beam_pipeline.model.geometry import Size
from beam_pipeline.sources.description import (
    PLAIN_NUMBERS,
    BoxColumns,
    BoxesDescription,
    BoxFormat,
    BoxUnits,
    Notation,
)
from beam_pipeline.sources.detect.box_columns import LINE_FORMATS, BoxHeaders, box_headers, unnamed_box
from beam_pipeline.sources.detect.class_lists import find_class_list
from beam_pipeline.sources.detect.draft import Draft
from beam_pipeline.sources.detect.glimpse import Glimpse, glimpse
from beam_pipeline.sources.detect.grid import Grid
from beam_pipeline.sources.detect.notation import DECIMAL_MARKS, decimal_answers, marked_example, notations
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.split_column import find_split_column
from beam_pipeline.sources.names import CLASS_HEADERS, INDEX_HEADERS
from beam_pipeline.sources.read.boxes import BOX_FORMATS, boxes_in_line, corners_of
from beam_pipeline.sources.read.dialect import Dialect
from beam_pipeline.sources.read.paths import PathResolver
from beam_pipeline.sources.read.rows import titles_of, trimmed
from beam_pipeline.sources.values import RawCell, cell_text, is_number, items, plain_number

_FLAG_HEADERS = {
    "is_crowd": ("iscrowd",),
    "difficult": ("difficult",),
    "truncated": ("truncated", "is_truncated"),
    "group_of": ("group_of", "is_group_of"),
}
_SIZE_HEADERS = (("width", "height"), ("image_width", "image_height"), ("img_width", "img_height"))
CLASS_FIRST = Answer("each row has a class, and then a box", {"schema": DETECTION, "label_column": "column_2"})
_MEASURED_IMAGES = 40
_EDGE = 1.05  # a box may pass the edge by this much

_Boxes = list[tuple[list[RawCell], list[float]]]  # rows, each with one of its boxes
LookAt = Callable[[list[RawCell]], Glimpse | None]  # a row's image
_is_box_line = re.compile(r"(?:(?:-?[0-9.]+,){4}[^\s,]+(?: +|\Z))*").fullmatch


def has_box_lines(draft: Draft) -> bool:
    """Whether what follows the path in each row could be boxes, each with a class."""
    groups = [group for _, group in _groups_after_path(draft)]
    return bool(groups) and sum(len(one) == 5 and all(map(is_number, one[:4])) for one in groups) > len(groups) * 0.9


def has_plain_box_lines(draft: Draft) -> bool:
    """Spaces between the boxes and commas within them, as no other label is written."""
    is_spaced = (
        draft.syntax.delimiter == " " and has_box_lines(draft) and draft.images and draft.images.column == "column_1"
    )
    rests = [" ".join(row[1:]) for row in draft.grid.rows] if is_spaced else []
    return any(" " in rest for rest in rests) and all(map(_is_box_line, rests))


def unnamed_table(draft: Draft) -> tuple[Draft, BoxHeaders] | None:
    """The rows of images without objects end early, so the widest row says how many columns there are."""
    syntax, given = draft.syntax, draft.argument.options.label_column
    if not draft.images or syntax.has_header:
        return None
    rows, split = draft.grid.rows, Dialect.of(syntax).for_headers().split
    if (last := syntax.last) is not None:
        rows = [row[:last] + split(row[last]) if len(row) > last else row for row in rows]
    grid = dataclasses.replace(draft.grid, rows=rows)
    grid.width = max(len(trimmed(row)) for row in rows)
    label = grid.find("--label-column", given) if given is not None and grid.has(given) else None
    headers = unnamed_box(grid, grid.titles.index(draft.images.column), label)
    syntax = replace(syntax, last=None, columns=grid.titles)
    return (dataclasses.replace(draft, grid=grid, syntax=syntax), headers) if headers else None


def _groups_after_path(draft: Draft) -> list[tuple[list[RawCell], list[str]]]:
    if not draft.images or draft.syntax.has_header:
        return []
    start, mark = draft.grid.titles.index(draft.images.column) + 1, draft.syntax.delimiter
    return [(row, group) for row in draft.grid.rows for group in boxes_in_line(mark.join(row[start:]))]


def describe_boxes(draft: Draft) -> BoxesDescription:
    grid, syntax, images = draft.grid, draft.syntax, draft.images
    if draft.second_list:
        raise UsageError(f"--labels does not go with a list of boxes; put the classes in a column of {grid.name}")
    if images and (headers := box_headers(grid)):
        return _describe_table(draft, headers)
    if table := unnamed_table(draft):
        return _describe_table(*table)
    if not images or syntax.has_header:
        raise DataError(f"{grid.name} has no columns xmin, ymin, xmax and ymax, nor x, y, w and h; name them so")
    groups = _groups_after_path(draft)
    if not draft.argument.options.box_format and _may_start_with_class(groups):
        problem = f"{grid.name}: the class may be the first or the last number of each row"
        raise Ambiguous(problem, [*map(as_box_lines, LINE_FORMATS), CLASS_FIRST])
    boxes = as_numbers([(row, group[:4]) for row, group in groups], PLAIN_NUMBERS)
    last = grid.titles.index(images.column) + 1
    return BoxesDescription(
        path=draft.argument.path,
        syntax=replace(syntax, last=last, columns=titles_of([""] * (last + 1))),
        images=images,
        box_units=(units := find_units(draft.argument, boxes)),
        box_format=find_format(draft.argument, boxes, units, LINE_FORMATS, image_of(draft)),
        names_path=_class_list(draft, [group[-1] for _, group in groups]),
    )


def as_box_lines(box_format: BoxFormat) -> Answer:
    return Answer(f"each box is {BOX_FORMATS[box_format]}, and a class", {"box_format": box_format})


def _may_start_with_class(groups: list[tuple[list[RawCell], list[str]]]) -> bool:
    """Classes recur more than coordinates do."""
    is_table = len({id(row) for row, _ in groups}) == len(groups)
    firsts, lasts = ({group[place] for _, group in groups} for place in (0, -1))
    return is_table and all(map(str.isdecimal, firsts)) and all(map(is_number, lasts)) and len(firsts) < len(lasts)


def _class_list(draft: Draft, labels: list[str]) -> str:
    if draft.argument.options.has_classes or not all(map(is_number, filter(None, labels))):
        return ""
    return find_class_list(draft.argument, [storage.parent(draft.argument.path)])


def size_columns(grid: Grid, free: list[int]) -> list[int]:
    sizes = ([grid.named((name,), free) for name in names] for names in _SIZE_HEADERS)
    return next(([places[0] for places in found] for found in sizes if all(found)), [])


def flag_columns(grid: Grid, free: list[int]) -> dict[str, int]:
    return {flag: places[0] for flag, names in _FLAG_HEADERS.items() if (places := grid.named(names, free))}


def _describe_table(draft: Draft, headers: BoxHeaders) -> BoxesDescription:
    grid, images, options = draft.grid, draft.images, draft.argument.options
    assert images
    free = [index for index in range(grid.width) if index not in headers.columns and grid.title(index) != images.column]
    size, flags = size_columns(grid, free), flag_columns(grid, free)
    free = [index for index in free if index not in (*size, *flags.values())]
    split = find_split_column(grid, free, draft.argument, has_images=True)
    free = [index for index in free if not split or grid.title(index) != split.column]
    words = [index for index in free if not all(map(is_number, filter(None, grid.texts(index))))]
    if not grid.header and options.label_column is None and len(words) == 1:
        label: str | None = grid.title(words[0])
    else:
        label = class_column(grid, free, options.label_column)
    cells = [(row, [row[index] for index in headers.columns]) for row in grid.full_rows()]
    if len(headers.columns) == 1:
        cells = [(row, items(cell)) for row, (cell,) in cells]
    texts = [cell for _, box in cells for cell in box if isinstance(cell, str) and cell]
    notation, *others = notations(texts, grid.delimiter, DECIMAL_MARKS.get(options.decimal or "", grid.decimal_mark))
    if others:
        example = marked_example(texts)
        raise Ambiguous(
            f"{grid.name}: the coordinate {example} is unclear", decimal_answers(example, [notation, *others])
        )
    boxes = as_numbers(cells, notation)
    units = find_units(draft.argument, boxes)
    # In pixels, x and y are a corner by convention. In fractions, they are as often the centre.
    is_first_usual = bool(grid.header) and len(headers.columns) > 1 and units == "pixels"
    return BoxesDescription(
        path=draft.argument.path,
        syntax=draft.syntax,
        images=images,
        columns=BoxColumns(
            box=tuple(map(grid.title, headers.columns)),
            label=label,
            size=tuple(map(grid.title, size)),
            flags={flag: grid.title(index) for flag, index in flags.items()},
        ),
        box_format=find_format(draft.argument, boxes, units, headers.formats, image_of(draft), is_first_usual),
        box_units=units,
        notation=notation,
        split_column=split,
        names_path=_class_list(draft, grid.texts(grid.titles.index(label))) if label and not grid.header else "",
        left_out=tuple(title for title in map(grid.title, free) if title != label),
    )


def class_column(grid: Grid, free: list[int], given: str | int | None) -> str | None:
    if given is not None:
        return None if given == "none" else grid.title(grid.find("--label-column", given))
    named = grid.named(("class_name", "label_name", *CLASS_HEADERS), free)
    if named and all(grid.go_together(named[0], other) for other in named):
        return grid.title(named[0])
    if not (possible := named or [index for index in free if not grid.named(INDEX_HEADERS, [index])]):
        return None
    answers = [Answer(f"{grid.title(index)} is the class", {"label_column": grid.title(index)}) for index in possible]
    raise Ambiguous(
        f"{grid.name}: any of these columns could be the boxes' class",
        [*answers, Answer("all boxes are of one class", {"label_column": "none"})],
        map(grid.summary, possible),
    )


def as_numbers(cells: list[tuple[list[RawCell], list[RawCell]]], notation: Notation) -> _Boxes:
    plain = ((row, [plain_number(cell_text(cell), notation) for cell in box]) for row, box in cells)
    return [(row, list(map(float, box))) for row, box in plain if len(box) == 4 and all(map(is_number, box))]


def find_units(argument: Argument, boxes: _Boxes) -> BoxUnits:
    if given := argument.options.box_units:
        return cast(BoxUnits, given)
    small = [box for _, box in boxes if max(box) <= _EDGE and any(number % 1 for number in box)]
    large = [box for _, box in boxes if max(box) > 2]
    if small and large:
        raise Ambiguous(
            f"{argument.name}: the box {small[0]} seems to be in fractions, and {large[0]} in pixels",
            [Answer(f"boxes are in {units}", {"box_units": units}) for units in ("pixels", "fractions")],
        )
    return "fractions" if boxes and not large else "pixels"


def find_format(
    argument: Argument,
    boxes: _Boxes,
    units: BoxUnits,
    formats: tuple[BoxFormat, ...],
    look_at: LookAt,
    is_first_usual: bool = False,
) -> BoxFormat:
    """The conventions under which the boxes lie on their images. `is_first_usual` says that the first needs no more."""
    if given := argument.options.box_format:
        return cast(BoxFormat, given)
    if len(formats) == 1 or not boxes:
        return formats[0]
    measured = (
        [(box, Size(1, 1)) for _, box in boxes] if units == "fractions" else _with_sizes(argument, boxes, look_at)
    )
    misfits = {one: sum(not _fits(box, one, size) for box, size in measured) for one in formats}
    possible = [one for one in formats if misfits[one] <= len(measured) // 10]
    if is_first_usual and formats[0] in possible:
        return formats[0]
    # A few boxes that pass an edge must not give all the others another meaning.
    if not is_first_usual and len(possible) == 1 and sorted(misfits.values())[1] > len(measured) / 4:
        return possible[0]
    if len(possible) < 2:
        possible = sorted(formats, key=misfits.__getitem__)
    first_numbers = boxes[0][1]
    example = ", ".join(f"{number:g}" for number in first_numbers)
    raise Ambiguous(
        f"{argument.name}: a box such as {example} can be read in several ways",
        [Answer(f"the numbers are {BOX_FORMATS[one]}", {"box_format": one}) for one in possible],
    )


def image_of(draft: Draft) -> LookAt:
    assert draft.images
    resolver = PathResolver(draft.images, draft.grid.titles)

    def look_at(row: list[RawCell]) -> Glimpse | None:
        with suppress(Rejected):
            path = resolver.of_row(row).path
            return draft.argument.context.once(("glimpse", path), functools.partial(glimpse, path))
        return None

    return look_at


def _with_sizes(argument: Argument, boxes: _Boxes, look_at: LookAt) -> list[tuple[list[float], Size]]:
    measured = []
    for row, box in boxes[:_MEASURED_IMAGES]:
        if seen := look_at(row):
            is_turned = seen.is_turned and argument.options.exif
            measured.append((box, Size(*reversed(seen.size)) if is_turned else Size(*seen.size)))
    return measured


def _fits(numbers: list[float], box_format: BoxFormat, size: Size) -> bool:
    box = corners_of(numbers, box_format)
    sides = (box.xmin, box.xmax, size.width), (box.ymin, box.ymax, size.height)
    return all((1 - _EDGE) * side <= low < high <= _EDGE * side for low, high, side in sides)
