"""Spread batches of images over the cores, and hand the results back in order."""

import math
import os
import queue
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from beam_pipeline import storage
from beam_pipeline.errors import ShardwrightError
from beam_pipeline.images.tasks import Outcome, Task, run_batch
from beam_pipeline.images.worker import Channel
from beam_pipeline.model.recipe import SMALL_IMAGE, Encoded, Recipe

PIXELS_IN_FLIGHT = 256_000_000
_BATCH_SOURCE_BYTES = 2 << 20
_BATCH_OUTPUT_BYTES = 3 << 20
_BATCH_IMAGES = 256
_REMOTE_BATCHES = 4  # per decoder: while one is decoded the others are fetched
_WORKER_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # Left alone, glibc returns each image's buffers to the kernel and faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The cores that this process may use: its affinity, cut down to any cgroup quota above it."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    groups = {cgroups, cgroups / "cpu"}
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            own = Path(line.split(":", 2)[2].lstrip("/"))
            groups |= {top / part for top in (cgroups, cgroups / "cpu") for part in (own, *own.parents)}
    for group in groups:
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join((group / name).read_text() for name in files).split())
                if quota > 0:
                    cores = min(cores, math.ceil(quota / period))
    return cores


class PixelBudget:
    """Lets large images wait for each other. One larger than the whole budget runs alone."""

    def __init__(self, pixels: int) -> None:
        self._total = self._free = pixels
        self._changed = threading.Condition()

    @contextmanager
    def admit(self, pixels: int) -> Iterator[None]:
        share = min(pixels, self._total) if pixels > SMALL_IMAGE else 0
        with self._changed:
            self._changed.wait_for(lambda: self._free >= share)
            self._free -= share
        try:
            yield
        finally:
            with self._changed:
                self._free += share
                self._changed.notify_all()


_budget = PixelBudget(PIXELS_IN_FLIGHT)


class _Decoder:
    """One child process. It is started by name, not forked, so it is safe beside gRPC and TensorFlow."""

    def __init__(self, channels: int, environment: dict[str, str]) -> None:
        ours, theirs = zip(*(socket.socketpair() for _ in range(channels)), strict=True)
        descriptors = [end.fileno() for end in theirs]
        self.channels = [Channel(end) for end in ours]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in close)
        search_path = {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", "import beam_pipeline.images.worker as w; w.main()", *map(str, descriptors)],
            env=_WORKER_ENVIRONMENT | dict(os.environ) | environment | search_path,
            pass_fds=descriptors,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
        )
        for end in theirs:
            end.close()

    def run(self, channel: Channel, tasks: list[Task], recipe: Recipe) -> list[Outcome]:
        try:
            with ExitStack() as reserved:
                channel.send([tuple(task) for task in tasks], recipe)
                while True:
                    kind, value = channel.receive()
                    if kind == "done":
                        return [(r if isinstance(r, str) else Encoded._make(r), steady) for r, steady in value]
                    if kind == "error":
                        raise value
                    reserved.close()
                    if kind == "reserve":
                        reserved.enter_context(_budget.admit(value))
                        channel.send()
        except OSError:
            raise ShardwrightError(self._obituary(tasks)) from None

    def _obituary(self, tasks: list[Task]) -> str:
        status = self.process.wait()
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        cause = signal.strsignal(-status) if status < 0 else last_words
        paths = ", ".join(task.path for task in tasks[:32]) + (", ..." if len(tasks) > 32 else "")
        return (
            f"a decoder process died ({cause}). If memory ran out, lower --workers; the next build resumes. "
            f"It was working on: {paths}"
        )

    def close(self) -> None:
        self.process.wait()
        for channel in self.channels:
            channel.close()
        self._log.close()


class DecoderPool:
    """`workers` decoders, started as they are needed. One worker means this process itself."""

    def __init__(self, workers: int, is_remote: bool) -> None:
        self._workers = workers
        self._depth = _REMOTE_BATCHES if is_remote else 1
        self._threads = ThreadPoolExecutor(workers * self._depth, "shardwright-decode")
        self._turn = threading.Semaphore()
        self._decoders: list[_Decoder] = []
        self._idle: queue.SimpleQueue[tuple[_Decoder, Channel]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._users = 0
        self._is_closed = False

    def map(self, tasks: Iterable[Task], recipe: Recipe) -> Generator[Outcome, None, None]:
        """Convert tasks in order, a bounded number ahead. Several threads may do so at once."""
        waiting: deque[tuple[list[Task], Future[list[Outcome]]]] = deque()
        batches = _batches(tasks, recipe, 32 if self._depth > 1 else _BATCH_IMAGES)
        if self._workers == self._depth == 1:  # there is nothing to overlap
            for rest in batches:
                while rest:
                    yield from (outcomes := self._run(rest, recipe))
                    rest = rest[len(outcomes) :]
            return
        with self._lock:
            self._users += 1
        try:
            while True:
                ahead = self._workers * (self._depth + 1) // self._users + 1
                while len(waiting) < ahead and (batch := next(batches, [])):
                    waiting.append((batch, self._threads.submit(self._run, batch, recipe)))
                if not waiting:
                    return
                batch, future = waiting.popleft()
                outcomes = future.result()
                if rest := batch[len(outcomes) :]:
                    waiting.appendleft((rest, self._threads.submit(self._run, rest, recipe)))
                yield from outcomes
        finally:
            with self._lock:
                self._users -= 1
            for _, future in waiting:
                future.cancel()

    def _run(self, tasks: list[Task], recipe: Recipe) -> list[Outcome]:
        if self._workers == 1:
            return run_batch(tasks, recipe, _budget.admit, self._turn)
        with self._lock:
            if self._is_closed:
                raise ShardwrightError("the build was stopped")
            if len(self._decoders) < self._workers and (self._idle.empty() or self._depth > 1):
                self._decoders.append(_Decoder(self._depth, storage.child_environment()))
                for channel in self._decoders[-1].channels:
                    self._idle.put((self._decoders[-1], channel))
            decoder, channel = self._idle.get_nowait()
        try:
            return decoder.run(channel, tasks, recipe)
        finally:
            self._idle.put((decoder, channel))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            decoders, self._decoders = self._decoders, []
        for decoder in decoders:
            decoder.process.kill()
        self._threads.shutdown(cancel_futures=True)
        for decoder in decoders:
            decoder.close()


def _batches(tasks: Iterable[Task], recipe: Recipe, most: int) -> Iterator[list[Task]]:
    if recipe.size:
        most = min(most, max(1, _BATCH_OUTPUT_BYTES // (recipe.size[0] * recipe.size[1] * 3)))
    batch: list[Task] = []
    held = 0
    for task in tasks:
        batch.append(task)
        held += len(task.array[0]) if task.array else task.size
        if held >= _BATCH_SOURCE_BYTES or len(batch) >= most:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch
