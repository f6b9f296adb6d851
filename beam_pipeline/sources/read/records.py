"""Existing TFRecords as a source: a dataset of ours by its manifest, or anyone's files by a description."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from beam_pipeline import storage
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.errors import DataError, Rejected, UsageError
from beam_pipeline.images.colour import Pixels
from beam_pipeline.images.stored import stored_pixels
from beam_pipeline.model.annotation import DETECTION, Annotation
from beam_pipeline.model.features import BYTES, Feature, Record
from beam_pipeline.model.fields.base import StoredImage
from beam_pipeline.model.formats import file_header, image_format
from beam_pipeline.model.labels import Label, members_of
from beam_pipeline.model.recipe import CHANNELS
from beam_pipeline.model.refs import Form
from beam_pipeline.model.sample import DEFAULT_SPLIT, Sample, normal_text
from beam_pipeline.model.schemas import SCHEMAS
from beam_pipeline.sources.description import DatasetDescription, Description, LabelRule, RecordsDescription
from beam_pipeline.sources.options import parse_shape
from beam_pipeline.sources.read.cells import label_in_words, parse_label
from beam_pipeline.sources.read.class_names import name_of
from beam_pipeline.sources.read.record_objects import has_objects, keypoint_names, stored_objects
from beam_pipeline.sources.read.source import WHOLE, Part, Reader
from beam_pipeline.tfrecord import foreign
from beam_pipeline.tfrecord.files import DAMAGED, open_records
from beam_pipeline.tfrecord.framing import Frame, frames
from beam_pipeline.tfrecord.parse import parse_example
from beam_pipeline.wording import counted, shape_text

_D = TypeVar("_D", bound=Description, covariant=True)


@dataclass(frozen=True)
class RecordFile:
    path: str
    split: str | None = None
    records: int = 0
    stored: StoredImage | None = None  # if a manifest describes it
    image: str = ""
    label: str | None = None
    key: str | None = None
    dropped: frozenset[str] = frozenset()
    roles: Mapping[str, str] | None = None  # if it has objects


def _numbered_key(file: RecordFile, frame: Frame) -> str:
    return f"{storage.base_name(file.path)}#{frame.number}"


def _own_key(record: Record, file: RecordFile) -> str:
    name = record[file.key].blob if file.key and file.key in record else None
    return normal_text(name.decode(errors="replace")) if name else ""


def _own_id(record: Record, name: str) -> int | None:
    digits = record[name].blob if name in record else None
    return int(digits) if digits and digits.isdigit() and len(digits) < 19 else None


class _RecordReader(Reader[_D]):
    files: list[RecordFile]
    shape: Sequence[int] = ()
    lists: frozenset[str] = frozenset()  # features that are lists, even with one value
    label_list: LabelRule | None = None
    label_offset = 0

    def parts(self, is_parallel: bool = False) -> list[Part]:
        before = itertools.accumulate((file.records for file in self.files[:-1]), initial=0)
        return [Part(number, lines_before=lines) for number, lines in enumerate(before)]

    def read(self, part: Part = WHOLE) -> Iterator[Sample]:
        file, count = self.files[int(part.start)], 0
        split = self.split or file.split or DEFAULT_SPLIT
        with open_records(file.path) as stream:
            for count, frame in enumerate(frames(stream, file.path), 1):
                key, line = _numbered_key(file, frame), part.lines_before + count
                sample = Sample(key, file.path, split=split, source=self.name, line=line, source_number=self.number)
                try:
                    if not frame.is_intact or (record := parse_example(frame.payload)) is None:
                        raise Rejected("the record is no tf.train.Example" if frame.is_intact else DAMAGED)
                    yield self._filled(sample, record, file)
                except Rejected as reason:
                    yield sample._replace(problem=str(reason))
        if file.stored and count != file.records:
            raise DataError(f"{file.path} holds {count:,} records, not {file.records:,}; see `shardwright verify`")

    def image_ids(self) -> Iterator[tuple[str | int, str]]:
        """Only two features are parsed, since the launcher goes through every record for this."""
        for file in self.files:
            id_name = file.roles["source_id"] if file.roles else ""
            with open_records(file.path) as stream:
                for frame in frames(stream, file.path):
                    record = parse_example(frame.payload, only=(id_name, file.key or "")) or {}
                    number, key = _own_id(record, id_name), _own_key(record, file) or _numbered_key(file, frame)
                    yield key if number is None else number, file.path

    def _filled(self, sample: Sample, record: Record, file: RecordFile) -> Sample:
        if file.image not in record or not record[file.image].values:
            raise Rejected(f"the record has no {file.image!r}")
        if not file.roles and not file.stored and has_objects(record, SCHEMAS[DETECTION]):
            raise Rejected("the record has boxes, unlike those that were sampled; use --schema detection")
        image: bytes | Pixels
        if file.stored:
            image = record[file.image].first if file.stored.is_file else stored_pixels(record, file.stored)
        else:
            try:
                image = foreign_image(record, file.image, self.shape, "this record")
            except UsageError as error:
                raise Rejected(str(error)) from None
        used = {file.image, file.label, file.key, *file.dropped}
        features = {name: self._value(name, feature) for name, feature in record.items() if name not in used}
        label = self._label(file.label, record[file.label]) if file.label and file.label in record else None
        annotation = self._annotation(record, file.roles, sample.line, image) if file.roles else None
        key = _own_key(record, file) or sample.key
        return sample._replace(key=key, label=label, features=features or None, image=image, annotation=annotation)

    def _annotation(self, record: Record, roles: Mapping[str, str], line: int, image: bytes | Pixels) -> Annotation:
        header = file_header(image) if isinstance(image, bytes) else None
        stated = foreign.declared_sides(record)
        is_turned = header and (stated.width, stated.height) == (header.height, header.width)
        if header and is_turned and header.width != header.height:
            raise Rejected(
                f"the record states {stated.width}x{stated.height} pixels, but its image is stored as "
                f"{header.width}x{header.height}, so its boxes may be for the image turned; correct the size, or "
                "build from the original annotations"
            )
        objects = []
        for one in stored_objects(record, roles, line):
            area = one.area / (header.width * header.height) if header and one.area else None
            objects.append(one._replace(area=area, outline=one.outline if self.wants_outlines else None))
        return Annotation(self.name, tuple(objects), is_relative=True, source_id=_own_id(record, roles["source_id"]))

    def _value(self, name: str, feature: Feature) -> object:
        if len(feature.values) == 1 and name not in self.lists and "/object/" not in name:
            return feature.first
        return list(feature.values)

    def _label(self, name: str, feature: Feature) -> Label:
        values = list(feature.values)
        if self.label_type == "name" and feature.kind == BYTES:
            values = [normal_text(value.decode(errors="replace")) for value in values]
        else:
            if self.label_list:
                values = list(members_of(parse_label(self.label_list, values)))
            if self.classes:
                values = [value - self.label_offset for value in values]
            if self.label_type == "name":
                values = [name_of(value, self.classes) if self.classes else str(value) for value in values]
        label: Label = values[0] if len(values) == 1 and name not in self.lists else tuple(values)
        return label


class DatasetSource(_RecordReader[DatasetDescription]):
    has_parts = True

    def __init__(self, description: DatasetDescription) -> None:
        super().__init__(description)
        version = open_version(self.path)
        manifest, self.path = version.manifest, version.path
        if not manifest.image:
            raise UsageError(f"{self.name} is a shardwright dataset without images; build it again from its table")
        if manifest.annotations and manifest.settings["schema"] != DETECTION:
            raise UsageError(
                f"{self.name} cannot be built from in its schema; `shardwright export` writes files that can"
            )
        self._words = f"shardwright dataset, {version.name}; {counted(manifest.counts.written, 'record')}"
        label = None if description.labels == "none" else manifest.label
        self.files, lists = [], {column for column, info in manifest.features.items() if info.is_list}
        for shard in manifest.shards:
            layout = manifest.layout(shard.split)
            file = RecordFile(
                path=version.file(shard.name),
                split=shard.split,
                records=shard.records,
                stored=layout.image,
                image=layout.roles["image"],
                label=layout.label_name if label else None,
                key=layout.roles.get("filename"),
                dropped=frozenset((*layout.roles.values(), *description.left_out)),
                roles=layout.roles if manifest.annotations else None,
            )
            self.files.append(file)
            if label and label.is_list and file.label:
                lists.add(file.label)
        self.lists, stored = frozenset(lists), self.files[0].stored
        self.form = Form.ENCODED if stored and stored.is_file else Form.PIXELS
        if label:
            self.label_type = "name" if label.kind == "int" and description.labels == "by name" else label.kind
            self.classes, self.declares_classes = tuple(manifest.classes), bool(manifest.classes)
            self.label_offset = label.first_id
        if manifest.annotations:
            self.schema, self.class_ids = DETECTION, manifest.class_names()
            self.keypoint_names = manifest.annotations.keypoints
        keeps_exif = manifest.settings["encoding"] == "original"
        self.forbids_turning = manifest.ignores_exif and (keeps_exif or bool(manifest.annotations))

    def in_words(self) -> str:
        if self.classes and self.label_offset:
            return f"{self._words}; its ids start at {self.label_offset}, and are read as starting at 0"
        return self._words


class RecordsSource(_RecordReader[RecordsDescription]):
    def __init__(self, description: RecordsDescription) -> None:
        super().__init__(description)
        roles = SCHEMAS[DETECTION] if description.has_objects else None
        dropped = frozenset((*description.left_out, *(roles or {}).values()))
        image, label, key = description.image, description.label, description.key
        self.files = [RecordFile(self.path, image=image, label=label, key=key, dropped=dropped, roles=roles)]
        self.form = Form.ENCODED if description.is_file else Form.PIXELS
        self.label_type, self.shape = description.label_type, description.shape
        if roles:
            self.schema, self.forbids_turning = DETECTION, True  # TensorFlow's decoders ignore EXIF
        self.keypoint_names, self.label_list = description.keypoint_names, description.label_list
        if self.label_list:
            self.lists, self.classes = frozenset([label]), tuple(map(str, self.label_list.flags))

    def _filled(self, sample: Sample, record: Record, file: RecordFile) -> Sample:
        if self.description.is_label_unseen and (names := foreign.label_names(record)):
            raise Rejected(f"the record has a label, unlike those that were sampled; use --label-column {names[0]}")
        if self.keypoint_names and keypoint_names(record, SCHEMAS[DETECTION]) not in ((), self.keypoint_names):
            raise Rejected("the record names its keypoints unlike the first; write all with the same, in one order")
        return super()._filled(sample, record, file)

    def in_words(self) -> str:
        description = self.description
        target = f"label: {description.label}" if description.label else "no labels"
        if self.label_list:
            target += f" ({label_in_words(self.label_list)})"
        words = ["TFRecords", f"image: {description.image}", "with objects" if description.has_objects else target]
        if description.left_out:
            words.append(f"left out: {', '.join(description.left_out)}")
        return "; ".join(words)


def foreign_image(record: Record, name: str, shape: str | Sequence[int] | None, where: str) -> bytes | Pixels:
    feature, blob = record[name], record[name].blob
    sides = foreign.Sides(*parse_shape(shape)) if shape else foreign.declared_sides(record)
    is_channels_first = sides.channels not in (None, *CHANNELS) and sides.height in CHANNELS
    if is_channels_first:
        channels, height, width = sides
        sides = foreign.Sides(height, width, channels)
    guesses = foreign.likely_shapes(feature, sides) if feature.kind != BYTES or blob is not None else []
    if blob and image_format(blob) and not (shape and guesses):
        return blob
    match guesses:
        case [guess] if sides.height and guess.shape.channels in CHANNELS:
            return _bare_pixels(feature, guess, is_channels_first)
    if not sides.height or len(guesses) < 2:
        guesses = foreign.likely_shapes(feature, foreign.Sides())
    problem = f"cannot be told from --shape {shape_text(parse_shape(shape))}" if shape else "is not known"
    advice = "give --shape HEIGHTxWIDTHxCHANNELS"
    if guesses:
        advice += ", perhaps " + " or ".join(f"{shape_text(guess.shape)} ({guess.dtype})" for guess in guesses)
    unit = "bytes" if feature.kind == BYTES else "values"
    raise UsageError(f"{where}: the shape of {name!r} ({feature.size:,} {unit}) {problem}; {advice}")


def _bare_pixels(feature: Feature, guess: foreign.Guess, is_channels_first: bool) -> Pixels:
    if feature.kind == BYTES:
        flat = np.frombuffer(feature.first, guess.dtype)
        if flat.itemsize > 1 and (whole := flat.view(f"u{flat.itemsize}")).max() < 2**16:
            flat = whole  # as floats these would be under 1e-40, so they are integers
    else:
        flat = np.array(feature.values, guess.dtype)
    height, width, channels = guess.shape
    if is_channels_first:
        return flat.reshape(channels, height, width).transpose(1, 2, 0)
    return flat.reshape(height, width, channels)
