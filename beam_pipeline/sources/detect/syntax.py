"""A list's encoding, dialect and header."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace

from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.inputs.streams import first_bytes, open_binary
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
from beam_pipeline.sources.read.rows import titles_of, trimmed
from beam_pipeline.sources.read.text import Line
from beam_pipeline.sources.read.typed_rows import RowObject, row_objects
from beam_pipeline.sources.read.workbook import filled_sheets, is_workbook
from beam_pipeline.sources.values import is_number

_MARKS = ("\t", ",", ";", "|")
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


def _which_encoding(argument: Argument, line: int, encoding: str) -> Ambiguous:
    with open_binary(argument.path) as file:
        lines = file.read(1 << 20).splitlines()[: line + 100]
    example = next((one for one in lines if not one.isascii()), b"")
    answers: dict[str, Answer] = {}
    for other in _LEGACY_ENCODINGS:
        with suppress(UnicodeDecodeError):
            b"\n".join(lines).decode(other)
            shown = example.decode(other)[:80]
            answers.setdefault(shown, Answer(f"in {other} it reads {shown!r}", {"list_encoding": other}))
    return Ambiguous(f"{argument.name}:{line}: {text.undecodable(encoding)}", answers.values())


class TypedList:
    """A list whose rows come with names and types. It has the methods of a `TextList`."""

    def __init__(self, argument: Argument, encoding: str, found: ListFormat) -> None:
        self._argument, self._encoding, self._format = argument, encoding, found
        first = first_rows(row_objects(argument.path, found, encoding))
        if not first:
            raise DataError(f"{argument.name} has no rows")
        if broken := [row for row in first if row.problem == text.undecodable(encoding)]:
            raise _which_encoding(argument, broken[0].line, encoding)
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
        self._name, self._path, self._encoding, self._options = argument.name, argument.path, encoding, argument.options
        self._context, self._sheet = argument.context, sheet
        with closing(text.numbered_lines(self._path, encoding, sheet=sheet)) as lines:
            self._top = first_rows(line for line in lines if line.text.strip() and not _EXCEL_HINT.fullmatch(line.text))
        broken = [line for line in self._top if text.UNDECODABLE in line.text and not is_comment(line.text)]
        if broken:
            raise _which_encoding(argument, broken[0].number, encoding)
        self._is_aside = _comment_rule(self._top, self._options)
        self._sample_lines: list[Line] = []

    def guesses(self) -> list[Grid]:
        """The sampled rows in every dialect that is worth trying, the likeliest first."""
        texts = [line for _, line in self._without_comments(self._top) if line.strip(' \t,;|"')]
        if not texts:
            raise DataError(f"{self._name} has no rows")
        dialects = list(_dialects(texts, self._options))
        with closing(text.numbered_lines(self._path, self._encoding, sheet=self._sheet)) as lines:
            records, key = (
                filter(_is_filled, dialects[0].records(lines)),
                (self._path, self._encoding, self._sheet, dialects[0]),
            )
            self._sample_lines = self._context.once(key, lambda: sampled_rows(records, lambda line: line.text))
        tops = list(map(self._top_grid, dialects))
        if not tops[0].rows:
            raise DataError(f"{self._name} has no rows")
        return [self._sampled(top) for top in tops if top.rows]

    def settle(self, grid: Grid, paths: PathResolver | None) -> tuple[ListSyntax, Grid]:
        """Knowing where the path is settles the rest of the dialect, and whether the first row is a header."""
        top = grid.top or grid
        assert top.dialect
        if paths:
            dialect = _with_last_cell(top.dialect, grid, paths.column, self._options)
            if self._has_quotes_as_text(dialect, grid, paths.column):
                dialect = replace(dialect, quote=NO_QUOTE)
            top = self._with_faulty_first_rows(self._resplit(self._records(dialect), top, dialect), paths)
            grid = self._sampled(top)
        return self._syntax(top, grid.width), grid

    def recall(self, known: ListSyntax, paths: PathResolver | None) -> tuple[ListSyntax, Grid] | None:
        """The first rows in the dialect of the last build, unless its header or its columns have changed."""
        if known.format != "text":
            return None
        dialect, width = Dialect.of(known), len(known.columns)
        top = self._top_grid(replace(dialect, last=None))
        top = self._resplit(self._records(dialect), top, dialect) if top.rows else top
        if top.rows and paths:
            top = self._with_faulty_first_rows(top, paths)
        if not top.rows or bool(top.header) != known.has_header or (top.header and top.titles != known.columns):
            return None
        if not top.header and all(len(trimmed(row)) != width for row in top.rows):
            return None
        return self._syntax(top, width), top

    def _syntax(self, top: Grid, width: int) -> ListSyntax:
        dialect = top.dialect
        assert dialect
        # Rows above the first count too if they only looked like comments.
        above = [number for number, line in self._top if number < top.first_line and not is_comment(line)]
        if top.header:
            above += [number for number, line in self._top if number < top.first_line and top.header[-1] in line]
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

    def _records(self, dialect: Dialect) -> list[Line]:
        return list(dialect.records(iter(self._top)))

    def _without_comments(self, records: list[Line]) -> list[Line]:
        kept = [line for line in records if not self._is_aside(line.text)]
        return kept or [line for line in records if mentions_image(line.text)]

    def _top_grid(self, dialect: Dialect) -> Grid:
        records = self._records(dialect)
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
        split = [(number, dialect.split(line)) for number, line in records]
        split = [(number, cells) for number, cells in split if any(cells) and trimmed(cells) != header]
        return Grid(
            self._name, header, [cells for _, cells in split], [number for number, _ in split], dialect
        ).decode()

    def _resplit(self, records: list[Line], top: Grid, dialect: Dialect) -> Grid:
        """Other records, or another dialect, under the header of `top`."""
        header = top.header and [name + ENCODED * (index in top.encoded) for index, name in enumerate(top.header)]
        first_line = top.first_line
        return self._grid(
            [line for line in self._without_comments(records) if line.number >= first_line], header, dialect
        )

    def _sampled(self, top: Grid) -> Grid:
        assert top.dialect
        grid = self._resplit(self._sample_lines, top, top.dialect)
        return replace(grid, top=top) if grid.rows else top

    def _with_faulty_first_rows(self, top: Grid, paths: PathResolver) -> Grid:
        """A supposed header or title that names an image is a row, to be rejected. A count may name one by chance."""
        assert top.dialect
        dialect, first_line = top.dialect, top.first_line
        above = [line for line in self._top if line.number < first_line and not is_comment(line.text)]
        for number, line in reversed([] if self._options.header else above):
            cells = dialect.split(line)
            if has_known_name(cells) or all(map(is_number, trimmed(cells))) or not paths.is_found(cells):
                break
            top = Grid(top.name, None, [cells, *top.rows], [number, *top.lines], dialect)
        return top

    def _has_quotes_as_text(self, dialect: Dialect, grid: Grid, path: int) -> bool:
        """Free text with a stray quote, and with no cell that needs quoting, was written without any quoting."""
        if self._options.label_type != "text" and not grid.named(TEXT_HEADERS, list(range(grid.width))):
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


def _comment_rule(lines: list[Line], options: ReadOptions) -> Callable[[str], bool]:
    """Where most rows of a table start with #, it is part of their first cell."""
    hashed = sum(is_comment(line) and not is_remark(line) for _, line in lines)
    if not options.image and hashed * 2 > len(lines):
        return is_remark
    return is_comment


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
        shares = {mark: share(mark) for mark in _MARKS}
        marks = sorted((mark for mark in _MARKS if shares[mark] >= 0.5), key=lambda mark: -shares[mark])
        if marks[:1] == ["\t"] and shares["\t"] < 1 and by_extension and not any(" " in t and "\t" in t for t in named):
            marks.insert(0, " ")  # tabs on some lines and spaces on others
        if options.image or share(" ") > 0.9:
            marks.append(" ")
        marks.append(WHOLE_LINE)
    for mark in dict.fromkeys(marks):
        if mark != " " or not options.image:
            yield Dialect(mark, quote)
        elif by_extension:
            starts_with_number = all(is_number(text.split()[0]) for text in named)
            cells = Dialect(" ", quote).split(named[0])
            latest = next((place for place, cell in enumerate(cells) if has_image_extension(cell)), 0)
            places = dict.fromkeys([*((1, 0, 2, 3) if starts_with_number else (0, 1, 2, 3)), latest])
            yield from (Dialect(" ", quote, at) for at in sorted(places, key=lambda at: at > latest))
        else:
            rows = [text.split() for text in texts[len(texts) > 1 :]]
            if all(is_number(row[-1]) for row in rows) and not all(is_number(cell) for row in rows for cell in row[1:]):
                yield Dialect(" ", quote, 0, after_path=1)
            yield Dialect(" ", quote)


