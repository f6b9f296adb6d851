"""JSON and Parquet: lists whose rows come with names and types."""

import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, NamedTuple

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.inputs.streams import open_binary
from beam_pipeline.sources.lists.dialect import is_comment
from beam_pipeline.sources.source import WHOLE, Part
from beam_pipeline.sources.text import MARK_ERRORS, UNDECODABLE, Line, numbered_lines, undecodable
from beam_pipeline.sources.values import MAX_NESTING, RawCell, is_too_deep

JSON_LINES, JSON_ARRAY, PARQUET = "JSON Lines", "JSON array", "Parquet"
_MAX_ARRAY_CHARACTERS = 128_000_000
_NEXT_ITEM = re.compile(r"[^\s,]")


class RowObject(NamedTuple):
    line: int
    fields: dict[str, RawCell]
    problem: str | None = None  # why the line has no fields


def object_syntax(start: bytes, encoding: str) -> str | None:
    opening = start.decode(encoding, "ignore").lstrip("\ufeff \t\r\n")
    if start.startswith(b"PAR1"):
        return PARQUET
    if re.match(r'(?:(?:#|//).*\s+)*+\{\s*["}]', opening):
        return JSON_LINES
    if re.match(r'\[\s*[]{["]', opening):
        return JSON_ARRAY
    return None


def row_objects(path: str, syntax: str, encoding: str, part: Part = WHOLE) -> Iterator[RowObject]:
    if syntax == PARQUET:
        return _parquet_objects(path, part)
    if syntax == JSON_ARRAY:
        return json_objects(_array_items(path, encoding), encoding)
    return json_objects(numbered_lines(path, encoding, part), encoding)


def _array_items(path: str, encoding: str) -> Iterator[Line]:
    """The text of each item, with the line where it starts."""
    with open_binary(path) as file:
        text = io.TextIOWrapper(file, encoding, errors=MARK_ERRORS).read(_MAX_ARRAY_CHARACTERS + 1).rstrip("\0\x1a")
    if len(text) > _MAX_ARRAY_CHARACTERS:
        raise DataError(
            f"{path} is a JSON array of over {_MAX_ARRAY_CHARACTERS:,} characters; write one object per line, as "
            "`jq -c '.[]'` does"
        )
    decoder, line, counted = json.JSONDecoder(), 1, 0
    end = text.index("[") + 1
    while item := _NEXT_ITEM.search(text, end):
        line += text.count("\n", counted, item.start())
        counted = item.start()
        if item.group() == "]":
            if not text[item.end() :].strip():
                return
            raise DataError(f"{path}:{line}: more follows the end of the JSON array; write one object for each row")
        try:
            _, end = decoder.raw_decode(text, item.start())
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", "it is nested too deeply or too long")
            raise DataError(f"{path}:{line}: this item of the array is not JSON ({problem}); mend it") from None
        yield Line(line, text[item.start() : end])
    raise DataError(
        f"{path}:{line}: the JSON array has no closing bracket; the file may be cut short, so copy it again"
    )


def json_objects(lines: Iterator[Line], encoding: str) -> Iterator[RowObject]:
    for number, line in lines:
        if not line.strip() or is_comment(line):
            continue
        if UNDECODABLE in line:
            yield RowObject(number, {}, undecodable(encoding))
            continue
        if is_too_deep(line):
            yield RowObject(number, {}, f"the line nests brackets over {MAX_NESTING} deep; a feature is a flat list")
            continue
        try:
            parsed = json.loads(line)
        except (ValueError, RecursionError) as error:
            problem = f"the line is not JSON ({getattr(error, 'msg', error)}); write one object per line"
            yield RowObject(number, {}, problem)
            continue
        if isinstance(parsed, dict):
            yield RowObject(number, flat(parsed))
        else:
            yield RowObject(number, {}, "the line is not a JSON object")


@contextmanager
def parquet_file(path: str) -> Iterator[Any]:
    import pyarrow
    from pyarrow import parquet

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
        if value.same_quantum(1):
            return int(value)
        return float(value)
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
