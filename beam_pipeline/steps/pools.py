"""The pool that all steps and bundles of a build share within one Beam worker."""

import atexit
import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from beam_pipeline.steps import progress
from beam_pipeline.steps.run import Run
from beam_pipeline.workers.capacity import usable_cores
from beam_pipeline.workers.pool import Pool

_LINGER_SECONDS = 10  # for the next bundle


@dataclass
class _Held:
    run: Run
    pool: Pool
    users: int = 0
    timer: threading.Timer | None = None


_held: dict[str, _Held] = {}  # by the build's id
_lock = threading.RLock()


@contextmanager
def pool_of(run: Run) -> Iterator[Pool]:
    with _lock:
        if run.id not in _held:
            size = run.workers or (usable_cores() if run.is_in_launcher else 1)  # a cluster has a worker for each core
            _held[run.id] = _Held(run, Pool(size, functools.partial(progress.advance, run)))
        held = _held[run.id]
        held.users += 1
        if held.timer:
            held.timer.cancel()
    try:
        yield held.pool
    finally:
        with _lock:
            held.users -= 1
            if not held.users and _held.get(run.id) is held:
                held.timer = threading.Timer(_LINGER_SECONDS, _close_if_idle, (run,))
                held.timer.daemon = True
                held.timer.start()


def _close_if_idle(run: Run) -> None:
    with _lock:
        if run.id in _held and not _held[run.id].users:
            close_pool(run)


def close_pool(run: Run, if_alone: bool = False) -> None:
    """Whatever its processes are doing. A step that comes later, or is tried again, gets a new one."""
    with _lock:
        held = _held.get(run.id)
        if not held or (if_alone and held.users > 1):
            return
        del _held[run.id]
        if held.timer:
            held.timer.cancel()
    held.pool.close()


@atexit.register
def _close_all() -> None:
    for held in list(_held.values()):
        close_pool(held.run)
