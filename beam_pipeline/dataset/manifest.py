"""A version's manifest, field by field. docs/format.md describes it.

Fields are read by name. Those without a default are what no reader can do without; a new one must have a default.
"""

import hashlib
import json
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from beam_pipeline.dataset.documents import FORMAT, GENERATOR
from beam_pipeline.dataset.names import SHARD_NAME, entries_name, offsets_name
from beam_pipeline.model import curation
from beam_pipeline.model.annotation import DETECTION, MAX_CLASS_ID
from beam_pipeline.model.fields.annotation_info import AnnotationCounts, AnnotationInfo
from beam_pipeline.model.fields.column import ColumnInfo
from beam_pipeline.model.fields.image import ImageInfo
from beam_pipeline.model.fields.label import LabelInfo
from beam_pipeline.model.labels import JsonLabel
from beam_pipeline.model.layout import Layout
from beam_pipeline.model.partitions import PartitionShard
from beam_pipeline.model.recipe import ENCODINGS, NATIVE
from beam_pipeline.model.refs import Form

Count = Annotated[int, Meta(ge=0)]
_Digits = Annotated[str, Meta(pattern=r"\A-?[0-9]{1,20}\Z")]  # JSON's keys are text


class IndexHashes(Struct, array_like=True):
    offsets: str
    entries: str


class RecipePrints(Struct, array_like=True):
    """Fingerprints of how images became a shard's pixels."""

    of_files: str = ""
    of_pixels: str = ""

    def of(self, form: Form) -> str:
        if form is Form.PIXELS:
            return self.of_pixels
        return self.of_files


class RecordPrints(Struct):
    by_content: str = ""  # a fingerprint of all that decides a shard's bytes


class Shard(Struct, omit_defaults=True):
    name: Annotated[str, Meta(pattern=rf"\A{SHARD_NAME}\Z")]
    split: str
    records: Count
    bytes: Count
    sha256: str
    index_sha256: IndexHashes
    recipes: RecipePrints = msgspec.field(default_factory=RecipePrints)
    plans: RecordPrints = msgspec.field(default_factory=RecordPrints)
    partition: PartitionShard | None = msgspec.field(default=None, name="lot")  # with --shard-by
    lacks_facts: bool = False  # its index may not note which images are unusual; see images/upgrade.py

    @property
    def is_gzip(self) -> bool:
        return self.name.endswith(".gz")

    @property
    def offsets_file(self) -> str:
        return offsets_name(self.name)

    @property
    def entries_file(self) -> str:
        return entries_name(self.name)

    @property
    def index_files(self) -> dict[str, str]:
        """With the SHA-256 of each."""
        return {self.offsets_file: self.index_sha256.offsets, self.entries_file: self.index_sha256.entries}

    @property
    def files(self) -> dict[str, str]:
        return {self.name: self.sha256, **self.index_files}


class RowCounts(Struct):
    listed: Count
    written: Count
    rejected: Count
    repeated: Count = 0


class SplitInfo(Struct):
    records: Count
    features: dict[str, str]  # the name of the feature in each of the schema's roles
    classes: dict[_Digits, Count] = {}  # records, by class id


class SourceInfo(Struct):
    source: str
    split: str | None = None
    layout: str = ""


class Occurrence(Struct):
    split: str
    label: JsonLabel
    shard: str
    position: Count


class Finding(Struct):
    images: Count = 0
    examples: list[list[Occurrence]] = []


class Duplicates(Struct):
    across_splits: Finding = msgspec.field(default_factory=Finding)
    across_labels: Finding = msgspec.field(default_factory=Finding)


class Storing(Struct):
    """The settings that reading depends on."""

    encoding: str
    compression: Literal["none", "gzip"] = "none"
    label_offset: int = 0


class ClassCount(Struct):
    id: int
    name: str | None
    records: dict[str, int]  # by split

    @property
    def total(self) -> int:
        return sum(self.records.values())

    @property
    def title(self) -> str:
        return self.name or str(self.id)


