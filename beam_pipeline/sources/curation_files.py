"""The tables of --class-map and --corrections. People edit them in spreadsheets, so they are read as any list is."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.curation import Correction, Corrections
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.sample import SPLIT_NAME, normal_text
from beam_pipeline.sources.detect.question import Ambiguous, Argument, Context
from beam_pipeline.sources.detect.syntax import open_list
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read.rows import list_rows, titles_of
from beam_pipeline.sources.values import cell_text
from beam_pipeline.storage.changes import look_at, unchanged

_COLUMNS = ("key", "label", "split", "drop")
_REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks", "reason")
_MOST_COLUMNS = 16
_YES, _NO = ("yes", "y", "true", "1", "x", "drop"), ("", "no", "n", "false", "0")


class _Row(NamedTuple):
    line: int
    cells: list[str]


def _table(flag: str, path: str, has_header: bool, encoding: str | None) -> tuple[list[str], list[_Row]]:
    """Its titles, and its rows."""
    name = storage.shortened(path)
    if not storage.exists(path):
        raise UsageError(f"{flag} {name} does not exist (looked for {path})")
    options = ReadOptions(image=False, header=has_header, list_encoding=encoding)
    with unchanged([look_at(path)]):
        try:
            table = open_list(Argument(name, path, None, options, Context()))
            syntax, _ = table.settle(table.guesses()[0], None)
        except Ambiguous as question:
            raise DataError(f"{question}. Keep only one sheet, or save it as CSV in UTF-8") from None
        if not syntax.has_header and syntax.delimiter.strip(" "):  # most rows may end in empty cells
            syntax = replace(syntax, columns=titles_of([""] * max(len(syntax.columns), _MOST_COLUMNS)))
        rows = [row for row in list_rows(path, syntax) if not row.is_comment]
    if broken := next((row for row in rows if row.problem), None):
        raise DataError(f"{name}:{broken.line}: {broken.problem}")
    titles = [title.strip().casefold() for title in syntax.columns]
    return titles, [_Row(row.line, [normal_text(cell_text(cell).strip()) for cell in row.cells]) for row in rows]


def read_class_map(path: str, encoding: str | None = None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for line, (old, *rest) in _class_map_rows(path, encoding):
        new, where = "".join(rest[:1]), f"{storage.shortened(path)}:{line}"
        if not old or not rest or any(rest[1:]):
            raise DataError(f"{where}: a row is an old class and a new one, as in cat,animal; cat, leaves it out")
        if pairs.setdefault(old, new) != new:
            raise DataError(f"{where}: {old!r} becomes both {pairs[old]!r} and {new!r}; keep one")
    return pairs


def _class_map_rows(path: str, encoding: str | None) -> list[_Row]:
    """The header is optional. With one, the columns may be in any order and among others."""
    _, rows = _table("--class-map", path, False, encoding)
    if not any({"old", "new"} <= set(map(str.casefold, cells)) for _, cells in rows):
        return rows
    titles, below = _table("--class-map", path, True, encoding) if len(rows) > 1 else (["old", "new"], [])
    if not {"old", "new"} <= set(titles):  # they are two classes
        return rows
    return [_Row(line, [cells[titles.index("old")], cells[titles.index("new")]]) for line, cells in below]


def read_corrections(path: str, encoding: str | None = None) -> Corrections:
    name, by_key = storage.shortened(path), dict[str, Correction]()
    for key, new in _corrections(path, encoding):
        old = by_key.get(key, new)
        if any(one and other and one != other for one, other in ((old.label, new.label), (old.split, new.split))):
            raise DataError(f"{name}:{new.line}: line {old.line} gives {key!r} another label or split; keep one")
        dropped = old.dropped_from | new.dropped_from
        by_key[key] = Correction(old.line, old.label or new.label, old.split or new.split, dropped)
    content = sorted((key, one.label, one.split, sorted(one.dropped_from)) for key, one in by_key.items())
    return Corrections(name, by_key, fingerprint(content)[:12])


def _corrections(path: str, encoding: str | None) -> Iterator[tuple[str, Correction]]:
    name = storage.shortened(path)
    try:
        titles, rows = _table("--corrections", path, True, encoding)
    except DataError:  # a list must have rows, but there may be nothing to correct yet
        _, rows = _table("--corrections", path, False, encoding)
        if len(rows) == 1 and rows[0].cells[0].casefold() in _COLUMNS:
            return
        raise
    known = [title for title in titles if title in _COLUMNS]
    if "key" not in known or len(set(known)) < max(2, len(known)) or set(titles) - {*_COLUMNS, *_REMARKS}:
        raise DataError(f"{name} needs the header key,label,split,drop, or a part of it; it has {', '.join(titles)}")
    for line, cells in rows:
        key, label, split, drop = (dict(zip(titles, cells, strict=True)).get(title, "") for title in _COLUMNS)
        if not key:
            raise DataError(f"{name}:{line}: the row has no key")
        if split and not SPLIT_NAME.fullmatch(split):
            raise DataError(f"{name}:{line}: {split!r} cannot name a split; use letters, digits and underscores only")
        if drop.casefold() not in _YES + _NO:
            raise DataError(f"{name}:{line}: drop is {drop!r}; write yes, or leave it empty")
        is_dropped = drop.casefold() in _YES
        correction = Correction(line, dropped_from=frozenset([split])) if is_dropped else Correction(line, label, split)
        yield key.replace("\\", "/"), correction
