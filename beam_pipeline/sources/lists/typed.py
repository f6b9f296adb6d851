"""Sample a list whose rows come with names and types."""

from beam_pipeline.errors import DataError
from beam_pipeline.sources.lists.grid import Grid
from beam_pipeline.sources.lists.objects import RowObject, row_objects
from beam_pipeline.sources.lists.paths import PathColumn
from beam_pipeline.sources.lists.rows import ListFile
from beam_pipeline.sources.lists.sampling import drawn_rows, first_rows
from beam_pipeline.sources.options import ReadOptions


class TypedList:
    """It has the methods of a `TextList`."""

    def __init__(self, name: str, path: str, encoding: str, syntax: str, options: ReadOptions) -> None:
        self._name, self._path, self._encoding, self._syntax, self._options = name, path, encoding, syntax, options
        first = first_rows(row_objects(path, syntax, encoding))
        if not first:
            raise DataError(f"{name} has no rows")
        self._top = [row for row in first if not row.problem]
        if not self._top:
            raise DataError(f"{name}:{first[0].line}: {first[0].problem}")

    def guesses(self) -> list[Grid]:
        sound = (row for row in row_objects(self._path, self._syntax, self._encoding) if not row.problem)
        drawn = drawn_rows(sound, lambda row: str(row.fields))
        names = [name for row in (*self._top, *drawn) for name in row.fields]
        header = list(dict.fromkeys([*names, *self._options.feature]))  # a declared field may be a rare one
        grid = self._grid(drawn, header)
        grid.top = self._grid(self._top, header)
        return [grid]

    def settle(self, grid: Grid, paths: PathColumn | None) -> tuple[ListFile, Grid]:
        return ListFile(self._path, self._encoding, self._syntax, tuple(grid.header or ()), grid.width), grid

    def recall(self, known: ListFile, paths: PathColumn | None) -> tuple[ListFile, Grid] | None:
        header = list(known.header or ())
        if not isinstance(known.syntax, str) or any(row.fields.keys() - header for row in self._top):
            return None
        return self.settle(self._grid(self._top, header), paths)

    def _grid(self, rows: list[RowObject], header: list[str]) -> Grid:
        cells = [[row.fields.get(name) for name in header] for row in rows]
        return Grid(self._name, header, cells, [row.line for row in rows], None)
