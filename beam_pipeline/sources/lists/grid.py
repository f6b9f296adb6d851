"""Some rows of a list as cells, and the words that name its columns."""

import functools
import re
from collections import Counter
from dataclasses import dataclass, replace

from beam_pipeline.errors import UsageError
from beam_pipeline.sources.escaping import ENCODED, decoded
from beam_pipeline.sources.labels import LIST_HEADERS, TEXT_HEADERS, LabelColumn
from beam_pipeline.sources.lists.dialect import Dialect
from beam_pipeline.sources.notation import decimal_mark
from beam_pipeline.sources.values import RawCell, is_blank

# Each in order of preference.
PATH_HEADERS = (
    *("path", "filepath", "file_path", "image_path", "img_path", "filepaths", "filename", "file_name", "fname"),
    *("file", "image_file", "image", "img", "image_name", "img_name", "image_id", "img_id", "id_code", "id", "name"),
)
LABEL_HEADERS = (
    *("label", "labels", "class_id", "label_id", "class", "class_name", "label_name", "category_id", "category"),
    *("target", "y", "classes", *LIST_HEADERS, *TEXT_HEADERS),
)
INDEX_HEADERS = ("", "unnamed_0", "index", "idx", "no", "row")
_KNOWN = {name.replace("_", "") for name in (*PATH_HEADERS, *LABEL_HEADERS, "split", "index")} - {"y"}


def plain_name(header: str) -> str:
    """`Image Name`, `imageName` and `IMAGE_NAME` are one name."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", header).lower()).strip("_")


def rank(header: str, names: tuple[str, ...]) -> int | None:
    squeezed = plain_name(header).replace("_", "")
    return next((place for place, name in enumerate(names) if name.replace("_", "") == squeezed), None)


def trimmed(cells: list[RawCell]) -> list[RawCell]:
    end = len(cells)
    while end and is_blank(cells[end - 1]):
        end -= 1
    return cells[:end]


def decoded_cells(cells: list[str], columns: tuple[int, ...]) -> list[str]:
    return [decoded(cell) if index in columns else cell for index, cell in enumerate(cells)]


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

    def label_column(self, index: int) -> LabelColumn:
        where, header = f"{self.name}:{self.first_line}", plain_name(self.title(index))
        return LabelColumn(self.column(index), where, header, self.delimiter, self.decimal_mark)

    def title(self, index: int) -> str:
        return (self.header[index] if self.header else "") or f"column_{index + 1}"

    def named(self, names: tuple[str, ...], among: list[int]) -> list[int]:
        """The columns whose header is one of `names`, best first."""
        ranks = {index: rank(self.header[index], names) for index in among} if self.header else {}
        return sorted((index for index in ranks if ranks[index] is not None), key=lambda index: ranks[index] or 0)

    def find(self, flag: str, wanted: str | int) -> int:
        titles = [self.title(index) for index in range(self.width)]
        for same in (str, str.casefold):
            if same(str(wanted)) in (spelled := [same(title) for title in titles]):
                return spelled.index(same(str(wanted)))
        if str(wanted).isdecimal() and 1 <= int(wanted) <= len(titles):
            return int(wanted) - 1
        raise UsageError(
            f"{flag} {wanted}: {self.name} has no such column; give one of {', '.join(titles[:30])}, "
            f"or a number from 1 to {len(titles)}"
        )
