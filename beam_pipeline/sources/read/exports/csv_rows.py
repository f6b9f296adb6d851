"""Exports that are tables with a header, and have several rows for an image."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from beam_pipeline.errors import DataError
from beam_pipeline.inputs.streams import first_bytes
from beam_pipeline.sources.description import ExportRules
from beam_pipeline.sources.names import rank
from beam_pipeline.sources.read.dialect import Dialect
from beam_pipeline.sources.read.rows import trimmed
from beam_pipeline.sources.read.text import UNDECODABLE, numbered_lines, text_encoding, undecodable

_TITLE_LINES = 10  # that may stand above the header


class CsvRow(NamedTuple):
    line: int
    cells: dict[str, str]


def find_header(lines: Iterator[str], names: tuple[str, ...]) -> tuple[Dialect, list[str]] | None:
    """Take lines up to the one that has one of these columns."""
    for line in itertools.islice(lines, _TITLE_LINES):
        if delimiter := re.search("[,;\t|]", line):
            dialect = Dialect(delimiter[0])
            titles = [title.removeprefix("#") for title in dialect.split(line[:2000])]
            if any(rank(title, names) is not None for title in titles):
                return dialect, titles
    return None


def csv_rows(path: str, rules: ExportRules, names: tuple[str, ...]) -> Iterator[CsvRow]:
    encoding = text_encoding(first_bytes(path), rules.choices.get("list_encoding"))
    lines = (line for line in numbered_lines(path, encoding) if line.text.strip(",;\t "))
    if not (header := find_header((line.text for line in lines), names)):
        raise DataError(f"{path} has no header with a column such as {names[0]}")
    dialect, titles = header
    for line, text in dialect.records(lines):
        if UNDECODABLE in text:
            raise DataError(f"{path}:{line}: {undecodable(encoding)}")
        if len(trimmed(cells := dialect.split(text))) > len(titles):
            raise DataError(f"{path}:{line}: the row has {len(cells)} cells, and the header {len(titles)}; correct it")
        if cells != titles:  # joined files repeat the header
            yield CsvRow(line, dict(zip(titles, cells + [""] * len(titles), strict=False)))


def rows_by_image(
    path: str, rules: ExportRules, names: tuple[str, ...], image_of: Callable[[CsvRow], object]
) -> Iterator[list[CsvRow]]:
    """The rows may be in any order. They are counted first, so that an image is held only until its last one."""
    left, held = Counter(map(image_of, csv_rows(path, rules, names))), defaultdict(list)
    for row in csv_rows(path, rules, names):
        held[image := image_of(row)].append(row)
        if len(held[image]) == left[image]:
            yield held.pop(image)
