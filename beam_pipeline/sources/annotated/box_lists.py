"""Lists of boxes: a row for each box under a header, or each image's boxes after its path."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from beam_pipeline.errors import DataError, Rejected, UsageError
from beam_pipeline.model.annotation import DETECTION, Annotation, Corners, Instance
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.sample import DEFAULT_SPLIT, Sample, normal_text
from beam_pipeline.sources.annotated.joined import Fragment, JoinedSource
from beam_pipeline.sources.lists.box_columns import BoxColumns, box_columns
from beam_pipeline.sources.lists.dialect import Dialect
from beam_pipeline.sources.lists.doubts import place_doubts
from beam_pipeline.sources.lists.draft import Draft
from beam_pipeline.sources.lists.grid import Grid
from beam_pipeline.sources.lists.layout import ImagePlace, flags_of
from beam_pipeline.sources.lists.paths import PathColumn
from beam_pipeline.sources.lists.rows import ListFile
from beam_pipeline.sources.names import SPLIT_LIKE, is_split_column
from beam_pipeline.sources.notation import Notation
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.source import Part
from beam_pipeline.sources.values import RawCell, cell_text, is_blank, is_number, whole_number
from beam_pipeline.wording import first_few


def _is_set(flag: RawCell) -> bool:
    """Open Images has -1 for "not known"."""
    return whole_number(flag) == 1 or cell_text(flag).lower() in ("true", "yes")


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
    flags: dict[str, str]  # the reading options that were given
    is_relative: bool = False

    def layouts(self) -> dict[str, object]:
        return ImagePlace(flags=self.flags, paths=self.paths).recorded(self.path)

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
            flags = tuple((flag, int(_is_set(cells[index]))) for flag, index in columns.flags)
            yield _instance(line, numbers, label, columns.is_extent, Notation(delimiter == ";"))._replace(flags=flags)


def _groups(rest: str, delimiter: str | None) -> list[list[str]]:
    """`1,2,3,4,0 5,6,7,8,1` is two boxes, and `1,2,3,4,sea lion` one."""
    words = rest.split()
    if all(word.count(",") == 4 for word in words):
        return [word.split(",") for word in words]
    cells = [cell.strip() for cell in rest.split("," if "," in rest else delimiter, 4)]
    return [cells] if any(cells) else []


def _split_column(grid: Grid, columns: BoxColumns, options: ReadOptions) -> int | None:
    if options.split_column == "none":
        return None
    if options.split_column is not None:
        return grid.find("--split-column", options.split_column)
    if columns.split is not None:
        return columns.split
    free = (index for index in range(grid.width) if index not in columns.used())
    return next((index for index in free if is_split_column(grid.column(index))), None)


def open_box_list(draft: Draft) -> BoxListSource:
    grid, file, paths, options = draft.grid, draft.file, draft.paths, draft.argument.options
    columns, is_relative, warnings = box_columns(grid), False, []
    if draft.join:
        raise UsageError(f"--labels does not go with a list of boxes; put the classes in a column of {grid.name}")
    if paths and columns:
        if options.label_column is not None:
            columns = columns._replace(label=grid.find("--label-column", options.label_column))
        columns = columns._replace(split=_split_column(grid, columns, options))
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
        if columns.split is not None:
            layout += f"; split: {grid.title(columns.split)}"
    elif paths and isinstance(file.syntax, Dialect) and not file.header:
        file = replace(file, syntax=replace(file.syntax, last=paths.column + 1), width=paths.column + 2)
        layout = "boxes after the path, each xmin,ymin,xmax,ymax,class"
    else:
        raise DataError(f"{grid.name} has no columns xmin, ymin, xmax and ymax, nor x, y, w and h; name them so")
    return BoxListSource(
        name=grid.name,
        path=file.path,
        layout=f"{file.describe()}; {paths.describe(grid)}; {layout}",
        split=None if columns and columns.split is not None else DEFAULT_SPLIT,
        schema=DETECTION,
        warnings=[*warnings, *(f"{grid.name}: {doubt}" for doubt in place_doubts(draft))],
        repeats_images=True,
        file=file,
        paths=paths,
        columns=columns,
        flags=flags_of(options),
        is_relative=is_relative,
    )
