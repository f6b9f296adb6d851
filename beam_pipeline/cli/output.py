"""Results go to stdout and messages to stderr. Users' text never reaches a terminal as control codes."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TextIO

import msgspec

from beam_pipeline.errors import StorageError
from beam_pipeline.wording import printable


@contextmanager
def to_stdout() -> Iterator[TextIO]:
    """A result that cannot be delivered is a failure."""
    try:
        yield sys.stdout
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StorageError(f"cannot write the result to stdout: {error.strerror}") from error


def is_stdout(path: str) -> bool:
    """Whether a path, such as /dev/stdout, leads to where results go."""
    try:
        return os.path.samestat(os.stat(path), os.fstat(sys.stdout.fileno()))
    except OSError:
        return False


def show(*lines: str) -> None:
    with to_stdout() as stream:
        for line in lines:
            print(printable(line), file=stream)


def say(*lines: str) -> None:
    with suppress(OSError):  # there is nowhere left to complain
        for line in lines:
            print(printable(line), file=sys.stderr, flush=True)


def print_json(document: object) -> None:
    with to_stdout() as stream:
        print(json.dumps(msgspec.to_builtins(document)), file=stream)


def show_table(rows: Iterable[Sequence[object]]) -> None:
    """Indented, with numbers to the right."""
    columns = [_aligned(cells) for cells in zip(*rows, strict=True)]
    show(*(("  " + "  ".join(row)).rstrip() for row in zip(*columns, strict=True)))


def _aligned(cells: Sequence[object]) -> list[str]:
    texts = [f"{cell:,}" if isinstance(cell, int) else printable(cell) for cell in cells]
    width = max(map(len, texts))
    if any(isinstance(cell, int) for cell in cells):
        return [text.rjust(width) for text in texts]
    return [text.ljust(width) for text in texts]


def short(path: str) -> str:
    """A path below the working directory, as the user would type it."""
    with suppress(FileNotFoundError):  # a scheduler may have removed the working folder
        return path.removeprefix(os.getcwd().rstrip("/") + "/")
    return path
