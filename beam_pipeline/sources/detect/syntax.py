"""A list's encoding, dialect and header."""

import itertools
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace

from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.inputs.streams import first_bytes
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.description import ListFormat, ListSyntax
from beam_pipeline.sources.detect.grid import Grid, has_known_name, usual_width
from beam_pipeline.sources.detect.header import find_header
from beam_pipeline.sources.detect.labels import is_common
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.sampling import first_rows, sampled_rows
from beam_pipeline.sources.detect.signatures import list_format
from beam_pipeline.sources.escaping import ENCODED
from beam_pipeline.sources.names import SPLIT_LIKE, TEXT_HEADERS, split_in_any_spelling
from beam_pipeline.sources.options import DELIMITERS, ReadOptions
from beam_pipeline.sources.read import text
from beam_pipeline.sources.read.dialect import NO_QUOTE, WHOLE_LINE, Dialect, is_comment, is_remark, mentions_image
from beam_pipeline.sources.read.paths import PathResolver
from beam_pipeline.sources.read.rows import decoded_cells, titles_of, trimmed
from beam_pipeline.sources.read.text import Line
from beam_pipeline.sources.read.typed_rows import RowObject, row_objects
from beam_pipeline.sources.read.workbook import filled_sheets, is_workbook
from beam_pipeline.sources.values import is_number

_DELIMITERS = ("\t", ",", ";", "|")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.I)
_LEGACY_ENCODINGS = ("cp1252", "gb18030", "cp932", "cp949", "cp950", "cp1251", "cp1250", "mac_roman")


def open_list(argument: Argument) -> "TextList | TypedList":
    if is_workbook(argument.path):
        return TextList(argument.with_options(delimiter="tab"), "utf-8", _sheet_of(argument))
    start = first_bytes(argument.path)
    encoding = text.text_encoding(start, argument.options.list_encoding)
    if (found := list_format(argument.path)) != "text":
        return TypedList(argument, encoding, found)
    opening = start.decode(encoding, "ignore")
    if re.search(r"[\x01-\x07]", opening) or opening.count("\0") > len(opening) / 2:
        raise DataError(f"{argument.name} is a binary file of no known kind; give a label list, such as a CSV file")
    return TextList(argument, encoding)


def _sheet_of(argument: Argument) -> str:
    given = argument.options.sheet
    sheets = argument.context.once(("sheets", argument.path), lambda: filled_sheets(argument.path))
    if not sheets:
        raise DataError(f"{argument.name} has no rows")
    if given is not None:
        if named := [sheet for sheet in sheets if sheet.casefold() == str(given).casefold()]:
            return named[0]
        raise UsageError(f"--sheet {given}: {argument.name} has rows only in {', '.join(sheets[:30])}")
    if len(sheets) == 1:
        return sheets[0]
    answers = [Answer(f"the sheet {sheet!r} is the list", {"sheet": sheet}) for sheet in sheets]
    splits = [argument.named(split, sheet=sheet) for sheet in sheets if (split := split_in_any_spelling(sheet))]
    if len(splits) > 1:
        names = ", ".join(one.own_options["sheet"] for one in splits)
        answers.insert(0, Answer(f"the sheets {names} are splits", sources=splits))
    raise Ambiguous(f"{argument.name} has several sheets: {', '.join(sheets[:30])}", answers)


def _check_decoded(argument: Argument, encoding: str, broken: list[int]) -> None:
    """No encoding is guessed. The question shows how the first of the `broken` lines reads in each usual one."""
    if not broken:
        return
    answers: dict[str, Answer] = {}
    for other in _LEGACY_ENCODINGS:
        lines = dict(itertools.islice(text.numbered_lines(argument.path, other), broken[-1]))
        if not any(text.UNDECODABLE in line for line in lines.values()):
            shown = lines.get(broken[0], "")[:80]
            answers.setdefault(shown, Answer(f"in {other} it reads {shown!r}", {"list_encoding": other}))
    raise Ambiguous(f"{argument.name}:{broken[0]}: {text.undecodable(encoding)}", answers.values())


