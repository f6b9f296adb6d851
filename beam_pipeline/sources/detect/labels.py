"""Tell classes, a number, several numbers, several classes and text apart."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from beam_pipeline.sources.description import PLAIN_NUMBERS, LabelKind, LabelRule, Notation
from beam_pipeline.sources.detect.notation import decimal_answers, marked_example, notations
from beam_pipeline.sources.detect.question import Ambiguous, Answer
from beam_pipeline.sources.detect.sampling import SAMPLE_ROWS
from beam_pipeline.sources.names import LIST_HEADERS, TEXT_HEADERS
from beam_pipeline.sources.read.cells import MISSING, REMARK
from beam_pipeline.sources.values import (
    RawCell,
    cell_text,
    has_leading_zero,
    is_blank,
    is_bracketed,
    is_changed_by_float32,
    is_number,
    items,
    plain_number,
    whole_number,
)

KINDS: dict[str, LabelKind] = {"int": "int", "name": "name", "text": "text", "float": "float"}
MEANINGS = {
    "int": "a class's number",
    "name": "one class's name",
    "text": "free text",
    "float": "a number, or a vector of numbers",
    "multi": "several classes",
    "multi-hot": "a flag for each class",
}
_PLURAL_HEADERS = (*LIST_HEADERS, "labels", "classes")
_MANY_NAMES = 10  # a trial with fewer often has one image of each class
_is_integer = re.compile(r"[+-]?[0-9]+").fullmatch


@dataclass(frozen=True)
class LabelColumn:
    cells: list[RawCell]  # of the sampled rows
    where: str  # for messages
    header: str = ""
    delimiter: str | None = None
    decimal_mark: str = ""
    is_decimal_given: bool = False
    holds_classes: bool = False  # as --classes or the images' folders show

    def ambiguous(self, cell: RawCell, why: str, *types: str, first: Sequence[Answer] = ()) -> Ambiguous:
        answers = [Answer(f"each label is {MEANINGS[kind]}", {"label_type": kind}) for kind in types]
        problem = f"{self.where}: a label such as {cell_text(cell)[:80]!r} can be read in several ways{why and ', as '}"
        return Ambiguous(problem + why, [*first, *answers])


def are_flags(rows: Sequence[Sequence[RawCell]]) -> bool:
    seen = {whole_number(cell) for row in rows for cell in row}
    return seen in ({0, 1}, {-1, 1}) and len({len(row) for row in rows}) == 1


def is_common(count: int, total: int) -> bool:
    """Rare odd rows are mistakes, to be rejected one by one; common ones are the layout."""
    return count > max(1 if total > 4 else 0, total // 50)


def folder_rule(folders: Sequence[str], given: str) -> LabelRule:
    """Folders named by numbers give those numbers."""
    return LabelRule(KINDS.get(given) or ("int" if all(map(_is_integer, folders)) else "name"))


def label_rule(column: LabelColumn, given: str) -> LabelRule:
    """`given` is --label-type."""
    cells = [cell for cell in column.cells if not is_blank(cell)]
    if not cells:
        return LabelRule(KINDS.get(given, "blank"), allows_blank=True)
    if given in ("name", "text") or (given == "auto" and column.header in TEXT_HEADERS):
        return LabelRule(KINDS.get(given, "text"))
    cells = [REMARK.sub("", cell) if isinstance(cell, str) else cell for cell in cells]
    lists = [items(cell) for cell in cells]
    if given == "multi-hot":
        return _flags_rule(lists)
    is_listed = sum(isinstance(cell, list) or is_bracketed(cell) for cell in cells) * 2 > len(cells)
    is_declared = given == "multi" or (given == "auto" and column.header in LIST_HEADERS)
    notation = PLAIN_NUMBERS if is_listed or is_declared else _notation(column, cells, given)
    numbers = [plain_number(cell, notation) for cell in cells]
    has_lists = is_listed or any(not is_number(number) and len(items(number)) > 1 for number in numbers)
    if given in KINDS:
        is_vector = given == "float" and has_lists
        return LabelRule(KINDS[given], several=is_vector, on_spaces=is_vector, notation=notation)
    several = LabelRule("name", several=True, on_spaces=not any(_has_list_mark(cell) for cell in cells))
    if notation == PLAIN_NUMBERS and sum(all(map(is_number, members)) for members in lists) * 2 <= len(lists):
        return several if is_listed or is_declared else _names_rule(column, list(map(cell_text, cells)), several)
    if is_declared:
        return LabelRule(_number_kind([item for members in lists for item in members]), several=True, on_spaces=True)
    if is_listed or is_common(sum(len(items(number)) > 1 for number in numbers), len(cells)):
        return _number_lists_rule(column, lists)
    return _number_rule(column, numbers, notation)


def _has_list_mark(cell: RawCell) -> bool:
    return isinstance(cell, str) and len(items(cell, on_spaces=False)) > 1


def _flags_rule(lists: list[list[RawCell]]) -> LabelRule:
    return LabelRule("int", several=True, flags=tuple(range(max(statistics.multimode(map(len, lists))))))


def _notation(column: LabelColumn, cells: list[RawCell], given: str) -> Notation:
    texts = [cell for cell in cells if isinstance(cell, str) and cell.lower() not in MISSING]
    possible = [
        notation
        for notation in notations(texts, column.delimiter, column.decimal_mark)
        if all(is_number(plain_number(text, notation)) for text in texts if "," in text)
        and any(is_number(plain_number(text, notation)) for text in texts)
    ]
    whole = [one for one in possible if all(whole_number(plain_number(text, one)) is not None for text in texts)]
    if given == "int":
        possible = whole or possible
    if possible in ([], [PLAIN_NUMBERS]):
        return PLAIN_NUMBERS
    may_be_lists = any(re.fullmatch(r"[0-9]+,[1-9][0-9]*", text) for text in texts)
    if len(possible) == 1 and (given in KINDS or column.is_decimal_given or not may_be_lists):
        return possible[0]
    example = marked_example(texts)
    types = ["multi"] if may_be_lists else []
    raise column.ambiguous(example, "", *types, first=decimal_answers(example, possible))


def _number_kind(cells: list[RawCell]) -> LabelKind:
    numbers = [cell for cell in cells if is_number(cell)]
    fractions = sum(whole_number(cell) is None for cell in numbers)
    all_have_points = all(isinstance(cell, float) or "." in str(cell) for cell in numbers)
    return "float" if fractions > (0 if all_have_points else len(numbers) // 50) else "int"


def _number_rule(column: LabelColumn, cells: list[RawCell], notation: Notation) -> LabelRule:
    words = [cell_text(cell) for cell in cells if not is_number(cell)]
    words = [word for word in words if word.lower() not in (*MISSING, "nan")]
    if is_common(len(words), len(cells)):
        raise column.ambiguous(min(words), "the others are numbers", "name", "text")
    if padded := [cell for cell in cells if isinstance(cell, str) and has_leading_zero(cell)]:
        raise column.ambiguous(min(padded), "a number has no leading zeros", "int", "name", "text")
    if _number_kind(cells) == "int":
        return LabelRule("int", notation=notation)
    numbers = list(filter(is_number, cells))
    if sum(bool(_is_integer(str(cell))) for cell in cells) * 4 > len(cells) * 3:
        fraction = next(cell for cell in numbers if whole_number(cell) is None)
        raise column.ambiguous(fraction, "most of the others are integers", "float", "int")
    if exact := [cell for cell in numbers if is_changed_by_float32(float(cell))]:
        raise column.ambiguous(exact[0], "a float32 would round it", "text", "float")
    return LabelRule("float", notation=notation, is_inferred=True)


def _number_lists_rule(column: LabelColumn, lists: list[list[RawCell]]) -> LabelRule:
    """Several numbers in each row are flags, class ids, or a vector. Counts and boxes must not pass for class ids."""
    widths, longest = {len(members) for members in lists if members}, max(lists, key=len)
    example = " ".join(map(cell_text, longest))
    if are_flags(lists) and min(widths) > 2:
        return _flags_rule(lists)
    if _number_kind([item for members in lists for item in members]) == "float":
        if len(widths) > 1:
            raise column.ambiguous(example, "the rows differ in length", "float", "text")
        return LabelRule("float", several=True, on_spaces=True, is_inferred=True)
    repeats = any(len(set(map(str, members))) < len(members) for members in lists)
    may_be_boxes = any(all(width % size == 0 for width in widths) for size in (4, 5))
    if widths and widths != {1} and (repeats or may_be_boxes or len(widths) == 1):
        flags = ["multi-hot"] if are_flags(lists) else []
        likeliest_first = ("float", "multi") if repeats else ("multi", "float")
        raise column.ambiguous(example, "", *flags, *likeliest_first, "text")
    return LabelRule("int", several=True, on_spaces=True, is_inferred=True)


def _names_rule(column: LabelColumn, cells: list[str], several: LabelRule) -> LabelRule:
    texts, is_plural = set(cells), column.header in _PLURAL_HEADERS
    if marked := sorted(text for text in texts if _has_list_mark(text.replace(", ", " "))):
        if is_plural:
            return several
        raise column.ambiguous(marked[0], "", "multi", "name", "text")
    if boxes := sorted(text for text in texts if sum(map(is_number, text.split())) >= 4):
        raise column.ambiguous(boxes[0], "its numbers may be a box", "text", "name")
    members = {text: set(items(text, on_spaces=several.on_spaces)) for text in texts}
    uses = Counter(member for some in members.values() for member in some)
    phrases = sorted(text for text in texts if len(members[text]) > 1)
    of_whole_labels = [text for text in phrases if members[text] <= texts]
    if of_whole_labels and is_plural:
        return several
    recombined = [text for text in phrases if all(uses[member] > 1 for member in members[text])]
    if of_whole_labels or (recombined and len(recombined) * 2 >= len(phrases)):
        example = (of_whole_labels or recombined)[0]
        raise column.ambiguous(example, "its parts recur in other labels", "multi", "name", "text")
    check_not_free_text(column, cells)
    return LabelRule("name", is_inferred=True)


def check_not_free_text(column: LabelColumn, cells: list[str]) -> None:
    texts = set(cells)
    # In a sample of a long list, most of a thousand classes appear only once.
    mostly_differ = len(texts) > len(cells) * (0.9 if len(cells) >= SAMPLE_ROWS * 0.9 else 0.5)
    has_sentences = any(len(text.split()) > 3 for text in texts)
    if mostly_differ and (len(texts) >= _MANY_NAMES or has_sentences) and not column.holds_classes:
        raise column.ambiguous(min(texts), f"{len(cells):,} rows have {len(texts):,} different labels", "text", "name")
