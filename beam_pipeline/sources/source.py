"""What every kind of source offers the graph."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from beam_pipeline.model.refs import Form
from beam_pipeline.model.sample import Listed, PassedOver, Sample

_BATCH = 1024


@dataclass(kw_only=True)
class Source(ABC):
    """Made by the launcher from a bounded look at the input, and small whatever the input's size."""

    name: str  # as messages show it
    path: str
    layout: str  # how it is read, in words
    split: str | None  # None: each row says
    form: Form = Form.ENCODED
    label_type: str = "none"
    classes: tuple[str, ...] = ()  # where the source itself fixes their order
    number: int = 0
    warnings: list[str] = field(default_factory=list)  # doubts about the reading, each with its cure

    def as_it_is_now(self) -> "Source":
        """The job may run long after the launcher looked. A source that has noted sizes or offsets looks again."""
        return self

    def layouts(self) -> dict[str, object]:
        """What a rebuild should remember of how each list was read, by the list's path."""
        return {}

    def parts(self) -> list[int]:
        """Pieces that can be read at the same time."""
        return [0]

    def places(self) -> list[str]:
        """Where workers will read."""
        return [self.path]

    @abstractmethod
    def read(self, part: int) -> Iterator[Sample | PassedOver]: ...


class Part(NamedTuple):
    source: Source
    start: int


def parts_of(sources: list[Source]) -> list[Part]:
    return [Part(now, start) for now in (source.as_it_is_now() for source in sources) for start in now.parts()]


def read_part(part: Part) -> Iterator[Listed]:
    samples: list[Sample] = []
    for item in part.source.read(part.start):
        if isinstance(item, PassedOver):
            yield Listed([], item)
            continue
        samples.append(item)
        if len(samples) == _BATCH:
            yield Listed(samples)
            samples = []
    yield Listed(samples)
