"""Some rows of a list as cells."""

import functools
from collections import Counter
from dataclasses import dataclass, replace

from beam_pipeline.errors import UsageError
from beam_pipeline.sources.detect.notation import decimal_mark
from beam_pipeline.sources.escaping import ENCODED
from beam_pipeline.sources.names import LABEL_HEADERS, PATH_HEADERS, plain_name, rank
from beam_pipeline.sources.read.dialect import Dialect
from beam_pipeline.sources.read.rows import decoded_cells, titles_of, trimmed
from beam_pipeline.sources.values import RawCell, cell_text
from beam_pipeline.wording import counted, first_few

_KNOWN = {name.replace("_", "") for name in (*PATH_HEADERS, *LABEL_HEADERS, "split", "index")} - {"y"}


def usual_width(rows: list[list[RawCell]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def has_known_name(cells: list[str]) -> bool:
    return any(plain_name(cell).replace("_", "") in _KNOWN for cell in cells if len(cell) < 20)


@dataclass
class Grid:
    name: str
    header: list[str] | None
    rows: list[list[RawCell]]
    lines: list[int]
    dialect: Dialect | None  # None for JSON and Parquet
    encoded: tuple[int, ...] = ()  # the columns that were percent-encoded in the file
    top: "Grid | None" = None  # the list's first rows, if these are a sample of it

    @property
    def delimiter(self) -> str | None:
        return self.dialect.delimiter if self.dialect else None

    def decode(self) -> "Grid":
        """Undo the escaping of a list that shardwright wrote."""
        columns = tuple(index for index, name in enumerate(self.header or ()) if name.endswith(ENCODED))
        if not columns:
            return self
        header = [name.removesuffix(ENCODED) for name in self.header or ()]
        rows = [decoded_cells(row, columns) for row in self.rows]
        return replace(self, header=header, rows=rows, encoded=columns)

    @functools.cached_property
    def width(self) -> int:
        if self.header:
            return len(self.header)
        return usual_width([trimmed(row) for row in self.rows])

    @property
    def first_line(self) -> int:
        return self.top.first_line if self.top else min(self.lines)

    @functools.cached_property
    def decimal_mark(self) -> str:
        return decimal_mark((cell for row in self.rows for cell in row[:200]), self.delimiter)

    def has(self, column: str | int) -> bool:
        try:
            self.find("", column)
        except UsageError:
            return False
        return True

    def column(self, index: int) -> list[RawCell]:
        return [row[index] if index < len(row) else None for row in self.rows]

    def full_rows(self) -> list[list[RawCell]]:
        return [row + [None] * (self.width - len(row)) for row in self.rows]

    def texts(self, index: int) -> list[str]:
        return list(map(cell_text, self.column(index)))

    @functools.cached_property
    def titles(self) -> tuple[str, ...]:
        return titles_of(self.header or [""] * self.width)

    def title(self, index: int) -> str:
        return self.titles[index]

    def go_together(self, one: int, other: int) -> bool:
        """Whether two columns are the same classes under two names."""
        first, second = self.texts(one), self.texts(other)
        return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))

    def summary(self, index: int) -> str:
        values = sorted({text[:24] for text in self.texts(index)} - {""})
        return f"{self.title(index)[:40]}: {counted(len(values), 'value')} ({first_few(values, 4)})"

    def named(self, names: tuple[str, ...], among: list[int]) -> list[int]:
        """The columns whose header is one of `names`, best first."""
        ranks = {index: rank(self.header[index], names) for index in among} if self.header else {}
        return sorted((index for index in ranks if ranks[index] is not None), key=lambda index: ranks[index] or 0)

    def find(self, flag: str, wanted: str | int) -> int:
        titles = self.titles
        for same in (str, str.casefold):
            if same(str(wanted)) in (spelled := [same(title) for title in titles]):
                return spelled.index(same(str(wanted)))
        if str(wanted).isdecimal() and 1 <= int(wanted) <= len(titles):
            return int(wanted) - 1
        raise UsageError(
            f"{flag} {wanted}: {self.name} has no such column; give one of {', '.join(titles[:30])}, "
            f"or a number from 1 to {len(titles)}"
        )
