"""Every kind of input by name, and one object that reads refs of any kind."""

from collections.abc import Callable, Iterator, Sequence

from beam_pipeline.inputs.archives import TAR_INPUT, ZIP_INPUT, ArchiveInput
from beam_pipeline.inputs.arrays import ARRAY_INPUT, ArrayInput
from beam_pipeline.inputs.base import Fetched, Input
from beam_pipeline.inputs.files import FileInput
from beam_pipeline.inputs.held import HELD_INPUT, HeldInput
from beam_pipeline.model.refs import FILE_INPUT, FileVersion, ImageRef
from beam_pipeline.model.rows import Slot

INPUTS: dict[str, Callable[[], Input]] = {
    FILE_INPUT: FileInput,
    ARRAY_INPUT: ArrayInput,
    ZIP_INPUT: ArchiveInput,
    TAR_INPUT: ArchiveInput,
    HELD_INPUT: HeldInput,
}


class Inputs:
    """Hands each input its own refs as one batch, and gives the answers back in the order asked."""

    def __init__(self) -> None:
        self._inputs = {name: make() for name, make in INPUTS.items()}

    def is_cheap_to_open(self, ref: ImageRef) -> bool:
        return self._inputs[ref.input].is_cheap_to_open

    def versions(self, refs: Sequence[ImageRef]) -> Iterator[FileVersion | None]:
        answers = {
            name: self._inputs[name].versions([ref for ref in refs if ref.input == name])
            for name in {ref.input for ref in refs}
        }
        return (next(answers[ref.input]) for ref in refs)

    def read(self, slots: Sequence[Slot]) -> Iterator[Fetched]:
        answers = {
            name: self._inputs[name].read([slot for slot in slots if slot.ref.input == name])
            for name in {slot.ref.input for slot in slots}
        }
        return (next(answers[slot.ref.input]) for slot in slots)

    def close(self) -> None:
        for opened in self._inputs.values():
            opened.close()
