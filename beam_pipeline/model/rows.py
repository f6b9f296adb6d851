"""The rows that travel through a build. They name their images, and never hold their pixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from beam_pipeline.model.annotation import Annotation
from beam_pipeline.model.entry import NO_ENTRY, Entry, unpacked_entries
from beam_pipeline.model.features import Value
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.labels import Label, json_label
from beam_pipeline.model.partitions import Partition
from beam_pipeline.model.refs import BY_CONTENT, FILE_INPUT, NO_ROW, ImageRef, InnerImage
from beam_pipeline.model.sample import DEFAULT_SPLIT, Reject, objects_of_rejected
from beam_pipeline.model.table import (
    Flags,
    Hashes,
    Integers,
    Objects,
    Places,
    Table,
    integers,
    objects,
    places_by_value,
    repeated,
)

_WHOLE_FILE = InnerImage(FILE_INPUT, NO_ROW, None, None)


class SetAside(Struct, gc=False):
    path: str
    offset: int
    length: int
    size: int  # of the values, as `Cell.size` counts it


class Cell(Struct, gc=False):
    """A row's value in a further column."""

    kind: str | None
    values: list[Value]
    is_list: bool
    set_aside: SetAside | None = None  # where large values wait, while `values` holds an empty one for each

    @property
    def size(self) -> int:
        if self.set_aside:
            return self.set_aside.size
        return sum(len(value) if isinstance(value, str | bytes) else 4 for value in self.values)


class OldFile(Struct, frozen=True, gc=False):
    """A shard that records can be copied from."""

    number: int  # its place among the baseline's shards
    path: str
    records: int
    bytes: int
    is_published: bool


class MaskStamp(Struct, gc=False, array_like=True):
    stamp: int
    content: str
    extras: str  # of the row that the record is right for. The index may hold an older one, which gave the same record


@dataclass(eq=False)
class Images(Table):
    """The fields of `ImageRef`, in their order, as columns."""

    path: Objects
    input: Objects
    row: Integers
    container: Objects
    pixels: Objects
    size: Integers
    version: Integers
    stamp: Hashes
    content: Objects

    def refs(self) -> list[ImageRef]:
        return list(map(ImageRef, *(getattr(self, name).tolist() for name in ImageRef.__struct_fields__)))

    def readings(self) -> list[str]:
        return [pixels.reading if pixels else "" for pixels in self.pixels.tolist()]


def images_at(paths: Sequence[str], inner: Sequence[InnerImage | None]) -> Images:
    """With nothing known yet of their files."""
    count = len(paths)
    if any(inner):
        inputs, rows, containers, pixels = zip(*[one or _WHOLE_FILE for one in inner], strict=True)
        places = objects(inputs), integers(rows), objects(containers), objects(pixels)
    else:
        places = repeated(FILE_INPUT, count), np.full(count, NO_ROW), repeated(None, count), repeated(None, count)
    sizes, versions = np.zeros((2, count), np.int64)
    images = Images(objects(paths), *places, sizes, versions, np.zeros(count, np.uint64), repeated("", count))
    is_held = images.row == BY_CONTENT
    images.content[is_held] = objects(held.content for held in images.container[is_held])
    return images


class Row(ImageRef, gc=False):
    """One of `Rows`, for the code that makes its record."""

    key: str = ""
    label: Label = None
    split: str = DEFAULT_SPLIT
    partition: str = ""  # its value under --shard-by
    cells: dict[str, Cell] | None = None
    extras: str = ""  # a fingerprint of the cells and the annotation
    source: str = ""
    source_number: int = 0
    line: int = 0
    annotation: Annotation | None = None
    mask: ImageRef | None = None
    order: int = 0  # the hash of its key that gives its place in a shuffled dataset
    old_file: OldFile | None = None
    has_old_extras: bool = False  # the old record was made of the same further features and annotation
    old: Entry | None = None  # of a record, or a reject, whose pixels are what this build would make

    def rejects(self, reason: str) -> list[Reject]:
        """Of the row, and of its objects."""
        return [Reject(self.source, self.line, self.path, reason), *objects_of_rejected(self.annotation, self.path)]

    def entry(self) -> Entry:
        """The part of its entry that is known before its image is read."""
        label = json_label(self.label)
        return Entry(
            self.key, self.path, self.row, self.size, 0, self.content, label, self.extras, source_format=self.reading
        )


@dataclass(eq=False)
class Rows(Images):
    """The fields of `Row`, in their order, as columns. Rows travel through the graph in this form."""

    key: Objects
    label: Objects
    split: Objects
    partition: Objects
    cells: Objects
    extras: Objects
    source: Objects
    source_number: Integers
    line: Integers
    annotation: Objects
    mask: Objects
    order: Hashes
    old_file: Objects
    has_old_extras: Flags
    old: Objects  # each as `packed_entry` gives it, or `NO_ENTRY`

    def images(self) -> Images:
        return Images(*self.columns[: len(ImageRef.__struct_fields__)])

    def each(self) -> list[Row]:
        *others, old = (column.tolist() for column in self.columns)
        return list(map(Row, *others, unpacked_entries(old)))

    def needs_decoding(self) -> Flags:
        return np.asarray((self.old == np.array(NO_ENTRY, object)) & (self.path != ""))

    def partitions(self) -> dict[Partition, Places]:
        found = places_by_value(list(zip(self.split.tolist(), self.partition.tolist(), strict=True)))
        return {Partition(*partition): places for partition, places in found.items()}


def row_identity(key: str, label: Label, extras: str, split: str) -> str:
    """Of all but its image. Where the rest can cause a reject, that is remembered only for this very row."""
    return fingerprint(key, json_label(label), extras, split)