class TypedList:
    """A list whose rows come with names and types. It has the methods of a `TextList`."""

    def __init__(self, argument: Argument, encoding: str, found: ListFormat) -> None:
        self._argument, self._encoding, self._format = argument, encoding, found
        first = first_rows(row_objects(argument.path, found, encoding))
        if not first:
            raise DataError(f"{argument.name} has no rows")
        _check_decoded(argument, encoding, [row.line for row in first if row.problem == text.undecodable(encoding)])
        self._top = [row for row in first if not row.problem]
        if not self._top:
            raise DataError(f"{argument.name}:{first[0].line}: {first[0].problem}")

    def guesses(self) -> list[Grid]:
        path, context = self._argument.path, self._argument.context
        sound = (row for row in row_objects(path, self._format, self._encoding) if not row.problem)
        sampled = context.once(("rows", path, self._encoding), lambda: sampled_rows(sound, lambda row: str(row.fields)))
        names = [name for row in (*self._top, *sampled) for name in row.fields]
        header = list(dict.fromkeys([*names, *self._argument.options.feature]))  # a declared field may be a rare one
        return [replace(self._grid(sampled, header), top=self._grid(self._top, header))]

    def settle(self, grid: Grid, paths: PathResolver | None) -> tuple[ListSyntax, Grid]:
        return ListSyntax(format=self._format, encoding=self._encoding, columns=grid.titles, has_header=True), grid

    def recall(self, known: ListSyntax, paths: PathResolver | None) -> tuple[ListSyntax, Grid] | None:
        if known.format == "text" or any(row.fields.keys() - known.columns for row in self._top):
            return None
        return self.settle(self._grid(self._top, list(known.columns)), paths)

    def _grid(self, rows: list[RowObject], header: list[str]) -> Grid:
        cells = [[row.fields.get(name) for name in header] for row in rows]
        return Grid(self._argument.name, header, cells, [row.line for row in rows], None)


