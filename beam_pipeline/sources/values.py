"""Read numbers and lists from cells."""

import ast
import functools
import itertools
import json
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from beam_pipeline.errors import Rejected
from beam_pipeline.model.sample import normal_text
from beam_pipeline.sources.description import Notation

RawCell = Any  # as its file gives it: text from a text list; any value from JSON, Parquet or an array

MAX_NESTING = 100
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_SWAPPED_MARKS = str.maketrans(",.", ".,")  # so that a point makes no number where a comma is the mark
_LIST_MARKS = ("\t", "|", ";", ",")
_TUPLE = re.compile(r"""\((?:(?:['"]|-?[0-9.]+,).*)?\)""", re.S)
_NUMPY_TEXTS = re.compile(r"\[(?:'[^']*'\s*)+\]")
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


@functools.cache
def _grouped(notation: Notation) -> re.Pattern[str]:
    mark, decimal = re.escape(notation.thousands), re.escape(notation.decimal)
    return re.compile(rf"[+-]?[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+(?:{decimal}[0-9]+)?")


def plain_number(cell: RawCell, notation: Notation) -> RawCell:
    """The number as Python writes it."""
    if not isinstance(cell, str):
        return cell
    cell = cell if cell.isascii() else cell.replace("\u202f", "\u00a0")
    if notation.thousands and _grouped(notation).fullmatch(cell):
        cell = cell.replace(notation.thousands, "")
    return cell.translate(_SWAPPED_MARKS) if notation.decimal == "," else cell


def is_changed_by_float32(number: float) -> bool:
    """Whether storing it would move it by over a thousandth, as it would a time stamp."""
    if not 2**14 < abs(number) < 1e38:
        return False
    return abs(float(str(np.float32(number))) - number) > 1e-3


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


def unpacked(cells: list[RawCell]) -> list[RawCell]:
    """The numbers of a box or an image, which are all in one cell or in a cell each."""
    return items(cells[0]) if len(cells) == 1 else cells


def group_of(cell: RawCell) -> str:
    if is_blank(cell):
        raise Rejected("the row has no value in the --split-by column")
    whole = whole_number(cell)  # 7 and 7.0 are one patient
    return normal_text(cell_text(cell)) if whole is None else str(whole)
