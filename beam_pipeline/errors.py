"""Errors whose message is meant for the user as it stands."""

import shlex
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple, Self

from beam_pipeline.wording import printable


class ShardwrightError(Exception):
    """A run failed. The command line prints the message and exits 1."""

    result: Any = None  # the `BuildResult` of a build that was refused, with its counts and rejects

    def lines(self) -> list[str]:
        """The message. A line break within one of these lines is the user's own text, such as a file's name."""
        return [str(self)]


class DetailedError(ShardwrightError):
    """A failure with further lines, such as a traceback.

    Only an error's class and text come back from a worker, so `of` escapes every line break that is not ours.
    """

    @classmethod
    def of(cls, summary: str, details: Iterable[str]) -> Self:
        return cls("\n  ".join(map(printable, [summary, *details])))

    def lines(self) -> list[str]:
        return str(self).split("\n")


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

    def with_choices(self, choices: Sequence[Choice]) -> "Question":
        return Question(self.problem, self.evidence, choices)

    def lines(self) -> list[str]:
        lines = [self.problem, *(f"  {line}" for line in self.evidence)]
        lines.append("Choose one:" if len(self.choices) > 1 else "To go on:")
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
