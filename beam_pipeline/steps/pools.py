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
class _SharedPool:
    run: Run
    pool: Pool
    users: int = 0
    timer: threading.Timer | None = None


_pools: dict[str, _SharedPool] = {}  # by the build's id
_lock = threading.RLock()


@contextmanager
def pool_of(run: Run) -> Iterator[Pool]:
    with _lock:
        if run.id not in _pools:
            size = run.workers or (usable_cores() if run.is_in_launcher else 1)  # a cluster has a worker for each core
            _pools[run.id] = _SharedPool(run, Pool(size, functools.partial(progress.advance, run)))
        shared = _pools[run.id]
        shared.users += 1
        if shared.timer:
            shared.timer.cancel()
    try:
        yield shared.pool
    finally:
        with _lock:
            shared.users -= 1
            if not shared.users and _pools.get(run.id) is shared:
                shared.timer = threading.Timer(_LINGER_SECONDS, _close_if_idle, (run,))
                shared.timer.daemon = True
                shared.timer.start()


def _close_if_idle(run: Run) -> None:
    with _lock:
        if run.id in _pools and not _pools[run.id].users:
            close_pool(run)


def close_pool(run: Run, if_alone: bool = False) -> None:
    """Whatever its processes are doing. A step that comes later, or is tried again, gets a new one."""
    with _lock:
        shared = _pools.get(run.id)
        if not shared or (if_alone and shared.users > 1):
            return
        del _pools[run.id]
        if shared.timer:
            shared.timer.cancel()
    shared.pool.close()


@atexit.register
def _close_all() -> None:
    for shared in list(_pools.values()):
        close_pool(shared.run)
