"""Give whole tasks to child processes."""

import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Generic, cast

from beam_pipeline.errors import ShardwrightError
from beam_pipeline.storage import options
from beam_pipeline.workers.capacity import PixelBudget
from beam_pipeline.workers.link import NO_PLACE, Link, Result, Task, Work
from beam_pipeline.workers.process import Child, started_early

PIXELS_IN_FLIGHT = 256_000_000
_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)

_budget = PixelBudget(PIXELS_IN_FLIGHT)


class ChildDied(ShardwrightError):
    def __init__(self, cause: str, place: int = NO_PLACE, is_crash: bool = False) -> None:
        super().__init__(cause, place, is_crash)
        self.cause, self.place = cause, place  # the place is as in `Link.converting`
        self.is_crash = is_crash  # by its own fault, and not killed

    def __str__(self) -> str:
        return f"a decoder process died ({self.cause}). If memory ran out, lower --workers; the next build resumes"


class Pool:
    """Up to `size` children, started as they are needed. With a size of one, this process does the work itself."""

    def __init__(self, size: int, advance: Callable[[int], None] = lambda _: None) -> None:
        self.size = size
        self.link = Link(_budget.admit, advance)  # for work that is done here
        self._seats = threading.Semaphore(size)
        self._lock = threading.Lock()
        self._idle: list[Child] = []
        self._busy: set[Child] = set()
        self._is_closed = False

    def run(self, work: bytes, task: object) -> Any:
        """`work` is pickled. Several threads may call this at once."""
        with self._seats:
            child = self._take()
            try:
                kind, value = self._converse(child, work, task)
            except (OSError, EOFError):
                cause = self._discard(child)
                raise ChildDied(cause, child.converting[0], -child.process.returncode in _FAULTS) from None
            except BaseException:
                child.process.terminate()
                self._discard(child)
                raise
            with self._lock:
                self._busy.remove(child)
                self._idle.append(child)
        if self._is_closed:
            self.close()
        if kind == "error":
            raise value
        return value

    def _take(self) -> Child:
        with self._lock:
            if self._is_closed:
                raise ShardwrightError("the build was stopped")
            ready = self._idle or started_early
            child = ready.pop() if ready else Child()
            self._busy.add(child)
            return child

    def _discard(self, child: Child) -> str:
        """Returns how it ended."""
        with self._lock:
            self._busy.remove(child)
        return child.wait()

    def _converse(self, child: Child, work: bytes, task: object) -> tuple[str, Any]:
        """Until it answers, grant its requests for memory and pass on its progress."""
        if not child.is_set_up:
            child.connection.send((os.getcwd(), sys.path, options.current()))
            child.is_set_up = True
        child.converting[0] = NO_PLACE
        child.connection.send((None if work is child.work else work, task))
        child.work = work
        with ExitStack() as reserved:
            while True:
                kind, value = child.connection.recv()
                if kind == "advance":
                    self.link.advance(value)
                elif kind == "reserve":
                    reserved.enter_context(_budget.admit(value))
                    child.connection.send("granted")
                elif kind == "release":
                    reserved.close()
                else:
                    return kind, value

    def close(self) -> None:
        """Threads that wait for a child give up."""
        with self._lock:
            self._is_closed = True
            idle, self._idle = self._idle, []
            for child in (*idle, *self._busy):
                child.process.terminate()
        for child in idle:
            child.wait()
        self.link.inputs.close()


class Crew(Generic[Task, Result]):
    """A pool, put to one kind of work. Each child unpickles that once, so it may keep what it has prepared."""

    def __init__(self, pool: Pool, work: Work[Task, Result]) -> None:
        self._pool, self._work, self.size = pool, work, pool.size
        self._pickled = b""

    def run(self, task: Task, is_small: bool = False) -> Result:
        """A small task is not worth the wait for a child to start."""
        if is_small or self.size == 1:
            return self._work(task, self._pool.link)
        self._pickled = self._pickled or pickle.dumps(self._work, pickle.HIGHEST_PROTOCOL)
        return cast(Result, self._pool.run(self._pickled, task))

    def map(self, tasks: Iterable[Task]) -> Iterator[Result]:
        """In order, and a bounded number ahead."""
        return ahead(self.run, tasks, self.size + 1) if self.size > 1 else map(self.run, tasks)


def ahead(action: Callable[[Task], Result], tasks: Iterable[Task], count: int) -> Iterator[Result]:
    """As `map`, with so many calls under way in threads."""
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(count, "shardwright-ahead") as threads:
        for task in tasks:
            waiting.append(threads.submit(action, task))
            if len(waiting) == count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
