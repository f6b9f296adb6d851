"""Images in a file that can only be read from its start. It is read once, into a temporary file."""

import array
import os
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import IO, Protocol, cast

from beam_pipeline.errors import StorageError
from beam_pipeline.inputs.array_files import changed_meanwhile
from beam_pipeline.inputs.base import Fetched
from beam_pipeline.inputs.files import file_version
from beam_pipeline.model.refs import FileVersion, ImageRef
from beam_pipeline.model.rows import Slot

SPOOLED_INPUT = "spooled"


class Sequential(Protocol):
    """The container of a ref."""

    @property
    def version(self) -> FileVersion: ...

    def images(self) -> Iterator[Fetched]:
        """One for each row."""


class _Spool:
    def __init__(self, ref: ImageRef, file: IO[bytes]) -> None:
        container = cast(Sequential, ref.container)
        self._file, self._offsets = file, array.array("q", [0])
        self._rejected: dict[int, Fetched] = {}
        try:
            for row, image in enumerate(container.images()):
                self._offsets.append(self._offsets[-1] + file.write(image.data))
                if image.reject_reason:
                    self._rejected[row] = image
            file.flush()
        except OSError as error:
            raise StorageError(f"cannot unpack {ref.path} into {tempfile.gettempdir()}: {error}") from error
        if file_version(ref.path) != container.version:
            raise changed_meanwhile(ref.path)

    def image(self, row: int) -> Fetched:
        start, end = self._offsets[row : row + 2]
        return self._rejected.get(row) or Fetched(os.pread(self._file.fileno(), end - start, start))


class SpooledInput:
    is_cheap_to_open = False

    def __init__(self) -> None:
        self._spools: dict[object, _Spool] = {}
        self._stack = ExitStack()
        self._lock = threading.Lock()

    def versions(self, refs: Sequence[ImageRef]) -> Iterator[FileVersion | None]:
        return (cast(Sequential, ref.container).version for ref in refs)

    def read(self, slots: Sequence[Slot]) -> Iterator[Fetched]:
        return iter([self._open(slot.ref).image(slot.ref.row) for slot in slots])

    def _open(self, ref: ImageRef) -> _Spool:
        with self._lock:
            if ref.container not in self._spools:
                file = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                self._spools[ref.container] = _Spool(ref, file)
            return self._spools[ref.container]

    def close(self) -> None:
        self._spools.clear()
        self._stack.close()
