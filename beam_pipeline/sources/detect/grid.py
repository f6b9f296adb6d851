"""Some rows of a list as cells."""

import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from beam_pipeline.errors import UsageError
from beam_pipeline.sources.detect.notation import DECIMAL_MARKS, shown_decimal_mark
from beam_pipeline.sources.names import LABEL_HEADERS, PATH_HEADERS, plain_name, rank
from beam_pipeline.sources.read.dialect import Dialect
from beam_pipeline.sources.read.rows import titles_of, trimmed
from beam_pipeline.sources.values import RawCell, cell_text, is_number
from beam_pipeline.wording import counted, first_few

_KNOWN = {name.replace("_", "") for name in (*PATH_HEADERS, *LABEL_HEADERS, "split", "index")} - {"y"}


def usual_width(rows: list[list[RawCell]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def has_known_name(cells: list[str]) -> bool:
    return any(plain_name(cell).replace("_", "") in _KNOWN for cell in cells if len(cell) < 20)


def are_one_to_one(first: list[str], second: list[str]) -> bool:
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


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

    @functools.cached_property
    def width(self) -> int:
        if self.header:
            return len(self.header)
        filled = [trimmed(row) for row in self.rows]
        if len(set(map(len, self.rows))) == 1:  # a last column counts even if it is mostly blank
            return max(map(len, filled))
        return usual_width(filled)

    @property
    def first_line(self) -> int:
        return self.top.first_line if self.top else min(self.lines)

    @functools.cached_property
    def distinct_rows(self) -> int:
        return len(set(map(str, self.rows)))

    @functools.cached_property
    def _shown_decimal_mark(self) -> str:
        return shown_decimal_mark((cell for row in self.rows for cell in row[:200]), self.delimiter)

    def decimal_mark(self, given: str | None) -> str:
        """That of --decimal, or else the one that the cells show, if any."""
        return DECIMAL_MARKS[given] if given else self._shown_decimal_mark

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

    def values(self, index: int) -> list[str]:
        """Each text once, in order, and no blank."""
        return sorted(set(self.texts(index)) - {""})

    def distinct(self, index: int) -> int:
        return len(set(self.texts(index)))

    def holds_numbers(self, index: int) -> bool:
        return all(map(is_number, self.values(index)))

    @functools.cached_property
    def titles(self) -> tuple[str, ...]:
        return titles_of(self.header or [""] * self.width)

    def title(self, index: int) -> str:
        return self.titles[index]

    def place(self, title: str) -> int:
        return self.titles.index(title)

    def go_together(self, one: int, other: int) -> bool:
        """Whether two columns are the same classes under two names."""
        return are_one_to_one(self.texts(one), self.texts(other))

    def summary(self, index: int) -> str:
        values = sorted({text[:24] for text in self.values(index)})
        return f"{self.title(index)[:40]}: {counted(len(values), 'value')} ({first_few(values, 4)})"

    def named(self, names: tuple[str, ...], among: Iterable[int] | None = None) -> list[int]:
        """The columns whose header is one of `names`, best first."""
        if not self.header:
            return []
        among = range(self.width) if among is None else among
        ranks = {index: found for index in among if (found := rank(self.header[index], names)) is not None}
        return sorted(ranks, key=ranks.__getitem__)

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
