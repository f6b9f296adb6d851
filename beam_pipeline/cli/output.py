"""Results go to stdout and messages to stderr. Users' text never reaches a terminal as control codes."""

import argparse
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence

import msgspec

from beam_pipeline import storage

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _printable(text: object) -> str:
    return _CONTROLS.sub(lambda found: ascii(found.group())[1:-1], str(text))


def show(*lines: str) -> None:
    for line in lines:
        print(_printable(line))


def say(*lines: str) -> None:
    sys.stdout.flush()
    for line in lines:
        print(_printable(line), file=sys.stderr, flush=True)


def print_json(document: object) -> None:
    print(json.dumps(msgspec.to_builtins(document)))


def show_table(rows: Iterable[Sequence[object]]) -> None:
    """Indented, with numbers to the right."""
    columns = [_aligned(cells) for cells in zip(*rows, strict=True)]
    for row in zip(*columns, strict=True):
        print(("  " + "  ".join(row)).rstrip())


def _aligned(cells: Sequence[object]) -> list[str]:
    texts = [f"{cell:,}" if isinstance(cell, int) else _printable(cell) for cell in cells]
    width = max(map(len, texts))
    if any(isinstance(cell, int) for cell in cells):
        return [text.rjust(width) for text in texts]
    return [text.ljust(width) for text in texts]


def short(path: str) -> str:
    """A path below the working directory, as the user would type it."""
    if storage.is_remote(path):
        return path
    return path.removeprefix(os.getcwd().rstrip("/") + "/")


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
        parser.add_argument("--version", metavar="N", help="this version, not the current one")
