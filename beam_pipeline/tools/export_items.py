"""What `export` finds in a dataset, or in other tools' files: images, with their names, labels and splits."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from beam_pipeline import storage
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.dataset.versions import Version
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.images.colour import Pixels
from beam_pipeline.images.stored import stored_pixels
from beam_pipeline.model.annotation import DETECTION, Instance
from beam_pipeline.model.features import Feature, Value
from beam_pipeline.model.fields.annotation_info import AnnotationInfo
from beam_pipeline.model.fields.label import LabelInfo
from beam_pipeline.model.labels import kind_of
from beam_pipeline.model.recipe import parse_range
from beam_pipeline.model.sample import DEFAULT_SPLIT, split_in_name
from beam_pipeline.model.schemas import SCHEMAS
from beam_pipeline.sources.read.records import foreign_image
from beam_pipeline.sources.read.stored import has_objects, objects_of, stored_objects
from beam_pipeline.tfrecord import foreign
from beam_pipeline.tfrecord.files import examples, parsed
from beam_pipeline.wording import first_few

_RANGES = ((0, 1), (-0.5, 0.5), (-1, 1), (0, 255), (0, 65535))
_LOOKED_AT = 200  # records from which the labels' kind and the pixels' range are told


@dataclass(kw_only=True)
class ExportOptions:
    format: str | None = None  # None: stored files as they are, bare pixels as PNG
    limit: int | None = None
    split: str | None = None
    shape: str | None = None
    value_range: str | None = None
    image_feature: str | None = None
    label_feature: str | None = None


class Item(NamedTuple):
    image: bytes | Pixels  # a file, or pixels
    name: str
    label: list[Value] | None
    split: str
    objects: list[Instance] | None = None
    mask: bytes | None = None


@dataclass
class Contents:
    items: Iterator[Item]
    label: LabelInfo | None
    value_range: tuple[float, float] = (0, 1)  # black and white, in pixels that are not uint8
    classes: list[str] = field(default_factory=list)
    annotations: AnnotationInfo | None = None
    ignores_exif: bool = False


def contents_of(target: Version | list[str], options: ExportOptions) -> Contents:
    if isinstance(target, Version):
        return _dataset_contents(target, options)
    return _foreign_contents(target, options)


def _dataset_contents(version: Version, options: ExportOptions) -> Contents:
    manifest = version.manifest
    if not manifest.image:
        raise UsageError(f"{version.path} is a table, and has no images to export")
    return Contents(
        _dataset_items(version, options.split),
        manifest.label,
        classes=manifest.classes,
        annotations=manifest.annotations,
        ignores_exif=manifest.ignores_exif,
    )


def _dataset_items(version: Version, split: str | None) -> Iterator[Item]:
    numbers = itertools.count()
    for shard in version.shards_of(split):
        layout = version.manifest.layout(shard.split)
        stored, key_name = layout.image, layout.roles.get("filename")
        assert stored is not None
        sides = [name for name, side in zip(stored.sides, stored.shape, strict=True) if not side]
        needed = None if layout.annotations else set(filter(None, (stored.name, key_name, layout.label_name, *sides)))
        records = parsed(version.payloads(shard), version.file(shard.name), needed)
        for record, number in zip(records, numbers, strict=False):
            image = record[stored.name].first if stored.is_file else stored_pixels(record, stored)
            name = record[key_name].first.decode() if key_name else f"{number:08d}"
            label = _listed_label(record.get(layout.label_name or ""), version.manifest)
            mask = record[layout.roles["class_mask"]].first if "class_mask" in layout.roles else None
            yield Item(image, name, label, shard.split, objects_of(record, layout), mask)


def _listed_label(stored: Feature | None, manifest: Manifest) -> list[Value] | None:
    """As a list would give it, together with the class list."""
    if stored is None or manifest.label is None:
        return None
    if not manifest.classes:
        return list(stored.values)
    places = [class_id - manifest.label.first_id for class_id in stored.values]
    if manifest.label.kind == "name":
        return [manifest.classes[place] for place in places]
    return places


def _foreign_contents(paths: list[str], options: ExportOptions) -> Contents:
    extremes: list[float] = []
    labels, has_boxes = [], False
    for item in itertools.islice(_foreign_items(paths, options), _LOOKED_AT):
        has_boxes |= item.objects is not None
        if item.label is not None:
            labels.append(item.label)
        if not isinstance(item.image, bytes) and item.image.dtype != np.uint8:
            extremes += [float(item.image.min()), float(item.image.max())]
    label, value_range = _foreign_label(labels, options), _value_range(extremes, options)
    return Contents(_foreign_items(paths, options), label, value_range, ignores_exif=has_boxes)


def _foreign_items(paths: Sequence[str], options: ExportOptions) -> Iterator[Item]:
    splits = {path: split_in_name(storage.base_name(path)) or DEFAULT_SPLIT for path in paths}
    if options.split not in (None, *splits.values()):
        found = ", ".join(sorted(set(splits.values())))
        raise UsageError(f"--split {options.split}: by their names, the files belong to {found}")
    numbers = itertools.count()
    for path in (path for path in paths if options.split in (None, splits[path])):
        name = options.image_feature
        for place, record in enumerate(examples(path)):
            name = name or foreign.guess_image(record)
            if name is None:
                raise DataError(
                    f"{path}: record {place} holds no image, only {first_few(list(record), 10)}; "
                    "if one of those is pixels, name it with --image-feature"
                )
            if name not in record:
                raise DataError(f"{path}: record {place} has no feature {name!r}; it has {', '.join(record)}")
            label = record.get(options.label_feature or foreign.guess_label(record) or "")
            image = foreign_image(record, name, options.shape, f"{path}: record {place}")
            if has_objects(record, SCHEMAS[DETECTION]):
                yield Item(
                    image, f"{next(numbers):08d}", None, splits[path], stored_objects(record, SCHEMAS[DETECTION])
                )
                continue
            yield Item(image, f"{next(numbers):08d}", list(label.values) if label else None, splits[path])


def _value_range(extremes: list[float], options: ExportOptions) -> tuple[float, float]:
    """One range for all records, since a dark image alone does not show its scale."""
    if options.value_range:
        return parse_range("--value-range", options.value_range)
    least, most = min(extremes, default=0), max(extremes, default=0)
    for low, high in _RANGES:
        if low - 1e-3 <= least and most <= high + 1e-3:
            return low, high
    raise UsageError(
        f"the pixels run from {least:g} to {most:g}; say what is black and white with --value-range LOW,HIGH"
    )


def _foreign_label(labels: list[list[Value]], options: ExportOptions) -> LabelInfo | None:
    kind = kind_of(next((member for label in labels for member in label), None))
    if kind is None:
        if options.label_feature:
            raise UsageError(f"--label-feature {options.label_feature}: the records have no such feature")
        return None
    if kind == "text":  # a record cannot tell a class name from free text
        kind = "name"
    return LabelInfo(kind=kind, is_list=any(len(label) != 1 for label in labels))
