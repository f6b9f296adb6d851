"""A sheet of an .xlsx workbook, as the lines of tab-separated text that it shows."""

import datetime
import functools
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.inputs.streams import first_bytes, open_binary

_START = re.compile(rb"PK\x03\x04.{26}(\[Content_Types]\.xml|_rels/|docProps/|xl/)", re.S)
_MAX_BYTES, _ALWAYS_ALLOWED, _MAX_EXPANSION = 256 << 20, 16 << 20, 100
_MAX_ROWS = 1 << 20  # Excel's own limit
_CELL_COST = 8  # in characters, since empty cells take time too
_UNCOMPUTED = re.compile(rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_DIGITS = re.compile(r"[#,]*(0*)(?:\.(0+))?(%?)(?:_.)?")
_BY_LOCALE = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}  # each country shows these in its own way
_DATE_PART = re.compile(r'"[^"]*"|\\.|\[[^]]*]|am/pm|y+|m+|d+|h+|s+', re.I)
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905


def is_workbook(path: str) -> bool:
    start = first_bytes(path)
    return bool(_START.match(start)) or (start.startswith(b"PK") and path.lower().endswith(".xlsx"))


def filled_sheets(path: str) -> list[str]:
    with _opened(path, _bytes_of(path)) as book:
        return [sheet.title for sheet in book.worksheets if any(any(cells) for cells in _rows(path, sheet))]


def sheet_lines(path: str, sheet: str) -> list[str]:
    return _lines(path, _bytes_of(path), sheet)


def _bytes_of(path: str) -> bytes:
    with open_binary(path) as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise _too_large(path)
    return data


def _room_for(path: str) -> int:
    stat = storage.at(path).stat(path)
    return max(_ALWAYS_ALLOWED, _MAX_EXPANSION * (stat.size if stat else 0))


def _too_large(path: str) -> DataError:
    return DataError(
        f"{storage.shortened(path)} is over 256 MiB, or unpacks to over {_MAX_EXPANSION} times its size; "
        "save the sheet as CSV"
    )


@contextmanager
def _opened(path: str, data: bytes) -> Iterator[Any]:
    import openpyxl

    try:
        _check_members(path, zipfile.ZipFile(io.BytesIO(data)))
        with (
            warnings.catch_warnings(action="ignore"),  # of styles and extensions, which do not matter here
            closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)) as book,
        ):
            yield book
    except (DataError, MemoryError):
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged file causes
        problem = f"is a spreadsheet or document that cannot be read ({str(error)[:200]})"
        raise DataError(f"{storage.shortened(path)} {problem}; save it as CSV, and build from that") from None


def _check_members(path: str, archive: zipfile.ZipFile) -> None:
    """`zipfile` unpacks no more than a member declares."""
    if sum(member.file_size for member in archive.infolist()) > _room_for(path):
        raise _too_large(path)
    for member in archive.infolist():
        with archive.open(member) as file:
            text = file.read(member.file_size).replace(b"\0", b"")
        if b"<!ENTITY" in text and not member.filename.endswith(".svg"):
            raise DataError(f"{storage.shortened(path)} defines XML entities, as no spreadsheet does; save it as CSV")
        if found := _UNCOMPUTED.search(text):
            raise DataError(
                f"{storage.shortened(path)}: the formula in {found[1].decode()} has no stored result; open the file in "
                "a spreadsheet program, and save it"
            )


def _rows(path: str, sheet: Any) -> Iterator[list[str]]:
    """Gaps between cells, and text that many cells share, take no room in the file."""
    room = _room_for(path)
    sheet.reset_dimensions()  # programs state them wrongly
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = ["" if cell.value is None else _shown(cell.value, cell.number_format[:255]) for cell in row]
        room -= sum(map(len, cells)) + _CELL_COST * len(cells)
        if room < 0 or number > _MAX_ROWS:
            raise _too_large(path)
        while cells and not cells[-1]:
            cells.pop()
        yield cells


@functools.lru_cache(maxsize=2)  # describing a list goes through it several times
def _lines(path: str, data: bytes, sheet: str) -> list[str]:
    with _opened(path, data) as book:
        rows = list(_rows(path, book[sheet]))
    width = max(map(len, rows), default=0)
    if width * sum(map(bool, rows)) > _room_for(path):
        raise _too_large(path)
    return ["\t".join(map(_quoted, cells)) + "\t" * (width - len(cells)) if cells else "" for cells in rows]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if re.search(r"""["\t\r\n]|\A'""", text) else text


def _shown(value: object, number_format: str) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    number_format = number_format.partition(";")[0]
    if isinstance(value, datetime.datetime):
        return _shown_date(value, _BY_LOCALE.get(number_format, number_format))
    if not isinstance(value, int | float):
        return str(value)
    plain = str(value) if isinstance(value, int) else f"{value:.15g}"  # a spreadsheet keeps 15 digits
    if not number_format or not (found := _DIGITS.fullmatch(number_format)):
        return plain
    zeros, decimals, percent = found.groups("")
    number = Decimal(plain).scaleb(2 * len(percent))
    rounded = number.quantize(Decimal(1).scaleb(-len(decimals)), ROUND_HALF_UP, Context(prec=600))
    width = (rounded < 0) + len(zeros) + bool(decimals) + len(decimals)  # with the sign and the point
    return f"{rounded:0{max(1, width)}f}{percent}"


def _shown_date(date: datetime.datetime, pattern: str) -> str:
    hour = (date.hour % 12 or 12) if "am/pm" in pattern.lower() else date.hour

    def part(found: re.Match[str]) -> str:
        code, width = found[0].lower(), len(found[0])
        if code[0] in '"\\[':
            return "" if code[0] == "[" else found[0].strip('"').removeprefix("\\")
        if code == "am/pm":
            return "AM" if date.hour < 12 else "PM"
        if code[0] in "md" and width > 2:
            name = _MONTHS[date.month - 1] if code[0] == "m" else _DAYS[date.weekday()]
            return name[:3] if width == 3 else name
        before, after = pattern[: found.start()].lower(), pattern[found.end() :].lower()
        is_minute = re.search(r"h\W*\Z", before) or re.match(r"\W*s", after)  # else m is the month
        year = date.year if width > 2 else date.year % 100
        values = {"y": year, "m": date.minute if is_minute else date.month, "d": date.day, "h": hour, "s": date.second}
        return str(values[code[0]]).zfill(width)

    return _DATE_PART.sub(part, pattern)
