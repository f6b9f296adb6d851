"""Decide once per source what its labels are, then hold every row to that."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.features import Value
from beam_pipeline.model.labels import Label
from beam_pipeline.model.sample import normal_text
from beam_pipeline.sources import values
from beam_pipeline.sources.values import RawCell, cell_text, is_blank, is_number, items, whole_number

KINDS = ("int", "name", "text", "float")
TEXT_HEADERS = ("text", "transcription", "transcript", "caption", "words", "word", "sentence")
LIST_HEADERS = ("tags", "genres", "categories", "attribute_ids")
_WORDS = {"int": "integer", "name": "class name", "text": "text", "float": "float"}
_ENOUGH_ROWS = 50
_NO_NAME = re.compile(r"\A(?:NA|NaN|nan|N/A|#N/A|NULL|null)\Z|\||[,;]\S|\s#\s")  # absent, a list, or with a remark
_REMARK = re.compile(r"(?<=[0-9])\s+#.*")


class LabelRule(NamedTuple):
    kind: str  # int, name, text, float, or blank for a column with nothing in it
    is_list: bool = False
    on_spaces: bool = False  # whether a space parts the labels of a list
    hot: tuple[int | str, ...] = ()  # for multi-hot flags: the class of each
    decimal_comma: bool = False
    allows_blank: bool = False  # as no label or, among flags, as 0
    is_positional: bool = False  # a list with a member for each column
    is_guess: bool = False  # names that nobody has declared, so a cell that looks like none is a reject

    def parse(self, cell: RawCell) -> Label:
        if self.hot:
            flags = [0 if self.allows_blank and is_blank(flag) else whole_number(flag) for flag in items(cell)]
            if len(flags) != len(self.hot) or not set(flags) <= {1, 0, -1}:
                raise Rejected(f"expected {len(self.hot)} multi-hot flags, each 1, 0 or -1")
            return tuple(name for name, flag in zip(self.hot, flags, strict=True) if flag == 1)
        if self.is_list:
            if self.is_positional and any(map(is_blank, cell)):
                raise Rejected("one of the label's columns is blank, and leaving it out would shift the others")
            return tuple(self._one(item) for item in items(cell, on_spaces=self.on_spaces) if not is_blank(item))
        if is_blank(cell):
            if self.allows_blank:
                return None
            raise Rejected("the row has no label")
        return self._one(cell)

    def _one(self, cell: RawCell) -> Value:
        if self.kind == "blank":
            raise Rejected(f"the first rows have no labels, but this has {cell!r}; say what they are with --label-type")
        if isinstance(cell, list | dict):
            raise Rejected(f"expected one label, not {cell!r}; for several per row use --label-type multi")
        if self.kind in ("name", "text"):
            text = cell_text(cell)
            if self.is_guess and _NO_NAME.search(text):
                raise Rejected(
                    f"the label {text!r} does not look like one class; mend the row, or use --label-type name if it "
                    "is one, or --label-type multi for several"
                )
            if self.kind == "name":
                return normal_text(text.strip(" \t\0"))
            return text.encode(errors="replace")
        number = cell.replace(",", ".") if self.decimal_comma and isinstance(cell, str) else cell
        if self.kind == "float" and is_number(number) and math.isfinite(float(number)):
            return float(number)
        if self.kind == "int" and (whole := whole_number(number)) is not None:
            return whole
        if isinstance(cell, str) and _REMARK.search(cell):
            return self._one(_REMARK.sub("", cell))
        if isinstance(cell, float) and not math.isfinite(cell):
            raise Rejected(f"the label is {cell}; mend the row")
        other = "float" if is_number(number) else "multi" if all(map(is_number, items(cell))) else "name"
        raise Rejected(
            f"the label {cell!r} is not {'an integer' if self.kind == 'int' else 'a number'} like the others; "
            f"mend the row, or use --label-type {other}"
        )

    def describe(self) -> str:
        if self.hot:
            return f"{len(self.hot)} multi-hot flags"
        word = _WORDS.get(self.kind, self.kind)
        if self.is_list:
            return f"several per row, each {'an' if word == 'integer' else 'a'} {word}"
        return word

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(map(str, self.hot))


def are_flags(rows: Sequence[Sequence[RawCell]]) -> bool:
    seen = {whole_number(cell) for row in rows for cell in row}
    return seen in ({0, 1}, {-1, 1}) and len({len(row) for row in rows}) == 1


def is_common(count: int, total: int) -> bool:
    """Rare odd rows are mistakes, to be rejected one by one; common ones are the layout."""
    return count > max(1 if total > 4 else 0, total // 50)


def label_rule(cells: list[RawCell], header: str, given: str, where: str, delimiter: str | None = None) -> LabelRule:
    """`cells` are the labels of the first rows; `given` is --label-type."""
    present = [cell for cell in cells if not is_blank(cell)]
    commas = delimiter in (";", "\t") and any(isinstance(c, str) and values.is_decimal_comma(c) for c in present)
    if given in KINDS:
        is_list = given == "float" and any(isinstance(cell, list) or len(str(cell).split()) > 1 for cell in present)
        return LabelRule(given, is_list, True, decimal_comma=commas, allows_blank=not present)
    if not present:
        return LabelRule("blank", allows_blank=True)
    if given == "auto" and header in TEXT_HEADERS:
        return LabelRule("text")
    bare = [_REMARK.sub("", cell) if isinstance(cell, str) else cell for cell in present]
    present = bare if sum(map(is_number, bare)) > len(bare) / 2 else present
    lists = [items(cell) for cell in present]
    width = statistics.mode(map(len, lists))
    if given == "multi-hot" or (given == "auto" and width > 2 and are_flags(lists)):
        return LabelRule("int", True, hot=tuple(range(width)))
    if given == "auto" and commas and all(is_number(str(cell).replace(",", ".")) for cell in present):
        if all(whole_number(str(cell).replace(",", ".")) is not None for cell in present):
            return LabelRule("int", decimal_comma=True)
        if all(map(values.is_decimal_comma, present)) or delimiter == ";":
            raise _ambiguous(where, next(filter(values.is_decimal_comma, present)), "float", "multi")
    members = [item for members in lists for item in members]
    is_numeric = sum(all(map(is_number, members)) for members in lists) > len(lists) / 2
    if given == "multi" or _holds_lists(present, header, is_numeric, where):
        has_marks = any(isinstance(cell, str) and len(items(cell, on_spaces=False)) > 1 for cell in present)
        return LabelRule(_number_kind(members) if is_numeric else "name", True, is_numeric or not has_marks)
    is_unique = len(present) >= _ENOUGH_ROWS and len(set(map(str, present))) > 0.9 * len(present)
    if is_numeric:
        padded = next((cell for cell in present if values.has_leading_zero(str(cell))), None)
        if is_unique and padded:
            raise _ambiguous(where, padded, "text", "int")
        return LabelRule(_number_kind(present))
    if is_unique:
        raise _ambiguous(where, present[0], "text", "name", why="nearly every row has a label of its own")
    return LabelRule("name", is_guess=True)


def _number_kind(cells: list[RawCell]) -> str:
    numbers = [cell for cell in cells if is_number(cell)]
    fractions = sum(whole_number(cell) is None for cell in numbers)
    all_have_points = all(isinstance(cell, float) or "." in str(cell) for cell in numbers)
    if fractions > (0 if all_have_points else len(numbers) // 50):
        return "float"
    return "int"


def _holds_lists(cells: list[RawCell], header: str, is_numeric: bool, where: str) -> bool:
    if header in LIST_HEADERS:
        return True
    if sum(isinstance(cell, list) or values.is_bracketed(cell) for cell in cells) > len(cells) / 2:
        return True
    texts = [cell for cell in cells if isinstance(cell, str)]
    if is_numeric:
        return is_common(sum(len(items(text)) > 1 for text in texts), len(cells))
    # "cat|dog" and "cat,dog" are lists; "tench, Tinca tinca" and "golden retriever" are names.
    if is_common(sum(len(items(text.replace(", ", " "), on_spaces=False)) > 1 for text in texts), len(cells)):
        if len(texts) >= _ENOUGH_ROWS and sum(" " in text for text in texts) > len(texts) / 2:
            raise _ambiguous(where, texts[0], "multi", "text")
        return True
    labels = {text: set(items(text)) for text in texts}
    uses = Counter(word for words in labels.values() for word in words)
    phrases = [text for text, words in labels.items() if len(words) > 1]
    recombined = [text for text in phrases if all(uses[word] > 1 for word in labels[text])]
    if recombined and len(recombined) >= len(phrases) / 2:
        if header == "labels":
            return True
        raise _ambiguous(where, recombined[0], "multi", "name", "text", why="its words recur in other labels")
    return False


def _ambiguous(where: str, cell: RawCell, *types: str, why: str = "") -> DataError:
    meanings = {"multi": "several labels", "name": "a class name", "text": "free text"}
    meanings |= {"int": "a class number", "float": "a decimal number"}
    options = ", or ".join(f"--label-type {kind} for {meanings[kind]}" for kind in types)
    return DataError(
        f"{where}: a label such as {cell!r} can be read in several ways{why and f' ({why})'}; use {options}"
    )
