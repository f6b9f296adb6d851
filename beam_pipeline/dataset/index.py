"""The two index files beside each shard: offsets for readers, and the entries that a rebuild needs."""

import gzip
import json
import zlib
from typing import Any

import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset.documents import from_json
from beam_pipeline.errors import DataError
from beam_pipeline.model.entry import Entry


class _Table(msgspec.Struct):
    columns: list[str]
    rows: list[list[Any]]


def offsets_bytes(entries: list[Entry]) -> bytes:
    return "".join([f"{entry.offset} {entry.length}\n" for entry in entries if not entry.is_reject]).encode()


def entries_bytes(entries: list[Entry]) -> bytes:
    columns, rows = Entry.__struct_fields__, list(map(msgspec.structs.astuple, entries))
    if any(entry.marks for entry in entries):
        table = {"columns": columns, "rows": msgspec.to_builtins(rows)}
    else:  # shardwright 1.0 takes the last column for the reason
        table = {"columns": columns[:-1], "rows": [row[:-1] for row in rows]}
    return gzip.compress(json.dumps(table, separators=(",", ":"), check_circular=False).encode(), 1, mtime=0)


def _damaged(path: str, error: Exception) -> DataError:
    problem = "missing" if isinstance(error, FileNotFoundError) else f"damaged ({error})"
    return DataError(f"{path} is {problem}; running the build again replaces it")


def read_all_entries(path: str) -> list[Entry]:
    """Those of rejected images too."""
    try:
        table = from_json(gzip.decompress(storage.at(path).read(path)), _Table)
        return [msgspec.convert(dict(zip(table.columns, row, strict=True)), Entry) for row in table.rows]
    except (FileNotFoundError, EOFError, gzip.BadGzipFile, zlib.error, ValueError) as error:
        raise _damaged(path, error) from None


def read_entries(path: str) -> list[Entry]:
    """The entries of a shard's records, in order."""
    return [entry for entry in read_all_entries(path) if not entry.is_reject]


def read_offsets(path: str) -> list[tuple[int, int]]:
    """Each record's offset and length."""
    try:
        numbers = iter(map(int, storage.at(path).read(path).split()))
        return list(zip(numbers, numbers, strict=True))
    except (FileNotFoundError, ValueError) as error:
        raise _damaged(path, error) from None
