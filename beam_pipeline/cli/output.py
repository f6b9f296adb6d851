"""Results go to stdout and messages to stderr. Users' text never reaches a terminal as control codes."""

import argparse
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TextIO

import msgspec

from beam_pipeline.errors import StorageError

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _printable(text: object) -> str:
    return _CONTROLS.sub(lambda found: ascii(found.group())[1:-1], str(text))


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
            print(_printable(line), file=stream)


def say(*lines: str) -> None:
    with suppress(OSError):  # there is nowhere left to complain
        for line in lines:
            print(_printable(line), file=sys.stderr, flush=True)


def print_json(document: object) -> None:
    with to_stdout() as stream:
        print(json.dumps(msgspec.to_builtins(document)), file=stream)


def show_table(rows: Iterable[Sequence[object]]) -> None:
    """Indented, with numbers to the right."""
    columns = [_aligned(cells) for cells in zip(*rows, strict=True)]
    show(*(("  " + "  ".join(row)).rstrip() for row in zip(*columns, strict=True)))


def _aligned(cells: Sequence[object]) -> list[str]:
    texts = [f"{cell:,}" if isinstance(cell, int) else _printable(cell) for cell in cells]
    width = max(map(len, texts))
    if any(isinstance(cell, int) for cell in cells):
        return [text.rjust(width) for text in texts]
    return [text.ljust(width) for text in texts]


def short(path: str) -> str:
    """A path below the working directory, as the user would type it."""
    with suppress(FileNotFoundError):  # a scheduler may have removed the working folder
        return path.removeprefix(os.getcwd().rstrip("/") + "/")
    return path


def whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
        return int(text)

    return parse


def add_dataset(parser: argparse.ArgumentParser, *, or_files: bool = False, versioned: bool = True) -> None:
    if or_files:
        parser.add_argument("out", nargs="+", metavar="OUT", help="a dataset, or TFRecord files, globs or folders")
    else:
        parser.add_argument("out", metavar="OUT", help="the dataset's folder")
    if versioned:
        parser.add_argument("--version", metavar="N|TAG", help="this version, not the current one")
