"""Summarise a dataset from its manifest, or foreign files by reading them through. The fields are keys of --json."""

import itertools
import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from beam_pipeline import storage
from beam_pipeline.dataset.manifest import ClassCount, Manifest
from beam_pipeline.dataset.tfds import tfds_problem
from beam_pipeline.dataset.versions import Version
from beam_pipeline.errors import Rejected
from beam_pipeline.model.annotation import DETECTION
from beam_pipeline.model.features import BYTES, FLOAT, INT64, Feature, Record, Value
from beam_pipeline.model.fields.base import ZEROS, Declared
from beam_pipeline.model.formats import image_format
from beam_pipeline.model.schemas import SCHEMAS
from beam_pipeline.sources.read.record_objects import has_objects, stored_objects
from beam_pipeline.tfrecord.files import examples, payloads
from beam_pipeline.tfrecord.foreign import declared_sides, guess_label, likely_shapes, names_files
from beam_pipeline.tfrecord.framing import compression_of
from beam_pipeline.tfrecord.parse import feature_list_names
from beam_pipeline.wording import shape_text

_TF_TYPES = {INT64: "tf.int64", FLOAT: "tf.float32", BYTES: "tf.string"}
_MAX_CLASSES = 10_000
_SHOWN_VALUES = 8


class Bounds(NamedTuple):
    least: int
    most: int

    def __str__(self) -> str:
        return " to ".join(f"{bound:,}" for bound in dict.fromkeys(self))


class FeatureSummary(Struct):
    type: str
    length: Bounds | None
    always: bool
    note: str = ""


class Inspection(Struct):
    records: int
    bytes: int
    files: int
    classes: list[ClassCount]
    features: dict[str, FeatureSummary]
    samples: list[dict[str, object]]
    objects: int | None  # None if the records have no place for any


class DatasetInspection(Inspection):
    path: str
    version: int
    digest: str
    created: str
    rejected: int
    splits: dict[str, int]
    settings: dict[str, object]
    tfds_problem: str | None


class FilesInspection(Inspection):
    compression: list[str]
    feature_lists: list[str]
    likely_shapes: dict[str, list[str]]
    feature_spec: str


def _widened(bounds: Bounds | None, value: int) -> Bounds:
    least, most = bounds or (value, value)
    return Bounds(min(least, value), max(most, value))


@dataclass
class _FeatureTally:
    """One feature, over all records."""

    lengths: Bounds
    kinds: set[str] = field(default_factory=set)
    records: int = 0
    sizes: Bounds | None = None  # of its strings of bytes
    formats: set[str] = field(default_factory=set)

    def add(self, feature: Feature) -> None:
        self.records += 1
        self.lengths = _widened(self.lengths, len(feature.values))
        if feature.kind:
            self.kinds.add(feature.kind)
        if feature.kind == BYTES:
            for value in feature.values:
                self.sizes = _widened(self.sizes, len(value))
                if name := image_format(value):
                    self.formats.add(name)

    def summary(self, records: int) -> FeatureSummary:
        note = ", ".join([*sorted(self.formats), f"{self.sizes} bytes"]) if self.sizes else ""
        return FeatureSummary(" and ".join(sorted(self.kinds)) or "empty", self.lengths, self.records == records, note)


def _preview(value: Value) -> object:
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else str(value)  # JSON has no NaN
    if not isinstance(value, bytes):
        return value
    text = value[:200].decode(errors="replace")
    if len(value) <= 200 and "\ufffd" not in text and text.replace("\n", "").isprintable():
        return text
    if name := image_format(value):
        return f"<{len(value):,} bytes, {name}>"
    return f"<{len(value):,} bytes>"


def _sample(record: Record) -> dict[str, object]:
    return {name: _previews(record[name]) for name in sorted(record)}


def _previews(feature: Feature) -> object:
    if len(feature.values) == 1:
        return _preview(feature.first)
    shown = [_preview(value) for value in feature.values[:_SHOWN_VALUES]]
    if len(feature.values) > len(shown):
        shown.append(f"<{len(feature.values):,} in all>")
    return shown


def _declared_summary(feature: Declared, manifest: Manifest) -> FeatureSummary:
    length, note = feature.extent.length, ""
    if feature.image and manifest.image:
        note = f"{' or '.join(manifest.image.formats)}, {shape_text(feature.image.shape)}"
        if feature.kind == FLOAT:
            length = math.prod(side or 0 for side in feature.image.shape) or None
    bounds = None if length is None else Bounds(length, length)
    return FeatureSummary(feature.kind, bounds, feature.extent.always, note)


