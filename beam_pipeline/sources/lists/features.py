"""Turn the further columns of a list into features."""

import json
import re
import shlex
from dataclasses import dataclass, replace
from decimal import Decimal

from beam_pipeline.errors import Rejected
from beam_pipeline.model.features import BYTES, FLOAT, INT64
from beam_pipeline.sources.lists.grid import Grid
from beam_pipeline.sources.notation import Notation, find_grouping, is_decimal_comma
from beam_pipeline.sources.values import (
    RawCell,
    has_leading_zero,
    is_blank,
    is_bracketed,
    is_number,
    items,
    whole_number,
)

_NOT_FINITE = re.compile(r"[+-]?(?:inf|infinity|nan)", re.I)
_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}


@dataclass(frozen=True)
class FeatureRule:
    """How one column becomes one feature."""

    column: int
    name: str
    kind: str | None  # int64, float, bytes; "number" or "any", where the spelling decides; None for typed values
    is_list: bool = False
    notation: Notation = Notation()
    doubt: str = ""

    def parse(self, cell: RawCell) -> RawCell:
        if self.kind is None:
            return cell
        if is_blank(cell) or (self.kind != BYTES and isinstance(cell, str) and cell.lower() in _MISSING):
            return None
        if self.is_list or isinstance(cell, list):
            return [self._one(item) for item in items(cell)]
        return self._one(cell)

    def _one(self, cell: RawCell) -> RawCell:
        is_code = self.kind in ("number", "any") and isinstance(cell, str) and has_leading_zero(cell)
        if self.kind == BYTES or (self.kind == "any" and (is_code or not is_number(cell))):
            if isinstance(cell, str | bytes):
                return cell
            return json.dumps(cell)
        value = self.notation.plain(cell) if isinstance(cell, str) else cell
        is_spelled_whole = isinstance(value, int) or (isinstance(value, str) and value.lstrip("+-").isdecimal())
        if self.kind == INT64 or (self.kind != FLOAT and is_spelled_whole):
            if not is_code and (whole := whole_number(value)) is not None:
                return whole
        elif is_number(value) or (isinstance(value, str) and _NOT_FINITE.fullmatch(value)):
            return float(value)
        held = {INT64: "integers", FLOAT: "floats"}.get(str(self.kind), "numbers")
        raise Rejected(
            f"column {self.name!r} holds {held}, but here it is {cell!r}; "
            f"mend the row, or store the column as text with --feature {shlex.quote(self.name)}=bytes"
        )

    def describe(self) -> str:
        return f"{self.name} ({self.kind or 'as typed'}{'-list' * self.is_list}{self.notation.describe()})"


def feature_rule(grid: Grid, column: int, declared: str | None) -> FeatureRule:
    name = grid.title(column)
    present = [cell for cell in grid.column(column) if isinstance(cell, str) and cell.lower() not in _MISSING]
    if declared:
        is_list = declared.endswith("-list")
        notation = Notation(decimal_comma=not is_list and grid.delimiter == ";")
        rule = FeatureRule(column, name, declared.removesuffix("-list"), is_list, notation)
    elif grid.delimiter is None:  # the values of JSON and Parquet carry their types
        return FeatureRule(column, name, None)
    else:
        rule = _by_spelling(FeatureRule(column, name, "any"), present, grid.delimiter)
    if rule.is_list or declared == BYTES:
        return rule
    return _with_thousands(rule, present, grid, is_declared=bool(declared))


def _by_spelling(rule: FeatureRule, present: list[str], delimiter: str) -> FeatureRule:
    if not present:
        return rule
    if all(map(is_bracketed, present)):
        if all(is_number(item) for cell in present for item in items(cell)):
            return replace(rule, kind="number", is_list=True)
        return replace(rule, kind=BYTES, is_list=any(cell[1] in "'\"" or "," in cell for cell in present))
    numbers = [cell for cell in present if is_number(cell) or _NOT_FINITE.fullmatch(cell)]
    words = [word for cell in present for word in cell.split(" ") if word]
    is_spaced = len(numbers) < len(present) and all(map(is_number, words))
    if any(map(_is_code, words if is_spaced else numbers)):
        return replace(rule, kind=BYTES)
    if is_spaced:
        return replace(rule, kind="number", is_list=True)
    with_commas = [cell for cell in present if delimiter == ";" and is_decimal_comma(cell)]
    if len(numbers) + len(with_commas) > len(present) / 2:
        return replace(rule, kind="number", notation=Notation(decimal_comma=bool(with_commas)))
    return replace(rule, kind=BYTES)


def _is_code(text: str) -> bool:
    """Whether it would lose digits as a number."""
    return bool(has_leading_zero(text)) or (text.isdecimal() and Decimal(text) >= 2**63)


def _with_thousands(rule: FeatureRule, present: list[str], grid: Grid, is_declared: bool) -> FeatureRule:
    grouping = find_grouping(present, grid.decimal_mark, grid.delimiter)
    if grouping is None:
        if grid.decimal_mark == "," and rule.kind == "number" and not any("." in cell for cell in present):
            return replace(rule, notation=Notation(decimal_comma=True, thousands="."))  # for rows yet to come
        return rule
    if is_declared:
        is_unreadable = any(not is_number(rule.notation.plain(cell)) for cell in present)
        has_fractions = any(whole_number(rule.notation.plain(cell)) is None for cell in present)
        if grouping.is_certain or is_unreadable or (rule.kind == INT64 and has_fractions):
            return replace(rule, notation=grouping.notation)
        return rule
    if grouping.is_certain:
        return replace(rule, kind="number", notation=grouping.notation)
    flag = f"--feature {shlex.quote(rule.name)}"
    kind_as_read = "bytes" if rule.kind == BYTES else "float"
    doubt = (
        f"{grouping.example} in the column {rule.name!r} may have a thousands separator, but is not read so. "
        f"Use {flag}=int64 if it has one, and else {flag}={kind_as_read}"
    )
    return replace(rule, doubt=doubt)
