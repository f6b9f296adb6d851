"""Decide once per source what its labels are, then hold every row to that."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.features import Value
from beam_pipeline.model.labels import Label
from beam_pipeline.model.sample import normal_text
from beam_pipeline.sources import values
from beam_pipeline.sources.notation import Notation, find_grouping, is_decimal_comma
from beam_pipeline.sources.values import RawCell, cell_text, is_blank, is_number, items, whole_number

KINDS = ("int", "name", "text", "float")
TEXT_HEADERS = ("text", "transcription", "transcript", "caption", "words", "word", "sentence")
LIST_HEADERS = ("tags", "genres", "categories", "attribute_ids")
_WORDS = {"int": "integer", "name": "class name", "text": "text", "float": "float"}
_NO_NAME = re.compile(r"\A(?:NA|NaN|nan|N/A|#N/A|NULL|null)\Z|\||[,;]\S|\s#\s")  # absent, a list, or with a remark
is_numbered = re.compile(r"[+-]?[0-9]+").fullmatch
_REMARK = re.compile(r"(?<=[0-9])\s+#.*")


@dataclass(frozen=True)
class LabelRule:
    kind: str  # int, name, text, float, or blank for a column with nothing in it
    is_list: bool = False
    on_spaces: bool = False  # whether a space parts the labels of a list
    hot: tuple[int | str, ...] = ()  # for multi-hot flags: the class of each
    notation: Notation = Notation()
    allows_blank: bool = False  # as no label or, among flags, as 0
    is_positional: bool = False  # a list with a member for each column
    is_guess: bool = False  # names that nobody has declared, so a cell that looks like none is a reject
    doubt: str = ""  # another possible reading, and its flag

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
            if self.kind == "text" and cell is not None:
                return b""
            raise Rejected("the row has no label")
        return self._one(cell)

    def _one(self, cell: RawCell) -> Value:
        if self.kind == "blank":
            raise Rejected(
                f"the sampled rows have no labels, but this has {cell!r}; say what they are with --label-type"
            )
        if isinstance(cell, list | dict):
            cure = "make the list flat" if self.is_list else "for several per row use --label-type multi"
            raise Rejected(f"expected one label, not {cell!r}; {cure}")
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
        number = self.notation.plain(cell) if isinstance(cell, str) else cell
        if self.kind == "float" and is_number(number) and math.isfinite(float(number)):
            return float(number)
        if self.kind == "int" and (whole := whole_number(number)) is not None:
            return whole
        if isinstance(cell, str) and _REMARK.search(cell):
            return self._one(_REMARK.sub("", cell))
        if isinstance(cell, float) and not math.isfinite(cell):
            raise Rejected(f"the label is {cell}; mend the row")
        other = "name"
        if is_number(number):
            other = "float"
        elif all(map(is_number, items(cell))):
            other = "text" if self.is_list else "multi"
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


@dataclass(frozen=True)
class LabelColumn:
    cells: list[RawCell]  # of the sampled rows
    where: str  # for messages
    header: str = ""
    delimiter: str | None = None
    decimal_mark: str = ""
    had_single_names: bool = False  # in the dataset's last version

    @property
    def present(self) -> list[RawCell]:
        return [cell for cell in self.cells if not is_blank(cell)]


def label_rule(column: LabelColumn, given: str) -> LabelRule:
    """`given` is --label-type."""
    present = column.present
    texts = [cell for cell in present if isinstance(cell, str)]
    notation = Notation(decimal_comma=column.delimiter in (";", "\t") and any(map(is_decimal_comma, texts)))
    grouping = find_grouping(texts, column.decimal_mark, column.delimiter)
    if given in KINDS:
        is_unreadable = any(whole_number(notation.plain(text)) is None for text in texts)
        if grouping and (grouping.is_certain or (given == "int" and is_unreadable)):
            return LabelRule(given, notation=grouping.notation)
        is_list = given == "float" and any(isinstance(cell, list) or len(str(cell).split()) > 1 for cell in present)
        return LabelRule(given, is_list, True, notation=notation, allows_blank=not present)
    if not present:
        return LabelRule("blank", allows_blank=True)
    if given != "auto" or column.header in LIST_HEADERS:
        return _by_content(column, given)
    if column.header in TEXT_HEADERS:
        return LabelRule("text")
    if grouping and grouping.is_certain:
        return LabelRule(_number_kind(list(map(grouping.notation.plain, texts))), notation=grouping.notation)
    rule = _with_decimal_commas(column, notation) or _by_content(column, given)
    if grouping:
        doubt = f"the label {grouping.example} is not read as having a thousands separator; use --label-type int if so"
        return replace(rule, doubt=doubt)
    return rule


def _with_decimal_commas(column: LabelColumn, notation: Notation) -> LabelRule | None:
    texts = list(map(str, column.present))
    numbers = list(map(notation.plain, texts))
    if not notation.decimal_comma or not all(map(is_number, numbers)):
        return None
    if all(whole_number(number) is not None for number in numbers):
        return LabelRule("int", notation=notation)
    if all(map(is_decimal_comma, texts)) or column.delimiter == ";":
        as_thousands = ["int"] if find_grouping(texts, "", column.delimiter) else []
        raise _ambiguous(column.where, min(filter(is_decimal_comma, texts)), "float", *as_thousands, "multi")
    return None


def _by_content(column: LabelColumn, given: str) -> LabelRule:
    present = column.present
    bare = [_REMARK.sub("", cell) if isinstance(cell, str) else cell for cell in present]
    if sum(map(is_number, bare)) > len(bare) / 2:
        present = bare
    lists = [items(cell) for cell in present]
    width = max(statistics.multimode(map(len, lists)))
    if given == "multi-hot" or (given == "auto" and width > 2 and are_flags(lists)):
        return LabelRule("int", True, hot=tuple(range(width)))
    texts = [cell for cell in present if isinstance(cell, str)]
    are_bracketed = sum(isinstance(cell, list) or values.is_bracketed(cell) for cell in present) > len(present) / 2
    are_lists = given == "multi" or column.header in LIST_HEADERS or are_bracketed
    if sum(all(map(is_number, members)) for members in lists) > len(lists) / 2:
        if are_lists or is_common(sum(len(items(text)) > 1 for text in texts), len(present)):
            return LabelRule(_number_kind([item for members in lists for item in members]), True, True)
        return LabelRule(_number_kind(present), doubt=zeros_doubt(texts, "text"))
    # "cat|dog" and "cat,dog" are lists; "tench, Tinca tinca" and "golden retriever" are names.
    marked = [text for text in texts if len(items(text.replace(", ", " "), on_spaces=False)) > 1]
    several = LabelRule("name", True, on_spaces=all(len(items(text, on_spaces=False)) < 2 for text in texts))
    if are_lists:
        return several
    if not is_common(len(marked), len(present)):
        return _names_or_words(column, set(texts) - set(marked), several)
    if sum(" " in text for text in texts) > len(texts) / 2:
        return replace(several, doubt=f"{min(marked)[:80]!r} is read as several labels; for text use --label-type text")
    return several


def _names_or_words(column: LabelColumn, texts: set[str], several: LabelRule) -> LabelRule:
    """`red apple` may be one class or two. Words that recur in other labels raise the doubt."""
    labels = {text: set(items(text)) for text in texts}
    uses = Counter(word for words in labels.values() for word in words)
    phrases = [text for text, words in labels.items() if len(words) > 1]
    recombined = sorted(text for text in phrases if all(uses[word] > 1 for word in labels[text]))
    if not recombined or len(recombined) < len(phrases) / 2:
        return LabelRule("name", is_guess=True)
    of_whole_labels = [text for text in recombined if labels[text] <= labels.keys()]
    first_phrase = recombined[0]
    example = f"a label such as {first_phrase[:80]!r} is read as"
    if column.header == "labels" and not column.had_single_names:
        if of_whole_labels:
            return several
        return replace(several, doubt=f"{example} several; use --label-type name if it is one class")
    if of_whole_labels and not column.had_single_names:
        raise _ambiguous(column.where, of_whole_labels[0], "multi", "name", "text", why="each word is also a label")
    return LabelRule("name", is_guess=True, doubt=f"{example} one class; use --label-type multi if each word is one")


def zeros_doubt(texts: Sequence[str], cure: str) -> str:
    if padded := min(filter(values.has_leading_zero, texts), default=""):
        return (
            f"labels such as {padded[:80]} are read as integers, so their leading zeros are dropped. Use --label-type "
            f"{cure} to keep them, or --label-type int if that is right"
        )
    return ""


def folder_rule(folders: list[str], given: str) -> LabelRule:
    """Folders named by numbers give those numbers."""
    if given in KINDS:
        return LabelRule(given)
    if all(map(is_numbered, folders)):
        return LabelRule("int", doubt=zeros_doubt(folders, "name") if given == "auto" else "")
    return LabelRule("name")


def _number_kind(cells: list[RawCell]) -> str:
    numbers = [cell for cell in cells if is_number(cell)]
    fractions = sum(whole_number(cell) is None for cell in numbers)
    all_have_points = all(isinstance(cell, float) or "." in str(cell) for cell in numbers)
    if fractions > (0 if all_have_points else len(numbers) // 50):
        return "float"
    return "int"


def _ambiguous(where: str, cell: RawCell, *types: str, why: str = "") -> DataError:
    meanings = {"multi": "several labels", "name": "a class name", "text": "free text"}
    meanings |= {"int": "an integer", "float": "a decimal number"}
    options = ", or ".join(f"--label-type {kind} for {meanings[kind]}" for kind in types)
    return DataError(
        f"{where}: a label such as {str(cell)[:80]!r} can be read in several ways{why and f' ({why})'}; use {options}"
    )