class TextList:
    def __init__(self, argument: Argument, encoding: str, sheet: str = "") -> None:
        self._argument, self._options, self._encoding, self._sheet = argument, argument.options, encoding, sheet
        with closing(self._lines()) as lines:
            filled = first_rows(filter(_is_filled, lines))
        self._top = [line for line in filled if not _EXCEL_HINT.fullmatch(line.text)]
        self._hints = [line.number for line in filled if _EXCEL_HINT.fullmatch(line.text)]
        broken = [number for number, line in self._top if text.UNDECODABLE in line and not is_comment(line)]
        _check_decoded(argument, encoding, broken)
        # Where most rows of a table start with #, it is part of their first cell.
        hashed = sum(is_comment(line) and not is_remark(line) for _, line in self._top)
        self._is_comment = is_remark if not self._options.image and hashed * 2 > len(self._top) else is_comment
        self._sample_lines: list[Line] = []

    def guesses(self) -> list[Grid]:
        """The sampled rows in every dialect that is worth trying, the likeliest first."""
        texts = [line for _, line in self._without_comments(self._top) if line.strip(' \t,;|"')]
        dialects = list(_dialects(texts, self._options)) if texts else []
        tops = list(map(self._top_grid, dialects))
        if not tops or not tops[0].rows:
            raise DataError(f"{self._argument.name} has no rows")
        key = self._argument.path, self._encoding, self._sheet, dialects[0]
        with closing(self._lines()) as lines:
            records = filter(_is_filled, dialects[0].records(lines))
            self._sample_lines = self._argument.context.once(key, lambda: sampled_rows(records, lambda line: line.text))
        return [self._sampled(top) for top in tops if top.rows]

    def settle(self, grid: Grid, paths: PathResolver | None) -> tuple[ListSyntax, Grid]:
        """Knowing where the path is settles the rest of the dialect, and whether the first row is a header."""
        top = grid.top or grid
        if paths:
            dialect = _with_last_cell(grid, paths.column, self._options)
            if self._has_quotes_as_text(dialect, grid, paths.column):
                dialect = replace(dialect, quote=NO_QUOTE)
            top = self._in_dialect(top, dialect, paths)
            grid = self._sampled(top)
        return self._syntax(top, grid.width), grid

    def recall(self, known: ListSyntax, paths: PathResolver | None) -> tuple[ListSyntax, Grid] | None:
        """The first rows in the dialect of the last build, unless its header or its columns have changed."""
        if known.format != "text":
            return None
        dialect, width = Dialect.of(known), len(known.columns)
        top = self._top_grid(replace(dialect, last=None))
        top = self._in_dialect(top, dialect, paths) if top.rows else top
        if not top.rows or bool(top.header) != known.has_header or (top.header and top.titles != known.columns):
            return None
        if not top.header and all(len(trimmed(row)) != width for row in top.rows):
            return None
        return self._syntax(top, width), top

    def _lines(self) -> Generator[Line, None, None]:
        return text.numbered_lines(self._argument.path, self._encoding, sheet=self._sheet)

    def _syntax(self, top: Grid, width: int) -> ListSyntax:
        dialect = top.dialect
        assert dialect
        # A row above the first may only look like a comment, so the rows start below the last title or the header.
        titles = [number for number, line in self._top if not is_comment(line)]
        if top.header:
            titles += [number for number, line in self._top if top.header[-1] in line]
        above = [number for number in (*titles, *self._hints) if number < top.first_line]
        return ListSyntax(
            encoding=self._encoding,
            sheet=self._sheet,
            columns=titles_of(top.header or [""] * width),
            has_header=bool(top.header),
            first_line=max(above, default=0) + 1,
            delimiter=dialect.delimiter.replace(WHOLE_LINE, ""),
            quote=dialect.quote.replace(NO_QUOTE, ""),
            path_at=dialect.path_at,
            after_path=dialect.after_path,
            last=dialect.last,
            encoded=top.encoded,
        )

    def _without_comments(self, records: list[Line]) -> list[Line]:
        kept = [line for line in records if not self._is_comment(line.text)]
        return kept or [line for line in records if mentions_image(line.text)]

    def _top_grid(self, dialect: Dialect) -> Grid:
        records = list(dialect.records(iter(self._top)))
        kept = [line for line in self._without_comments(records) if any(dialect.split(line.text))]
        plain = dialect.for_headers()
        rows = [(dialect if dialect.after_path is None else plain).split(line.text) for line in kept]
        header, start = find_header(rows, self._options.header, not self._options.image)
        kept = kept[start:]
        if header is None and kept and self._options.header is None:
            above = [line for number, line in records if number < kept[0].number]
            header = _commented_header(above, plain, dialect.split(kept[0].text))
        return self._grid(kept, header, dialect)

    def _grid(self, records: list[Line], header: list[str] | None, dialect: Dialect) -> Grid:
        """`header` is spelled as in the file, and so says which columns shardwright has escaped."""
        encoded = tuple(index for index, name in enumerate(header or ()) if name.endswith(ENCODED))
        rows, lines = [], []
        for number, line in records:
            if any(cells := dialect.split(line)) and trimmed(cells) != header:
                rows.append(decoded_cells(cells, encoded) if encoded else cells)
                lines.append(number)
        names = header and [name.removesuffix(ENCODED) for name in header]
        return Grid(self._argument.name, names, rows, lines, dialect, encoded)

    def _resplit(self, records: list[Line], top: Grid, dialect: Dialect) -> Grid:
        """Other records, or another dialect, under the header of `top`."""
        header = top.header and [name + ENCODED * (index in top.encoded) for index, name in enumerate(top.header)]
        first_line = top.first_line
        below = [line for line in self._without_comments(records) if line.number >= first_line]
        return self._grid(below, header, dialect)

    def _sampled(self, top: Grid) -> Grid:
        assert top.dialect
        grid = self._resplit(self._sample_lines, top, top.dialect)
        return replace(grid, top=top) if grid.rows else top

    def _in_dialect(self, top: Grid, dialect: Dialect, paths: PathResolver | None) -> Grid:
        """A supposed header or title that names an image is a row, to be rejected. A count may name one by chance."""
        top = self._resplit(list(dialect.records(iter(self._top))), top, dialect)
        if not paths or not top.rows or self._options.header:
            return top
        first_line = top.first_line
        above = [line for line in self._top if line.number < first_line and not is_comment(line.text)]
        for number, line in reversed(above):
            cells = dialect.split(line)
            if has_known_name(cells) or all(map(is_number, trimmed(cells))) or not paths.is_found(cells):
                break
            top = Grid(top.name, None, [cells, *top.rows], [number, *top.lines], dialect)
        return top

    def _has_quotes_as_text(self, dialect: Dialect, grid: Grid, path: int) -> bool:
        """Free text with a stray quote, and with no cell that needs quoting, was written without any quoting."""
        if self._options.label_type != "text" and not grid.named(TEXT_HEADERS):
            return False
        bare, quote, has_stray = replace(dialect, quote=NO_QUOTE), dialect.quote, False
        for number, line in self._sample_lines:
            if quote in line:
                cells, as_text = dialect.split(line), bare.split(line)
                if number < grid.first_line or "\n" in line or len(cells) != len(as_text):
                    return False
                if cells[path : path + 1] != as_text[path : path + 1]:
                    return False
                for cell, written in zip(cells, as_text, strict=True):
                    if cell != written and (quote in cell or dialect.delimiter in cell):
                        return False
                    has_stray |= quote in cell
        return has_stray


