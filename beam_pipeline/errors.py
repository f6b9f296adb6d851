"""Errors whose message is meant for the user as it stands."""

import shlex
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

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


class Choice(NamedTuple):
    """One answer to a `Question`. It has been tried on a sample of the sources."""

    reading: str
    sources: list[Any]  # for `build`, in place of those that it was given
    options: dict[str, Any]  # keyword arguments to add to the call
    command: list[str]  # the whole command


class Question(DataError):
    """The sources can be read in several ways, so nothing was written. The command line exits 2."""

    def __init__(self, problem: str, evidence: Sequence[str] = (), choices: Sequence[Choice] = ()) -> None:
        super().__init__(problem, evidence, choices)
        self.problem, self.evidence, self.choices = problem, list(evidence), list(choices)

    def lines(self) -> list[str]:
        """A line break within one of them is the user's own text."""
        lines = [
            self.problem,
            *(f"  {line}" for line in self.evidence),
            "Choose one:" if self.choices[1:] else "To go on:",
        ]
        for choice in self.choices:
            how = shlex.join(choice.command) or f"sources={choice.sources!r}, **{choice.options!r}"
            lines += [f"  if {choice.reading}:", f"    {how}"]
        return lines

    def __str__(self) -> str:
        return "\n".join(self.lines())


class SharedGroups(DataError):
    """Groups have rows in several splits. A launcher that waits makes a `Question` of it."""


class Rejected(DataError):
    """One sample is bad; the build carries on and counts it."""


class BadRecord(DataError):
    """A stored record is not what its manifest says."""


def check_choice(flag: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise UsageError(f"{flag} cannot be {value!r}; choose from {', '.join(map(str, choices))}")