class Manifest(Struct, kw_only=True):
    generator: str = GENERATOR
    format: int = FORMAT
    release: str = ""
    version: Count
    parent: Count | None = None
    created: str = ""
    settings: dict[str, Any]
    codecs: dict[str, str] = {}
    sources: list[SourceInfo] = []
    counts: RowCounts
    beyond_limit: Count = 0
    labels_listed: Count = 0  # for --max-shrink
    outlines_listed: Count = 0  # likewise
    changes: dict[str, int] = {}
    splits: dict[str, SplitInfo]
    image: ImageInfo | None
    label: LabelInfo | None
    classes: list[str]
    features: dict[str, ColumnInfo]
    annotations: AnnotationInfo | None = None
    annotation_counts: AnnotationCounts | None = msgspec.field(default=None, name="drawn")
    source_formats: dict[str, Count] = {}
    source_sides: dict[_Digits, Count] = {}
    duplicates: Duplicates = msgspec.field(default_factory=Duplicates)
    shards: list[Shard]

    def __post_init__(self) -> None:
        if self.storing.encoding not in ENCODINGS:
            raise ValueError(f"`settings.encoding` cannot be {self.storing.encoding!r}")
        for name, split in self.splits.items():
            for role, info in (("image", self.image), ("label", self.label)):
                if (role in split.features) != (info is not None):
                    raise ValueError(f"`{role}` does not agree with `splits.{name}.features`")
        if unknown := [shard.split for shard in self.shards if shard.split not in self.splits]:
            raise ValueError(f"`splits` lacks {min(unknown)!r}, which has shards")

    @property
    def ignores_exif(self) -> bool:
        return not self.settings.get("exif", True)

    @property
    def storing(self) -> Storing:
        try:
            return msgspec.convert(self.settings, Storing)
        except msgspec.ValidationError as error:
            raise ValueError(f"in `settings`: {error}") from None

    @property
    def label_kind(self) -> str | None:
        return self.label.kind if self.label else None

    @property
    def split_sizes(self) -> dict[str, int]:
        return {name: split.records for name, split in self.splits.items()}

    @property
    def bytes(self) -> int:
        return sum(shard.bytes for shard in self.shards)

    @property
    def digest(self) -> str:
        """Of the shards and the class names. People log it, so its rule, in docs/format.md, must never change."""
        content = [sorted((shard.name, shard.sha256) for shard in self.shards), sorted(self.class_names().items())]
        return hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()[:16]

    def layout(self, split: str) -> Layout:
        storing = self.storing
        return Layout(
            roles=self.splits[split].features,
            encoding=storing.encoding,
            image_info=self.image,
            label_info=self.label,
            classes=self.classes,
            label_offset=storing.label_offset,
            columns=self.features,
            stored_names={name: name for name in self.features},
            annotations=self.annotations,
        )

    def class_names(self) -> dict[int, str]:
        """By id."""
        if self.annotations:
            return {one.id: one.name for one in self.annotations.classes}
        return dict(enumerate(self.classes, self.label.first_id if self.label else 0))

    def ids_in_use(self) -> set[int]:
        """The classes that have a record in any split."""
        return {int(class_id) for split in self.splits.values() for class_id in split.classes}

    def class_counts(self) -> list[ClassCount]:
        """In order of id. Without labels there are none, even if --classes named some.

        Objects are counted singly, and a class of a mask once for each image that has it.
        """
        if self.label is None and self.annotations is None:
            return []
        names = self.class_names()
        return [
            ClassCount(
                class_id,
                names.get(class_id),
                {name: split.classes.get(str(class_id), 0) for name, split in self.splits.items()},
            )
            for class_id in sorted({*names, *self.ids_in_use()})
        ]

    def spec_arguments(self) -> dict[str, Any]:
        """The settings and the class list, as `Spec` takes them."""
        given: dict[str, Any] = self.settings | {"classes": self.classes or None}
        if self.annotations and self.annotations.kind == DETECTION and (names := self.class_names()):
            given["classes"] = [names.get(number, "") for number in range(1, min(max(names), MAX_CLASS_ID) + 1)]
        given |= {name: ",".join(map(str, given[name])) for name in ("background", "pad_color") if name in given}
        given |= {name: given.get(name) or None for name in ("quality", "split")}
        if self.image and given.get("channels") is None and self.storing.encoding != "original":
            # Arrays kept their own shape, which an image file must be brought to.
            height, width, given["channels"] = self.image.shape
            if given.get("size") == NATIVE and height and width:
                given["size"] = (width, height)
        return {name: value for name, value in given.items() if value is not None and name not in curation.SETTINGS}
