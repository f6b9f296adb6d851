"""Lists of boxes: their columns, their convention and their units."""

import dataclasses
import functools
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, cast

from msgspec.structs import replace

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
from beam_pipeline.sources.detect.class_lists import class_list_of_boxes
from beam_pipeline.sources.detect.draft import Draft
from beam_pipeline.sources.detect.grid import Grid
from beam_pipeline.sources.detect.image_facts import ImageFacts, facts_of_file
from beam_pipeline.sources.detect.notation import only_notation
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.split_column import find_split_column
from beam_pipeline.sources.names import CLASS_HEADERS, INDEX_HEADERS
from beam_pipeline.sources.read.boxes import BOX_FORMATS, boxes_in_line, corners_of
from beam_pipeline.sources.read.dialect import Dialect
from beam_pipeline.sources.read.paths import PathResolver
from beam_pipeline.sources.read.rows import titles_of, trimmed
from beam_pipeline.sources.values import RawCell, cell_text, is_number, plain_number, unpacked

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

LookAt = Callable[[list[RawCell]], ImageFacts | None]  # a row's image
_is_box_line = re.compile(r"(?:(?:-?[0-9.]+,){4}[^\s,]+(?: +|\Z))*").fullmatch


class SampledBox(NamedTuple):
    row: list[RawCell]
    numbers: list[float]


class _LineBox(NamedTuple):
    """What may be one of the boxes after a path."""

    row: list[RawCell]
    cells: list[str]
    label: str


def _line_boxes(draft: Draft) -> list[_LineBox]:
    if not draft.images or draft.syntax.has_header:
        return []
    rests = ((row, draft.syntax.delimiter.join(row[draft.path_column + 1 :])) for row in draft.grid.rows)
    return [_LineBox(row, cells, label) for row, rest in rests for cells, label in boxes_in_line(rest)]


def has_box_lines(draft: Draft) -> bool:
    """Whether what follows the path in each row could be boxes, each with a class."""
    boxes = _line_boxes(draft)
    return sum(len(box.cells) == 4 and all(map(is_number, box.cells)) for box in boxes) > len(boxes) * 0.9


def has_plain_box_lines(draft: Draft) -> bool:
    """Spaces between the boxes and commas within them, as no other label is written."""
    if draft.syntax.delimiter != " " or not has_box_lines(draft) or draft.path_column != 0:
        return False
    rests = [" ".join(rest) for _, *rest in draft.grid.rows]
    return any(" " in rest for rest in rests) and all(map(_is_box_line, rests))


def unnamed_table(draft: Draft) -> tuple[Draft, BoxHeaders] | None:
    """The rows of images without objects end early, so the widest row says how many columns there are."""
    syntax, given = draft.syntax, draft.argument.options.label_column
    if not draft.images or syntax.has_header:
        return None
    rows, split = draft.grid.rows, Dialect.of(syntax).for_headers().split
    if (last := syntax.last) is not None:  # that cell has taken the rest of the line
        rows = [row[:last] + split(row[last]) if len(row) > last else row for row in rows]
    grid = dataclasses.replace(draft.grid, rows=rows)
    grid.width = max(len(trimmed(row)) for row in rows)
    label = grid.find("--label-column", given) if given is not None and grid.has(given) else None
    headers = unnamed_box(grid, draft.path_column, label)
    syntax = replace(syntax, last=None, columns=grid.titles)
    return (dataclasses.replace(draft, grid=grid, syntax=syntax), headers) if headers else None


def describe_boxes(draft: Draft) -> BoxesDescription:
    argument, grid, images = draft.argument, draft.grid, draft.images
    if draft.second_list:
        raise UsageError(f"--labels does not go with a list of boxes; put the classes in a column of {grid.name}")
    if images and (headers := box_headers(grid)):
        return _describe_table(draft, headers)
    if table := unnamed_table(draft):
        return _describe_table(*table)
    if not images or draft.syntax.has_header:
        raise DataError(f"{grid.name} has no columns xmin, ymin, xmax and ymax, nor x, y, w and h; name them so")
    listed = _line_boxes(draft)
    if not argument.options.box_format and _may_start_with_class(listed):
        problem = f"{grid.name}: the class may be the first or the last number of each row"
        raise Ambiguous(problem, [*map(as_box_lines, LINE_FORMATS), CLASS_FIRST])
    boxes = as_numbers([(box.row, box.cells) for box in listed], PLAIN_NUMBERS)
    units, last = find_units(argument, boxes), draft.path_column + 1
    return BoxesDescription(
        path=argument.path,
        syntax=replace(draft.syntax, last=last, columns=titles_of([""] * (last + 1))),
        images=images,
        box_units=units,
        box_format=find_format(argument, boxes, units, LINE_FORMATS, image_of(draft)),
        names_path=_class_list(argument, [box.label for box in listed]),
    )


def as_box_lines(box_format: BoxFormat) -> Answer:
    return Answer(f"each box is {BOX_FORMATS[box_format]}, and a class", {"box_format": box_format})


def _may_start_with_class(boxes: list[_LineBox]) -> bool:
    """Classes recur more than coordinates do."""
    is_table = len({id(box.row) for box in boxes}) == len(boxes)
    firsts, lasts = {box.cells[0] for box in boxes if box.cells}, {box.label for box in boxes}
    return is_table and all(map(str.isdecimal, firsts)) and all(map(is_number, lasts)) and 0 < len(firsts) < len(lasts)


def _class_list(argument: Argument, labels: list[str]) -> str:
    return class_list_of_boxes(argument) if all(map(is_number, filter(None, labels))) else ""


