"""Start a job and wait for it, reporting its progress."""

import threading
import time
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from typing import Any, Self

import apache_beam as beam

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.documents import from_json
from beam_pipeline.errors import StorageError
from beam_pipeline.launch.beam_patches import with_short_pauses, without_grpc_tracebacks, without_logging_our_errors
from beam_pipeline.launch.failures import in_own_words
from beam_pipeline.launch.progress import Callbacks
from beam_pipeline.launch.runners import Runner
from beam_pipeline.steps import progress
from beam_pipeline.steps.pools import close_pool
from beam_pipeline.steps.run import Run

_TICK_SECONDS = 0.2
_POLL_SECONDS = 5
_STOP_SECONDS = 3


class Watcher:
    """Enter it before the job starts. Leaving it cancels the job's steps in this process."""

    def __init__(self, run: Run, runner: Runner, scratch: str, callbacks: Callbacks) -> None:
        self._run, self._runner, self._scratch, self._callbacks = run, runner, scratch, callbacks
        self._job: Any = None  # a cluster's
        self._warned = 0
        self._tracking, self._patches = ExitStack(), ExitStack()
        self._next_poll = time.monotonic() + _POLL_SECONDS

    def __enter__(self) -> Self:
        self._patches.enter_context(without_logging_our_errors)
        if self._runner.is_in_memory:
            self._patches.enter_context(with_short_pauses)
        else:
            from beam_pipeline.launch.loopback import on_loopback  # a build in memory starts no server

            self._patches.enter_context(without_grpc_tracebacks)
            self._patches.enter_context(on_loopback)
        self._tracking.callback(close_pool, self._run)
        self._tracker = self._tracking.enter_context(progress.tracking(self._run))
        return self

    def __exit__(self, *_: object) -> None:
        self._tracking.close()
        self._patches.close()

    def submit(self, pipeline: beam.Pipeline) -> str | None:
        """Returns the link to the job's page, if it has one. A local job runs only during `wait`."""
        self._pipeline = pipeline
        if self._runner.is_local:
            return None
        with in_own_words():  # not in the waiting thread: starting a job server sets a signal handler
            self._job = pipeline.run(test_runner_api=False)
        link = self._runner.job_link(self._job)
        if link and self._callbacks.on_submit:
            self._callbacks.on_submit(link)
        return link

    def has_ended(self) -> bool:
        """Whether the job is known to be over, when waiting for it has failed."""
        return self._runner.is_local or self._runner.has_ended(self._job)

    @in_own_words()
    def wait(self) -> None:
        ending: Future[object] = Future()

        def work() -> None:
            try:
                job = self._job or self._pipeline.run(test_runner_api=False)
                ending.set_result(job.wait_until_finish())
            except BaseException as error:
                ending.set_exception(error)

        # An executor's thread would keep the process alive for as long as a failed runner hangs.
        threading.Thread(target=work, daemon=True, name="shardwright-job").start()
        try:
            while not wait([ending], _TICK_SECONDS).done:
                self._runner.check_workers_live(self._scratch)
                self._report_progress()
        except BaseException:
            self._tracking.close()
            wait([ending], _STOP_SECONDS)
            raise
        ending.result()

    def _report_progress(self) -> None:
        on_progress, on_warning = self._callbacks.on_progress, self._callbacks.on_warning
        if not on_progress and not on_warning:
            return
        if not self._runner.has_steps_in_launcher and time.monotonic() > self._next_poll:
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

    def _poll(self) -> None:
        """Steps in other processes can be seen only through the files that they write."""
        store, work = storage.at(self._run.work), self._run.work
        if data := store.read_if_present(storage.join(work, workspace.PLANNED)):
            planned = from_json(data, workspace.Planned)
            self._tracker.warnings = planned.warnings
            finished = len({storage.base_name(name) for name in store.names(work) if name.endswith(workspace.FINISHED)})
            self._tracker.done, self._tracker.total = planned.rows * finished // max(1, planned.shards), planned.rows
