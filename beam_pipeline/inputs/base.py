"""What every kind of input offers."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Protocol, TypeVar

from msgspec import Struct

from beam_pipeline.model.refs import ImageRef
from beam_pipeline.model.table import places_by_value
from beam_pipeline.storage import Stat

_T = TypeVar("_T")
_Kind = TypeVar("_Kind", bound=Hashable)

MISSING = "no such file"
# Of a larger file that is no image, only the start is read. That is enough for a decoder to say what it is.
WORTH_A_LOOK = 16 << 20


class Fetched(Struct, gc=False):
    data: bytes = b""
    is_steady: bool = True  # these are the bytes of the version that was asked for
    reject_reason: str | None = None  # why there are no bytes


class Input(Protocol):
    def stats(self, refs: Sequence[ImageRef]) -> Iterator[Stat | None]:
        """The state of each, in order, without reading it. None for one that is not there."""

    def read(self, refs: Sequence[ImageRef]) -> Iterator[Fetched]:
        """The bytes of each, in order. Any wait for a network is over when this returns."""

    def close(self) -> None:
        """Most kinds keep nothing open."""
        return


def by_kind(
    kinds: list[_Kind], refs: Sequence[ImageRef], answer: Callable[[_Kind, Sequence[ImageRef]], Iterator[_T]]
) -> Iterator[_T]:
    """Ask once for all the refs of each kind, and give the answers in the order of the refs."""
    if kinds and kinds.count(kinds[0]) == len(kinds):
        return answer(kinds[0], refs)
    answers = {kind: answer(kind, [refs[at] for at in places]) for kind, places in places_by_value(kinds).items()}
    return (next(answers[kind]) for kind in kinds)
