"""What is shown of a running job: a bar on a terminal, and a plain line now and then anywhere else."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache

from tqdm import tqdm

from beam_pipeline.cli.output import say
from beam_pipeline.launch.progress import Callbacks, ProgressBar

_LINE_SECONDS = 15
_LINE = "{n:,} of {total:,}, {rate_fmt}, {remaining} left"


@contextmanager
def showing_progress() -> Iterator[Callbacks]:
    @cache  # a warning that came early is in the result too
    def warn(warning: str) -> None:
        say(f"warning: {warning}")

    with closing(ProgressBar(sys.stderr)) as bar:
        yield Callbacks(bar if sys.stderr.isatty() else ProgressLines(), lambda link: say(f"Job: {link}"), warn)


class ProgressLines:
    def __init__(self) -> None:
        self._started = self._last_line = time.monotonic()
        self._total: int | None = None

    def __call__(self, done: int, total: int | None) -> None:
        now = time.monotonic()
        if total != self._total:  # the time spent listing says nothing of the rate
            self._total, self._started = total, now
        if now - self._last_line >= _LINE_SECONDS:
            self._last_line = now
            rows = total or 0
            form = _LINE if rows else "Listing images"
            say(tqdm.format_meter(min(done, rows), rows, now - self._started, unit=" images", bar_format=form))
