"""Text in the lists that shardwright writes, made safe for spreadsheets and terminals.

A column that needs it is percent-encoded, and its header says so. Other people's lists have no such header, so nothing
in them is ever decoded.
"""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

ENCODED = " (percent-encoded)"  # ends the name of such a column
NAMES_MARK = "# names" + ENCODED  # the first line of such a class list
IGNORE_LINE = "__ignore__"  # LabelMe's lists start with it, and number the next name 0
JSON_START = re.compile(r"""[\[{]\s*(["'{]|\[.|[0-9]+\s*[:,])""")

_HEADER_OR_CLASS = ("label", "name", "category", "species", "breed", "diagnosis")
_TABLE_ROWS = r'"?[0-9]+"?\s*[,;:\t]\s*\W?[^\W\d].*', r".*[^\W\d].*[,;:\t]\s*[0-9]+,?"  # `0,cat` and `cat,0`
_NAMES_HEADER = re.compile(r"(\W*(id|index|class(es)?|labels?|names?|categor(y|ies))[\W_]*)+", re.I)
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")
# The start of a formula, which in some locales may also follow a semicolon; control codes; spaces at either end.
_UNSAFE = r"""(?:^|(?<=;))[\s"]*[=+\-@]|[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff]|^\s|\s\Z"""


def _is_unsafe(text: str) -> bool:
    return bool(re.search(_UNSAFE, text)) and not _NUMBER.fullmatch(text)


def _encoded(text: str) -> str:
    return re.sub(f"%|{_UNSAFE}", lambda found: "".join(f"%{byte:02X}" for byte in found.group().encode()), text)


def decoded(text: str) -> str:
    return unquote(text)


def list_text(columns: Sequence[str], rows: Sequence[Mapping[str, object]], line_end: str) -> str:
    risky = {column for column in columns if any(_is_unsafe(_cell(row[column])) for row in rows)}
    text = io.StringIO()
    table = csv.writer(text, lineterminator=line_end)
    table.writerow(column + ENCODED if column in risky else column for column in columns)
    for row in rows:
        table.writerow(_encoded(_cell(row[column])) if column in risky else row[column] for column in columns)
    return text.getvalue()


def _cell(value: object) -> str:
    return "" if value is None else str(value)


def is_header_or_comment(line: str, is_first: bool) -> bool:
    """In a class list."""
    return bool(re.match(r"#.|// ", line) or (is_first and _NAMES_HEADER.fullmatch(line)))


def may_be_header(lines: Sequence[str]) -> bool:
    """Of a class list's first line. pandas calls a column without a name 0."""
    if len(lines) > 1 and lines[0] == "0":
        return lines[1] == "0" or not any(line[:1].isdecimal() for line in lines[1:])
    return bool(lines) and lines[0].lower() in _HEADER_OR_CLASS


def looks_like_table(lines: Sequence[str]) -> bool:
    """Half of the lines or more have a name and a number. The others may be titles, a header or brackets."""
    rows = max(sum(bool(re.fullmatch(form, line)) for line in lines) for form in _TABLE_ROWS)
    return rows > 1 and rows * 2 >= len(lines)


def _could_be_misread(names: Sequence[str]) -> bool:
    below_a_header = names[1:] if len(names) > 2 else names
    if all(re.match(r"[0-9]+[\s,;:]", name) for name in below_a_header):
        return True
    if may_be_header(names) or looks_like_table(names) or JSON_START.match("".join(names[:2])) or IGNORE_LINE in names:
        return True
    return any(_is_unsafe(name) or is_header_or_comment(name, is_first=not place) for place, name in enumerate(names))


def names_text(names: Sequence[str]) -> str:
    """The mark says that every line below it is a name, whatever it looks like."""
    if _could_be_misread(names):
        names = [NAMES_MARK, *map(_encoded, names)]
    return "".join(f"{name}\n" for name in names)