def _commented_header(above: list[str], dialect: Dialect, row: list[str]) -> list[str] | None:
    """NumPy's savetxt, and many people, write the header as a comment."""
    cells = dialect.split(above[-1].lstrip("# ")) if above and is_comment(above[-1]) else []
    names = sum(has_known_name([cell]) for cell in cells)
    if len(cells) == len(row) and names >= min(2, len(row)) and not any(":" in cell for cell in cells):
        return cells
    return None


def _with_last_cell(dialect: Dialect, grid: Grid, path: int, options: ReadOptions) -> Dialect:
    """Let the label take the rest of the line, unless that rest is columns."""
    if dialect.delimiter == " " and any(has_image_extension(cell or "") for cell in grid.column(path)):
        dialect = replace(dialect, path_at=path)
    width = grid.width
    if grid.header:
        if dialect.delimiter == " " and path < width - 1:
            return replace(dialect, last=width - 1)
        return dialect
    if options.label_column is not None:
        return dialect
    widths = [len(trimmed(row)) for row in grid.rows]
    is_ragged = is_common(sum(path + 1 < other != width for other in widths), len(widths))
    is_ragged = is_ragged or (width > path + 2 and is_common(sum(other != width for other in widths), len(widths)))
    if dialect.delimiter == " " and not is_ragged:
        after = [grid.column(index) for index in range(path + 1, width)]
        is_typed = any(all(map(is_number, filter(None, cells))) or set(cells) <= set(SPLIT_LIKE) for cells in after)
        is_ragged = len(after) == 1 or (len(after) > 1 and (not is_typed or options.label_type in ("name", "text")))
    if is_ragged:
        return replace(dialect, last=path + 1)
    return dialect
