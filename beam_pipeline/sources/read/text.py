"""Files to numbered lines, whatever their compression, encoding and line ends."""

import codecs
import io
import json
from collections.abc import Generator, Iterator
from functools import partial
from typing import BinaryIO, NamedTuple, TextIO, cast

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.inputs.streams import first_bytes, open_binary
from beam_pipeline.sources.read.source import WHOLE, Part
from beam_pipeline.sources.read.workbook import sheet_lines

MAX_LINE_CHARACTERS = 4 << 20
MAX_BLANK_LINES = 2_000_000  # a spreadsheet may pad a list with a million
_LONG_LINE = 100_000
_ALWAYS_ALLOWED = 128_000_000  # characters
_MAX_EXPANSION = 50
UNDECODABLE = "\udcff"  # stands in for bytes that do not decode; no valid text holds it
_MARK_ERRORS = "shardwright-mark"  # the error handler that puts it there

codecs.register_error(_MARK_ERRORS, lambda error: (UNDECODABLE, cast(UnicodeDecodeError, error).end))


class Line(NamedTuple):
    number: int
    text: str


def text_encoding(start: bytes, given: str | None) -> str:
    """UTF-16, UTF-32 and a byte order mark outrank the flag, which may be meant for another list of the build."""
    found = json.detect_encoding(start)  # despite its home, it knows nothing of JSON
    if found == "utf-8":
        return given or found
    return found.removesuffix("-sig")


def _limited_lines(stream: TextIO, path: str, first_number: int) -> Iterator[Line]:
    """A small gzip file can hold more text than any real list, and every row of a list is kept in memory."""
    stat = storage.at(path).stat(path)
    most = max(_ALWAYS_ALLOWED, _MAX_EXPANSION * (stat.size if stat else 0))
    characters = in_long_lines = blank_lines = 0
    for number, line in enumerate(iter(partial(stream.readline, MAX_LINE_CHARACTERS + 1), ""), first_number):
        characters += len(line)
        in_long_lines += len(line) if len(line) > _LONG_LINE else 0
        blank_lines = blank_lines + 1 if line.isspace() else 0
        if len(line) > MAX_LINE_CHARACTERS:
            problem = f"the line is over the limit of {MAX_LINE_CHARACTERS:,} characters; a list has one row per line"
        elif in_long_lines > _ALWAYS_ALLOWED:
            problem = f"lines of over {_LONG_LINE:,} characters add up to more than the limit of {_ALWAYS_ALLOWED:,}"
            problem += "; keep large values in files"
        elif blank_lines > MAX_BLANK_LINES:
            problem = f"over {MAX_BLANK_LINES:,} blank lines follow each other; remove them"
        elif characters > most:
            problem = f"the list unpacks to over {_MAX_EXPANSION} times its size; if that is right, gunzip it first"
        else:
            # Fixed-width exports pad with NULs, joined files hold further BOMs, and DOS ends files with ^Z.
            yield Line(number, line.replace("\0", "").strip("\n\ufeff\x1a"))
            continue
        raise DataError(f"{path}:{number}: {problem}")


def _bytes_of(file: BinaryIO, part: Part) -> BinaryIO:
    """The lines that start within a part's bytes."""
    if part.start:
        file.seek(int(part.start) - 1)
        file.readline()
    if part.stop is None:
        return file
    data = file.read(max(0, int(part.stop) - file.tell()))
    if data and not data.endswith(b"\n"):
        data += file.readline()
    return io.BytesIO(data)


def numbered_lines(path: str, encoding: str, part: Part = WHOLE, sheet: str = "") -> Generator[Line, None, None]:
    if sheet:
        yield from map(Line._make, enumerate(sheet_lines(path, sheet), 1))
        return
    with open_binary(path) as file:
        stream = io.TextIOWrapper(_bytes_of(file, part), encoding, errors=_MARK_ERRORS)
        try:
            yield from _limited_lines(stream, path, part.lines_before + 1)
        except UnicodeError as error:  # of the whole stream; a bad line is only marked
            raise DataError(f"{path} cannot be decoded ({error}); drop or correct --list-encoding") from None


def undecodable(encoding: str) -> str:
    return f"the line is not valid {encoding}; name the file's encoding with --list-encoding, such as gbk or cp1252"


def read_lines(path: str, encoding: str | None, most: int | None = None) -> list[Line]:
    """Those of a small file that are not blank."""
    encoding = text_encoding(first_bytes(path), encoding)
    lines = []
    for number, line in numbered_lines(path, encoding):
        if UNDECODABLE in line:
            raise DataError(f"{path}:{number}: {undecodable(encoding)}")
        if line.strip():
            lines.append(Line(number, line.strip()))
        if len(lines) == most:
            break
    return lines


def read_names(path: str, encoding: str | None = None) -> list[str]:
    return [line.text for line in read_lines(path, encoding)]
