"""Images that came with their samples, as bytes or pixels, and wait in the work folder."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from beam_pipeline import storage
from beam_pipeline.inputs.base import Fetched
from beam_pipeline.inputs.files import readers
from beam_pipeline.model.refs import FileVersion, ImageRef
from beam_pipeline.model.rows import Slot

HELD_INPUT = "held"


class Held(NamedTuple):
    content: str
    size: int
    spool: str = ""
    offset: int = 0
    data: bytes = b""  # where there is no work folder


def held_of(ref: ImageRef) -> Held:
    assert isinstance(ref.container, Held)
    return ref.container


def _read(held: Held) -> Fetched:
    if held.spool:
        return Fetched(storage.at(held.spool).read(held.spool, held.offset, held.size))
    return Fetched(held.data)


class HeldInput:
    is_cheap_to_open = True

    def versions(self, refs: Sequence[ImageRef]) -> Iterator[FileVersion | None]:
        return (FileVersion(held.size, 0, held.content) for held in map(held_of, refs))

    def read(self, slots: Sequence[Slot]) -> Iterator[Fetched]:
        found = [held_of(slot.ref) for slot in slots]
        if any(storage.is_remote(held.spool) for held in found):
            return iter(list(readers().map(_read, found)))
        return map(_read, found)

    def close(self) -> None:
        """Nothing stays open."""
