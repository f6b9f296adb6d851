"""Every row of a list as cells, once its syntax is known."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from beam_pipeline.sources import text
from beam_pipeline.sources.lists.dialect import Dialect, is_comment, is_remark
from beam_pipeline.sources.lists.grid import decoded_cells, trimmed
from beam_pipeline.sources.lists.objects import row_objects
from beam_pipeline.sources.options import DELIMITERS
from beam_pipeline.sources.source import WHOLE, Part
from beam_pipeline.sources.values import RawCell

NamesImage = Callable[[list[RawCell]], bool]


class ListRow(NamedTuple):
    line: int
    cells: list[RawCell]
    more: dict[str, RawCell] | None = None  # fields that the sampled rows did not have
    problem: str | None = None  # why the line has no cells
    is_comment: bool = False


@dataclass(frozen=True)
class ListFile:
    path: str
    encoding: str
    syntax: Dialect | str  # or one of those in objects.py
    header: tuple[str, ...] | None
    width: int
    first_line: int = 1  # everything above it is title and header
    encoded: tuple[int, ...] = ()  # the columns that are percent-encoded

    def describe(self) -> str:
        if isinstance(self.syntax, str):
            return self.syntax
        delimiter = self.syntax.delimiter
        words = [next((f"{word}-separated" for word, mark in DELIMITERS.items() if mark == delimiter), "text")]
        if self.width == 1:
            words = ["one column"]
        if self.encoding != "utf-8":
            words.append(self.encoding)
        if self.header:
            words.append("header")
        if self.first_line > (2 if self.header else 1):
            words.append(f"rows start at line {self.first_line}")
        return ", ".join(words)

    def rows(self, names_image: NamesImage | None = None, part: Part = WHOLE) -> Iterator[ListRow]:
        if isinstance(self.syntax, Dialect):
            return self._text_rows(self.syntax, names_image, part)
        return self._object_rows(self.syntax, part)

    def _text_rows(self, dialect: Dialect, names_image: NamesImage | None, part: Part) -> Iterator[ListRow]:
        above = 0 if part.start else self.first_line - 1
        lines = itertools.islice(text.numbered_lines(self.path, self.encoding, part), above, None)
        width, header = self.width, list(self.header or ())
        for number, line in dialect.records(lines):
            if not line or not any(cells := dialect.split(line)):
                continue
            if self.encoded:
                cells = decoded_cells(cells, self.encoded)
            if ("#" in line or "//" in line) and self._is_comment(line, cells, names_image):
                yield ListRow(number, [], is_comment=True)
            elif cells[:1] == header[:1] and trimmed(cells) == header:  # lists joined end to end
                continue
            elif text.UNDECODABLE in line:
                yield ListRow(number, [], problem=text.undecodable(self.encoding))
            elif len(cells) == width:
                yield ListRow(number, cells)
            elif len(trimmed(cells)) > width or (dialect.delimiter == " " and len(cells) < width > 2):
                problem = f"the row has {len(cells)} columns, not {width}; quote any field that holds the delimiter"
                yield ListRow(number, [], problem=f"{problem}: {line[:80]!r}")
            else:
                yield ListRow(number, (cells + [""] * width)[:width])

    def _is_comment(self, line: str, cells: list[str], names_image: NamesImage | None) -> bool:
        """A cell may start with # too, so a row stays if its image exists or, in a table, it fills the columns."""
        if not is_comment(line):
            return False
        if not len(trimmed(cells)) <= self.width <= len(cells):
            return True
        if names_image is None:
            return is_remark(line) or len(trimmed(cells)) == 1 < self.width
        return not names_image(cells)

    def _object_rows(self, syntax: str, part: Part) -> Iterator[ListRow]:
        for line, fields, problem in row_objects(self.path, syntax, self.encoding, part):
            if problem:
                yield ListRow(line, [], problem=problem)
            else:
                yield ListRow(line, [fields.pop(name, None) for name in self.header or ()], fields)
