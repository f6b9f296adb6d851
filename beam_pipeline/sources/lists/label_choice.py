"""Which column is the label, where no flag says."""

import re
import shlex

from beam_pipeline.errors import DataError, Question
from beam_pipeline.sources.labels import are_flags, label_rule
from beam_pipeline.sources.lists.grid import LABEL_HEADERS, Grid, plain_name
from beam_pipeline.sources.names import is_plain_folder, spells_splits
from beam_pipeline.sources.values import cell_text, is_blank, is_number, whole_number
from beam_pipeline.wording import counted, first_few

_NUMBERED_LABEL = re.compile(r"(label|class|tag)_?[0-9]+")
_LIKE_A_LABEL = re.compile(r"label|class|target|categor|diagnos|species|breed|grade|level|finding|type|\bdx\b")
_LIKE_CONTEXT = re.compile(r"(^|_)(id|age|sex|gender|site|date|time|k?fold|width|height|source|url|x|y)($|_)")
_SHOWN = 12


class WhichLabel(Question):
    likeliest = ""  # the column's title


def choose_label(grid: Grid, columns: list[int], held_back: list[int], given: str) -> list[int]:
    """`held_back` are the columns that a sibling list lacks."""
    narrowed = [index for index in columns if not spells_splits(grid.column(index))]
    narrowed = [index for index in narrowed if index in held_back and not _is_context(grid, index)] or narrowed
    for candidates in (columns, narrowed or columns):
        if (found := _by_rule(grid, candidates, given)) is not None:
            return found
    raise _question(grid, narrowed or columns, given)


def _is_context(grid: Grid, index: int) -> bool:
    return bool(_LIKE_CONTEXT.search(plain_name(grid.title(index))))


def _by_rule(grid: Grid, columns: list[int], given: str) -> list[int] | None:
    coordinates = grid.named(("y",), columns) if grid.named(("x",), columns) else []
    if named := [index for index in grid.named(LABEL_HEADERS, columns) if index not in coordinates]:
        return named[:1]
    if len(columns) < 2 or given in ("multi", "multi-hot"):
        return columns
    whole = [row for row in grid.rows if len(row) > max(columns)]
    rows = [[row[index] for index in columns] for row in whole]
    if are_flags(rows) and (grid.header or len(columns) > 2):
        return columns
    if numbered := [index for index in columns if _NUMBERED_LABEL.fullmatch(plain_name(grid.title(index)))]:
        return numbered
    # A class that recurs, followed by things that it determines, such as its name or its species.
    classes = {str(first) for first, *_ in rows}
    if not grid.header and len(classes) == len(set(map(str, rows))) < len(set(map(str, whole))):
        return columns[:1]
    return None


def _question(grid: Grid, columns: list[int], given: str) -> DataError:
    lines = [f"{grid.name}:{grid.first_line}: any of these columns could be the label."]
    for index in columns[:_SHOWN]:
        values = sorted({cell_text(cell)[:24] for cell in grid.column(index)} - {""})
        lines.append(f"  {grid.title(index)[:40]}: {counted(len(values), 'value')} ({first_few(values, 4)})")
    if len(columns) > _SHOWN:
        lines.append(f"  and {len(columns) - _SHOWN:,} more")
    likeliest = max(columns[:200], key=lambda index: _likeness(grid, index, given))
    choices = [f"--label-column {shlex.quote(grid.title(likeliest))}, the likeliest (the others become features)"]
    kinds = {all(is_number(cell) or is_blank(cell) for cell in grid.column(index)) for index in columns[:200]}
    if len(kinds) == 1:
        choices.append("--label-type multi if they are all labels")
    question = WhichLabel(*lines, f"Use {'; '.join(choices)}; or --label-type none")
    question.likeliest = grid.title(likeliest)
    return question


def _likeness(grid: Grid, index: int, given: str) -> tuple[int, ...]:
    """Higher for a column that is more like a label; the first criterion counts most."""
    column = grid.label_column(index)
    values = set(map(cell_text, column.present))
    try:
        is_readable = len(values) > 1 and bool(label_rule(column, given))
    except DataError:
        is_readable = False
    return (
        is_readable,
        bool(_LIKE_A_LABEL.search(column.header)),
        not _is_context(grid, index),
        len(column.present) == len(column.cells),
        not any(is_number(value) and whole_number(value) is None for value in values),
        -len(values),
        index,
    )


def refuse_an_id(grid: Grid, column: int, folders: list[str]) -> None:
    """The one column beside the path is the label, unless it is called an id and the folders look like classes."""
    is_named_so = plain_name(grid.title(column)).split("_")[-1] == "id" and not grid.named(LABEL_HEADERS, [column])
    follows_folders = len(set(zip(folders, map(str, grid.column(column)), strict=True))) == len(set(folders))
    if is_named_so and not follows_folders and len(set(folders)) > 1 and not all(map(is_plain_folder, folders)):
        raise DataError(
            f"{grid.name}: column {column + 1} does not follow the folders, so it may be an id and no label; "
            f"use --label-column {column + 1} if it is the label, else --label-type folder or --label-type none"
        )
