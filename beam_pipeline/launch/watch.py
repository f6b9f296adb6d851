"""Wait for a job: report its progress, and collect its result."""

import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Self

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.documents import from_json
from beam_pipeline.dataset.versions import read_version
from beam_pipeline.errors import DataError, ShardwrightError, StorageError
from beam_pipeline.launch.failures import in_own_words
from beam_pipeline.launch.job_server import without_grpc_tracebacks
from beam_pipeline.launch.runners import Runner
from beam_pipeline.launch.sampler import with_short_pauses
from beam_pipeline.model.result import BuildResult, reject_lines, result_from_dict
from beam_pipeline.steps import progress
from beam_pipeline.steps.pools import close_pool
from beam_pipeline.steps.run import Run

_TICK_SECONDS = 0.2
_POLL_SECONDS = 5
_STOP_SECONDS = 3


@dataclass
class Callbacks:
    on_progress: Callable[[int, int | None], None] | None = None  # the rows done, and their total once it is known
    on_submit: Callable[[str], None] | None = None
    on_warning: Callable[[str], None] | None = None


class Watcher:
    """Enter it before the job starts. Leaving it cancels the job's steps in this process."""

    def __init__(self, run: Run, runner: Runner, scratch: str, callbacks: Callbacks) -> None:
        self._run, self._runner, self._scratch, self._callbacks = run, runner, scratch, callbacks
        self._warned = 0
        self._tracking, self._quiet = ExitStack(), ExitStack()
        self._next_poll = time.monotonic() + _POLL_SECONDS

    def __enter__(self) -> Self:
        if self._runner.is_in_memory:
            self._quiet.enter_context(with_short_pauses)
        else:
            from beam_pipeline.launch.loopback import on_loopback  # a build in memory starts no server

            self._quiet.enter_context(without_grpc_tracebacks)
            self._quiet.enter_context(on_loopback)
        self._tracking.callback(close_pool, self._run)
        self._tracker = self._tracking.enter_context(progress.tracking(self._run))
        return self

    def __exit__(self, *_: object) -> None:
        self._tracking.close()
        self._quiet.close()

    def result_of(self, execute: Callable[[], object], has_ended: Callable[[], bool] = lambda: True) -> BuildResult:
        """`has_ended` says whether the job is known to be over, when waiting for it has failed."""
        try:
            with in_own_words():
                self.wait(execute)
        except ShardwrightError as error:
            is_over = has_ended()
            with suppress(StorageError):
                if result := self._collect(is_over):
                    _raise_if_refused(result)
                    return result  # the job finished its work, whatever became of the connection
            if not is_over:
                raise ShardwrightError(
                    f"lost contact with {self._runner.job_server} ({error}). The job may still be running and publish "
                    "its version, so its files are left alone; see the cluster, or `shardwright versions`"
                ) from error
            raise
        result = self._collect(is_over=True)
        _raise_if_refused(result)
        if result is None or not (self._runner.is_local or _is_there(result)):
            raise ShardwrightError(
                f"the job ended without an error, but its output is not in {self._run.out}. Workers that do not share "
                "this disk write to their own; use gs://, or a folder that every machine mounts at the same path"
            )
        return result

    def wait(self, execute: Callable[[], object]) -> None:
        job: Future[None] = Future()

        def work() -> None:
            try:
                execute()
                job.set_result(None)
            except BaseException as error:
                job.set_exception(error)

        threading.Thread(target=work, daemon=True, name="shardwright-job").start()
        try:
            while not wait([job], _TICK_SECONDS).done:
                self._runner.check_workers_live(self._scratch)
                self._report_progress()
        except BaseException:
            self._tracking.close()
            wait([job], _STOP_SECONDS)
            raise
        job.result()

    def _report_progress(self) -> None:
        on_progress, on_warning = self._callbacks.on_progress, self._callbacks.on_warning
        if not on_progress and not on_warning:
            return
        if not self._runner.is_in_memory and not self._has_steps_here() and time.monotonic() > self._next_poll:
            with suppress(StorageError):
                self._poll()
            millions = (self._tracker.total or 0) // 1_000_000  # a large build's folder takes long to list
            self._next_poll = time.monotonic() + _POLL_SECONDS * (1 + millions)
        if on_warning:
            for warning in self._tracker.warnings[self._warned :]:
                self._warned += 1
                on_warning(warning)
        if on_progress:
            on_progress(self._tracker.done, self._tracker.total)

    def _has_steps_here(self) -> bool:
        return self._runner.has_workers_here and not self._runner.is_local

    def _poll(self) -> None:
        """Steps in other processes can be seen only through the files that they write."""
        store, work = storage.at(self._run.work), self._run.work
        if data := store.read_if_present(storage.join(work, workspace.PLANNED)):
            planned = from_json(data, workspace.Planned)
            self._tracker.warnings = planned.warnings
            finished = len({storage.base_name(name) for name in store.names(work) if name.endswith(workspace.FINISHED)})
            self._tracker.done, self._tracker.total = planned.rows * finished // max(1, planned.shards), planned.rows

    def _collect(self, is_over: bool) -> BuildResult | None:
        path, work = str(self._run.result_path), self._run.work
        result = None
        if data := storage.at(path).read_if_present(path):
            result = result_from_dict(json.loads(data))
        if self._runner.is_local:
            return result
        if result and not result.error:
            workspace.remove_work(work)
        elif (result or is_over) and storage.at(work).is_folder(work):
            storage.at(work).write(storage.join(work, workspace.ENDED), b"")
        return result


def _raise_if_refused(result: BuildResult | None) -> None:
    if result and result.error:
        error = DataError(result.error)
        error.result = result
        for line in reject_lines(result):
            error.add_note(line)
        raise error from None


def _is_there(result: BuildResult) -> bool:
    try:
        read_version(str(result.path)).check_whole()
    except (FileNotFoundError, DataError):
        return False
    return True
