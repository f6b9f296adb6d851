"""Text, numbers and lists as messages and pages show them."""

import re
from collections.abc import Iterable, Mapping, Sequence

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """On one line, and with nothing that a terminal would obey."""
    return _CONTROLS.sub(lambda found: ascii(found.group())[1:-1], str(text))


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    if noun.endswith("s"):
        return f"{count:,} {noun}es"
    return f"{count:,} {noun}s"


def byte_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def shape_text(sides: Iterable[int | None]) -> str:
    """28x28x1, with ? for a side that varies."""
    return "x".join(str(side or "?") for side in sides)


def first_few(items: Sequence[object], most: int) -> str:
    shown = ", ".join(map(str, items[:most]))
    if len(items) > most:
        return shown + ", ..."
    return shown


def gist_of(reason: str) -> str:
    """Reasons that differ only in their names and numbers are one kind."""
    gist, *_ = re.split("[:;] ", reason)
    return re.sub(r"\B'.*?'\B|\b[0-9][0-9,.x]*", "…", gist)[:120]


def change_word(change: str) -> str:
    """For a key of `changes` in the JSON."""
    return "changed split" if change == "moved" else change


def changes_text(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {change_word(change)}" for change, count in counts.items())


def setting_text(value: object) -> str:
    """A recorded setting, as its flag would spell it."""
    match value:
        case bool():
            return "on" if value else "off"
        case dict() if value:
            return ",".join(f"{name}={setting_text(member)}" for name, member in value.items())
        case list():
            return ",".join(map(setting_text, value))
        case float():
            return f"{value:g}"
        case None | {}:
            return "none"
    return str(value)
