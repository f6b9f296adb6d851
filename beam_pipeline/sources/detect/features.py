"""The type of each further column of a list."""

from decimal import Decimal

import numpy as np

from beam_pipeline.sources.description import PLAIN_NUMBERS, FeatureKind, FeatureRule, Notation
from beam_pipeline.sources.detect.grid import Grid
from beam_pipeline.sources.detect.labels import is_common
from beam_pipeline.sources.detect.notation import decimal_answers, marked_example, notations
from beam_pipeline.sources.detect.question import Ambiguous, Answer
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read.cells import MISSING, NOT_FINITE
from beam_pipeline.sources.values import (
    RawCell,
    has_leading_zero,
    is_bracketed,
    is_changed_by_float32,
    is_number,
    items,
    plain_number,
    whole_number,
)

_DECLARED: dict[str, FeatureKind] = {"int64": "int64", "float": "float", "bytes": "bytes"}


def feature_rule(grid: Grid, column: int, declared: str | None, options: ReadOptions) -> FeatureRule:
    texts = [cell for cell in grid.column(column) if isinstance(cell, str) and cell.lower() not in MISSING]
    if declared:
        kind, several = _DECLARED[declared.removesuffix("-list")], declared.endswith("-list")
        if several or kind == "bytes":
            return FeatureRule(kind, several)
        return FeatureRule(kind, notation=_notation(grid, column, texts, kind, options))
    if grid.delimiter is None:  # the values of JSON and Parquet carry their types
        cells = grid.column(column)
        numbers = [one for cell in cells for one in (cell if isinstance(cell, list) else [cell]) if type(one) is float]
        return _as_exact(grid, column, numbers, FeatureRule("typed"))
    if not texts:
        return FeatureRule("any")
    if all(map(is_bracketed, texts)):
        members = [item for cell in texts for item in items(cell)]
        if all(map(is_number, members)):
            return _as_exact(grid, column, members, FeatureRule("number", several=True))
        return FeatureRule("bytes", several=any(cell[1] in "'\"" or "," in cell for cell in texts))
    words = [word for cell in texts for word in cell.split(" ") if word]
    if any(map(_is_code, words)):
        return FeatureRule("bytes")
    if len(words) > len(texts) and all(map(is_number, words)):
        return _as_exact(grid, column, words, FeatureRule("number", several=True))
    notation = _notation(grid, column, texts, None, options)
    numbers = [number for text in texts if is_number(number := plain_number(text, notation))]
    others = len(texts) - len(numbers) - sum(bool(NOT_FINITE.fullmatch(text)) for text in texts)
    if is_common(others, len(texts)):
        return FeatureRule("bytes")
    return _as_exact(grid, column, numbers, FeatureRule("number", notation=notation))


def _is_code(text: str) -> bool:
    """Whether it would lose digits as a number."""
    return bool(has_leading_zero(text)) or (text.isdecimal() and Decimal(text) >= 2**63)


def _notation(grid: Grid, column: int, texts: list[str], declared: str | None, options: ReadOptions) -> Notation:
    possible = notations(texts, grid.delimiter, grid.decimal_mark(options.decimal))
    if declared == "int64":
        whole = [one for one in possible if all(whole_number(plain_number(text, one)) is not None for text in texts)]
        possible = whole or possible
    if not declared and sum(is_number(plain_number(text, possible[0])) for text in texts) * 2 <= len(texts):
        return PLAIN_NUMBERS
    may_be_lists = possible[0].decimal == "," and grid.delimiter != ";" and not (declared or options.decimal)
    if len(possible) == 1 and not may_be_lists:
        return possible[0]
    name, example = grid.title(column), marked_example(texts)
    raise Ambiguous(
        f"{grid.name}: {example} in the column {name!r} can be read in several ways",
        [*decimal_answers(example, possible), Answer(f"{name} is text", {"feature": {name: "bytes"}})],
    )


def _as_exact(grid: Grid, column: int, numbers: list[RawCell], rule: FeatureRule) -> FeatureRule:
    """An Example's floats have 32 bits, so a column of numbers that need more is stored as integers or as text."""
    if all(isinstance(number, int) or str(number).lstrip("+-").isdecimal() for number in numbers):
        return rule
    values = list(map(float, numbers))
    if any(map(is_changed_by_float32, values)):
        if all(value.is_integer() and abs(value) < 2**63 for value in values):
            return FeatureRule("int64", rule.several, rule.notation)
        return FeatureRule("bytes", rule.several)
    # Few decimals were written on purpose, as in a latitude. Seventeen digits are only how a double is printed.
    exact = [one for one in values if 1 <= abs(one) < 1e38 and round(one, 7) == one != float(str(np.float32(one)))]
    if not exact:
        return rule
    name, ending = grid.title(column), "-list" * rule.several
    raise Ambiguous(
        f"{grid.name}: a float32 would turn {exact[0]!r} in the column {name!r} into {np.float32(exact[0])!s}",
        [
            Answer(f"{name} is kept exactly, as text", {"feature": {name: "bytes" + ending}}),
            Answer(f"{name} is rounded to a float32", {"feature": {name: "float" + ending}}),
        ],
    )
