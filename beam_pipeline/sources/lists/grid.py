"""The first rows of a list, as cells, and where among them the header is."""

import functools
import re
from collections import Counter
from dataclasses import dataclass

from beam_pipeline.errors import UsageError
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.escaping import ENCODED, decoded
from beam_pipeline.sources.labels import LIST_HEADERS, TEXT_HEADERS
from beam_pipeline.sources.values import RawCell, is_blank, is_number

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
_MAX_TITLE_LINES = 30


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
    delimiter: str | None  # None for JSON Lines and Parquet
    encoded: tuple[int, ...] = ()  # the columns that were percent-encoded in the file

    def decode(self) -> "Grid":
        """Undo the escaping of a list that shardwright wrote."""
        columns = tuple(index for index, name in enumerate(self.header or ()) if name.endswith(ENCODED))
        if not columns:
            return self
        header = [name.removesuffix(ENCODED) for name in self.header or ()]
        rows = [decoded_cells(row, columns) for row in self.rows]
        return Grid(self.name, header, rows, self.lines, self.delimiter, columns)

    @functools.cached_property
    def width(self) -> int:
        if self.header:
            return len(self.header)
        return usual_width([trimmed(row) for row in self.rows])

    @property
    def first_line(self) -> int:
        return self.lines[0]

    def column(self, index: int) -> list[RawCell]:
        return [row[index] if index < len(row) else None for row in self.rows]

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


def find_header(rows: list[list[str]], given: bool | None, is_table: bool) -> tuple[list[str] | None, int]:
    """Return the header, if any, and the place of the first row of data."""
    if given is False:
        return None, 0
    with_images = [place for place, row in enumerate(rows) if any(map(has_image_extension, row))]
    if with_images and len(with_images) >= (len(rows) - _MAX_TITLE_LINES) / 2 and not is_table:
        return _above_images(rows, with_images[0], given)
    body = rows[len(rows) // 2 :]
    width = usual_width(body)
    top = rows[:_MAX_TITLE_LINES]
    # Without extensions to mark the data, a header shows by its names, or by text above numbers.
    for place, row in enumerate(top):
        if has_known_name(row) and len(trimmed(row)) >= max(width - 1, min(width, 2)) and not _recurs(row, body):
            if not any(
                len(trimmed(above)) == width > 1 and (is_table or _is_data(above, body, width)) for above in top[:place]
            ):
                return _aligned(row, width), place + 1
            break
    place = next((place for place, row in enumerate(top) if not _is_title(row, width, body)), 0)
    row = rows[place] if rows else []
    has_only_text = bool(row) and not any(map(is_number, row))
    if given or (has_only_text and (is_table or not _fits(row, body))):
        return _aligned(row, width), place + 1
    return None, place


def could_be_header(rows: list[list[str]]) -> bool:
    """Years, and the 0, 1, 2 of a pandas frame, name columns as often as they fill a first row."""

    def counts_on(row: list[str]) -> bool:
        numbers = [int(cell) for cell in row if cell.isdecimal() and len(cell) <= 4]
        if len(numbers) < 2 or numbers != list(range(numbers[0], numbers[0] + len(numbers))):
            return False
        return 1900 <= numbers[0] <= 2100 or (numbers[0] == 0 and (row[0] == "" or len(numbers) == len(row) > 2))

    return counts_on(rows[0]) and not any(map(counts_on, rows[1:]))


def _is_title(row: list[str], width: int, body: list[list[str]]) -> bool:
    """A title or a count stands alone on its line; a spreadsheet pads it with empty cells."""
    is_alone = len(trimmed(row)) == 1 < usual_width([trimmed(other) for other in body])
    return is_alone or len(row) < width - 1 or (len(row) > width and not _fits(row, body))


def _above_images(rows: list[list[str]], start: int, given: bool | None) -> tuple[list[str] | None, int]:
    body = rows[start:]
    width = usual_width([trimmed(row) for row in body])
    # A first row whose path is wrong must become a reject, not a header.
    while start and not given and _is_data(rows[start - 1], body, width):
        start -= 1
    if start > _MAX_TITLE_LINES:
        return None, 0
    above = [trimmed(row) for row in rows[:start]]
    image_at = next(index for row in body for index, cell in enumerate(row) if has_image_extension(cell))
    for row in reversed(above):  # a rule or a row of units may lie between the header and the data
        if has_known_name(row) and (len(row) > 1 or width == 1) and len(row) >= min(width - 1, 2):
            return _aligned(row, width, image_at), start
    row = above[-1] if above else []
    fits = width <= len(row) <= max(width, usual_width(body)) or len(row) == width - 1 >= 3
    return (
        _aligned(row, width, image_at) if row and (given or (fits and not all(map(is_number, row)))) else None
    ), start


def _is_data(row: list[str], body: list[list[str]], width: int) -> bool:
    if len(trimmed(row)) != width or all(map(is_number, trimmed(row))):
        return False
    if any(re.fullmatch(r"\S*\w\.[A-Za-z]\w{1,4}", cell) for cell in row) or _recurs(row, body):
        return True
    return not has_known_name(row) and any(map(is_number, row)) and _fits(row, body)


def _recurs(row: list[str], body: list[list[str]]) -> bool:
    """Whether a cell shows again below, as a label does and a column's name does not."""
    others = [other for other in body if other != row]
    return any(cell and other[index : index + 1] == [cell] for index, cell in enumerate(row) for other in others)


def _fits(row: list[str], body: list[list[str]]) -> bool:
    """Whether a row has numbers in all the columns that hold numbers."""
    return all(
        is_number(cell) or sum(is_number(other[index]) for other in body if index < len(other)) <= len(body) / 2
        for index, cell in enumerate(row)
    )


def _aligned(header: list[str], width: int, image_at: int = 0) -> list[str]:
    """CelebA and R leave out the name of the first column."""
    is_aligned = image_at < len(header) and rank(header[image_at], PATH_HEADERS) is not None
    if len(header) == width - 1 and not is_aligned:
        return ["", *header]
    return trimmed(header)
