"""Arguments that several verbs take."""

import argparse
from collections.abc import Callable

from beam_pipeline import storage
from beam_pipeline.cli.output import short
from beam_pipeline.errors import UsageError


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


def check_page(path: str, signature: str, kind: str) -> None:
    """A page may replace only an empty file, or an earlier page of its kind, which starts with `signature`."""
    store, start = storage.at(path), signature.encode()
    if (present := store.stat(path)) and present.size and store.read(path, 0, len(start)) != start:
        raise UsageError(f"{short(path)} exists and is no {kind}, so it is not overwritten; name another with -o")
