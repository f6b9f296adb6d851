"""Arrays and tables that the caller holds in memory, saved as files for the length of a build."""

import dataclasses
import io
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from beam_pipeline import storage
from beam_pipeline.dataset.names import WORK
from beam_pipeline.errors import UsageError
from beam_pipeline.model.sample import DEFAULT_SPLIT, check_split_name
from beam_pipeline.sources.arguments import Sources
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.steps.run import Run

_MISSING_TYPES = ("NoneType", "NAType", "NaTType")  # by name, since pandas need not be installed


def _is_table(value: object) -> bool:
    """A DataFrame or an Arrow table."""
    return hasattr(type(value), "columns")


def _is_data(value: object) -> bool:
    if isinstance(value, tuple) and len(value) == 2:  # images and labels
        value, _ = value
    if isinstance(value, list) and value and hasattr(value[0], "__array_interface__"):
        raise UsageError("give images in memory as one array, such as np.stack(images), or as Samples to WriteDataset")
    return _is_table(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf")


def is_in_memory(given: object) -> bool:
    return _is_data(given) or (isinstance(given, Mapping) and any(map(_is_data, given.values())))


@contextmanager
def saved(given: Any, reading: ReadOptions, run: Run) -> Iterator[tuple[Sources, ReadOptions]]:
    """The files have the same paths each time, so that the next build finds their old records."""
    by_split = given if isinstance(given, Mapping) else {DEFAULT_SPLIT: given}
    labels: Any = reading.labels
    if not isinstance(labels, str | os.PathLike) and len(labels):
        if isinstance(given, Mapping | tuple) or _is_table(given):
            raise UsageError("`labels` goes with one array; otherwise give each split as a pair (images, labels)")
        by_split, reading = {DEFAULT_SPLIT: (given, labels)}, dataclasses.replace(reading, labels=())
    with ExitStack() as stack:
        if run.dry_run:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
        else:
            folder = storage.join(run.out, WORK, "given")
            for emptied in (storage.parent(folder), folder):
                stack.callback(storage.at(emptied).remove_if_empty, emptied)
        store = storage.at(folder)

        def save(name: str, value: object) -> str:
            stack.callback(store.delete, path := storage.join(folder, name))
            with store.create(path) as file:
                _write(file, value, name)
            return path

        sources: list[Any] = []
        for split, value in by_split.items():
            source: dict[str, object] = {"split": check_split_name(split) if isinstance(given, Mapping) else None}
            if not _is_data(value):
                source["path"] = value
            elif _is_table(value):
                source |= {"path": save(f"{split}.parquet", value), "root": reading.root or os.getcwd()}
            elif isinstance(value, tuple):
                source |= {"path": save(f"{split}.npy", value[0]), "labels": save(f"{split}-labels.npy", value[1])}
            else:
                source["path"] = save(f"{split}.npy", value)
            sources.append(source)
        yield sources, reading


def _as_array(value: Any) -> np.ndarray:
    """Python objects become text, and a missing one becomes blank, so that it is taken for no class."""
    ragged = "the images or labels differ in length; give such labels as a column of a DataFrame, beside the paths"
    try:
        array = np.asarray(value)
    except ValueError:
        raise UsageError(ragged) from None
    if array.dtype != object:
        return array
    if any(np.ndim(cell) for cell in array.flat):
        raise UsageError(ragged)
    texts = ["" if type(cell).__name__ in _MISSING_TYPES else str(cell) for cell in array.flat]
    return np.array(texts).reshape(array.shape)


def _write(file: storage.Writer, value: Any, name: str) -> None:
    if name.endswith(".npy"):
        np.lib.format.write_array(file, _as_array(value), allow_pickle=False)
        return
    import pyarrow
    from pyarrow import parquet

    try:
        if hasattr(value, "iloc"):  # pandas, whose cells may be Paths
            value = value.map(lambda cell: os.fspath(cell) if isinstance(cell, os.PathLike) else cell)
            table = pyarrow.Table.from_pandas(value, preserve_index=False)
        else:
            table = pyarrow.table(value)
    except pyarrow.ArrowException as error:
        raise UsageError(f"a column of the table mixes types ({error}); give each column one type") from None
    parquet.write_table(table, buffer := io.BytesIO())
    file.write(buffer.getvalue())
