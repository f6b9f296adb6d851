"""Labels in a second list (--labels), joined to the first on an id."""

import posixpath
from dataclasses import dataclass, replace

from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.sample import has_image_extension, normal_text
from beam_pipeline.sources.lists.grid import INDEX_HEADERS, LABEL_HEADERS, Grid, plain_name
from beam_pipeline.sources.lists.rows import ListFile
from beam_pipeline.sources.values import RawCell, cell_text

_KEY_COLUMNS = 8

LabelsById = dict[str, list[RawCell] | str]  # an id's other cells, or why it has none


def _id(cell: RawCell, by_name: bool) -> str:
    text = normal_text(cell_text(cell))
    if by_name:
        text = posixpath.basename(text.replace("\\", "/"))
    if has_image_extension(text):
        return text.rpartition(".")[0]
    return text


@dataclass(frozen=True)
class Join:
    name: str
    file: ListFile
    own_column: int  # of the id, in the first list
    their_column: int
    by_name: bool  # only the last part of a path counts

    def load(self) -> LabelsById:
        found: LabelsById = {}
        for row in self.file.rows():
            if row.cells:
                key = _id(row.cells.pop(self.their_column), self.by_name)
                if found.setdefault(key, row.cells) != row.cells:
                    found[key] = f"{self.name}:{row.line} gives the id {key!r} a second, different label; keep one"
        return found

    def cells_for(self, cells: list[RawCell], labels: LabelsById) -> list[RawCell]:
        key = _id(cells[self.own_column], self.by_name)
        found = labels.get(key, f"{self.name} has no readable row with the id {key!r}; add one")
        if isinstance(found, str):
            raise Rejected(found)
        return found

    def joined(self, grid: Grid, width: int) -> Grid:
        """The sampled rows that have a label, with the second list's columns after their own."""
        labels, rows, lines = self.load(), [], []
        for line, row in zip(grid.lines, grid.rows, strict=True):
            own = (row + [None] * width)[:width]
            if isinstance(found := labels.get(_id(own[self.own_column], self.by_name)), list):
                rows.append(own + found)
                lines.append(line)
        header = None
        if grid.header or self.file.header:
            theirs = list(self.file.header or [""] * self.file.width)
            del theirs[self.their_column]
            header = [*(grid.header or [f"column_{index + 1}" for index in range(width)]), *theirs]
        return replace(grid, header=header, rows=rows, lines=lines)


def find_join(grid: Grid, name: str, file: ListFile, theirs: Grid) -> Join:
    """Row numbers and labels can pass for ids, so of the pairs of columns that share values, the names decide."""
    if file.width < 2:
        raise DataError(f"--labels {name} needs an id and a label in each row; for class names use --classes")
    joins = _possible_joins(grid, name, file, theirs, by_name=False) or _possible_joins(grid, name, file, theirs, True)
    if not joins:
        raise DataError(f"{grid.name} and {name} have no column of ids in common, so the labels cannot be joined")

    def is_no_index(join: Join) -> bool:
        return not grid.named(INDEX_HEADERS, [join.own_column]) + theirs.named(INDEX_HEADERS, [join.their_column])

    def has_one_name(join: Join) -> bool:
        return bool(grid.header) and plain_name(grid.title(join.own_column)) == plain_name(
            theirs.title(join.their_column)
        )

    def names_files(join: Join) -> bool:
        cells = grid.column(join.own_column)[0], theirs.column(join.their_column)[-1]
        return all(has_image_extension(cell_text(cell)) for cell in cells)

    for is_preferred in (is_no_index, names_files, has_one_name):
        joins = list(filter(is_preferred, joins)) or joins
    first, *others = (join for join in joins if join.their_column == min(one.their_column for one in joins))
    for other in others:
        if any(_id(row[first.own_column], True) != _id(row[other.own_column], True) for row in grid.full_rows()):
            raise DataError(
                f"{name} could be joined to {grid.name} on {grid.title(first.own_column)} or on "
                f"{grid.title(other.own_column)}; give both lists a header, with the same name for the id"
            )
    return first


def _possible_joins(grid: Grid, name: str, file: ListFile, theirs: Grid, by_name: bool) -> list[Join]:
    """The pairs of columns in which most of the sampled rows find an id."""
    everything = list(range(min(file.width, _KEY_COLUMNS)))
    labels = theirs.named(LABEL_HEADERS, everything)
    ids: dict[int, set[str]] = {index: set() for index in everything if index not in labels}
    for row in file.rows():
        for index in ids if row.cells else ():
            ids[index].add(_id(row.cells[index], by_name))
    joins, rows = [], len(set(map(str, grid.rows)))
    for own in range(min(grid.width, _KEY_COLUMNS)):
        wanted = {_id(cell, by_name) for cell in grid.column(own)} - {""}
        joins += [Join(name, file, own, index, by_name) for index in ids if len(wanted & ids[index]) * 2 > rows]
    return joins
