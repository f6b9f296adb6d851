"""How a column writes its numbers. `1.200` is 1.2 in one file and 1200 in another."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

_MARKS = ",.'\u2019\u00a0\u202f"
_SURELY_DECIMAL = r"[+-]?(?:[0-9]+{0}(?:[0-9]{{1,2}}|[0-9]{{4,}})|(?:0|[0-9]{{4,}}){0}[0-9]+)"
is_decimal_comma = re.compile(r"[+-]?[0-9]+,[0-9]+").fullmatch


@functools.cache
def _grouped(mark: str) -> re.Pattern[str]:
    decimal_marks = ",.".replace(mark, "")
    return re.compile(rf"[+-]?[1-9][0-9]{{0,2}}(?:{re.escape(mark)}[0-9]{{3}})+(?:[{decimal_marks}][0-9]+)?")


@functools.cache
def _surely_decimal(mark: str) -> re.Pattern[str]:
    return re.compile(_SURELY_DECIMAL.format(re.escape(mark)))


@dataclass(frozen=True)
class Notation:
    decimal_comma: bool = False
    thousands: str = ""

    def plain(self, text: str) -> str:
        """The number as Python writes it."""
        if self.thousands and _grouped(self.thousands).fullmatch(text):
            return text.replace(self.thousands, "").replace(",", ".")
        if self.decimal_comma:
            return text.replace(",", ".")
        return text

    def describe(self) -> str:
        return ", decimal comma" * self.decimal_comma


@dataclass(frozen=True)
class Grouping:
    """Cells that may be numbers with their thousands set apart."""

    mark: str
    example: str
    is_certain: bool

    @property
    def notation(self) -> Notation:
        return Notation(decimal_comma=self.mark == ".", thousands=self.mark)


def decimal_mark(cells: Iterable[object], delimiter: str | None) -> str:
    """The decimal mark of a whole list, if its cells show one and only one."""
    texts = [cell for cell in cells if isinstance(cell, str) and len(cell) < 30]
    possible = ".," if delimiter == ";" else "."  # with other delimiters, 1,5 is as likely to be a list
    shown = [mark for mark in possible if any(map(_surely_decimal(mark).fullmatch, texts))]
    return shown[0] if len(shown) == 1 else ""


def find_grouping(cells: list[str], decimal: str, delimiter: str | None) -> Grouping | None:
    """`decimal` is the list's decimal mark, if that is known."""
    for mark in _MARKS:
        grouped = [cell for cell in cells if _grouped(mark).fullmatch(cell)]
        if not grouped or mark == decimal or any(mark in cell for cell in set(cells) - set(grouped)):
            continue
        bare = [cell for cell in cells if mark not in cell and re.fullmatch(r"[+-]?[0-9]{1,3}([.,][0-9]+)?", cell)]
        if (len(grouped) + len(bare)) * 2 <= len(cells):
            continue
        is_certain = mark not in ",." or any(sum(map(cell.count, ",.")) > 1 for cell in grouped)
        if mark == "," and delimiter != ";":  # no decimal mark here, but 1,200 may be a list of two
            is_certain = any(",0" in cell or "." in cell for cell in grouped)
        elif delimiter == ";":
            # Nothing that writes a decimal as 1.200 also writes a bare 950.
            is_certain |= bool(decimal) or (bool(bare) and any(cell.endswith("0") for cell in grouped))
        if is_certain or delimiter == ";" or mark == ",":
            return Grouping(mark, min(grouped), is_certain)
    return None
