"""Lists of boxes: a row for each box under a header, or each image's boxes after its path."""

import re
from collections.abc import Iterator, Sequence

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.model.annotation import Annotation, Corners, Instance
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.sample import Sample, normal_text
from beam_pipeline.sources.description import BoxesDescription, BoxFormat, BoxUnits
from beam_pipeline.sources.read.cells import MISSING, parse_split
from beam_pipeline.sources.read.class_files import names_by_line
from beam_pipeline.sources.read.joined import Fragment, JoinedSource
from beam_pipeline.sources.read.paths import PathResolver
from beam_pipeline.sources.read.rows import check_header, list_rows, place_of, syntax_in_words
from beam_pipeline.sources.read.source import Part
from beam_pipeline.sources.values import (
    RawCell,
    cell_text,
    group_of,
    is_blank,
    is_number,
    plain_number,
    unpacked,
    whole_number,
)

BOX_FORMATS = {
    "xyxy": "left, top, right and bottom",
    "xywh": "left, top, width and height",
    "cxcywh": "the centre's x and y, width and height",
    "yxyx": "top, left, bottom and right",
}
_SEPARATOR = re.compile(r"[\s,;]+")
_BOX_WITH_NAME = re.compile(r"((?:[-+.\deE]+,\s*){4})(.+?)(?=\s+(?:[-+.\deE]+,){4}|\Z)")  # up to the next box


def corners_of(numbers: list[float], box_format: BoxFormat) -> Corners:
    match box_format, numbers:
        case "xywh", [left, top, width, height]:
            return Corners(left, top, left + width, top + height)
        case "cxcywh", [x, y, width, height]:
            return Corners(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        case "yxyx", [top, left, bottom, right]:
            return Corners(left, top, right, bottom)
    return Corners(*numbers)


def boxes_in_line(rest: str) -> list[tuple[list[str], str]]:
    """Each as its numbers and its class. `1,2,3,4,0 5,6,7,8,1` is two boxes, and `1,2,3,4,sea lion` one."""
    words = [word for word in _SEPARATOR.split(rest) if word]
    if len(words) % 5 == 0:
        boxes = [(words[start : start + 4], words[start + 4]) for start in range(0, len(words), 5)]
        if all(is_number(number) for numbers, _ in boxes for number in numbers):
            return boxes
    named = _BOX_WITH_NAME.findall(rest)
    if named and not any("," in name for _, name in named):
        return [(re.split(r",\s*", numbers)[:4], name) for numbers, name in named]
    *numbers, label = _SEPARATOR.split(rest, maxsplit=4)
    return [(numbers, label)]


class BoxesSource(JoinedSource[BoxesDescription]):
    repeats_images = True

    def __init__(self, description: BoxesDescription) -> None:
        super().__init__(description)
        check_header(self.path, description.syntax)
        self._paths = PathResolver(description.images, description.syntax.columns)
        self._names = names_by_line(description.names_path) if description.names_path else []
        self.class_ids = dict(enumerate(self._names, 1))

    def files_read(self, part: Part | None = None) -> list[str]:
        return list(filter(None, [self.path, self.description.names_path]))

    def in_words(self) -> str:
        description, columns = self.description, self.description.columns
        box = f"{BOX_FORMATS[description.box_format]}, in {description.box_units}"
        words = [syntax_in_words(description.syntax), self._paths.in_words()]
        if columns:
            words += [f"a box in each row: {box}", f"class: {columns.label or 'one for all'}"]
        else:
            words.append(f"boxes after the path: {box}, and a class")
        if description.names_path:
            words.append(f"class names: {storage.shortened(description.names_path)}, with every id raised by 1")
        if description.split_column:
            words.append(f"split: {description.split_column.column}")
        if description.left_out:
            words.append(f"left out: {', '.join(description.left_out)}")
        return "; ".join(words)

    def places(self) -> list[str]:
        return [self.path, self._paths.root]

    def fragments(self, part: Part) -> Iterator[Fragment]:
        for row in list_rows(self.path, self.description.syntax, self._paths.is_found):
            if row.is_comment:
                continue
            try:
                if row.problem:
                    raise Rejected(row.problem)
                sample = self._sample(row.line, row.cells)
            except Rejected as reason:
                yield Fragment(f"line {row.line}", self.new_sample(row.line, problem=str(reason)))
                continue
            image = f"{sample.split} {sample.path}"
            yield Fragment(image, sample)
            yield from (Fragment(image, None, one) for one in self._objects(row.line, row.cells))

    def _cell(self, cells: list[RawCell], column: str) -> RawCell:
        return cells[place_of(column, self.description.syntax.columns)]

    def _sample(self, line: int, cells: list[RawCell]) -> Sample:
        description, size = self.description, None
        key, path = self._paths.of_row(cells)
        if description.columns and description.columns.size:
            size = Size(*(whole_number(self._cell(cells, column)) or 0 for column in description.columns.size))
        if description.split_column and not self.split:
            split = parse_split(description.split_column, self._cell(cells, description.split_column.column))
        else:
            split = self.split_of(key, path)
        is_relative = description.box_units == "fractions"
        annotation = Annotation(self.name, (), is_relative, size if size and size.area else None)
        group = group_of(self._cell(cells, description.group_field)) if description.group_field else None
        return self.new_sample(line, key, path)._replace(split=split, group=group, annotation=annotation)

    def _objects(self, line: int, cells: list[RawCell]) -> Iterator[Instance]:
        if not (columns := self.description.columns):
            for numbers, label in boxes_in_line(cell_text(cells[-1])):
                yield self._instance(line, numbers, label)
            return
        numbers = unpacked([self._cell(cells, column) for column in columns.box])
        if not all(cell_text(number).lower() in (*MISSING, "nan") for number in numbers):
            label = self._cell(cells, columns.label) if columns.label else "object"
            flags = tuple((flag, int(is_set(self._cell(cells, column)))) for flag, column in columns.flags.items())
            yield self._instance(line, numbers, label)._replace(flags=flags)

    def _instance(self, line: int, cells: list[RawCell], label: RawCell) -> Instance:
        rule = self.description
        numbers = [plain_number(cell_text(cell), rule.notation) for cell in cells]
        return box_instance(line, numbers, label, rule.box_format, rule.box_units, self._names)


def box_instance(
    line: int, cells: list[RawCell], label: RawCell, box_format: BoxFormat, units: BoxUnits, names: Sequence[str]
) -> Instance:
    """`names` are those of the classes from 0, if the source has them. Their ids then count from 1."""
    if len(cells) != 4 or not all(is_number(cell_text(cell)) for cell in cells):
        return Instance(line, problem="its box is not four numbers")
    if is_blank(label) or isinstance(label, list | dict):
        return Instance(line, problem="it has no class")
    numbers = [float(cell_text(cell)) for cell in cells]
    if units == "pixels" and max(numbers) <= 1 and any(number % 1 for number in numbers):
        return Instance(line, problem="its box is in fractions, and the others are in pixels")
    box = corners_of(numbers, box_format)
    if (number := whole_number(label)) is None:
        if is_number(label):
            return Instance(line, problem=f"its class {label} is a fraction")
        return Instance(line, box, normal_text(cell_text(label)))
    if not 0 <= number < (len(names) or 2**62):
        among = f": the {len(names):,} names count from 0" if names else ""
        return Instance(line, problem=f"its class {number} is out of range{among}")
    return Instance(line, box, names[number], number + 1) if names else Instance(line, box, number=number)


def is_set(flag: RawCell) -> bool:
    """Open Images has -1 for "not known"."""
    return whole_number(flag) == 1 or cell_text(flag).lower() in ("true", "yes")
