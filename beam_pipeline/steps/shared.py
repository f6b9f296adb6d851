"""Things that all bundles of a build share within one worker process, such as decoders and downloaded arrays."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from beam_pipeline.steps.run import Run

_LINGER_SECONDS = 10  # for the next bundle


class _Closeable(Protocol):
    def close(self) -> None: ...


_T = TypeVar("_T", bound=_Closeable)


@dataclass
class _Held(Generic[_T]):
    value: _T
    users: int = 0
    timer: threading.Timer | None = None


class Shared(Generic[_T]):
    def __init__(self) -> None:
        self._held: dict[str, _Held[_T]] = {}
        self._all: dict[int, _Held[_T]] = {}  # with those that have failed and are still in use
        self._lock = threading.RLock()

    def take(self, run: Run, make: Callable[[], _T]) -> _T:
        with self._lock:
            if run.id not in self._held:
                self._held[run.id] = _Held(make())
            held = self._all[id(self._held[run.id].value)] = self._held[run.id]
            held.users += 1
            if held.timer:
                held.timer.cancel()
            return held.value

    def is_alone(self, value: _T) -> bool:
        return self._all[id(value)].users == 1

    def give_back(self, run: Run, value: _T, has_failed: bool = False) -> None:
        """After a failure, a retry gets a new one."""
        with self._lock:
            held = self._all[id(value)]
            held.users -= 1
            if has_failed and self._held.get(run.id) is held:
                del self._held[run.id]
            if run.is_in_launcher or self._held.get(run.id) is not held:
                self._close_if_idle(run.id, held)
            elif not held.users:
                held.timer = threading.Timer(_LINGER_SECONDS, self._close_if_idle, (run.id, held))
                held.timer.daemon = True
                held.timer.start()

    def _close_if_idle(self, build: str, held: _Held[_T]) -> None:
        with self._lock:
            if not held.users and id(held.value) in self._all:
                del self._all[id(held.value)]
                if self._held.get(build) is held:
                    del self._held[build]
                held.value.close()
