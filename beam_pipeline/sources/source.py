"""What every kind of source offers the graph."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

from beam_pipeline.model.refs import FileVersion, Form
from beam_pipeline.model.sample import ObjectReject, PassedOver, Sample
from beam_pipeline.storage.archives import ArchiveSetup


@dataclass(frozen=True)
class Part:
    """A range of a source's bytes, rows or names."""

    start: int | str = 0
    stop: int | str | None = None
    is_measured: bool = True  # else `refine` must look at it first
    lines: int = 0
    rows: int = 0
    runs_on: bool = False  # its last row may not end at `stop`
    names: tuple[str, ...] | None = None  # of a folder's files, once they are listed
    version: FileVersion | None = None  # of the file that was divided
    lines_before: int = 0
    rows_before: int = 0


WHOLE = Part()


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
    declares_classes: bool = False  # by name, unlike multi-hot flags, which have only their places
    schema: str | None = None  # that its annotations need
    class_ids: dict[int, str] = field(default_factory=dict)  # of objects or masks, where the source declares them
    keypoint_names: tuple[str, ...] = ()
    forbids_turning: bool = False  # its annotations refer to the stored pixels, whatever their EXIF says
    number: int = 0
    rounds: int = 0  # of `refine`, for a source so large that several workers should read it
    has_parts: bool = False  # without any round
    batch_rows: int = 1024
    archives: ArchiveSetup | None = None  # if it reads from any
    warnings: list[str] = field(default_factory=list)  # doubts about the reading, each with its cure

    def as_it_is_now(self) -> "Source":
        """The job may run long after the launcher looked. A source that has noted sizes or offsets looks again."""
        return self

    def class_roots(self) -> list[str]:
        """Folders whose subfolders are classes, so that a file may move from one of those to another."""
        return []

    def layouts(self) -> dict[str, object]:
        """What a rebuild should remember of how each list was read, by the list's path."""
        return {}

    def parts(self, is_parallel: bool = False) -> list[Part]:
        """Pieces that can be read at the same time."""
        return [WHOLE]

    def refine(self, part: Part, may_divide: bool) -> Iterator[Part]:
        """Measure a part, or a beginning of it, and divide the rest."""
        yield part

    def places(self) -> list[str]:
        """Where workers will read."""
        return [self.path]

    @abstractmethod
    def read(self, part: Part = WHOLE) -> Iterator[Sample | PassedOver | ObjectReject]: ...
