"""Wait for a job: report its progress, collect its result, and find the real cause if it fails."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from beam_pipeline import errors, storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.manifest import read_version
from beam_pipeline.errors import DataError, ShardwrightError, StorageError
from beam_pipeline.model.result import BuildResult, result_from_dict
from beam_pipeline.steps.progress import Tracker
from beam_pipeline.steps.run import Run

_TICK_SECONDS = 0.2
_POLL_SECONDS = 5
_STOP_SECONDS = 3
_OUR_ERROR = re.compile(r"beam_pipeline\.errors\.(\w+): (.*?)(?: \[while running |\nTraceback|\n\n|\n\t|\Z)", re.S)
_ANY_ERROR = re.compile(r"^[\w.]*(?:Error|Exception)\b.*", re.M)


@contextmanager
def in_own_words() -> Iterator[None]:
    """Runners wrap a step's error, or pass on only its text."""
    try:
        yield
    except Exception as error:
        raise _cause(error) from error


def _cause(error: BaseException) -> ShardwrightError:
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__cause__ or link.__context__
    if ours := [link for link in chain if isinstance(link, ShardwrightError)]:
        return _of_kind(type(ours[0]).__name__, str(ours[0]).partition(" [while running ")[0])
    if found := _OUR_ERROR.findall(str(error)):
        return _of_kind(*found[-1])
    last = (_ANY_ERROR.findall(str(error)) or [f"{type(error).__name__}: {error}"])[-1]
    return ShardwrightError(f"the job failed: {last.strip()[:2000]} (--verbose shows the runner's log)")


def _of_kind(name: str, message: str) -> ShardwrightError:
    kind: type[ShardwrightError] = getattr(errors, name, DataError)
    return kind(message.strip())


@dataclass
class Watcher:
    run: Run
    tracker: Tracker
    on_progress: Callable[[int, int | None], None] | None
    polls: bool  # the steps run in other processes, and can be seen only through storage

    def result_of(self, execute: Callable[[], object]) -> BuildResult:
        try:
            with in_own_words():
                self._wait(execute)
        except ShardwrightError:
            with suppress(StorageError):
                self._raise_refusal(self._collect())
            raise
        result = self._collect()
        self._raise_refusal(result)
        if result is None or not (self.run.dry_run or self._is_there(result)):
            raise ShardwrightError(
                f"the job ended without an error, but its output is not in {self.run.out}. Workers that do not share "
                "this disk write to their own; use gs://, or a folder that every machine mounts at the same path"
            )
        return result

    def _wait(self, execute: Callable[[], object]) -> None:
        job: Future[None] = Future()

        def work() -> None:
            try:
                execute()
                job.set_result(None)
            except BaseException as error:
                if not job.done():
                    job.set_exception(error)

        def on_thread_error(args: threading.ExceptHookArgs) -> None:
            # Beam's multi_processing mode notices a dead worker only in this thread, and waits for ever.
            if args.thread and args.thread.name == "run_worker" and not job.done():
                job.set_exception(ShardwrightError(f"a Beam worker died: {args.exc_value}"))
            else:
                usual_hook(args)

        usual_hook, threading.excepthook = threading.excepthook, on_thread_error
        threading.Thread(target=work, daemon=True, name="shardwright-job").start()
        next_poll = time.monotonic() + _POLL_SECONDS
        polled: tuple[int, int | None] = 0, None
        try:
            while not wait([job], _TICK_SECONDS).done:
                if self.on_progress and self.polls and time.monotonic() > next_poll:
                    with suppress(StorageError):
                        polled = self._poll() or polled
                    next_poll = time.monotonic() + _POLL_SECONDS * (1 + (polled[1] or 0) // 1_000_000)
                if self.on_progress:
                    self.on_progress(*(polled if polled[1] else (self.tracker.done, self.tracker.total)))
        except BaseException:
            self.tracker.is_cancelled = True
            wait([job], _STOP_SECONDS)
            raise
        finally:
            threading.excepthook = usual_hook
        job.result()

    def _poll(self) -> tuple[int, int] | None:
        store, work = storage.at(self.run.work), self.run.work
        if (data := store.read_if_present(storage.join(work, workspace.PLANNED))) is None:
            return None
        planned = json.loads(data)
        finished = sum(name.endswith(workspace.FINISHED) for name in store.children(work))
        return planned["rows"] * finished // max(1, planned["shards"]), planned["rows"]

    def _collect(self) -> BuildResult | None:
        store, work = storage.at(self.run.work), self.run.work
        result = self.tracker.result
        if self.polls and (data := store.read_if_present(storage.join(work, workspace.RESULT))):
            result = result_from_dict(json.loads(data))
            if not result.error:
                workspace.remove_work(work)
        if self.polls and (result is None or result.error) and store.is_folder(work):
            store.write(storage.join(work, workspace.ENDED), b"")
        return result

    @staticmethod
    def _raise_refusal(result: BuildResult | None) -> None:
        if result and result.error:
            error = DataError(result.error)
            error.result = result
            for reject in result.rejects:
                error.add_note(f"{reject.source}:{reject.line}: {reject.path}: {reject.reason}")
            raise error from None

    def _is_there(self, result: BuildResult) -> bool:
        if not self.polls:
            return True
        try:
            version = read_version(str(result.path))
        except FileNotFoundError:
            return False
        sizes = {name: stat.size for name, stat in storage.at(version.path).walk(version.path)}
        return all(sizes.get(shard.name) == shard.bytes for shard in version.shards)
