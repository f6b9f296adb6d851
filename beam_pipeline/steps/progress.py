"""The line between a launcher and the steps that run in its own process. Steps elsewhere find no tracker."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from beam_pipeline.errors import ShardwrightError
from beam_pipeline.model.result import BuildResult


@dataclass
class Tracker:
    total: int | None = None  # None while rows are still being listed
    done: int = 0
    is_cancelled: bool = False
    result: BuildResult | None = None


_trackers: dict[str, Tracker] = {}


@contextmanager
def tracking(build_id: str) -> Iterator[Tracker]:
    tracker = _trackers[build_id] = Tracker()
    try:
        yield tracker
    except BaseException:
        tracker.is_cancelled = True  # Beam's threads outlive a Ctrl-C, so this stays for them to find
        raise
    del _trackers[build_id]


def tracker_of(build_id: str) -> Tracker | None:
    return _trackers.get(build_id)


def advance(build_id: str, rows: int) -> None:
    """Count finished rows, and stop the caller if the build was cancelled."""
    if tracker := _trackers.get(build_id):
        tracker.done += rows
        if tracker.is_cancelled:
            raise ShardwrightError("the build was stopped")
