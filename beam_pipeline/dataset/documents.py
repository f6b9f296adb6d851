"""The JSON files of a dataset, as typed values. Unknown keys are ignored, so that a format can grow."""

import json
from typing import TypeVar

import msgspec

from beam_pipeline.errors import DataError

GENERATOR = "shardwright"
NEWEST_FORMAT = 3  # this release reads every format up to this one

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


class _Mark(msgspec.Struct):
    generator: object = None
    format: object = None


def check_ours(path: str, data: bytes) -> None:
    """Raise unless shardwright wrote this, in a format that this release reads."""
    problem = f"{path} is damaged, or was not written by shardwright, and is left as it is; use another folder"
    try:
        mark = from_json(data, _Mark)
    except ValueError:
        raise UnreadableFile(problem) from None
    if mark.generator != GENERATOR:
        raise ForeignFile(problem)
    if not isinstance(mark.format, int) or mark.format < 1:
        raise DataError(f"{path} is damaged: its `format` is {mark.format!r}; restore it")
    if mark.format > NEWEST_FORMAT:
        raise DataError(
            f"{path} is in format {mark.format}, and this release reads format {NEWEST_FORMAT}; upgrade shardwright"
        )
