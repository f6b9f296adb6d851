"""Read numbers and lists from cells, and turn further columns into features."""

import ast
import itertools
import json
import re
import shlex
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from beam_pipeline.errors import Rejected
from beam_pipeline.model.features import BYTES, FLOAT, INT64

# A cell as its file gives it: text from a text list; any value from JSON, Parquet or an array.
RawCell = Any

MAX_NESTING = 100
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_NOT_FINITE = re.compile(r"[+-]?(?:inf|infinity|nan)", re.I)
_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
_LIST_MARKS = ("\t", "|", ";", ",")
_TUPLE = re.compile(r"""\((?:(?:['"]|-?[0-9.]+,).*)?\)""", re.S)
_NUMPY_TEXTS = re.compile(r"\[(?:'[^']*'\s*)+\]")
is_decimal_comma = re.compile(r"[+-]?[0-9]+,[0-9]+").fullmatch
has_leading_zero = re.compile(r"0[0-9]+").fullmatch


def is_number(cell: RawCell) -> bool:
    if isinstance(cell, str):
        return _NUMBER.fullmatch(cell) is not None
    return isinstance(cell, int | float)


def is_blank(cell: RawCell) -> bool:
    return cell is None or cell == ""


def whole_number(cell: RawCell) -> int | None:
    """3, 3.0 and 3e0 are all 3."""
    if isinstance(cell, str):
        if cell.isdecimal() and cell.isascii() and len(cell) < 19:
            return int(cell)
        if not _NUMBER.fullmatch(cell):
            return None
    elif isinstance(cell, int):
        return int(cell)
    elif not isinstance(cell, float):
        return None
    exact = Decimal(cell)
    if exact.is_finite() and exact == exact.to_integral_value():
        return int(exact)
    return None


def cell_text(cell: RawCell) -> str:
    """A cell of JSON or Parquet as a text list would spell it."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, str):
        return cell
    return "" if cell is None else str(cell)


def is_bracketed(cell: RawCell) -> bool:
    return isinstance(cell, str) and ((cell[:1] == "[" and cell[-1:] == "]") or bool(_TUPLE.fullmatch(cell)))


def is_too_deep(text: str) -> bool:
    """Whether brackets nest so deeply that Python's parsers, and ours, might run out of stack."""
    if text.count("[") + text.count("{") + text.count("(") <= MAX_NESTING:
        return False
    steps = (1 if bracket in "[{(" else -1 for bracket in re.findall(r"[][{}()]", text))
    return max(itertools.accumulate(steps)) > MAX_NESTING


def items(cell: RawCell, marks: Sequence[str] = _LIST_MARKS, on_spaces: bool = True) -> list[Any]:
    """The members of a cell that holds several values."""
    if not isinstance(cell, str):
        if isinstance(cell, list | tuple):
            return list(cell)
        return [] if cell is None else [cell]
    if is_too_deep(cell):
        return [cell]
    if is_bracketed(cell):
        if _NUMPY_TEXTS.fullmatch(cell):  # Python would join them into one
            return cell.split("'")[1::2]
        for parse in (json.loads, ast.literal_eval):
            try:
                if isinstance(parsed := parse(cell), list | tuple):
                    return list(parsed)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
        return items(cell[1:-1].strip(), marks)  # NumPy prints lists without commas
    mark = next((mark for mark in marks if mark in cell), None)
    parts = cell.split(mark) if mark or on_spaces else [cell]
    return [part.strip() for part in parts if part.strip()]


class FeatureRule(NamedTuple):
    """How one column becomes one feature."""

    column: int
    name: str
    kind: str | None  # int64, float, bytes; "number" or "any", where the spelling decides; None for typed values
    is_list: bool = False
    decimal_comma: bool = False

    def parse(self, cell: RawCell) -> Any:
        if self.kind is None:
            return cell
        if is_blank(cell) or (self.kind != BYTES and isinstance(cell, str) and cell.lower() in _MISSING):
            return None
        if self.is_list or isinstance(cell, list):
            return [self._one(item) for item in items(cell)]
        return self._one(cell)

    def _one(self, cell: RawCell) -> Any:
        is_code = self.kind in ("number", "any") and isinstance(cell, str) and has_leading_zero(cell)
        if self.kind == BYTES or (self.kind == "any" and (is_code or not is_number(cell))):
            if isinstance(cell, str | bytes):
                return cell
            return json.dumps(cell)
        value = cell.replace(",", ".") if self.decimal_comma and isinstance(cell, str) else cell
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
        kind = (self.kind or "as typed") + ("-list" if self.is_list else "")
        return f"{self.name} ({kind}{', decimal comma' if self.decimal_comma else ''})"


def feature_rule(
    column: int, name: str, cells: list[RawCell], declared: str | None, delimiter: str | None
) -> FeatureRule:
    """`delimiter` is None for JSON and Parquet, whose values carry their types."""
    present = [cell for cell in cells if isinstance(cell, str) and cell.lower() not in _MISSING]
    commas = delimiter == ";" and any(map(is_decimal_comma, present))
    if declared:
        is_list = declared.endswith("-list")
        return FeatureRule(column, name, declared.removesuffix("-list"), is_list, not is_list and delimiter == ";")
    if delimiter is None:
        return FeatureRule(column, name, None)
    if not present:
        return FeatureRule(column, name, "any")
    if all(map(is_bracketed, present)):
        members = [item for cell in present for item in items(cell)]
        if all(map(is_number, members)):
            return FeatureRule(column, name, "number", True)
        return FeatureRule(column, name, BYTES, any(cell[1] in "'\"" or "," in cell for cell in present))
    numbers = [cell for cell in present if is_number(cell) or _NOT_FINITE.fullmatch(cell)]
    is_spaced = len(numbers) < len(present) and all(is_number(item) for cell in present for item in cell.split())
    spelled = [item for cell in present for item in cell.split()] if is_spaced else numbers
    if any(has_leading_zero(item) or (item.isdecimal() and Decimal(item) >= 2**63) for item in spelled):
        return FeatureRule(column, name, BYTES)  # codes, which would lose digits as numbers
    if is_spaced:
        return FeatureRule(column, name, "number", True)
    count = len(numbers) + (sum(1 for cell in present if is_decimal_comma(cell)) if commas else 0)
    is_numeric = count > len(present) / 2
    return FeatureRule(column, name, "number" if is_numeric else BYTES, False, commas and is_numeric)