def inspect_dataset(version: Version, samples: int) -> DatasetInspection:
    manifest = version.manifest
    split = next(name for name, count in manifest.split_sizes.items() if count)
    features = {feature.name: _declared_summary(feature, manifest) for feature in manifest.layout(split).features()}
    records = itertools.chain.from_iterable(examples(version.file(shard.name)) for shard in version.shards_of(split))
    objects = manifest.annotation_counts if manifest.layout(split).has_objects else None
    return DatasetInspection(
        path=version.path,
        version=manifest.version,
        digest=manifest.digest,
        created=manifest.created,
        records=manifest.counts.written,
        rejected=manifest.counts.rejected,
        bytes=manifest.bytes,
        files=len(version.shards),
        splits=manifest.split_sizes,
        settings=manifest.settings,
        tfds_problem=tfds_problem(manifest),
        classes=manifest.class_counts(),
        objects=objects.written if objects else None,
        features={name: features[name] for name in sorted(features)},
        samples=[_sample(record) for record in itertools.islice(records, samples)],
    )


def inspect_files(paths: list[str], samples: int) -> FilesInspection:
    seen: dict[str, _FeatureTally] = {}
    labels: Counter[int] = Counter()
    first: list[Record] = []
    records, label, objects = 0, None, None
    names: dict[int | None, str] = {}
    for record in itertools.chain.from_iterable(map(examples, paths)):
        records += 1
        if len(first) < max(samples, 1):
            first.append(record)
            label = label or guess_label(record)
        if has_objects(record, SCHEMAS[DETECTION]):
            objects = (objects or 0) + len(record[SCHEMAS[DETECTION]["xmin"]].values)
            with suppress(Rejected):
                names |= {one.number: one.name for one in stored_objects(record, SCHEMAS[DETECTION]) if one.name}
        for name, feature in record.items():
            if name not in seen:
                seen[name] = _FeatureTally(_widened(None, len(feature.values)))
            seen[name].add(feature)
            if name == label and feature.kind == INT64 and len(labels) <= _MAX_CLASSES:
                labels.update(feature.values)
    if len(labels) > _MAX_CLASSES:
        labels.clear()
    shapes = {name: _shapes(name, seen[name], first[0]) for name in first[0]} if first else {}
    return FilesInspection(
        records=records,
        bytes=sum(stat.size for path in paths if (stat := storage.at(path).stat(path))),
        files=len(paths),
        compression=sorted({compression_of(storage.at(path).read(path, 0, 12)) for path in paths}),
        classes=[ClassCount(number, names.get(number), {"all": count}) for number, count in sorted(labels.items())],
        objects=objects,
        features={name: seen[name].summary(records) for name in sorted(seen)},
        feature_lists=feature_list_names(next(itertools.chain.from_iterable(map(payloads, paths)), b"")),
        likely_shapes={name: found for name, found in shapes.items() if found},
        feature_spec="\n".join(["{", *(f"    {_spec_line(name, seen[name], records)}" for name in sorted(seen)), "}"]),
        samples=[_sample(record) for record in first[:samples]],
    )


def _shapes(name: str, seen: _FeatureTally, first: Record) -> list[str]:
    sides, bounds = declared_sides(first), seen.sizes or seen.lengths
    if seen.formats or names_files(name, first[name]) or (bounds.least != bounds.most and not sides.height):
        return []
    return list(map(str, likely_shapes(first[name], sides)))


def _spec_line(name: str, seen: _FeatureTally, records: int) -> str:
    if len(seen.kinds) > 1:
        return f"# {name!r} has several types, so no spec can parse it"
    kind = next(iter(seen.kinds), BYTES)
    (least, most), is_always = seen.lengths, seen.records == records
    if least == most == 1 and is_always:
        return f"{name!r}: tf.io.FixedLenFeature([], {_TF_TYPES[kind]}),"
    if least == most == 1:
        return f"{name!r}: tf.io.FixedLenFeature([], {_TF_TYPES[kind]}, default_value={ZEROS[kind]!r}),"
    if least == most > 0 and is_always:
        return f"{name!r}: tf.io.FixedLenFeature([{most}], {_TF_TYPES[kind]}),"
    return f"{name!r}: tf.io.VarLenFeature({_TF_TYPES[kind]}),"
