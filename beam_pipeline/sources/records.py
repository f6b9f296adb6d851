"""Existing TFRecords as a source: a dataset of ours by its manifest, or anyone's files by their first record."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from beam_pipeline import storage
from beam_pipeline.dataset.versions import Version
from beam_pipeline.errors import DataError, Rejected, UsageError
from beam_pipeline.images.colour import Pixels
from beam_pipeline.images.stored import stored_pixels
from beam_pipeline.model.annotation import DETECTION, Annotation
from beam_pipeline.model.features import BYTES, FLOAT, INT64, Feature, Record
from beam_pipeline.model.fields.base import StoredImage
from beam_pipeline.model.formats import file_header, image_format
from beam_pipeline.model.labels import Label
from beam_pipeline.model.recipe import CHANNELS
from beam_pipeline.model.refs import Form
from beam_pipeline.model.sample import DEFAULT_SPLIT, Sample, normal_text
from beam_pipeline.model.schemas import SCHEMAS
from beam_pipeline.sources.annotated.stored import has_objects, stored_objects
from beam_pipeline.sources.class_names import name_of
from beam_pipeline.sources.options import ReadOptions, parse_shape
from beam_pipeline.sources.source import WHOLE, Part, Source
from beam_pipeline.tfrecord import foreign
from beam_pipeline.tfrecord.files import DAMAGED, open_records
from beam_pipeline.tfrecord.framing import frames
from beam_pipeline.tfrecord.parse import feature_list_names, parse_example
from beam_pipeline.wording import counted, first_few, shape_text

_SIDE = re.compile(r"(im(a?g|age)[/_])?(height|width|rows|cols|depth|channels?)")
_FORMAT = re.compile(r"im(a?g|age)[/_](format|colorspace|key/sha256)")
_FILE_NAME = re.compile(r"(image[/_])?file_?name")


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


@dataclass(kw_only=True)
class RecordSource(Source):
    files: list[RecordFile]
    shape: str | Sequence[int] | None = None
    lists: frozenset[str] = field(default_factory=frozenset)  # features that are lists, even with one value
    label_offset: int = 0
    wants_outlines: bool = False

    def parts(self, is_parallel: bool = False) -> list[Part]:
        before = itertools.accumulate([0, *(file.records for file in self.files)])
        return [Part(number, lines_before=lines) for number, lines in zip(range(len(self.files)), before, strict=False)]

    def read(self, part: Part = WHOLE) -> Iterator[Sample]:
        file, count = self.files[int(part.start)], 0
        split = self.split or file.split or DEFAULT_SPLIT
        with open_records(file.path) as stream:
            for count, frame in enumerate(frames(stream, file.path), 1):
                key, line = f"{storage.base_name(file.path)}#{frame.number}", part.lines_before + count
                sample = Sample(key, file.path, split=split, source=self.name, line=line, source_number=self.number)
                try:
                    if not frame.is_intact or (record := parse_example(frame.payload)) is None:
                        raise Rejected("the record is no tf.train.Example" if frame.is_intact else DAMAGED)
                    yield self._filled(sample, record, file)
                except Rejected as reason:
                    yield sample._replace(problem=str(reason))
        if file.stored and count != file.records:
            raise DataError(f"{file.path} holds {count:,} records, not {file.records:,}; see `shardwright verify`")

    def _filled(self, sample: Sample, record: Record, file: RecordFile) -> Sample:
        if file.image not in record or not record[file.image].values:
            raise Rejected(f"the record has no {file.image!r}")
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
        key = sample.key
        if (name := record.get(file.key or "")) and name.blob:
            key = normal_text(name.blob.decode(errors="replace"))
        label = None
        if file.label and file.label in record:
            label = self._label(file.label, record[file.label])
        annotation = self._annotation(record, file.roles, sample.line, image) if file.roles else None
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
        own_id = record[roles["source_id"]].blob if roles["source_id"] in record else None
        number = int(own_id) if own_id and own_id.isdigit() and len(own_id) < 19 else None
        return Annotation(self.name, tuple(objects), is_relative=True, source_id=number)

    def _value(self, name: str, feature: Feature) -> object:
        if len(feature.values) == 1 and name not in self.lists:
            return feature.first
        return list(feature.values)

    def _label(self, name: str, feature: Feature) -> Label:
        values = list(feature.values)
        if self.label_type == "name" and feature.kind == BYTES:
            values = [normal_text(value.decode(errors="replace")) for value in values]
        elif self.label_type == "name":
            values = [
                name_of(value - self.label_offset, self.classes) if self.classes else str(value) for value in values
            ]
        elif self.classes:
            values = [value - self.label_offset for value in values]
        label: Label = values[0] if len(values) == 1 and name not in self.lists else tuple(values)
        return label


def open_dataset(name: str, version: Version, options: ReadOptions) -> RecordSource:
    manifest, files = version.manifest, []
    if not manifest.image:
        raise UsageError(f"{name} is a shardwright dataset without images; build it again from its table")
    if manifest.annotations and manifest.settings["schema"] != DETECTION:
        raise UsageError(f"{name} cannot be built from in its schema; `shardwright export` writes files that can")
    label = None if options.label_type == "none" else manifest.label
    lists = {column for column, info in manifest.features.items() if info.is_list}
    for shard in manifest.shards:
        layout = manifest.layout(shard.split)
        roles, label_name = layout.roles, layout.label_name if label else None
        path, dropped = version.file(shard.name), frozenset(roles.values()) | _skipped(options)
        files.append(
            RecordFile(
                path,
                shard.split,
                shard.records,
                layout.image,
                roles["image"],
                label_name,
                roles.get("filename"),
                dropped,
            )
        )
        if manifest.annotations:
            files[-1] = replace(files[-1], roles=roles)
        if label and label.is_list and label_name:
            lists.add(label_name)
    source = RecordSource(
        name=name,
        path=version.path,
        layout=f"shardwright dataset, {version.name}; {counted(manifest.counts.written, 'record')}",
        split=None,
        form=Form.ENCODED if files[0].stored and files[0].stored.is_file else Form.PIXELS,
        label_type=label.kind if label else "none",
        classes=tuple(manifest.classes) if label else (),
        declares_classes=bool(label and manifest.classes),
        has_parts=True,
        files=files,
        lists=frozenset(lists),
        label_offset=label.first_id if label else 0,
        wants_outlines=options.instance_masks,
    )
    if source.label_type == "int" and options.label_type == "name":
        source.label_type = "name"
    if manifest.annotations:
        source.schema, source.class_ids = DETECTION, manifest.class_names()
        source.keypoint_names = manifest.annotations.keypoints
        source.forbids_turning = manifest.ignores_exif
    if source.classes and source.label_offset:
        source.warnings.append(f"{name}: its ids start at {source.label_offset}; --label-offset keeps them so")
    return source


def _skipped(options: ReadOptions) -> frozenset[str]:
    return frozenset(name for name, kind in options.feature.items() if kind == "skip")


def open_record_file(name: str, path: str, options: ReadOptions) -> RecordSource:
    with open_records(path) as stream:
        frame = next(frames(stream, path))
    first = parse_example(frame.payload)
    if first is None or feature_list_names(frame.payload):
        raise DataError(f"{name} holds records other than tf.train.Examples, which cannot be built from")
    for flag, given in (("--path-column", options.path_column), ("--label-column", options.label_column)):
        if given is not None and given not in first:
            raise UsageError(f"{flag} {given}: {name} has no such feature; it has {first_few(sorted(first), 30)}")
    image = str(options.path_column or foreign.guess_image(first) or "")
    if not image:
        raise DataError(f"{name} holds no image, only {first_few(list(first), 10)}; name one with --path-column")
    is_file = isinstance(foreign_image(first, image, options.shape, name), bytes)
    label = None if options.label_type == "none" else str(options.label_column or foreign.guess_label(first) or "")
    roles = SCHEMAS[DETECTION] if has_objects(first, SCHEMAS[DETECTION]) else None
    label = None if roles else label
    kind = {BYTES: "name", FLOAT: "float"}.get(str(first[label].kind), "int") if label else "none"
    if label and options.label_type in ("name", "text") and (kind == "name" or options.label_type == "name"):
        kind = options.label_type
    key = next((one for one in first if _FILE_NAME.fullmatch(one)), None)
    # These describe the stored image, and would be wrong of the new one.
    stale = {one for one in first if _FORMAT.fullmatch(one) or (_SIDE.fullmatch(one) and first[one].kind == INT64)}
    dropped = frozenset(stale) | _skipped(options)
    parts = ["TFRecords", f"image: {image}", f"label: {label}" if label else "no labels"]
    if roles:
        parts[-1] = "with objects"
    if dropped:
        parts.append(f"left out: {', '.join(sorted(dropped))}")
    return RecordSource(
        name=name,
        path=path,
        layout="; ".join(parts),
        split=DEFAULT_SPLIT,
        form=Form.ENCODED if is_file else Form.PIXELS,
        label_type=kind,
        files=[
            RecordFile(
                path, image=image, label=label, key=key, dropped=dropped | set((roles or {}).values()), roles=roles
            )
        ],
        schema=DETECTION if roles else None,
        forbids_turning=bool(roles),  # TensorFlow's decoders ignore EXIF
        wants_outlines=options.instance_masks,
        shape=options.shape,
        lists=frozenset(one for one in first if "/object/" in one),
    )


def foreign_image(record: Record, name: str, shape: str | Sequence[int] | None, where: str) -> bytes | Pixels:
    feature, blob = record[name], record[name].blob
    sides = foreign.declared_sides(record)
    if shape:
        sides = foreign.Sides(*parse_shape(shape))
    is_channels_first = sides.channels not in (None, *CHANNELS) and sides.height in CHANNELS
    if is_channels_first:
        channels, height, width = sides
        sides = foreign.Sides(height, width, channels)
    guesses = []
    if feature.kind != BYTES or blob is not None:
        guesses = foreign.likely_shapes(feature, sides)
    if blob and image_format(blob) and not (shape and guesses):
        return blob
    match guesses:
        case [guess] if sides.height and guess.shape.channels in CHANNELS:
            return _bare_pixels(feature, guess, is_channels_first)
    if not sides.height or len(guesses) < 2:
        guesses = foreign.likely_shapes(feature, foreign.Sides())
    problem = f"cannot be told from --shape {shape}" if shape else "is not known"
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
