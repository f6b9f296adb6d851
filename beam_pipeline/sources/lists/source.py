"""Label lists and tables: decide the layout from the first rows, then read every row by it."""

import itertools
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.refs import Form
from beam_pipeline.model.sample import DEFAULT_SPLIT, SPLIT_NAME, PassedOver, Sample, normal_text
from beam_pipeline.sources import text
from beam_pipeline.sources.lists.dialect import Dialect
from beam_pipeline.sources.lists.grid import Grid, decoded_cells, trimmed
from beam_pipeline.sources.lists.locate import PathColumn, confirm, not_found, path_candidates, path_rules
from beam_pipeline.sources.lists.objects import RowObject, json_objects, parquet_objects
from beam_pipeline.sources.lists.roles import SPLIT_LIKE, Roles, assign_roles, parent_folder
from beam_pipeline.sources.lists.sniff import is_comment, is_remark, sniff
from beam_pipeline.sources.options import DELIMITERS, ReadOptions
from beam_pipeline.sources.source import Source
from beam_pipeline.sources.values import RawCell, cell_text, is_blank, whole_number

SAMPLE_ROWS = 1000
_SAMPLE_CHARACTERS = 4 << 20
_T = TypeVar("_T")


class _Cells(NamedTuple):
    line: int
    cells: list[RawCell]
    more: dict[str, RawCell] | None = None  # fields that the first rows did not have
    problem: str | None = None  # why the line has no cells
    is_comment: bool = False


@dataclass(kw_only=True)
class ListSource(Source):
    syntax: Dialect | str  # or "JSON Lines", or "Parquet"
    encoding: str
    first_line: int
    header: list[str] | None
    width: int
    paths: PathColumn | None
    roles: Roles
    example_path: str = ""
    encoded: tuple[int, ...] = ()

    def places(self) -> list[str]:
        if self.paths:
            return [self.path, self.example_path]
        return [self.path]

    def read(self, part: int) -> Iterator[Sample | PassedOver]:
        rows = self._text_rows(self.syntax) if isinstance(self.syntax, Dialect) else self._object_rows(self.syntax)
        count = comments = 0
        for row in rows:
            if row.is_comment:
                comments += 1
                continue
            try:
                if row.problem:
                    raise Rejected(row.problem)
                yield self._sample(count, row.line, row.cells, row.more)
            except Rejected as reason:
                path = cell_text(row.cells[self.paths.column]) if self.paths and row.cells else ""
                yield Sample("", path, source=self.name, line=row.line, problem=str(reason), source_number=self.number)
            count += 1
        yield PassedOver(comments=comments)

    def _text_rows(self, dialect: Dialect) -> Iterator[_Cells]:
        lines = itertools.islice(text.numbered_lines(self.path, self.encoding), self.first_line - 1, None)
        width, header = self.width, self.header
        for number, line in dialect.records(lines):
            if not line or not any(cells := dialect.split(line)):
                continue
            if self.encoded:
                cells = decoded_cells(cells, self.encoded)
            if ("#" in line or "//" in line) and self._is_comment(line, cells):
                yield _Cells(number, [], is_comment=True)
            elif header and cells[:1] == header[:1] and trimmed(cells) == header:  # lists joined end to end
                continue
            elif text.UNDECODABLE in line:
                yield _Cells(number, [], problem=text.undecodable(self.encoding))
            elif len(cells) == width:
                yield _Cells(number, cells)
            elif len(trimmed(cells)) > width or (dialect.delimiter == " " and len(cells) < width > 2):
                problem = f"the row has {len(cells)} columns, not {width}; quote any field that holds the delimiter"
                yield _Cells(number, [], problem=f"{problem}: {line[:80]!r}")
            else:
                yield _Cells(number, (cells + [""] * width)[:width])

    def _is_comment(self, line: str, cells: list[str]) -> bool:
        """A cell may start with # too, so a row stays if its image exists or, in a table, it fills the columns."""
        if not is_comment(line):
            return False
        if not len(trimmed(cells)) <= self.width <= len(cells):
            return True
        if self.paths is None:
            return is_remark(line) or len(trimmed(cells)) == 1 < self.width
        return not self.paths.is_found(cells)

    def _object_rows(self, syntax: str) -> Iterator[_Cells]:
        for line, fields, problem in _objects(self.path, syntax, self.encoding):
            if problem:
                yield _Cells(line, [], problem=problem)
            else:
                yield _Cells(line, [fields.pop(name, None) for name in self.header or ()], fields)

    def _sample(self, row: int, line: int, cells: list[RawCell], features: dict[str, RawCell] | None) -> Sample:
        roles = self.roles
        if self.paths is None:
            key, path = normal_text(f"{posixpath.basename(self.path)}#{row}"), ""
        elif is_blank(cells[self.paths.column]):
            raise Rejected("the row has no path")
        else:
            key, path = self.paths.rule.resolve(self.paths.text(cells))
        label = None
        if roles.label:
            columns = roles.labels
            given = cells[columns[0]] if len(columns) == 1 else [cells[index] for index in columns]
            label = roles.label.parse(given if columns else parent_folder(path))
        elif roles.only_folder and normal_text(parent_folder(path)) != roles.only_folder:
            raise Rejected(
                f"the first rows all lie in {roles.only_folder}/, which was not taken for a label, and this one does "
                "not; use --label-type folder or --label-type none"
            )
        if roles.features:
            features = {rule.name: rule.parse(cells[rule.column]) for rule in roles.features} | (features or {})
        split = self.split or self._split(cells)
        group = None if roles.group is None else _group(cells[roles.group])
        return Sample(key, path, label, split, features or None, group, self.name, line, None, self.number)

    def _split(self, cells: list[RawCell]) -> str:
        name = DEFAULT_SPLIT if self.roles.split is None else cell_text(cells[self.roles.split])
        if name.lower() in SPLIT_LIKE:
            return name.lower()
        if not SPLIT_NAME.fullmatch(name):
            raise Rejected(f"{name!r} cannot name a split; use letters, digits and underscores only")
        if not self.roles.any_split_name:
            raise Rejected(f"{name!r} is no usual split; name the column with --split-column or --label-column")
        return name


