"""Work out a text list's dialect from its first lines."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.escaping import ENCODED
from beam_pipeline.sources.labels import is_common
from beam_pipeline.sources.lists.dialect import WHOLE_LINE, Dialect, mentions_image
from beam_pipeline.sources.lists.grid import Grid, could_be_header, find_header, has_known_name, trimmed, usual_width
from beam_pipeline.sources.lists.locate import PathColumn, confirm, not_found, path_candidates, path_rules
from beam_pipeline.sources.lists.roles import is_split_column
from beam_pipeline.sources.options import DELIMITERS, ReadOptions
from beam_pipeline.sources.text import Line
from beam_pipeline.sources.values import is_number

Lines = list[Line]

_MARKS = ("\t", ",", ";", "|")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.I)


class Sniffed(NamedTuple):
    dialect: Dialect
    grid: Grid
    paths: PathColumn | None
    first_line: int  # everything above it is title and header


def is_comment(line: str) -> bool:
    return line.lstrip(' "')[:1] == "#" or line.lstrip()[:3] == "// "


def is_remark(line: str) -> bool:
    """A comment that no cell of a table could be mistaken for, as `#ff0000` could."""
    return re.match(r"\s*(#+|//) ", line) is not None


def sniff(name: str, path: str, lines: Lines, options: ReadOptions) -> Sniffed:
    lines = [line for line in lines if not _EXCEL_HINT.fullmatch(line.text)]
    is_aside = _comment_rule(lines, options)
    texts = [line for _, line in lines if line.strip(' \t,;|"') and not is_aside(line)]
    texts = texts or [line for _, line in lines if mentions_image(line)]
    grids = [(dialect, _grid(name, lines, dialect, options)) for dialect in _dialects(texts, options)]
    _, likeliest = grids[0]
    if not texts or not likeliest.rows:
        raise DataError(f"{name} has no rows")
    grids = [(dialect, grid) for dialect, grid in grids if grid.rows]
    if not options.image:
        dialect, grid = grids[0]
        if options.header is None and not grid.header and could_be_header(grid.rows):
            raise DataError(f"{name}:{grid.first_line}: this may be a header or a row; use --header or --no-header")
        return Sniffed(dialect, grid, None, _first_line(lines, grid, dialect))
    guesses: list[tuple[Grid, list[PathColumn]]] = []
    for rule in path_rules(path, options):
        for dialect, grid in grids:
            try:
                candidates = path_candidates(grid, options, rule, only=dialect.path_at)
            except UsageError:  # a column that the flags name is not there
                if not guesses:
                    raise
                continue
            guesses.append((grid, candidates))
            for candidate in candidates:
                if found := confirm(grid, candidate):
                    dialect = _with_last_cell(dialect, grid, found.column, options)
                    grid = _grid(name, lines, dialect, options, like=grid)
                    grid = grid if options.header else _with_faulty_first_rows(grid, lines, dialect, found)
                    return Sniffed(dialect, grid, found, _first_line(lines, grid, dialect))
    raise not_found(*next(((grid, columns) for grid, columns in guesses if columns), guesses[0]))


def _comment_rule(lines: Lines, options: ReadOptions) -> Callable[[str], bool]:
    """Where most rows of a table start with #, it is part of their first cell."""
    if options.image:
        return is_comment
    hashed = sum(is_comment(line) and not is_remark(line) for _, line in lines)
    if hashed * 2 > len(lines):
        return is_remark
    return is_comment


def _with_faulty_first_rows(grid: Grid, lines: Lines, dialect: Dialect, found: PathColumn) -> Grid:
    """A supposed header or title that names an image is a row, to be rejected. A count may name one by chance."""
    for number, line in reversed(
        [item for item in lines if item.number < grid.first_line and not is_comment(item.text)]
    ):
        cells = dialect.split(line)
        if has_known_name(cells) or all(map(is_number, trimmed(cells))) or not found.is_found(cells):
            break
        grid = Grid(grid.name, None, [cells, *grid.rows], [number, *grid.lines], grid.delimiter)
    return grid


def _first_line(lines: Lines, grid: Grid, dialect: Dialect) -> int:
    """Rows above the first sampled one count too if they only looked like comments."""
    above = [number for number, line in lines if number < grid.first_line and line.strip() and not is_comment(line)]
    return above[-1] + 1 if above else 1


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
            yield from (Dialect(" ", quote, at) for at in ((1, 0, 2, 3) if starts_with_number else (0, 1, 2, 3)))
        else:
            rows = [text.split() for text in texts[len(texts) > 1 :]]
            if all(is_number(row[-1]) for row in rows) and not all(is_number(cell) for row in rows for cell in row[1:]):
                yield Dialect(" ", quote, 0, after_path=1)
            yield Dialect(" ", quote)


def _grid(name: str, lines: Lines, dialect: Dialect, options: ReadOptions, like: Grid | None = None) -> Grid:
    records = list(dialect.records(iter(lines)))
    is_aside = _comment_rule(lines, options)
    kept = [(number, line) for number, line in records if not is_aside(line)]
    kept = kept or [(number, line) for number, line in records if mentions_image(line)]
    split = [(number, cells) for number, line in kept if any(cells := dialect.split(line))]
    if like:
        header, split = like.header, [(number, cells) for number, cells in split if number >= like.first_line]
        header = header and [name + ENCODED if index in like.encoded else name for index, name in enumerate(header)]
    else:
        # A header has no path in it, so it is split plainly.
        plain = Dialect(dialect.delimiter, dialect.quote)
        texts = dict(kept)
        rows = [cells if dialect.after_path is None else plain.split(texts[number]) for number, cells in split]
        header, start = find_header(rows, options.header, not options.image)
        split = split[start:]
        if header is None and split and options.header is None:
            first_line, first_row = split[0]
            header = _commented_header([line for number, line in records if number < first_line], plain, first_row)
    split = [(number, cells) for number, cells in split if trimmed(cells) != header]
    return Grid(
        name, header, [cells for _, cells in split], [number for number, _ in split], dialect.delimiter
    ).decode()


def _commented_header(above: list[str], dialect: Dialect, row: list[str]) -> list[str] | None:
    """NumPy's savetxt, and many people, write the header as a comment."""
    cells = dialect.split(above[-1].lstrip("# ")) if above and is_comment(above[-1]) else []
    names = sum(has_known_name([cell]) for cell in cells)
    if len(cells) == len(row) and names >= min(2, len(row)):
        return cells
    return None


def _with_last_cell(dialect: Dialect, grid: Grid, path: int, options: ReadOptions) -> Dialect:
    """Let the label take the rest of the line, unless that rest is columns."""
    if dialect.delimiter == " " and any(has_image_extension(cell or "") for cell in grid.column(path)):
        dialect = dialect._replace(path_at=path)
    width = grid.width
    if grid.header:
        if dialect.delimiter == " " and path < width - 1:
            return dialect._replace(last=width - 1)
        return dialect
    if options.label_column is not None:
        return dialect
    widths = [len(trimmed(row)) for row in grid.rows]
    is_ragged = is_common(sum(path + 1 < other != width for other in widths), len(widths))
    is_ragged = is_ragged or (width > path + 2 and is_common(sum(other != width for other in widths), len(widths)))
    if dialect.delimiter == " " and not is_ragged:
        after = [grid.column(index) for index in range(path + 1, width)]
        is_typed = any(all(map(is_number, filter(None, cells))) or is_split_column(cells) for cells in after)
        is_ragged = len(after) == 1 or (len(after) > 1 and (not is_typed or options.label_type in ("name", "text")))
    if is_ragged:
        return dialect._replace(last=path + 1)
    return dialect
