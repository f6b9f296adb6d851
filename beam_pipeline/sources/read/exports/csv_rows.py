"""Exports that are tables with a header, and have several rows for an image."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from beam_pipeline.errors import DataError
from beam_pipeline.inputs.streams import head
from beam_pipeline.sources.description import ExportRules
from beam_pipeline.sources.read.dialect import Dialect
from beam_pipeline.sources.read.rows import trimmed
from beam_pipeline.sources.read.text import UNDECODABLE, numbered_lines, text_encoding, undecodable


class CsvRow(NamedTuple):
    line: int
    cells: dict[str, str]


def dialect_of(header: str) -> Dialect:
    return Dialect(found[0] if (found := re.search("[,;\t|]", header)) else ",")


def csv_rows(path: str, rules: ExportRules) -> Iterator[CsvRow]:
    encoding = text_encoding(head(path), rules.choices.get("list_encoding"))
    lines = (line for line in numbered_lines(path, encoding) if line.text.strip(",;\t "))
    _, header = next(lines, (0, ""))
    dialect = dialect_of(header)
    titles = dialect.split(header.removeprefix("#"))
    for line, text in dialect.records(lines):
        if UNDECODABLE in text:
            raise DataError(f"{path}:{line}: {undecodable(encoding)}")
        if len(trimmed(cells := dialect.split(text))) > len(titles):
            raise DataError(f"{path}:{line}: the row has {len(cells)} cells, and the header {len(titles)}; correct it")
        if cells != titles:  # joined files repeat the header
            yield CsvRow(line, dict(zip(titles, cells + [""] * len(titles), strict=False)))


def rows_by_image(path: str, rules: ExportRules, image_of: Callable[[CsvRow], object]) -> Iterator[list[CsvRow]]:
    """The rows may be in any order. They are counted first, so that an image is held only until its last one."""
    left, held = Counter(map(image_of, csv_rows(path, rules))), defaultdict(list)
    for row in csv_rows(path, rules):
        held[image := image_of(row)].append(row)
        if len(held[image]) == left[image]:
            yield held.pop(image)
