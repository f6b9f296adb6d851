"""Errors whose message is meant for the user as it stands."""

from collections.abc import Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from beam_pipeline.model.result import BuildResult


class ShardwrightError(Exception):
    """A run failed. The command line prints the message and exits 1."""

    result: "BuildResult | None" = None  # the counts and rejects of a build that was refused


class UsageError(ShardwrightError):
    """The options cannot work, whatever the data. The command line exits 2."""


class DataError(ShardwrightError):
    """The input or a dataset is faulty."""


class StorageError(ShardwrightError):
    """A disk or service failed. This is never blamed on a sample."""


class Question(DataError):
    """A message of several lines. A line break within one of them is the user's own text."""

    def __str__(self) -> str:
        return "\n".join(self.args)


class Rejected(DataError):
    """One sample is bad; the build carries on and counts it."""


class BadRecord(DataError):
    """A stored record is not what its manifest says."""


def check_choice(flag: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise UsageError(f"{flag} cannot be {value!r}; choose from {', '.join(map(str, choices))}")
