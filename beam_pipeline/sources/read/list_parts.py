"""Divide a large list into parts, and count their lines so that each row keeps its true number."""

from collections.abc import Iterator
from dataclasses import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.sources.description import ListSyntax
from beam_pipeline.sources.read.dialect import Dialect
from beam_pipeline.sources.read.rows import list_rows
from beam_pipeline.sources.read.source import WHOLE, Part
from beam_pipeline.sources.read.text import Line, numbered_lines
from beam_pipeline.sources.read.typed_rows import json_objects, parquet_file

PART_BYTES = 2 << 20


def is_worth_dividing(path: str, syntax: ListSyntax) -> bool:
    stat = storage.at(path).stat(path)
    is_one_document = syntax.sheet or syntax.format in ("json-array", "json-object")
    if not stat or stat.size < 2 * PART_BYTES or is_one_document or storage.is_in_archive(path):
        return False
    if syntax.format == "parquet":
        return True
    start = storage.at(path).read(path, 0, min(PART_BYTES, 1 << 16))
    # The first part must hold the header, and a byte offset means nothing in gzip.
    return syntax.encoding == "utf-8" and start.count(b"\n") >= syntax.first_line and not start.startswith(b"\x1f\x8b")


def divided(path: str, syntax: ListSyntax) -> list[Part]:
    if not is_worth_dividing(path, syntax):
        return [WHOLE]
    if syntax.format != "parquet":
        starts = range(0, storage.at(path).length(path), PART_BYTES)
        return [Part(start, start + PART_BYTES, is_measured=False) for start in starts]
    with parquet_file(path) as table:
        groups = [table.metadata.row_group(number) for number in range(table.num_row_groups)]
    parts, start, rows, size = [], 0, 0, 0
    for stop, group in enumerate(groups, 1):
        rows, size = rows + group.num_rows, size + group.total_byte_size
        if size >= PART_BYTES or stop == len(groups):
            parts.append(Part(start, stop, lines=rows, rows=rows))
            start, rows, size = stop, 0, 0
    return parts


def measured(path: str, syntax: ListSyntax, part: Part, counts_rows: bool) -> Part:
    """A quoted cell that is still open at the part's end makes the next part's start no start of a row."""
    lines = rows = 0
    has_ended = runs_on = False

    def counted() -> Iterator[Line]:
        nonlocal lines, has_ended
        for line in numbered_lines(path, syntax.encoding, part):
            lines += 1
            yield line
        has_ended = True

    try:
        if syntax.format != "text":
            rows = sum(1 for _ in json_objects(counted(), syntax.encoding))
        else:
            for _ in Dialect.of(syntax).records(counted()):
                runs_on |= has_ended  # it looked for a further line
            if counts_rows:
                rows = sum(not row.is_comment for row in list_rows(path, syntax, None, part))
    except DataError:  # reading it will say so, with the true line
        runs_on = True
    return replace(part, is_measured=True, lines=lines, rows=rows, runs_on=runs_on)