def _is_filled(line: Line) -> bool:
    return bool(line.text) and not line.text.isspace()


def _dialects(texts: list[str], options: ReadOptions) -> Iterator[Dialect]:
    """Every reading that is worth trying, the likeliest first."""
    quote = "'" if sum(bool(re.match(r"'[^']+'(\s|[,;|]|$)", text)) for text in texts) * 2 > len(texts) else '"'
    named = [text for text in texts if mentions_image(text)] if options.image else []
    by_extension = len(named) * 3 >= len(texts)

    def share(mark: str) -> float:
        rows = [Dialect(mark, quote).split(text) for text in (named if by_extension else texts)]
        if by_extension:
            return sum(len(row) > 1 and any(map(has_image_extension, row)) for row in rows) / max(1, len(rows))
        width = usual_width(rows)
        return sum(len(row) == width or (options.image and len(row) > 1) for row in rows) / len(rows) * (width > 1)

    if options.delimiter:
        marks = [DELIMITERS.get(options.delimiter, options.delimiter)]
    else:
        shares = {mark: share(mark) for mark in _DELIMITERS}
        marks = sorted((mark for mark in _DELIMITERS if shares[mark] >= 0.5), key=lambda mark: -shares[mark])
        if marks[:1] == ["\t"] and shares["\t"] < 1 and by_extension and not any(" " in t and "\t" in t for t in named):
            marks.insert(0, " ")  # tabs on some lines and spaces on others
        if options.image or share(" ") > 0.9:
            marks.append(" ")
        marks.append(WHOLE_LINE)
    for mark in dict.fromkeys(marks):
        if mark != " " or not options.image:
            yield Dialect(mark, quote)
        elif by_extension:
            yield from (Dialect(" ", quote, path_at) for path_at in _path_starts(named, quote))
        else:
            rows = [text.split() for text in texts[1:] or texts]  # the first may be a header
            if all(is_number(row[-1]) for row in rows) and not all(is_number(cell) for row in rows for cell in row[1:]):
                yield Dialect(" ", quote, path_at=0, after_path=1)
            yield Dialect(" ", quote)


def _path_starts(texts: list[str], quote: str) -> list[int]:
    """The words at which a path that may hold spaces could start, the likeliest first."""
    usual = (1, 0, 2, 3) if all(is_number(text.split()[0]) for text in texts) else (0, 1, 2, 3)
    words = Dialect(" ", quote).split(texts[0])
    path_end = next((place for place, word in enumerate(words) if has_image_extension(word)), 0)
    return sorted(dict.fromkeys([*usual, path_end]), key=lambda start: start > path_end)


def _commented_header(above: list[str], dialect: Dialect, row: list[str]) -> list[str] | None:
    """NumPy's savetxt, and many people, write the header as a comment."""
    cells = dialect.split(above[-1].lstrip("# ")) if above and is_comment(above[-1]) else []
    names = sum(has_known_name([cell]) for cell in cells)
    if len(cells) == len(row) and names >= min(2, len(row)) and not any(":" in cell for cell in cells):
        return cells
    return None


def _with_last_cell(grid: Grid, path: int, options: ReadOptions) -> Dialect:
    """Let the label take the rest of the line, unless that rest is columns."""
    dialect, width, is_spaced = grid.dialect, grid.width, grid.delimiter == " "
    assert dialect
    if is_spaced and any(map(has_image_extension, grid.texts(path))):
        dialect = replace(dialect, path_at=path)
    if grid.header:
        return replace(dialect, last=width - 1) if is_spaced and path < width - 1 else dialect
    if options.label_column is not None:
        return dialect
    after = range(path + 1, width)
    odd_widths = [len(trimmed(row)) for row in grid.rows if width not in (len(row), len(trimmed(row)))]
    if len(after) < 2:  # a row that only lacks its label says nothing of columns
        odd_widths = [other for other in odd_widths if other > path + 1]
    is_one_cell = is_common(len(odd_widths), len(grid.rows))
    if is_spaced and after and not is_one_cell:
        is_typed = any(grid.holds_numbers(index) or set(grid.column(index)) <= set(SPLIT_LIKE) for index in after)
        is_one_cell = len(after) == 1 or not is_typed or options.label_type in ("name", "text")
    return replace(dialect, last=path + 1) if is_one_cell else dialect
