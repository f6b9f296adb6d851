"""Files to numbered lines, whatever their compression, encoding and line ends."""

import codecs
import io
from collections.abc import Generator
from typing import NamedTuple, cast

import charset_normalizer

from beam_pipeline.errors import DataError
from beam_pipeline.inputs.streams import head, open_binary

MAX_LINE_CHARACTERS = 4 << 20
UNDECODABLE = "\udcff"  # stands in for bytes that do not decode; no valid text holds it
# Left to choose among all encodings, charset-normalizer misreads plain lists.
_UNICODE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]

codecs.register_error("shardwright-mark", lambda error: (UNDECODABLE, cast(UnicodeDecodeError, error).end))


class Line(NamedTuple):
    number: int
    text: str


def text_encoding(start: bytes, given: str | None) -> str:
    """UTF-16, UTF-32 and a byte order mark outrank the flag, which may be meant for another list of the build."""
    # Lists are full of marks and digits, which the default threshold takes for a wrong decoding.
    found = charset_normalizer.from_bytes(start, cp_isolation=_UNICODE, threshold=0.9).best()
    # A few short lines can pass for UTF-16 by chance, but a list that really is has NULs in its line ends.
    if found and (found.bom or (found.encoding != "utf_8" and b"\0" in start)):
        return codecs.lookup(found.encoding).name
    return given or "utf-8"


def numbered_lines(path: str, encoding: str) -> Generator[Line, None, None]:
    with open_binary(path) as file:
        stream = io.TextIOWrapper(file, encoding, errors="shardwright-mark")
        number = 0
        try:
            while line := stream.readline(MAX_LINE_CHARACTERS + 1):
                number += 1
                if len(line) > MAX_LINE_CHARACTERS:
                    raise DataError(
                        f"{path}:{number}: the line is over the limit of {MAX_LINE_CHARACTERS:,} characters; "
                        "a list has one row per line"
                    )
                # Fixed-width exports pad with NULs, joined files hold further BOMs, and DOS ends files with ^Z.
                yield Line(number, line.replace("\0", "").strip("\n\ufeff\x1a"))
        except UnicodeError as error:  # of the whole stream; a bad line is only marked
            raise DataError(f"{path} cannot be decoded ({error}); drop or correct --list-encoding") from None


def undecodable(encoding: str) -> str:
    return f"the line is not valid {encoding}; name the file's encoding with --list-encoding, such as gbk or cp1252"


def read_names(path: str, encoding: str | None) -> list[str]:
    """A small file of one name per line."""
    encoding = text_encoding(head(path), encoding)
    names = []
    for number, line in numbered_lines(path, encoding):
        if UNDECODABLE in line:
            raise DataError(f"{path}:{number}: {undecodable(encoding)}")
        if line.strip():
            names.append(line.strip())
    return names
