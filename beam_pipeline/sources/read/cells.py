"""Cells to labels, features and splits. A cell that does not fit its rule is a reject."""

import json
import math
import re
import shlex

from beam_pipeline.errors import Rejected
from beam_pipeline.model.features import Value
from beam_pipeline.model.labels import Label
from beam_pipeline.model.sample import SPLIT_NAME, normal_text
from beam_pipeline.sources.description import FeatureRule, LabelRule, SplitColumn
from beam_pipeline.sources.names import SPLIT_LIKE
from beam_pipeline.sources.values import (
    RawCell,
    cell_text,
    has_leading_zero,
    is_blank,
    is_changed_by_float32,
    is_number,
    items,
    plain_number,
    whole_number,
)

MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
NOT_FINITE = re.compile(r"[+-]?(?:inf|infinity|nan)", re.I)
REMARK = re.compile(r"(?<=[0-9])\s+#.*")
_NO_NAME = re.compile(r"\A(?:NA|NaN|nan|N/A|#N/A|NULL|null)\Z|\||[,;]\S|\s#\s")  # absent, a list, or with a remark
_LABEL_WORDS = {"int": "integer", "name": "class name"}


def parse_label(rule: LabelRule, cell: RawCell) -> Label:
    if cell is None and rule.allows_null:
        return None
    if rule.flags:
        flags = [0 if rule.allows_blank and is_blank(flag) else whole_number(flag) for flag in items(cell)]
        if len(flags) != len(rule.flags) or not set(flags) <= {1, 0, -1}:
            raise Rejected(f"expected {len(rule.flags)} multi-hot flags, each 1, 0 or -1")
        return tuple(name for name, flag in zip(rule.flags, flags, strict=True) if flag == 1)
    if rule.several:
        if rule.is_positional and any(map(is_blank, cell)):
            raise Rejected("one of the label's columns is blank, and leaving it out would shift the others")
        members = tuple(_one_label(rule, one) for one in items(cell, on_spaces=rule.on_spaces) if not is_blank(one))
        if rule.is_inferred and rule.type == "int" and len(set(members)) < len(members):
            raise Rejected("a class is repeated; use --label-type float if these are counts, else --label-type multi")
        return members
    if is_blank(cell):
        if rule.allows_blank:
            return None
        if rule.type == "text" and cell is not None:
            return b""
        raise Rejected("the row has no label")
    return _one_label(rule, cell)


def _one_label(rule: LabelRule, cell: RawCell) -> Value:
    if rule.type == "blank":
        raise Rejected(f"the sampled rows have no labels, but this has {cell!r}; say what they are with --label-type")
    if isinstance(cell, list | dict):
        cure = "make the list flat" if rule.several else "for several per row use --label-type multi"
        raise Rejected(f"expected one label, not {cell!r}; {cure}")
    if rule.type == "text":
        return cell if isinstance(cell, bytes) else cell_text(cell).encode(errors="replace")
    if rule.type == "name":
        text = cell_text(cell)
        if rule.is_inferred and _NO_NAME.search(text):
            raise Rejected(
                f"the label {text!r} does not look like one class; mend the row, or use --label-type name if it "
                "is one, or --label-type multi for several"
            )
        return normal_text(text.strip(" \t\0"))
    return _number_label(rule, cell)


def _number_label(rule: LabelRule, cell: RawCell) -> Value:
    number = plain_number(cell, rule.notation)
    if rule.type == "int" and (whole := whole_number(number)) is not None:
        return whole
    if rule.type == "float" and is_number(number) and math.isfinite(value := float(number)):
        if rule.is_inferred and is_changed_by_float32(value):
            raise Rejected(f"a float32 cannot hold the label {cell}; use --label-type text, or float to round it")
        return value
    if isinstance(cell, str) and REMARK.search(cell):
        return _number_label(rule, REMARK.sub("", cell))
    if isinstance(cell, float) and not math.isfinite(cell):
        raise Rejected(f"the label is {cell}; mend the row")
    other = "name"
    if is_number(number):
        other = "float"
    elif all(map(is_number, items(cell))):
        other = "text" if rule.several else "multi"
    raise Rejected(
        f"the label {cell!r} is not {'an integer' if rule.type == 'int' else 'a number'} like the others; "
        f"mend the row, or use --label-type {other}"
    )


def label_in_words(rule: LabelRule) -> str:
    if rule.flags:
        return f"{len(rule.flags)} multi-hot flags"
    word = _LABEL_WORDS.get(rule.type, rule.type)
    if rule.several:
        return f"several per row, each {'an' if word == 'integer' else 'a'} {word}"
    return word


def parse_feature(name: str, rule: FeatureRule, cell: RawCell) -> RawCell:
    if rule.type == "typed":
        for member in cell if isinstance(cell, list) else (cell,):
            if isinstance(member, float):
                _check_float32(name, member)
        return cell
    if is_blank(cell) or (rule.type != "bytes" and isinstance(cell, str) and cell.lower() in MISSING):
        return None
    if rule.several or isinstance(cell, list):
        return [_one_feature(name, rule, item) for item in items(cell)]
    return _one_feature(name, rule, cell)


def _one_feature(name: str, rule: FeatureRule, cell: RawCell) -> RawCell:
    is_inferred = rule.type in ("number", "any")
    is_code = is_inferred and isinstance(cell, str) and has_leading_zero(cell)
    if rule.type == "bytes" or (rule.type == "any" and (is_code or not is_number(cell))):
        return cell if isinstance(cell, str | bytes) else json.dumps(cell)
    value = plain_number(cell, rule.notation)
    is_spelled_whole = isinstance(value, int) or (isinstance(value, str) and value.lstrip("+-").isdecimal())
    if rule.type == "int64" or (is_inferred and is_spelled_whole):
        if not is_code and (whole := whole_number(value)) is not None:
            return whole
    elif is_number(value) or (isinstance(value, str) and NOT_FINITE.fullmatch(value)):
        if is_inferred:
            _check_float32(name, float(value))
        return float(value)
    held = {"int64": "integers", "float": "floats"}.get(rule.type, "numbers")
    raise Rejected(
        f"column {name!r} holds {held}, but here it is {cell!r}; "
        f"mend the row, or store the column as text with --feature {shlex.quote(name)}=bytes"
    )


def _check_float32(name: str, number: float) -> None:
    if is_changed_by_float32(number):
        flag = f"--feature {shlex.quote(name)}"
        raise Rejected(
            f"a float32 cannot hold {number!r}; keep it as text with {flag}=bytes, or round it with {flag}=float"
        )


def parse_split(rule: SplitColumn, cell: RawCell) -> str:
    name = cell_text(cell)
    if rule.names:
        if name not in rule.names:
            raise Rejected(f"--split-column gives no split for {name!r}")
        return rule.names[name]
    if name.lower() in SPLIT_LIKE:
        return name.lower()
    if not SPLIT_NAME.fullmatch(name):
        raise Rejected(f"{name!r} cannot name a split; use letters, digits and underscores only")
    if not rule.takes_any_name:
        raise Rejected(f"{name!r} is no usual split; name the column with --split-column or --label-column")
    return name
