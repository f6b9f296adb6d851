"""How a launcher tells of a running job. This needs no Beam."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn, TextIO

from tqdm import tqdm

Progress = Callable[[int, int | None], None]  # given the rows done, and their total once it is known

_LISTING = "Listing images  {elapsed}"
_WRITING = "{percentage:3.0f}% |{bar}| {n:,}/{total:,}  {rate_fmt}  {remaining} left"


@dataclass
class Callbacks:
    on_progress: Progress | None = None
    on_submit: Callable[[str], None] | None = None
    on_warning: Callable[[str], None] | None = None


class ProgressBar:
    """For a terminal or a notebook. It is first drawn once the job runs, and closing it erases it."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._bar: tqdm[NoReturn] | None = None

    def __call__(self, done: int, total: int | None) -> None:
        if self._bar is None or self._bar.total != total:
            self.close()
            form = _WRITING if total else _LISTING
            self._bar = tqdm(
                total=total, unit=" images", leave=False, dynamic_ncols=True, bar_format=form, file=self._file
            )
        self._bar.n = min(done, total or 0)
        self._bar.refresh()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
