"""Where among a list's first rows the header is."""

import re

from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.detect.grid import has_known_name, usual_width
from beam_pipeline.sources.names import PATH_HEADERS, rank
from beam_pipeline.sources.read.rows import trimmed
from beam_pipeline.sources.values import is_number

_MAX_TITLE_LINES = 30
# A dot alone does not make a file's name: R and pandas put dots into the names of columns.
_is_file_name = re.compile(
    r".*\w\.(txt|csv|json|xml|pdf|np[yz]|mat|dcm|nii|gz|zip|db|mp4|avi|svg|psd|raw)", re.I
).fullmatch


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
            full_rows = [above for above in top[:place] if len(trimmed(above)) == width > 1]
            if any(is_table or _is_data(above, body, width) for above in full_rows):
                break
            return _aligned(row, width), place + 1
    place = next((place for place, row in enumerate(top) if not _is_title(row, width, body)), 0)
    row = rows[place] if rows else []
    has_only_text = bool(row) and not any(map(is_number, row))
    if given or (has_only_text and (is_table or not fits_below(row, body))):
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
    return is_alone or len(row) < width - 1 or (len(row) > width and not fits_below(row, body))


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
    if row and (given or (fits and not all(map(is_number, row)))):
        return _aligned(row, width, image_at), start
    return None, start


def _is_data(row: list[str], body: list[list[str]], width: int) -> bool:
    if len(trimmed(row)) != width or all(map(is_number, trimmed(row))):
        return False
    if any(map(_is_file_name, row)) or _recurs(row, body):
        return True
    return not has_known_name(row) and any(map(is_number, row)) and fits_below(row, body)


def _recurs(row: list[str], body: list[list[str]]) -> bool:
    """Whether a cell shows again below, as a label does and a column's name does not."""
    others = [other for other in body if other != row]
    return any(cell and other[index : index + 1] == [cell] for index, cell in enumerate(row) for other in others)


def fits_below(row: list[str], body: list[list[str]]) -> bool:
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
