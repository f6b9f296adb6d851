"""Lists of boxes: a row for each box under a header, or each image's boxes after its path."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.annotation import DETECTION, Annotation, Corners, Instance
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.sample import DEFAULT_SPLIT, Sample, normal_text
from beam_pipeline.sources.annotated.joined import Fragment, JoinedSource
from beam_pipeline.sources.lists.dialect import Dialect
from beam_pipeline.sources.lists.draft import Draft
from beam_pipeline.sources.lists.grid import LABEL_HEADERS, Grid
from beam_pipeline.sources.lists.paths import PathColumn
from beam_pipeline.sources.lists.rows import ListFile
from beam_pipeline.sources.names import SPLIT_LIKE
from beam_pipeline.sources.notation import Notation
from beam_pipeline.sources.source import Part
from beam_pipeline.sources.values import RawCell, cell_text, is_blank, is_number, items, whole_number
from beam_pipeline.wording import first_few

_CORNER_HEADERS = (("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2"), ("left", "top", "right", "bottom"))
_EXTENT_HEADERS = (
    ("x", "y", "w", "h"),
    ("x", "y", "width", "height"),
    ("bbox_x", "bbox_y", "bbox_width", "bbox_height"),
    ("bbox",),  # all four in one cell
)
_FLAG_HEADERS = {
    "is_crowd": ("iscrowd",),
    "difficult": ("difficult",),
    "truncated": ("truncated", "is_truncated"),
    "group_of": ("group_of", "is_group_of"),
}


class BoxColumns(NamedTuple):
    box: tuple[int, ...]
    is_extent: bool  # the last two are a width and a height
    label: int | None = None
    size: tuple[int, ...] = ()
    split: int | None = None
    flags: tuple[tuple[str, int], ...] = ()

    def numbers(self, cells: list[RawCell]) -> list[RawCell]:
        if len(self.box) == 1:
            return list(items(cells[self.box[0]]))
        return [cells[index] for index in self.box]

    def used(self) -> set[int | None]:
        return {*self.box, self.label, *self.size, self.split, *(index for _, index in self.flags)}


def _columns(grid: Grid, names: tuple[str, ...], among: list[int]) -> tuple[int, ...]:
    """One for each name, or none."""
    found = [grid.named((name,), among) for name in names]
    return tuple(first for first, *_ in found) if all(found) else ()


def box_columns(grid: Grid) -> BoxColumns | None:
    everything = list(range(min(grid.width, 200)))
    for names in (*_CORNER_HEADERS, *_EXTENT_HEADERS):
        if box := _columns(grid, names, everything):
            rest = [index for index in everything if index not in box]
            flags = ((flag, grid.named(headers, rest)) for flag, headers in _FLAG_HEADERS.items())
            return BoxColumns(
                box,
                names in _EXTENT_HEADERS,
                min(
                    grid.named(("class_name", "label_name"), rest)[:1] or grid.named(LABEL_HEADERS, rest)[:1],
                    default=None,
                ),
                _columns(grid, ("width", "height"), rest) or _columns(grid, ("image_width", "image_height"), rest),
                min(grid.named(("split",), rest), default=None),
                tuple((flag, found[0]) for flag, found in flags if found),
            )
    return None


def _instance(line: int, numbers: list[RawCell], label: RawCell, is_extent: bool, notation: Notation) -> Instance:
    texts = [notation.plain(cell_text(cell)) for cell in numbers]
    if len(texts) != 4 or not all(map(is_number, texts)):
        return Instance(line, problem="its box is not four numbers")
    if is_blank(label):
        return Instance(line, problem="it has no class")
    left, top, right, bottom = map(float, texts)
    box = Corners(left, top, left + right, top + bottom) if is_extent else Corners(left, top, right, bottom)
    if (number := whole_number(label)) is None:
        return Instance(line, box, normal_text(cell_text(label)))
    if not 0 <= number < 2**62:
        return Instance(line, problem=f"its class {number} is out of range")
    return Instance(line, box, number=number)


@dataclass(kw_only=True)
class BoxListSource(JoinedSource):
    file: ListFile
    paths: PathColumn
    columns: BoxColumns | None  # None: boxes follow the path
    is_relative: bool = False

    def places(self) -> list[str]:
        return [self.path, self.paths.rule.root]

    def fragments(self, part: Part) -> Iterator[Fragment]:
        for row in (row for row in self.file.rows(self.paths.is_found) if not row.is_comment):
            sample = Sample(
                "", split=self.split or DEFAULT_SPLIT, source=self.name, line=row.line, source_number=self.number
            )
            try:
                if row.problem or is_blank(row.cells[self.paths.column]):
                    raise Rejected(row.problem or "the row has no path")
                key, path = self.paths.rule.resolve(self.paths.text(row.cells))
            except Rejected as reason:
                yield Fragment(f"line {row.line}", sample._replace(problem=str(reason)))
                continue
            sample = self._described(sample._replace(key=key, path=path), row.cells)
            image = f"{sample.split} {path}"
            yield Fragment(image, sample)
            yield from (Fragment(image, None, one) for one in self._objects(row.line, row.cells))

    def _described(self, sample: Sample, cells: list[RawCell]) -> Sample:
        size, columns = None, self.columns
        if columns and columns.size:
            size = Size(*(whole_number(cells[index]) or 0 for index in columns.size))
        if columns and columns.split is not None and self.split is None:
            split = cell_text(cells[columns.split])
            sample = sample._replace(split=split.lower() if split.lower() in SPLIT_LIKE else split)
        return sample._replace(
            annotation=Annotation(self.name, (), self.is_relative, size if size and size.area else None)
        )

    def _objects(self, line: int, cells: list[RawCell]) -> Iterator[Instance]:
        delimiter = self.file.syntax.delimiter if isinstance(self.file.syntax, Dialect) else None
        if not (columns := self.columns):
            for *numbers, label in _groups(cell_text(cells[-1]), delimiter):
                yield _instance(line, list(numbers), label, False, Notation())
        elif not all(is_blank(cells[index]) for index in columns.box):
            label = "object" if columns.label is None else cells[columns.label]
            numbers = columns.numbers(cells)
            flags = tuple((flag, int(whole_number(cells[index]) == 1)) for flag, index in columns.flags)
            yield _instance(line, numbers, label, columns.is_extent, Notation(delimiter == ";"))._replace(flags=flags)


def _groups(rest: str, delimiter: str | None) -> list[list[str]]:
    """`1,2,3,4,0 5,6,7,8,1` is two boxes, and `1,2,3,4,sea lion` one."""
    words = rest.split()
    if all(word.count(",") == 4 for word in words):
        return [word.split(",") for word in words]
    cells = [cell.strip() for cell in rest.split("," if "," in rest else delimiter, 4)]
    return [cells] if any(cells) else []


def open_box_list(draft: Draft) -> BoxListSource:
    grid, file, paths, options = draft.grid, draft.file, draft.paths, draft.argument.options
    columns, is_relative, warnings = box_columns(grid), False, []
    if paths and columns:
        if options.label_column is not None:
            columns = columns._replace(label=grid.find("--label-column", options.label_column))
        numbers = [float(cell) for row in grid.full_rows() for cell in columns.numbers(row) if is_number(cell)]
        is_relative = bool(numbers) and max(numbers) <= 1.05
        layout = f"a box in each row, {'as x, y, width and height, ' * columns.is_extent}"
        layout += f"{'from 0 to 1' if is_relative else 'in pixels'}; class: "
        others = [grid.title(index) for index in range(grid.width) if index not in {*columns.used(), paths.column}]
        if columns.label is None and others:
            warnings.append(
                f"{grid.name}: all boxes get one class; if {first_few(others, 4)} holds classes, use --label-column"
            )
        layout += "one for all" if columns.label is None else grid.title(columns.label)
    elif paths and isinstance(file.syntax, Dialect) and not file.header:
        file = replace(file, syntax=replace(file.syntax, last=paths.column + 1), width=paths.column + 2)
        layout = "boxes after the path, each xmin,ymin,xmax,ymax,class"
    else:
        raise DataError(f"{grid.name} has no columns xmin, ymin, xmax and ymax, nor x, y, w and h; name them so")
    return BoxListSource(
        name=grid.name,
        path=file.path,
        layout=f"{file.describe()}; {layout}",
        split=None if columns and columns.split is not None else DEFAULT_SPLIT,
        schema=DETECTION,
        warnings=warnings,
        repeats_images=True,
        file=file,
        paths=paths,
        columns=columns,
        is_relative=is_relative,
    )
