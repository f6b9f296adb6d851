"""What every kind of source offers the graph."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from beam_pipeline.model.sample import Sample


class PassedOver(NamedTuple):
    """What a source holds besides samples."""

    files: int = 0
    comments: int = 0


@dataclass(kw_only=True)
class Source(ABC):
    """Made by the launcher from a bounded look at the input, and small whatever the input's size."""

    name: str  # as messages show it
    path: str
    layout: str  # how it is read, in words
    split: str | None  # None: each row says
    holds: str = "files"  # or "arrays", or "table"
    label_type: str = "none"
    classes: tuple[str, ...] = ()  # where the source itself fixes their order
    number: int = 0

    def parts(self) -> list[int]:
        """Pieces that can be read at the same time."""
        return [0]

    def places(self) -> list[str]:
        """Where workers will read."""
        return [self.path]

    @abstractmethod
    def read(self, part: int) -> Iterator[Sample | PassedOver]: ...
