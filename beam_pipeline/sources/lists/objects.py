"""JSON Lines and Parquet: lists whose rows come with names and types."""

import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.sources.lists.sniff import is_comment
from beam_pipeline.sources.text import UNDECODABLE, numbered_lines, undecodable
from beam_pipeline.sources.values import MAX_NESTING, RawCell, is_too_deep


class RowObject(NamedTuple):
    line: int
    fields: dict[str, RawCell]
    problem: str | None = None  # why the line has no fields


def json_objects(path: str, encoding: str) -> Iterator[RowObject]:
    for number, line in numbered_lines(path, encoding):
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
            yield RowObject(number, _flat(parsed))
        else:
            yield RowObject(number, {}, "the line is not a JSON object")


def parquet_objects(path: str) -> Iterator[RowObject]:
    import pyarrow
    from pyarrow import parquet

    try:
        with storage.at(path).open(path) as file:
            batches = map(_in_microseconds, parquet.ParquetFile(file).iter_batches(batch_size=1024))
            for number, record in enumerate((record for batch in batches for record in batch.to_pylist()), 1):
                record.pop("__index_level_0__", None)  # pandas' row numbers
                yield RowObject(number, _flat({name: _plain(value) for name, value in record.items()}))
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise DataError(f"{path} cannot be read as Parquet ({error}); write it again") from None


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


def _flat(record: dict[str, RawCell]) -> dict[str, RawCell]:
    """Nested objects take names with slashes, as features usually do."""
    flat: dict[str, RawCell] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            flat.update({f"{name}/{inner}": item for inner, item in _flat(value).items()})
        else:
            flat[name] = value
    return flat
