"""Spread batches of work over decoder processes, and hand the results back in order."""

import os
import queue
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Generic

from beam_pipeline import storage
from beam_pipeline.errors import ShardwrightError
from beam_pipeline.images.capacity import PixelBudget
from beam_pipeline.images.worker import Channel, Result, Room, Task, Work
from beam_pipeline.model.columnar import by_columns
from beam_pipeline.wording import first_few

PIXELS_IN_FLIGHT = 256_000_000
_REMOTE_BATCHES = 4  # per decoder: while one is decoded the others are fetched
_WORKER_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # Left alone, glibc returns each image's buffers to the kernel and faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}

_budget = PixelBudget(PIXELS_IN_FLIGHT)


class _Decoder:
    """One child process. It is started by name, not forked, so it is safe beside gRPC and TensorFlow."""

    def __init__(self, channels: int) -> None:
        ours, theirs = zip(*(socket.socketpair() for _ in range(channels)), strict=True)
        descriptors = [end.fileno() for end in theirs]
        self.channels = [Channel(end) for end in ours]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in close)
        search_path = {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", "import beam_pipeline.images.worker as w; w.main()", *map(str, descriptors)],
            env=_WORKER_ENVIRONMENT | dict(os.environ) | storage.child_environment() | search_path,
            pass_fds=descriptors,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
        )
        for end in theirs:
            end.close()

    def cause_of_death(self) -> str | None:
        if (status := self.process.wait()) < 0:
            return signal.strsignal(-status)
        self._log.seek(0)
        _, _, last_line = self._log.read().decode(errors="replace").strip().rpartition("\n")
        return last_line

    def close(self) -> None:
        self.process.wait()
        for channel in self.channels:
            channel.close()
        self._log.close()


@dataclass
class _Seat(Generic[Task, Result]):
    """A decoder's place for one batch at a time."""

    decoder: _Decoder
    channel: Channel
    work: Work[Task, Result]
    has_work: bool = False

    def run(self, tasks: list[Task]) -> list[Result]:
        try:
            if not self.has_work:
                self.channel.send("work", self.work)
                self.has_work = True
            self.channel.send("tasks", by_columns(tasks))
            return self._results()
        except OSError:
            names = first_few([self.work.name_of(task) for task in tasks], 32)
            raise ShardwrightError(
                f"a decoder process died ({self.decoder.cause_of_death()}). If memory ran out, lower --workers; "
                f"the next build resumes. It was working on: {names}"
            ) from None

    def _results(self) -> list[Result]:
        """Meanwhile, grant the decoder's requests for memory."""
        with ExitStack() as reserved:
            while True:
                kind, value = self.channel.receive()
                if kind == "done":
                    return list(value)
                if kind == "error":
                    raise value
                reserved.close()
                if kind == "reserve":
                    reserved.enter_context(_budget.admit(value))
                    self.channel.send("granted")


class DecoderPool(Generic[Task, Result]):
    """`workers` decoders, started as they are needed. One worker means this process itself."""

    def __init__(self, work: Work[Task, Result], workers: int, is_remote: bool) -> None:
        self._work, self._workers = work, workers
        self._depth = _REMOTE_BATCHES if is_remote else 1
        self._threads = ThreadPoolExecutor(workers * self._depth, "shardwright-decode")
        self._room = Room(_budget.admit, threading.Semaphore())
        self._decoders: list[_Decoder] = []
        self._idle: queue.SimpleQueue[_Seat[Task, Result]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._users = 0
        self._is_closed = False

    def map(self, batches: Iterator[list[Task]]) -> Generator[Result, None, None]:
        """Do the tasks in order, a bounded number ahead. Several threads may do so at once."""
        if self._workers == self._depth == 1:  # there is nothing to overlap
            for rest in batches:
                while rest:
                    yield from (results := self._run(rest))
                    rest = rest[len(results) :]
            return
        waiting: deque[tuple[list[Task], Future[list[Result]]]] = deque()
        with self._lock:
            self._users += 1
        try:
            while True:
                ahead = self._workers * (self._depth + 1) // self._users + 1
                while len(waiting) < ahead and (batch := next(batches, [])):
                    waiting.append((batch, self._threads.submit(self._run, batch)))
                if not waiting:
                    return
                batch, future = waiting.popleft()
                results = future.result()
                if rest := batch[len(results) :]:
                    waiting.appendleft((rest, self._threads.submit(self._run, rest)))
                yield from results
        finally:
            with self._lock:
                self._users -= 1
            for _, future in waiting:
                future.cancel()

    def _run(self, tasks: list[Task]) -> list[Result]:
        if self._workers == 1:
            return self._work.run(tasks, self._room)
        seat = self._free_seat()
        try:
            return seat.run(tasks)
        finally:
            self._idle.put(seat)

    def _free_seat(self) -> _Seat[Task, Result]:
        """There are as many seats as threads, so one is always free."""
        with self._lock:
            if self._is_closed:
                raise ShardwrightError("the build was stopped")
            if len(self._decoders) < self._workers and (self._idle.empty() or self._depth > 1):
                decoder = _Decoder(self._depth)
                self._decoders.append(decoder)
                for channel in decoder.channels:
                    self._idle.put(_Seat(decoder, channel, self._work))
            return self._idle.get_nowait()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            decoders, self._decoders = self._decoders, []
        for decoder in decoders:
            decoder.process.kill()
        self._threads.shutdown(cancel_futures=True)
        for decoder in decoders:
            decoder.close()
