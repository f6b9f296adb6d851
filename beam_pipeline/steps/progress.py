"""Progress and cancelling, between a launcher and the steps that run in its own process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from beam_pipeline.errors import ShardwrightError
from beam_pipeline.steps.run import Run


@dataclass
class Tracker:
    total: int | None = None  # None while rows are still being listed
    done: int = 0
    warnings: list[str] = field(default_factory=list)  # those that should not wait for the end


# Beam hands each step a copy of its arguments, so a live object can be found only by the build's id.
_trackers: dict[str, Tracker] = {}


@contextmanager
def tracking(run: Run) -> Iterator[Tracker]:
    """Leaving the block cancels any step of the build that still runs in this process."""
    tracker = _trackers[run.id] = Tracker()
    try:
        yield tracker
    finally:
        del _trackers[run.id]


def stop_if_cancelled(run: Run) -> None:
    """A launcher that waits in this very process keeps a tracker until it gives up."""
    if run.id not in _trackers and run.result_path and run.is_in_launcher:
        raise ShardwrightError("the build was stopped")


def announce(run: Run, rows: int, warnings: list[str]) -> None:
    if tracker := _trackers.get(run.id):
        tracker.total, tracker.warnings = rows, warnings


def advance(run: Run, rows: int) -> None:
    if tracker := _trackers.get(run.id):
        tracker.done += rows
    else:
        stop_if_cancelled(run)
