"""The row that travels through a build. It names its images, and never holds their pixels."""

from msgspec import Struct

from beam_pipeline.model.annotation import Annotation
from beam_pipeline.model.entry import Entry
from beam_pipeline.model.features import Value
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.labels import Label, json_label
from beam_pipeline.model.refs import FileVersion, ImageRef
from beam_pipeline.model.sample import Reject, objects_of_rejected


class Parked(Struct, gc=False):
    path: str
    offset: int
    length: int
    size: int  # of the values, as `Cell.size` counts it


class Cell(Struct, gc=False):
    """A row's value in a further column."""

    kind: str | None
    values: list[Value]
    is_list: bool
    parked: Parked | None = None  # where large values wait, while `values` holds an empty one for each

    @property
    def size(self) -> int:
        if self.parked:
            return self.parked.size
        return sum(len(value) if isinstance(value, str | bytes) else 4 for value in self.values)


class OldFile(Struct, frozen=True, gc=False):
    """A shard that records can be copied from."""

    number: int  # its place among the baseline's shards
    path: str
    records: int
    bytes: int


class MaskStamp(Struct, gc=False, array_like=True):
    stamp: int
    content: str
    extras: str  # of the row that the record is right for. The index may hold an older one, which gave the same record


class OldRecord(Struct, gc=False):
    file: OldFile
    entry: Entry
    published_split: str | None  # None if a build wrote it and never published
    is_reusable: bool  # it is still there, and its pixels are what this build would make
    stamp: int = 0  # of its image's file, as in `Slot`
    mask: MaskStamp | None = None
    is_unexamined: bool = False  # as `images/upgrade.py` explains

    def is_of(self, extras: str) -> bool:
        """Whether it was made of these further features and annotations."""
        return extras == self.entry.extras or (self.mask is not None and extras == self.mask.extras)


class Slot(Struct, gc=False):
    """One image of a row. Matching fills in the version and the old record."""

    ref: ImageRef
    version: FileVersion = FileVersion(0, 0)
    old: OldRecord | None = None
    stamp: int = 0  # a hash of its place and its version; 0 if that cannot vouch for its content

    @property
    def source_bytes(self) -> int:
        if self.ref.pixels:
            return self.ref.pixels.bytes
        return self.version.size


_NO_IMAGE = Slot(ImageRef(""))


class Row(Struct, gc=False):
    key: str
    label: Label
    split: str
    cells: dict[str, Cell]
    extras: str  # a fingerprint of the cells
    source: str
    source_number: int
    line: int
    slots: tuple[Slot, ...]  # none for a row of a table
    annotation: Annotation | None = None
    mask: Slot | None = None  # its old record is the image's
    lot: str = ""  # its value under --shard-by

    @property
    def image(self) -> Slot:
        """The slot that the row is known by. For a row of a table it is blank."""
        return self.slots[0] if self.slots else _NO_IMAGE

    @property
    def path(self) -> str:
        return self.image.ref.path

    @property
    def needs_decoding(self) -> bool:
        for slot in self.slots:  # noqa: SIM110 (this runs several times a row, and a generator is slower)
            if slot.old is None:
                return True
        return False

    def reject(self, reason: str) -> Reject:
        return Reject(self.source, self.line, self.path, reason)

    def rejects(self, reason: str) -> list[Reject]:
        """Of the row, and of its objects."""
        return [self.reject(reason), *objects_of_rejected(self.annotation, self.path)]

    def identity(self) -> str:
        """Of all but its image. Where the rest can cause a reject, that is remembered only for this very row."""
        return fingerprint(self.key, json_label(self.label), self.extras, self.split)

    def entry(self) -> Entry:
        """The part of its entry that is known before its image is read."""
        ref, version = self.image.ref, self.image.version
        return Entry(
            key=self.key,
            path=ref.path,
            row=ref.row,
            size=version.size,
            stamp=0,
            content=version.content,
            label=json_label(self.label),
            extras=self.extras,
            source_format=ref.reading,
        )
