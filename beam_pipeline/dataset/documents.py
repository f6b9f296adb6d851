"""The JSON files of a dataset, as typed values. Unknown keys are ignored, so that a format can grow."""

import json
from typing import Any, TypeVar

import msgspec

from beam_pipeline.errors import DataError

GENERATOR = "shardwright"
FORMAT = 3  # this release writes it, and reads the earlier ones through migration.py

_T = TypeVar("_T")


class ForeignFile(DataError):
    """A file has one of our names, but is not ours."""


class UnreadableFile(ForeignFile):
    """It is too damaged to tell whose it is."""


def to_json(value: object) -> bytes:
    # msgspec's own JSON refuses the surrogates that stand for a file name's stray bytes.
    return (json.dumps(msgspec.to_builtins(value), indent=1) + "\n").encode()


def from_json(data: bytes, kind: type[_T]) -> _T:
    """Raises ValueError, whose message names the field."""
    try:
        return msgspec.convert(json.loads(data), kind)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def check_ours(path: str, data: bytes) -> dict[str, Any]:
    """Return the file's JSON if shardwright wrote it, in a format that this release reads."""
    problem = f"{path} is damaged, or was not written by shardwright, and is left as it is; use another folder"
    try:
        document = from_json(data, dict[str, Any])
    except ValueError:
        raise UnreadableFile(problem) from None
    if document.get("generator") != GENERATOR:
        raise ForeignFile(problem)
    number = document.get("format")
    if not isinstance(number, int) or number < 1:
        raise DataError(f"{path} is damaged: its `format` is {number!r}; restore it")
    if number > FORMAT:
        raise DataError(f"{path} is in format {number}, and this release reads format {FORMAT}; upgrade shardwright")
    return document
