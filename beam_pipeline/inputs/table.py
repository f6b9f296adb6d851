"""Every kind of input by name, and one object that reads refs of any kind."""

from collections.abc import Callable, Iterator, Sequence

from beam_pipeline.inputs.archives import ARCHIVE_INPUT, ArchiveInput
from beam_pipeline.inputs.arrays import ARRAY_INPUT, ArrayInput
from beam_pipeline.inputs.base import Fetched, Input, by_kind
from beam_pipeline.inputs.files import FileInput
from beam_pipeline.inputs.held import HELD_INPUT, HeldInput
from beam_pipeline.model.refs import FILE_INPUT, ImageRef
from beam_pipeline.storage import Stat

INPUTS: dict[str, Callable[[], Input]] = {
    FILE_INPUT: FileInput,
    ARRAY_INPUT: ArrayInput,
    ARCHIVE_INPUT: ArchiveInput,
    HELD_INPUT: HeldInput,
}


class Inputs:
    """Hands each input its own refs as one batch, and gives the answers back in the order asked."""

    def __init__(self) -> None:
        self._inputs = {name: make() for name, make in INPUTS.items()}

    def stats(self, refs: Sequence[ImageRef]) -> Iterator[Stat | None]:
        return by_kind([ref.input for ref in refs], refs, lambda name, own: self._inputs[name].stats(own))

    def read(self, refs: Sequence[ImageRef]) -> Iterator[Fetched]:
        return by_kind([ref.input for ref in refs], refs, lambda name, own: self._inputs[name].read(own))

    def close(self) -> None:
        for opened in self._inputs.values():
            opened.close()
