"""Which columns are the label, where no flag says."""

import re

from beam_pipeline.sources.description import Description, ListDescription, ParquetDescription
from beam_pipeline.sources.detect.grid import Grid, are_one_to_one
from beam_pipeline.sources.detect.labels import are_flags
from beam_pipeline.sources.detect.question import Ambiguous, Answer
from beam_pipeline.sources.names import (
    CLASS_HEADERS,
    LIST_HEADERS,
    TEXT_HEADERS,
    is_plain_folder,
    parent_folder,
    plain_name,
)
from beam_pipeline.sources.values import is_number

_NUMBERED_LABEL = re.compile(r"(label|class|tag)_?[0-9]+")
_UNLIKELY_LABEL = re.compile(
    r"(^|_)(id|index|age|date|time|timestamp|k?fold|width|height|size|source|url|patient)($|_)"
)
_FLAGS = {"0", "1", "-1", "0.0", "1.0", "-1.0"}
_OFFERED = 16


def choose_label(grid: Grid, columns: list[int], not_in_test: list[int], paths: list[str], given: str) -> list[int]:
    """`not_in_test` are the columns that the build's test list lacks, as in a competition."""
    coordinates = grid.named(("y",), columns) if grid.named(("x",), columns) else []
    named = [index for index in grid.named(CLASS_HEADERS, columns) if index not in coordinates]
    if grid.named(("label",), columns):  # beside it, tags and the like are plainly features
        named = [index for index in named if index not in grid.named(LIST_HEADERS, columns)]
    if (texts := grid.named(TEXT_HEADERS, columns)) and (given == "text" or not named):
        named = texts
    if named:
        if all(grid.go_together(named[0], other) for other in named):
            return named[:1]
        raise _which_label(grid, named, paths, given)
    if not columns or given in ("multi", "multi-hot") or (given == "float" and _are_numbers(grid, columns)):
        return columns
    for candidates in (columns, [index for index in columns if index in not_in_test]):
        if candidates and (found := _by_content(grid, candidates, paths, given)):
            return found
    raise _which_label(grid, columns, paths, given)


def numbered_labels(grid: Grid, columns: list[int]) -> list[int]:
    """Those with names such as label1 and label2."""
    return [index for index in columns if _NUMBERED_LABEL.fullmatch(plain_name(grid.title(index)))]


def check_vector_order(grid: Grid, columns: list[int], last: Description | None) -> None:
    """A value's place says what it is, so it must be the place that its number or the last build gives it."""
    in_file, usual = tuple(map(grid.title, columns)), vector_columns(last)
    if numbered_labels(grid, columns) == columns:
        usual = tuple(sorted(in_file, key=lambda title: int(re.sub(r"[^0-9]", "", plain_name(title)))))
    check_same_order(grid.name, in_file, usual)


def vector_columns(description: Description | None) -> tuple[str, ...]:
    label = description.roles.label if isinstance(description, ListDescription | ParquetDescription) else None
    return label.columns if label and label.is_positional else ()


def check_same_order(name: str, columns: tuple[str, ...], usual: tuple[str, ...]) -> None:
    if columns != usual and set(columns) == set(usual):
        orders = map(",".join, (usual, columns))
        answers = [Answer(f"the label is {order}", {"label_column": order}) for order in orders]
        raise Ambiguous(f"{name}: the label's columns are not in the order {', '.join(usual)}", answers)


def as_label(grid: Grid, column: int) -> Answer:
    return Answer(f"{grid.title(column)} is the label", {"label_column": grid.title(column)})


def _are_numbers(grid: Grid, columns: list[int]) -> bool:
    return all(is_number(text.replace(",", ".")) for index in columns for text in grid.values(index))


def _by_content(grid: Grid, columns: list[int], paths: list[str], given: str) -> list[int]:
    first = columns[0]
    if len(columns) == 1:
        return columns if given != "auto" or not _may_be_no_label(grid, first, paths) else []
    rows = [[row[index] for index in columns] for row in grid.rows if len(row) > max(columns)]
    if are_flags(rows) and (grid.header or len(columns) > 2):
        return columns
    if numbered := numbered_labels(grid, columns):
        return numbered
    # A class that recurs, and its name.
    recurs = grid.distinct(first) < grid.distinct_rows
    if not grid.header and recurs and len(columns) == 2 and grid.go_together(*columns):
        return [first] if _are_numbers(grid, [first]) != _are_numbers(grid, columns[1:]) else []
    return []


def _may_be_no_label(grid: Grid, column: int, paths: list[str]) -> bool:
    texts = grid.texts(column)
    if paths and grid.distinct(column) > 1 and are_one_to_one(list(map(parent_folder, paths)), texts):
        return False
    if grid.header:
        return bool(_UNLIKELY_LABEL.search(plain_name(grid.title(column))))
    counts_rows = len(texts) > 5 and all(map(str.isdecimal, texts)) and len(set(texts)) == len(texts)
    return counts_rows and column == 0


def _which_label(grid: Grid, columns: list[int], paths: list[str], given: str) -> Ambiguous:
    flags = [index for index in columns if set(grid.values(index)) <= _FLAGS]
    numbers = [index for index in columns if _are_numbers(grid, [index])]
    singles = [index for index in columns if index not in flags or len(flags) < _OFFERED][:_OFFERED]
    answers = [as_label(grid, index) for index in singles]
    together = [(flags, "multi-hot", "a flag for each class"), (numbers, "float", "a vector of numbers")]
    if len(numbers) in (0, len(columns)):
        together.append((columns, "multi", "several classes"))
    for some, kind, meaning in together:
        if len(some) > 1 and given == "auto":
            titles = list(map(grid.title, some))
            options = {"label_type": kind} | ({"label_column": ",".join(titles)} if len(some) < grid.width - 1 else {})
            answers.append(Answer(f"{titles[0]} to {titles[-1]} are {meaning}", options))
    if not all(is_plain_folder(parent_folder(path)) for path in paths):
        answers.append(Answer("each image's folder is its class", {"label_type": "folder"}))
    answers.append(Answer("there is no label", {"label_type": "none"}))
    which = "any of these columns could" if len(columns) > 1 else "this column may or may not"
    problem = f"{grid.name}:{grid.first_line}: {which} be the label. Columns that are not become features"
    return Ambiguous(problem, answers, map(grid.summary, singles))
