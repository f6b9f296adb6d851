"""Labels in a second list (--labels), joined to the first on an id."""

import posixpath
from dataclasses import dataclass, replace

from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.sample import has_image_extension, normal_text
from beam_pipeline.sources.lists.grid import LABEL_HEADERS, Grid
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
    """The pair of columns that share the most values. Labels may be small numbers too, so ids to the left win a tie."""
    if file.width < 2:
        raise DataError(f"--labels {name} needs an id and a label in each row; for class names use --classes")
    everything = list(range(min(file.width, _KEY_COLUMNS)))
    keys = [index for index in everything if index not in theirs.named(LABEL_HEADERS, everything)]
    shared: dict[Join, int] = {}
    for by_name in (False, True):
        ids: dict[int, set[str]] = {index: set() for index in keys}
        for row in file.rows():
            for index in keys if row.cells else ():
                ids[index].add(_id(row.cells[index], by_name))
        for own in range(min(grid.width, _KEY_COLUMNS)):
            wanted = {_id(cell, by_name) for cell in grid.column(own)} - {""}
            shared |= {Join(name, file, own, index, by_name): len(wanted & ids[index]) for index in keys}
        if max(shared.values(), default=0) * 2 > len(set(map(str, grid.rows))):
            return max(shared, key=lambda join: shared[join])
    raise DataError(f"{grid.name} and {name} have no column of ids in common, so the labels cannot be joined")
