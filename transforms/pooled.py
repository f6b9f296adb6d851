"""Steps whose elements are worked on by the processes of the build's pool, several at a time."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from beam_pipeline.steps import pools
from beam_pipeline.steps.run import Run
from beam_pipeline.transforms.common import Apply, StepFn
from beam_pipeline.workers.link import Applied
from beam_pipeline.workers.pool import Crew, Pool

Action = Callable[[Any], list[Any]]  # from an element to its outputs


class PooledFn(StepFn):
    """A thread waits for each element's process, so outputs may come with a later element or at the bundle's end."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._stack: ExitStack | None = None

    def action(self, pool: Pool, *context: Any) -> Action:
        raise NotImplementedError

    def process(self, element: object, *context: object) -> list[object]:
        if not self._stack:
            self._stack = ExitStack()
            pool = self._stack.enter_context(pools.pool_of(self.run))
            self._size, self._running = pool.size, set[Future[list[object]]]()
            self._threads = self._stack.enter_context(ThreadPoolExecutor(pool.size, "shardwright-step"))
            self._action = self.action(pool, *context)
        self._running.add(self._threads.submit(self._action, element))
        return self._finished(leave_running=self._size if self._size > 1 else 0)  # one waits for the next free thread

    def _finished(self, leave_running: int) -> list[object]:
        outputs: list[object] = []
        try:
            while len(self._running) > leave_running:
                done, self._running = wait(self._running, return_when=FIRST_COMPLETED)
                outputs += (output for future in done for output in future.result())
        except BaseException:
            self.teardown(has_failed=True)
            raise
        return outputs

    def finish_bundle(self) -> Iterator[object]:
        last = self._finished(0) if self._stack else []
        self.teardown()
        yield from map(GlobalWindows.windowed_value, last)

    def teardown(self, has_failed: bool = False) -> None:
        if stack := self._stack:
            self._stack = None
            if has_failed or self._running:
                self._threads.shutdown(wait=False, cancel_futures=True)
                pools.close_pool(self.run, if_alone=True)
            stack.close()


class _FlatMapInPoolFn(PooledFn):
    def __init__(self, run: Run, work: Callable[..., Any], is_small: Callable[[Any], bool], takes_link: bool) -> None:
        super().__init__(run)
        self._work, self._is_small, self._takes_link = work, is_small, takes_link

    def action(self, pool: Pool, *context: Any) -> Action:
        crew = Crew(pool, Applied(self._work, context, self._takes_link))
        return lambda element: crew.run(element, self._is_small(element))


def FlatMapInPool(
    run: Run, is_small: Callable[[Any], bool], function: Callable[..., list[Any]], *context: object, link: bool = False
) -> beam.PTransform:
    """As `FlatMap`. With `link`, the function gets a `Link` after the element."""
    return function.__name__ >> Apply(_FlatMapInPoolFn(run, function, is_small, link), *context)
