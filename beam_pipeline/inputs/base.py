"""What every kind of input offers."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from msgspec import Struct

from beam_pipeline.model.refs import FileVersion, ImageRef
from beam_pipeline.model.rows import Slot

MISSING = "no such file"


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
