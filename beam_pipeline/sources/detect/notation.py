"""How a column writes its numbers. `1.200` is 1.2 in one file and 1200 in another."""

import re
from collections.abc import Iterable

from beam_pipeline.sources.description import PLAIN_NUMBERS, Notation
from beam_pipeline.sources.detect.question import Ambiguous, Answer
from beam_pipeline.sources.values import is_number, plain_number

DECIMAL_MARKS = {"point": ".", "comma": ","}
_NOTATIONS = [PLAIN_NUMBERS, Notation(",", "."), Notation(".", ",")]
_NOTATIONS += [Notation(decimal, mark) for mark in "'\u2019\u00a0" for decimal in (".", ",")]
# The mark in such a number cannot part thousands.
_SURELY_DECIMAL = re.compile(r"[+-]?(?:[0-9]+[.,](?:[0-9]{1,2}|[0-9]{4,})|(?:0|[0-9]{4,})[.,][0-9]+)")
_HAS_MARK = re.compile("[,'\u2019\u00a0\u202f]").search


def shown_decimal_mark(cells: Iterable[object], delimiter: str | None) -> str:
    """The decimal mark of a whole list, if its cells show one and only one."""
    texts = [cell for cell in cells if isinstance(cell, str) and len(cell) < 30 and _SURELY_DECIMAL.fullmatch(cell)]
    possible = ".," if delimiter == ";" else "."  # with other delimiters, 1,5 is as likely to be a list
    shown = [mark for mark in possible if any(mark in text for text in texts)]
    return shown[0] if len(shown) == 1 else ""


def notations(texts: list[str], delimiter: str | None, decimal: str) -> list[Notation]:
    """Those that read the most cells, each to other values. `decimal` is the list's mark, if that is known."""
    if delimiter != ";" and decimal != "," and not any(map(_HAS_MARK, texts)):
        return [PLAIN_NUMBERS]
    values = {}
    for notation in _NOTATIONS:
        plain = (plain_number(text, notation) for text in texts)
        values[notation] = tuple(float(text) if is_number(text) else None for text in plain)
    fewest_unread = min(numbers.count(None) for numbers in values.values())
    best = [notation for notation in _NOTATIONS if values[notation].count(None) == fewest_unread]
    best = [notation for notation in best if notation.decimal == decimal] or best
    by_values = {values[notation]: notation for notation in reversed(best)}  # the first of those that read alike
    return list(reversed(by_values.values()))


def decimal_answers(example: str, possible: list[Notation]) -> list[Answer]:
    words = {mark: word for word, mark in DECIMAL_MARKS.items()}
    return [Answer(f"{example} is {plain_number(example, one)}", {"decimal": words[one.decimal]}) for one in possible]


def only_notation(name: str, texts: list[str], delimiter: str | None, decimal: str) -> Notation:
    """Of cells that are numbers whichever way they are read."""
    possible = notations(texts, delimiter, decimal)
    if len(possible) > 1:
        example = marked_example(texts)
        raise Ambiguous(f"{name}: the number {example} can be read in several ways", decimal_answers(example, possible))
    return possible[0]


def marked_example(texts: list[str]) -> str:
    return min(texts, key=lambda text: (not re.search("[.,]", text), text))
