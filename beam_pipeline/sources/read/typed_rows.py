"""JSON and Parquet: lists whose rows come with names and types."""

import io
import itertools
import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, NamedTuple

import ijson
import numpy as np

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.inputs.streams import first_bytes, open_binary
from beam_pipeline.sources.description import ListFormat
from beam_pipeline.sources.read.dialect import is_comment
from beam_pipeline.sources.read.source import WHOLE, Part
from beam_pipeline.sources.read.text import UNDECODABLE, Line, numbered_lines, text_encoding, undecodable
from beam_pipeline.sources.values import MAX_NESTING, RawCell
from beam_pipeline.storage import changes

_TOO_DEEP = f"the row nests brackets over {MAX_NESTING} deep; a feature is a flat list"
_MAX_DEPTH = 2 * MAX_NESTING  # of a whole document, since ijson's memory grows with its square
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NO_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


class RowObject(NamedTuple):
    line: int
    fields: dict[str, RawCell]
    problem: str | None = None  # why the line has no fields


def row_objects(path: str, list_format: ListFormat, encoding: str, part: Part = WHOLE) -> Iterator[RowObject]:
    """In a JSON document, a row's line is its place, counted from 1."""
    if list_format == "parquet":
        return _parquet_objects(path, part)
    if list_format == "json-lines":
        return json_objects(numbered_lines(path, encoding, part), encoding)
    rows: Iterator[object]
    if list_format == "json-array":
        rows = json_items(path, "item", encoding)
    else:
        pairs = json_items(path, "", encoding, ijson.kvitems)
        rows = ({"path": key} | (value if isinstance(value, dict) else {"label": value}) for key, value in pairs)
    return itertools.starmap(_row_object, enumerate(rows, 1))


class _JsonStream:
    """What ijson can take: UTF-8 without a byte order mark or padding, and of a bounded depth."""

    def __init__(self, text: io.TextIOWrapper, path: str) -> None:
        self._text, self._path, self._depth = text, path, 0
        self._open = b""  # the quote of a string that the last piece ended in, and any backslash at its end

    def read(self, size: int) -> bytes:
        data = self._text.read(size).strip("\ufeff\0\x1a").encode()
        # Without the escapes, every second stretch between quotes lies outside the strings.
        stretches = re.sub(rb"(?s)\\.", b"", self._open + data).split(b'"')
        self._open = b'"' * (len(stretches) % 2 == 0) + b"\\" * stretches[-1].endswith(b"\\")
        steps = np.frombuffer(b"".join(stretches[::2]).translate(_STEPS, _NO_BRACKETS), np.int8)
        if self._depth + steps.cumsum().max(initial=0) > _MAX_DEPTH:
            raise DataError(f"{self._path} nests brackets over the limit of {_MAX_DEPTH} deep; remove that value")
        self._depth += int(steps.sum())
        return data


def json_items(
    path: str, prefix: str, encoding: str | None = None, parse: Callable[..., Iterator[Any]] = ijson.items
) -> Generator[Any, None, None]:
    """Stream the values at one of ijson's prefixes."""
    encoding = text_encoding(first_bytes(path), encoding)
    with open_binary(path) as file:
        stream = _JsonStream(io.TextIOWrapper(file, encoding, newline=""), path)
        try:
            yield from parse(stream, prefix, use_float=True)
        except UnicodeError:
            raise DataError(f"{path} is not valid {encoding}; save it as UTF-8, or give --list-encoding") from None
        except ijson.JSONError as error:
            problem = " ".join(str(error).removeprefix("b'").replace("\\n", " ").split()).partition(" (right here")[0]
            raise DataError(f"{path} is cut short or is not valid JSON ({problem[:120]}); export it again") from None


def _row_object(line: int, parsed: object) -> RowObject:
    if not isinstance(parsed, dict):
        return RowObject(line, {}, "the row is not a JSON object")
    level: list[Any] = [parsed]
    for _ in range(MAX_NESTING):
        members = (member for one in level for member in (one.values() if isinstance(one, dict) else one))
        if not (level := [member for member in members if isinstance(member, dict | list)]):
            return RowObject(line, flat(parsed))
    return RowObject(line, {}, _TOO_DEEP)


def json_objects(lines: Iterator[Line], encoding: str) -> Iterator[RowObject]:
    for number, line in lines:
        if not line.strip() or is_comment(line):
            continue
        if UNDECODABLE in line:
            yield RowObject(number, {}, undecodable(encoding))
            continue
        try:
            yield _row_object(number, json.loads(line))
        except RecursionError:
            yield RowObject(number, {}, _TOO_DEEP)
        except ValueError as error:
            problem = f"the line is not JSON ({getattr(error, 'msg', error)}); write one object per line"
            yield RowObject(number, {}, problem)


@contextmanager
def parquet_file(path: str) -> Iterator[Any]:
    import pyarrow
    from pyarrow import parquet

    changes.note(path)
    try:
        with storage.at(path).open(path) as file:
            yield parquet.ParquetFile(file, buffer_size=1 << 20)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise DataError(f"{path} cannot be read as Parquet ({error}); write it again") from None


def parquet_records(
    file: Any, groups: Iterable[int], columns: list[str] | None = None, batch_rows: int = 256
) -> Iterator[dict[str, RawCell]]:
    for batch in file.iter_batches(batch_size=batch_rows, row_groups=list(groups), columns=columns, use_threads=False):
        for record in _in_microseconds(batch).to_pylist():
            record.pop("__index_level_0__", None)  # pandas' row numbers
            yield flat({name: _plain(value) for name, value in record.items()})


def _parquet_objects(path: str, part: Part) -> Iterator[RowObject]:
    """A part is a range of row groups."""
    with parquet_file(path) as file:
        records = parquet_records(file, range(int(part.start), int(part.stop or file.num_row_groups)))
        yield from itertools.starmap(RowObject, enumerate(records, part.lines_before + 1))


def _in_microseconds(batch: Any) -> Any:
    """Arrow gives nanoseconds only where pandas is installed, and the bytes must not depend on that."""
    import pyarrow

    for place, field in enumerate(batch.schema):
        if pyarrow.types.is_timestamp(field.type) and field.type.unit == "ns":
            coarser = batch.column(place).cast(pyarrow.timestamp("us", field.type.tz), safe=False)
            batch = batch.set_column(place, field.name, coarser)
    return batch


def _plain(value: RawCell) -> RawCell:
    if isinstance(value, Decimal):
        return int(value) if value.same_quantum(1) else float(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value


def flat(record: dict[str, RawCell]) -> dict[str, RawCell]:
    """Nested objects take names with slashes, as features usually do."""
    found: dict[str, RawCell] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            found.update({f"{name}/{inner}": item for inner, item in flat(value).items()})
        else:
            found[name] = value
    return found
