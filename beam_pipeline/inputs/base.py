"""What every kind of input offers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from msgspec import Struct

from beam_pipeline.model.formats import image_format
from beam_pipeline.model.recipe import MAX_FILE_BYTES
from beam_pipeline.model.refs import FileVersion, ImageRef
from beam_pipeline.model.rows import Slot

MISSING = "no such file"
_WORTH_A_LOOK = 16 << 20


def image_bytes(size: int, read_head: Callable[[], bytes], read_all: Callable[[], bytes]) -> bytes:
    """Of a large file that is no image, only the start is read. That is enough for a decoder to say what it is."""
    if _WORTH_A_LOOK < size <= MAX_FILE_BYTES and not image_format(start := read_head()):
        return start
    return read_all()


class Fetched(Struct, gc=False):
    data: bytes = b""
    is_steady: bool = True  # these are the bytes of the version that was asked for
    reject_reason: str | None = None  # why there are no bytes


class Input(Protocol):
    # Whether each decoder reads for itself. If opening is costly, the process that writes the shard reads for them all.
    is_cheap_to_open: bool

    def versions(self, refs: Sequence[ImageRef]) -> Iterator[FileVersion | None]:
        """The version of each, in order, without reading it. None for one that is not there."""

    def read(self, slots: Sequence[Slot]) -> Iterator[Fetched]:
        """The bytes of each, in order. Any wait for a network is over when this returns."""

    def close(self) -> None: ...
