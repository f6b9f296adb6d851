"""Read and convert a batch of images: the unit of work that goes to a decoder."""

import functools
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.images.convert import Admit, convert_array, convert_file
from beam_pipeline.model.recipe import MAX_FILE_BYTES, Encoded, Recipe

MISSING = "no such file"
_MAX_BATCH_OUTPUT = 16 << 20


class Task(NamedTuple):
    path: str
    size: int
    stamp: int
    array: tuple[bytes, str, tuple[int, int, int], str] | None = None  # a row's bytes, dtype, shape and reading


# An image or the reason for rejecting it, and whether the file was still the version that the task names.
Outcome = tuple[Encoded | str, bool]


@functools.cache
def _readers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(64, "shardwright-read")


def _read(task: Task) -> tuple[bytes | str, bool]:
    if task.array:
        return task.array[0], True
    if task.size > MAX_FILE_BYTES:
        return f"the file's {task.size:,} bytes are over the limit of {MAX_FILE_BYTES >> 30} GiB", True
    store = storage.at(task.path)
    try:
        data = store.read(task.path)
    except FileNotFoundError:
        return MISSING, False
    if storage.is_remote(task.path):  # a generation never comes back, so a stale one is safe to record
        return data, True
    now = store.stat(task.path)
    return data, now is not None and now[:2] == (task.size, task.stamp)


def run_batch(tasks: list[Task], recipe: Recipe, admit: Admit, turn: threading.Semaphore) -> list[Outcome]:
    """Convert a first part of the tasks: all of them, unless the results grow large.

    `turn` is held while decoding, so that batches wait for the network together without crowding the cores.
    """
    reads: Iterable[tuple[bytes | str, bool]] = map(_read, tasks)
    if any(storage.is_remote(task.path) and not task.array for task in tasks):
        reads = list(_readers().map(_read, tasks))
    outcomes: list[Outcome] = []
    held = 0
    with turn:
        for task, (data, is_steady) in zip(tasks, reads, strict=True):
            result = data if isinstance(data, str) else _convert(task, data, recipe, admit)
            outcomes.append((result, is_steady))
            held += 0 if isinstance(result, str) else len(result.data)
            if held > _MAX_BATCH_OUTPUT:
                break
    return outcomes


def _convert(task: Task, data: bytes, recipe: Recipe, admit: Admit) -> Encoded | str:
    try:
        return convert_array(*task.array, recipe) if task.array else convert_file(data, recipe, admit)
    except Rejected as reason:
        return str(reason)
