"""A bar on a terminal; a plain line now and then anywhere else."""

import sys
import time
from typing import NoReturn

from tqdm import tqdm

from beam_pipeline.cli.output import say

_LINE_SECONDS = 15
_BAR = "{percentage:3.0f}% |{bar}| {n:,}/{total:,}  {rate_fmt}  {remaining} left"


class ProgressBar:
    def __init__(self) -> None:
        self._bar: tqdm[NoReturn] | None = None
        self._started = self._last_line = time.monotonic()
        self._total: int | None = None

    def __call__(self, done: int, total: int | None) -> None:
        now = time.monotonic()
        if total and self._total is None:
            self.close()
            self._total, self._started = total, now
        if sys.stderr.isatty():
            if self._bar is None:
                form = _BAR if total else "Listing samples  {elapsed}"
                self._bar = tqdm(total=total, unit=" images", leave=False, dynamic_ncols=True, bar_format=form)
            if not self._bar.update(min(done, total or 0) - self._bar.n):
                self._bar.refresh()
        elif now - self._last_line >= _LINE_SECONDS:
            self._last_line = now
            say(_line(done, total, now - self._started))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def _line(done: int, total: int | None, seconds: float) -> str:
    if not total:
        return "listing samples"
    if not done or not seconds:
        return f"0 of {total:,}"
    left = tqdm.format_interval(max(0, total - done) * seconds / done)
    return f"{min(done, total):,} of {total:,}, {done / seconds:,.0f} a second, {left} left"
