"""The two index files beside each shard: offsets for readers, and the entries that a rebuild needs."""

import gzip
import json
import zlib
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import astuple

from beam_pipeline import storage
from beam_pipeline.dataset.documents import from_json
from beam_pipeline.dataset.migration import migrated_entries
from beam_pipeline.errors import DataError
from beam_pipeline.model.entry import Entry

_COLUMNS = Entry.__struct_encode_fields__


class _Table(msgspec.Struct):
    columns: list[str]
    rows: list[list[Any]]


class _OwnTable(msgspec.Struct):
    """With the columns in the order that this release writes."""

    columns: tuple[str, ...]
    rows: list[Entry]


class _NamedEntry(Entry, array_like=False):
    pass


def offsets_bytes(entries: list[Entry]) -> bytes:
    return "".join([f"{entry.offset} {entry.length}\n" for entry in entries]).encode()


def entries_bytes(entries: list[Entry]) -> bytes:
    table = _OwnTable(_COLUMNS, entries)
    try:
        text = msgspec.json.encode(table)
    except UnicodeEncodeError:  # a folder's name has stray bytes, which only Python's own JSON can escape
        text = json.dumps(msgspec.to_builtins(table), separators=(",", ":")).encode()
    return gzip.compress(text, 1, mtime=0)


def _damaged(path: str, error: Exception) -> DataError:
    problem = "missing" if isinstance(error, FileNotFoundError) else f"damaged ({error})"
    return DataError(f"{path} is {problem}; running the build again replaces it")


def read_entries(path: str) -> list[Entry]:
    """The entries of a shard's records, in order."""
    try:
        return migrated_entries(_entries_of(gzip.decompress(storage.at(path).read(path))))
    except (FileNotFoundError, EOFError, gzip.BadGzipFile, zlib.error, ValueError) as error:
        raise _damaged(path, error) from None


def _entries_of(text: bytes) -> list[Entry]:
    """By position where that is safe. Reading by name is slower, but takes any columns and names a damaged one."""
    with suppress(ValueError, RecursionError):
        own = msgspec.json.decode(text, type=_OwnTable)
        if own.columns == _COLUMNS[: len(own.columns)]:
            return own.rows
    table = from_json(text, _Table)
    named = (msgspec.convert(dict(zip(table.columns, row, strict=True)), _NamedEntry) for row in table.rows)
    return [Entry(*astuple(entry)) for entry in named]


def read_offsets(path: str) -> list[tuple[int, int]]:
    """Each record's offset and length."""
    try:
        numbers = iter(map(int, storage.at(path).read(path).split()))
        return list(zip(numbers, numbers, strict=True))
    except (FileNotFoundError, ValueError) as error:
        raise _damaged(path, error) from None
