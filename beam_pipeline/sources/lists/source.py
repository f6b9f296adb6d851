"""Label lists and tables: decide the layout from the first rows, then read every row by it."""

import itertools
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.sample import DEFAULT_SPLIT, SPLIT_NAME, Sample, normal_text
from beam_pipeline.sources import text
from beam_pipeline.sources.lists.dialect import Dialect
from beam_pipeline.sources.lists.grid import Grid, trimmed
from beam_pipeline.sources.lists.locate import PathColumn, confirm, not_found, path_candidates, path_rules
from beam_pipeline.sources.lists.records import Record, json_records, parquet_records
from beam_pipeline.sources.lists.roles import SPLIT_LIKE, Roles, assign_roles, parent_folder
from beam_pipeline.sources.lists.sniff import is_comment, is_remark, sniff
from beam_pipeline.sources.options import DELIMITERS, ReadOptions
from beam_pipeline.sources.source import PassedOver, Source
from beam_pipeline.sources.values import cell_text, is_blank, whole_number

SAMPLE_ROWS = 1000
_SAMPLE_CHARACTERS = 4 << 20
_T = TypeVar("_T")
_Row = tuple[int, list[Any] | str, dict[str, Any] | None]  # a line, its cells or its problem, and unforeseen fields


@dataclass(kw_only=True)
class ListSource(Source):
    form: Dialect | str  # or "JSON Lines", or "Parquet"
    encoding: str
    first_line: int
    header: list[str] | None
    width: int
    paths: PathColumn | None
    roles: Roles
    example_path: str = ""

    def places(self) -> list[str]:
        return [self.path, self.example_path] if self.paths else [self.path]

    def read(self, part: int) -> Iterator[Sample | PassedOver]:
        comments: list[int] = [0]
        rows = self._text_rows(self.form, comments) if isinstance(self.form, Dialect) else self._record_rows()
        for row, (line, cells, more) in enumerate(rows):
            try:
                if isinstance(cells, str):
                    raise Rejected(cells)
                yield self._sample(row, line, cells, more)
            except Rejected as reason:
                path = cell_text(cells[self.paths.column]) if self.paths and not isinstance(cells, str) else ""
                yield Sample("", path, source=self.name, line=line, problem=str(reason), source_number=self.number)
        yield PassedOver(comments=comments[0])

    def _text_rows(self, dialect: Dialect, comments: list[int]) -> Iterator[_Row]:
        lines = itertools.islice(text.numbered_lines(self.path, self.encoding), self.first_line - 1, None)
        width, header = self.width, self.header
        for number, line in dialect.records(lines):
            cells = dialect.split(line)
            if not any(cells):
                continue
            if ("#" in line or "//" in line) and self._is_comment(line, cells):
                comments[0] += 1
                continue
            if header and cells[0] == header[0] and trimmed(cells) == header:  # lists joined end to end
                continue
            if text.UNDECODABLE in line:
                yield number, text.undecodable(self.encoding), None
            elif len(cells) == width:
                yield number, cells, None
            elif len(trimmed(cells)) > width or (dialect.delimiter == " " and len(cells) < width > 2):
                problem = f"the row has {len(cells)} columns, not {width}; quote any field that holds the delimiter"
                yield number, f"{problem}: {line[:80]!r}", None
            else:
                yield number, (cells + [""] * width)[:width], None

    def _is_comment(self, line: str, cells: list[str]) -> bool:
        """A cell may start with # too, so a row stays if its image exists or, in a table, it fills the columns."""
        if not is_comment(line):
            return False
        if not len(trimmed(cells)) <= self.width <= len(cells):
            return True
        if self.paths is None:
            return is_remark(line) or len(trimmed(cells)) == 1 < self.width
        return not self.paths.is_found(cells)

    def _record_rows(self) -> Iterator[_Row]:
        names = self.header or []
        for line, record in _records(self.path, str(self.form), self.encoding):
            if isinstance(record, str):
                yield line, record, None
            else:
                yield line, [record.pop(name, None) for name in names], record

    def _sample(self, row: int, line: int, cells: list[Any], features: dict[str, Any] | None) -> Sample:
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

    def _split(self, cells: list[Any]) -> str:
        name = DEFAULT_SPLIT if self.roles.split is None else cell_text(cells[self.roles.split])
        if name.lower() in SPLIT_LIKE:
            return name.lower()
        if not SPLIT_NAME.fullmatch(name):
            raise Rejected(f"{name!r} cannot name a split; use letters, digits and underscores only")
        if not self.roles.any_split_name:
            raise Rejected(f"{name!r} is no usual split; name the column with --split-column or --label-column")
        return name


