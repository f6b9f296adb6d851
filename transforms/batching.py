"""Move small rows through a shuffle in batches."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from beam_pipeline.steps.check import pack

_ROWS_HELD = 20_000


class BatchingFn(beam.DoFn):
    """Collects rows in `batches`, and emits them as (key, packed rows)."""

    def start_bundle(self) -> None:
        self.batches: dict[Any, list[Any]] = defaultdict(list)
        self._held = 0

    def flush_if_full(self, added: int) -> list[Any] | None:
        self._held += added
        return self.flush() if self._held >= _ROWS_HELD else None

    def flush(self) -> list[Any]:
        full = [(key, pack(rows)) for key, rows in self.batches.items()]
        self.batches.clear()
        self._held = 0
        return full

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(late, self.flush())


def late(output: Any) -> Any:
    """An output as `finish_bundle` must give it."""
    if isinstance(output, beam.pvalue.TaggedOutput):
        return beam.pvalue.TaggedOutput(output.tag, GlobalWindows.windowed_value(output.value))
    return GlobalWindows.windowed_value(output)


class _ScatterFn(BatchingFn):
    def __init__(self, keyed_rows: Callable[..., Iterable[tuple[Any, Any]]]) -> None:
        self._keyed_rows = keyed_rows

    def process(self, element: Any, *context: Any) -> Iterator[Any]:
        for key, row in self._keyed_rows(element, *context):
            self.batches[key].append(row)
            if full := self.flush_if_full(1):
                yield from full


def scatter(keyed_rows: Callable[..., Iterable[tuple[Any, Any]]], *context: Any, key_type: Any) -> Any:
    """Like a FlatMap to (key, row), but with the rows of each key packed together."""
    return beam.ParDo(_ScatterFn(keyed_rows), *context).with_output_types(tuple[key_type, bytes])


class MergeAll(beam.CombineFn):
    """Combines values that have a `merge` method."""

    def __init__(self, empty: Callable[[], Any]) -> None:
        self._empty = empty

    def create_accumulator(self) -> Any:
        return self._empty()

    def add_input(self, total: Any, value: Any) -> Any:
        return total.merge(value)

    def merge_accumulators(self, totals: Iterable[Any]) -> Any:
        result = self._empty()
        for total in totals:
            result.merge(total)
        return result

    def extract_output(self, total: Any) -> Any:
        return total
