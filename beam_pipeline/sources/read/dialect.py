"""Split lines of text into cells."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from beam_pipeline.model.sample import IMAGE_EXTENSION, has_image_extension
from beam_pipeline.sources.description import ListSyntax
from beam_pipeline.sources.read.text import Line

WHOLE_LINE = "\0"  # as a delimiter: there is one column
NO_QUOTE = "\x01"  # as a quote: quotation marks are text
_MAX_QUOTED_LINES = 200
_ENDS_A_PATH = re.compile(IMAGE_EXTENSION + r"(?=\s|$)")
mentions_image = re.compile(IMAGE_EXTENSION + r"(?![\w.])").search


def is_comment(line: str) -> bool:
    return line.lstrip(' "')[:1] == "#" or line.lstrip()[:3] == "// "


def is_remark(line: str) -> bool:
    """A comment that no cell of a table could be mistaken for, as `#ff0000` could."""
    return re.match(r"\s*(#+|//) ", line) is not None


@functools.cache
def _cell_pattern(delimiter: str, quote: str) -> re.Pattern[str]:
    """One cell: its quoted text or its bare text, then the delimiter. A quote that does not wrap the cell is text."""
    quoted = rf"{quote}((?:[^{quote}]|{quote}{quote})*+){quote}"
    if delimiter == " ":
        return re.compile(rf"(?:{quoted}|(\S*))(\s+|\Z)")
    mark = re.escape(delimiter)
    return re.compile(rf"(?:[^\S{mark}]*+{quoted}[^\S{mark}]*+|([^{mark}]*+))({mark}|\Z)")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    # Spaces also occur inside paths and labels, so a list split by spaces needs to know more:
    path_at: int | None = None  # the path starts in this cell and runs to its extension...
    after_path: int | None = None  # ...or, lacking one, to this many cells before the end
    last: int | None = None  # this cell takes the rest of the line

    @classmethod
    def of(cls, syntax: ListSyntax) -> "Dialect":
        delimiter, quote = syntax.delimiter or WHOLE_LINE, syntax.quote or NO_QUOTE
        return cls(delimiter, quote, syntax.path_at, syntax.after_path, syntax.last)

    def for_headers(self) -> "Dialect":
        """A header has no path in it."""
        return Dialect(self.delimiter, self.quote)

    def split(self, line: str) -> list[str]:
        if self.quote not in line:
            if self.delimiter != " ":
                cells = line.split(self.delimiter, -1 if self.last is None else self.last)
                return [cell.strip() for cell in cells]
            cells = line.split()
            at = self.path_at
            if len(cells) == 2 and at is not None and at < 2 and self.last != 0 and has_image_extension(cells[at]):
                return cells
        return self._split_carefully(line.strip() if self.delimiter == " " else line)

    def _split_carefully(self, line: str) -> list[str]:
        match = _cell_pattern(self.delimiter, self.quote).match
        cells: list[str] = []
        position = 0
        while found := match(line, position):
            quoted, bare, delimiter = found.groups()
            if len(cells) == self.last and delimiter:
                return [*cells, line[position:].strip()]
            if quoted is None and len(cells) == self.path_at and (path := self._path_with_spaces(line[position:])):
                cells.append(path)
                position = len(line) - len(line[position + len(path) :].lstrip())
                if position == len(line):
                    break
                continue
            cells.append(bare.strip() if quoted is None else quoted.replace(self.quote * 2, self.quote))
            position = found.end()
            if not delimiter:
                break
        return cells

    def _path_with_spaces(self, rest: str) -> str:
        if found := _ENDS_A_PATH.search(rest):
            return rest[: found.end()]
        if self.after_path is None:
            return ""
        return rest.rsplit(None, self.after_path)[0]

    def is_open(self, text: str) -> bool:
        """Whether a quoted cell starts and does not end."""
        return text.count(self.quote) % 2 == 1 and any(cell.startswith(self.quote) for cell in self.split(text))

    def records(self, lines: Iterator[Line]) -> Iterator[Line]:
        """Join the lines of a quoted cell. A stray quote stays text, and never swallows the rows below it."""
        quote = self.quote
        for first in lines:
            if quote not in first.text or self.delimiter == " ":
                yield first
                continue
            ahead = [first]
            while ahead:
                count = self._lines_in_record(ahead, lines)
                yield Line(ahead[0].number, "\n".join(line.text for line in ahead[:count]))
                del ahead[:count]

    def _lines_in_record(self, ahead: list[Line], lines: Iterator[Line]) -> int:
        text = ahead[0].text
        if not self.is_open(text):
            return 1
        names_image = mentions_image(text)
        for count in range(1, _MAX_QUOTED_LINES):
            if count == len(ahead):
                if (following := next(lines, None)) is None:
                    break
                ahead.append(following)
            line = ahead[count].text
            if names_image and self.delimiter in line and mentions_image(line):
                break
            text += "\n" + line
            if text.count(self.quote) % 2 == 0:
                cells = replace(self, last=None).split(text)
                if any("\n" in cell and cell.startswith(self.quote) for cell in cells):
                    return 1
                return count + 1
        return 1
