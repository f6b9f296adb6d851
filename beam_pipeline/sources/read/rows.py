"""Every row of a list as cells."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from beam_pipeline import storage
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.sources.description import ListSyntax
from beam_pipeline.sources.escaping import ENCODED, decoded
from beam_pipeline.sources.options import DELIMITERS
from beam_pipeline.sources.read import text
from beam_pipeline.sources.read.dialect import Dialect, is_comment, is_remark
from beam_pipeline.sources.read.source import WHOLE, Part
from beam_pipeline.sources.read.typed_rows import row_objects
from beam_pipeline.sources.values import RawCell, is_blank

NamesImage = Callable[[list[RawCell]], bool]
_FORMATS = {"json-lines": "JSON Lines", "json-array": "JSON array", "json-object": "JSON object", "parquet": "Parquet"}


class ListRow(Struct, gc=False):
    line: int
    cells: list[RawCell]
    other_fields: dict[str, RawCell] | None = None  # those that the sampled rows did not have
    problem: str | None = None  # why the line has no cells
    is_comment: bool = False


def place_of(column: str, columns: Sequence[str]) -> int:
    if column not in columns:
        raise UsageError(f"the description names the column {column!r}, but has only {', '.join(columns[:30])}")
    return columns.index(column)


def titles_of(header: Sequence[str]) -> tuple[str, ...]:
    return tuple(name.removesuffix(ENCODED) or f"column_{number}" for number, name in enumerate(header, 1))


def trimmed(cells: list[RawCell]) -> list[RawCell]:
    end = len(cells)
    while end and is_blank(cells[end - 1]):
        end -= 1
    return cells[:end]


def decoded_cells(cells: list[str], columns: tuple[int, ...]) -> list[str]:
    return [decoded(cell) if index in columns else cell for index, cell in enumerate(cells)]


def syntax_in_words(syntax: ListSyntax) -> str:
    if syntax.format != "text":
        return _FORMATS[syntax.format]
    if syntax.sheet:
        words = [f"the sheet {syntax.sheet!r}"]
    elif len(syntax.columns) == 1:
        words = ["one column"]
    else:
        words = [f"{word}-separated" for word, mark in DELIMITERS.items() if mark == syntax.delimiter] or ["text"]
    if syntax.encoding != "utf-8":
        words.append(syntax.encoding)
    if syntax.has_header:
        words.append("header")
    if syntax.first_line > 1 + syntax.has_header:
        words.append(f"rows start at line {syntax.first_line}")
    return ", ".join(words)


def check_header(path: str, syntax: ListSyntax) -> None:
    """Columns are read by their places, so a description must not outlive their order."""
    if syntax.format != "text" or not syntax.has_header:
        return
    dialect = Dialect.of(syntax).for_headers()
    above = itertools.islice(text.numbered_lines(path, syntax.encoding, sheet=syntax.sheet), syntax.first_line - 1)
    for _, line in dialect.records(above):
        for cells in (dialect.split(line), dialect.split(line.lstrip("# "))):
            for header in (cells, ["", *cells]):  # R leaves out the name of the first column
                if titles_of(trimmed(header)) == syntax.columns:
                    return
    raise DataError(
        f"{storage.shortened(path)} no longer has the header {', '.join(syntax.columns[:8])} above line "
        f"{syntax.first_line}; renew its description with `shardwright describe`"
    )


def list_rows(
    path: str, syntax: ListSyntax, names_image: NamesImage | None = None, part: Part = WHOLE
) -> Iterator[ListRow]:
    if syntax.format == "text":
        return _text_rows(path, syntax, names_image, part)
    return _typed_rows(path, syntax, part)


def _typed_rows(path: str, syntax: ListSyntax, part: Part) -> Iterator[ListRow]:
    for line, fields, problem in row_objects(path, syntax.format, syntax.encoding, part):
        if problem:
            yield ListRow(line, [], problem=problem)
        else:
            yield ListRow(line, [fields.pop(name, None) for name in syntax.columns], fields)


def _text_rows(path: str, syntax: ListSyntax, names_image: NamesImage | None, part: Part) -> Iterator[ListRow]:
    dialect, width = Dialect.of(syntax), len(syntax.columns)
    above = 0 if part.start else syntax.first_line - 1
    lines = itertools.islice(text.numbered_lines(path, syntax.encoding, part, syntax.sheet), above, None)
    last_title = syntax.columns[-1] if syntax.has_header else None
    for number, line in dialect.records(lines):
        if not line or not any(cells := dialect.split(line)):
            continue
        if syntax.encoded:
            cells = decoded_cells(cells, syntax.encoded)
        if ("#" in line or "//" in line) and _is_comment(line, cells, width, names_image):
            yield ListRow(number, [], is_comment=True)
        elif last_title in cells and titles_of(trimmed(cells)) == syntax.columns:  # lists joined end to end
            continue
        elif text.UNDECODABLE in line:
            yield ListRow(number, [], problem=text.undecodable(syntax.encoding))
        elif len(cells) == width:
            yield ListRow(number, cells)
        elif len(trimmed(cells)) > width or (dialect.delimiter == " " and len(cells) < width > 2):
            problem = f"the row has {len(cells)} columns, not {width}; quote any field that holds the delimiter"
            yield ListRow(number, [], problem=f"{problem}: {line[:80]!r}")
        else:
            yield ListRow(number, (cells + [""] * width)[:width])


def _is_comment(line: str, cells: list[str], width: int, names_image: NamesImage | None) -> bool:
    """A cell may start with # too, so a row stays if its image exists or, in a table, it fills the columns."""
    if not is_comment(line):
        return False
    if not len(trimmed(cells)) <= width <= len(cells):
        return True
    if names_image is None:
        return is_remark(line) or len(trimmed(cells)) == 1 < width
    return not names_image(cells)