def size_columns(grid: Grid, free: list[int]) -> list[int]:
    for width, height in _SIZE_HEADERS:
        if (widths := grid.named((width,), free)) and (heights := grid.named((height,), free)):
            return [widths[0], heights[0]]
    return []


def flag_columns(grid: Grid, free: list[int]) -> dict[str, int]:
    return {flag: places[0] for flag, names in _FLAG_HEADERS.items() if (places := grid.named(names, free))}


def _describe_table(draft: Draft, headers: BoxHeaders) -> BoxesDescription:
    argument, grid, given = draft.argument, draft.grid, draft.argument.options.label_column
    assert draft.images
    free = [index for index in range(grid.width) if index not in (*headers.columns, draft.path_column)]
    size, flags = size_columns(grid, free), flag_columns(grid, free)
    free = [index for index in free if index not in (*size, *flags.values())]
    if split := find_split_column(grid, free, argument, has_images=True):
        free = [index for index in free if grid.title(index) != split.column]
    of_words = [grid.title(index) for index in free if not grid.holds_numbers(index)]
    is_plain = not grid.header and given is None and len(of_words) == 1
    label = of_words[0] if is_plain else class_column(grid, free, given)
    listed = [(row, unpacked([row[index] for index in headers.columns])) for row in grid.full_rows()]
    texts = [cell for _, cells in listed for cell in cells if isinstance(cell, str) and cell]
    notation = only_notation(grid.name, texts, grid.delimiter, grid.decimal_mark(argument.options.decimal))
    boxes = as_numbers(listed, notation)
    units = find_units(argument, boxes)
    # In pixels, x and y are a corner by convention. In fractions, they are as often the centre.
    is_first_usual = bool(grid.header) and len(headers.columns) > 1 and units == "pixels"
    return BoxesDescription(
        path=argument.path,
        syntax=draft.syntax,
        images=draft.images,
        columns=BoxColumns(
            box=tuple(map(grid.title, headers.columns)),
            label=label,
            size=tuple(map(grid.title, size)),
            flags={flag: grid.title(index) for flag, index in flags.items()},
        ),
        box_format=find_format(argument, boxes, units, headers.formats, image_of(draft), is_first_usual),
        box_units=units,
        notation=notation,
        split_column=split,
        names_path=_class_list(argument, grid.texts(grid.place(label))) if label and not grid.header else "",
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


def as_numbers(listed: list[tuple[list[RawCell], list[RawCell]]], notation: Notation) -> list[SampledBox]:
    """`listed` are rows, each with the cells of one box. Those that are not four numbers are left out."""
    boxes = []
    for row, cells in listed:
        numbers = [plain_number(cell_text(cell), notation) for cell in cells]
        if len(numbers) == 4 and all(map(is_number, numbers)):
            boxes.append(SampledBox(row, list(map(float, numbers))))
    return boxes


def find_units(argument: Argument, boxes: list[SampledBox]) -> BoxUnits:
    if given := argument.options.box_units:
        return cast(BoxUnits, given)
    small = [numbers for _, numbers in boxes if max(numbers) <= _EDGE and any(number % 1 for number in numbers)]
    large = [numbers for _, numbers in boxes if max(numbers) > 2]
    if small and large:
        raise Ambiguous(
            f"{argument.name}: the box {small[0]} seems to be in fractions, and {large[0]} in pixels",
            [Answer(f"boxes are in {units}", {"box_units": units}) for units in ("pixels", "fractions")],
        )
    return "fractions" if boxes and not large else "pixels"


def find_format(
    argument: Argument,
    boxes: list[SampledBox],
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
    measured = _with_sizes(argument, boxes, units, look_at)
    misfits = {one: sum(not _fits(numbers, one, size) for numbers, size in measured) for one in formats}
    possible = [one for one in formats if misfits[one] <= len(measured) // 10]
    if is_first_usual and formats[0] in possible:
        return formats[0]
    if len(possible) < 2:
        best, runner_up, *_ = ranked = sorted(formats, key=misfits.__getitem__)
        # A few boxes that pass an edge must not give all the others another meaning.
        if possible and not is_first_usual and misfits[runner_up] > len(measured) / 4:
            return best
        possible = ranked
    example = ", ".join(f"{number:g}" for number in boxes[0].numbers)
    raise Ambiguous(
        f"{argument.name}: a box such as {example} can be read in several ways",
        [Answer(f"the numbers are {BOX_FORMATS[one]}", {"box_format": one}) for one in possible],
    )


def image_of(draft: Draft) -> LookAt:
    assert draft.images
    resolver = PathResolver(draft.images, draft.grid.titles)

    def look_at(row: list[RawCell]) -> ImageFacts | None:
        with suppress(Rejected):
            path = resolver.of_row(row).path
            return draft.argument.context.once(("facts_of_file", path), functools.partial(facts_of_file, path))
        return None

    return look_at


def _with_sizes(
    argument: Argument, boxes: list[SampledBox], units: BoxUnits, look_at: LookAt
) -> list[tuple[list[float], Size]]:
    if units == "fractions":
        return [(box.numbers, Size(1, 1)) for box in boxes]
    measured = []
    for box in boxes[:_MEASURED_IMAGES]:
        if seen := look_at(box.row):
            is_turned = seen.is_turned and argument.options.exif
            measured.append((box.numbers, Size(*reversed(seen.size)) if is_turned else Size(*seen.size)))
    return measured


def _fits(numbers: list[float], box_format: BoxFormat, size: Size) -> bool:
    box = corners_of(numbers, box_format)
    sides = (box.xmin, box.xmax, size.width), (box.ymin, box.ymax, size.height)
    return all((1 - _EDGE) * side <= low < high <= _EDGE * side for low, high, side in sides)