def _group(cell: Any) -> str:
    if is_blank(cell):
        raise Rejected("the row has no value in the --split-by column")
    whole = whole_number(cell)  # 7 and 7.0 are one patient
    return normal_text(cell_text(cell)) if whole is None else str(whole)


def _records(path: str, form: str, encoding: str) -> Iterator[Record]:
    return parquet_records(path) if form == "Parquet" else json_records(path, encoding)


def _first(rows: Iterable[tuple[int, _T]]) -> list[tuple[int, _T]]:
    sample, size = [], 0
    for row in rows:
        sample.append(row)
        size += len(str(row[1]))
        if len(sample) >= SAMPLE_ROWS + 40 or size > _SAMPLE_CHARACTERS:
            break
    return sample


def open_list(name: str, path: str, start: bytes, options: ReadOptions) -> ListSource:
    encoding = text.text_encoding(start, options.list_encoding)
    opening = start.decode(encoding, "ignore").lstrip("\ufeff \t\r\n")
    form: Dialect | str
    if start.startswith(b"PAR1") or re.match(r'(?:(?:#|//).*\s+)*+\{\s*["}]', opening):
        form, first_line = "Parquet" if start.startswith(b"PAR1") else "JSON Lines", 1
        grid, paths = _sniff_records(name, path, _first(_records(path, form, encoding)), options)
        words = [form]
    else:
        if re.match(r'\[\s*[{["]', opening):
            raise DataError(f"{name} is one JSON array; write one object per line, as `jq -c '.[]'` does")
        if re.search(r"[\x01-\x07]", opening) or opening.count("\0") > len(opening) / 2:
            raise DataError(f"{name} is not a text list, Parquet or an array; save a spreadsheet as CSV first")
        form, grid, paths, first_line = sniff(name, path, _first_lines(name, path, encoding), options)
        words = [next((f"{word}-separated" for word, mark in DELIMITERS.items() if mark == form.delimiter), "text")]
        words += [encoding] * (encoding != "utf-8") + ["header"] * bool(grid.header)
        words += [f"rows start at line {grid.lines[0]}"] * (grid.lines[0] > 1 + bool(grid.header))
    roles = assign_roles(grid, paths, options)
    parts = [", ".join(words)]
    example = ""
    if paths:
        added = f" + {' or '.join(filter(None, paths.rule.suffixes))}" if paths.rule.suffixes else ""
        parts.append(f"path: {grid.title(paths.column)}{added}")
        sampled = (paths.text(row) for row in grid.rows if len(row) >= grid.width)
        example = next(
            (paths.rule.resolve(cell)[1] for cell in sampled if not cell.startswith("http")), paths.rule.root
        )
    return ListSource(
        name=name,
        path=path,
        layout="; ".join(parts + roles.describe(grid)),
        split=DEFAULT_SPLIT if roles.split is None else None,
        holds="files" if paths else "table",
        label_type=roles.label.kind if roles.label else "none",
        classes=roles.label.classes if roles.label else (),
        form=form,
        encoding=encoding,
        first_line=first_line,
        header=grid.header,
        width=grid.width,
        paths=paths,
        roles=roles,
        example_path=example,
    )


def _first_lines(name: str, path: str, encoding: str) -> list[tuple[int, str]]:
    with closing(text.numbered_lines(path, encoding)) as numbered:
        lines = _first(line for line in numbered if line[1].strip())
    broken = [number for number, line in lines if text.UNDECODABLE in line and not is_comment(line)]
    if broken and (broken[0] == lines[0][0] or len(broken) > 1 + len(lines) // 50):
        raise DataError(f"{name}:{broken[0]}: {text.undecodable(encoding)}")
    return lines


def _sniff_records(name: str, path: str, sample: list[Record], options: ReadOptions) -> tuple[Grid, PathColumn | None]:
    records = {line: record for line, record in sample if not isinstance(record, str)}
    if not records:
        raise DataError(f"{name}:{sample[0][0]}: {sample[0][1]}" if sample else f"{name} has no rows")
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