def _group(cell: RawCell) -> str:
    if is_blank(cell):
        raise Rejected("the row has no value in the --split-by column")
    whole = whole_number(cell)  # 7 and 7.0 are one patient
    if whole is None:
        return normal_text(cell_text(cell))
    return str(whole)


def _objects(path: str, syntax: str, encoding: str) -> Iterator[RowObject]:
    if syntax == "Parquet":
        return parquet_objects(path)
    return json_objects(path, encoding)


def _first(rows: Iterable[_T]) -> list[_T]:
    sample, size = [], 0
    for row in rows:
        sample.append(row)
        size += len(str(row))
        if len(sample) >= SAMPLE_ROWS + 40 or size > _SAMPLE_CHARACTERS:
            break
    return sample


def _describe_text(dialect: Dialect, encoding: str, grid: Grid) -> str:
    words = [next((f"{word}-separated" for word, mark in DELIMITERS.items() if mark == dialect.delimiter), "text")]
    if encoding != "utf-8":
        words.append(encoding)
    if grid.header:
        words.append("header")
    if grid.first_line > (2 if grid.header else 1):
        words.append(f"rows start at line {grid.first_line}")
    return ", ".join(words)


def open_list(name: str, path: str, start: bytes, options: ReadOptions) -> ListSource:
    encoding = text.text_encoding(start, options.list_encoding)
    opening = start.decode(encoding, "ignore").lstrip("\ufeff \t\r\n")
    syntax: Dialect | str
    if start.startswith(b"PAR1") or re.match(r'(?:(?:#|//).*\s+)*+\{\s*["}]', opening):
        syntax, first_line = "Parquet" if start.startswith(b"PAR1") else "JSON Lines", 1
        grid, paths = _sniff_objects(name, path, _first(_objects(path, syntax, encoding)), options)
        parts = [syntax]
    else:
        if re.match(r'\[\s*[{["]', opening):
            raise DataError(f"{name} is one JSON array; write one object per line, as `jq -c '.[]'` does")
        if re.search(r"[\x01-\x07]", opening) or opening.count("\0") > len(opening) / 2:
            raise DataError(f"{name} is not a text list, Parquet or an array; save a spreadsheet as CSV first")
        syntax, grid, paths, first_line = sniff(name, path, _first_lines(name, path, encoding), options)
        parts = [_describe_text(syntax, encoding, grid)]
    roles = assign_roles(grid, paths, options)
    example = ""
    if paths:
        added = f" + {' or '.join(filter(None, paths.rule.suffixes))}" if paths.rule.suffixes else ""
        parts.append(f"path: {grid.title(paths.column)}{added}")
        sampled = (paths.text(row) for row in grid.rows if len(row) >= grid.width)
        example = next(
            (paths.rule.resolve(cell).path for cell in sampled if not cell.startswith("http")), paths.rule.root
        )
    return ListSource(
        name=name,
        path=path,
        layout="; ".join(parts + roles.describe(grid)),
        split=DEFAULT_SPLIT if roles.split is None else None,
        form=Form.ENCODED if paths else Form.NONE,
        label_type=roles.label.kind if roles.label else "none",
        classes=roles.label.classes if roles.label else (),
        syntax=syntax,
        encoding=encoding,
        first_line=first_line,
        header=grid.header,
        width=grid.width,
        paths=paths,
        roles=roles,
        example_path=example,
        encoded=grid.encoded,
    )


def _first_lines(name: str, path: str, encoding: str) -> list[text.Line]:
    with closing(text.numbered_lines(path, encoding)) as numbered:
        lines = _first(line for line in numbered if line.text.strip())
    broken = [line for line in lines if text.UNDECODABLE in line.text and not is_comment(line.text)]
    if broken and (broken[:1] == lines[:1] or len(broken) > 1 + len(lines) // 50):
        raise DataError(f"{name}:{min(broken).number}: {text.undecodable(encoding)}")
    return lines


def _sniff_objects(
    name: str, path: str, sample: list[RowObject], options: ReadOptions
) -> tuple[Grid, PathColumn | None]:
    if not sample:
        raise DataError(f"{name} has no rows")
    records = {row.line: row.fields for row in sample if not row.problem}
    if not records:
        raise DataError(f"{name}:{sample[0].line}: {sample[0].problem}")
    names = list(dict.fromkeys(key for record in records.values() for key in record))
    names += [key for key in options.feature if key not in names]  # a declared field may first appear further down
    grid = Grid(name, names, [[record.get(key) for key in names] for record in records.values()], list(records), None)
    if not options.image:
        return grid, None
    guesses = [guess for rule in path_rules(path, options) for guess in path_candidates(grid, options, rule)]
    for guess in guesses:
        if found := confirm(grid, guess):
            return grid, found
    raise not_found(grid, guesses)
