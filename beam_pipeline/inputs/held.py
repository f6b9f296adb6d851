"""Images that came with their samples, as bytes or pixels, and wait in the work folder."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from beam_pipeline import storage
from beam_pipeline.inputs.base import Fetched, Input
from beam_pipeline.inputs.files import readers
from beam_pipeline.model.refs import ImageRef
from beam_pipeline.storage import Stat

HELD_INPUT = "held"


class Held(NamedTuple):
    content: str
    size: int
    spool: str = ""
    offset: int = 0
    data: bytes = b""  # where there is no work folder


def _held_of(ref: ImageRef) -> Held:
    assert isinstance(ref.container, Held)
    return ref.container


def _read(held: Held) -> Fetched:
    if held.spool:
        return Fetched(storage.at(held.spool).read(held.spool, held.offset, held.size))
    return Fetched(held.data)


class HeldInput(Input):
    def stats(self, refs: Sequence[ImageRef]) -> Iterator[Stat]:
        return (Stat(held.size, 0, 0.0) for held in map(_held_of, refs))

    def read(self, refs: Sequence[ImageRef]) -> Iterator[Fetched]:
        found = list(map(_held_of, refs))
        if any(storage.is_remote(held.spool) for held in found):
            return iter(list(readers().map(_read, found)))
        return map(_read, found)
