"""What `export` finds in a dataset, or in other tools' files: images, with their names, labels and splits."""

import itertools
from collections.abc import Iterator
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
from beam_pipeline.model.recipe import parse_range
from beam_pipeline.model.sample import DEFAULT_SPLIT, split_in_name
from beam_pipeline.model.schemas import SCHEMAS
from beam_pipeline.sources.read.record_objects import has_objects, objects_of, stored_objects
from beam_pipeline.sources.read.records import foreign_image
from beam_pipeline.tfrecord import foreign
from beam_pipeline.tfrecord.files import examples, parsed
from beam_pipeline.wording import first_few

_RANGES = ((0, 1), (-0.5, 0.5), (-1, 1), (0, 255), (0, 65535))
_LEAST_FILLED = 1 / 16  # of a range: pixels that reach 1.02 are not dark ones out of 255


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
    splits = {path: split_in_name(storage.base_name(path)) or DEFAULT_SPLIT for path in paths}
    if options.split not in (None, *splits.values()):
        found = ", ".join(sorted(set(splits.values())))
        raise UsageError(f"--split {options.split}: by their names, the files belong to {found}")
    splits = {path: split for path, split in splits.items() if options.split in (None, split)}
    extremes, has_boxes = list[float](), False
    for item in itertools.islice(_foreign_items(splits, options), options.limit):
        has_boxes |= item.objects is not None
        extremes += _extremes(item.image)
    if options.label_feature and not any(options.label_feature in one for path in splits for one in examples(path)):
        raise UsageError(f"--label-feature {options.label_feature}: the records have no such feature")
    items = _foreign_items(splits, options, has_boxes)
    value_range = parse_range("--value-range", options.value_range) if options.value_range else _value_range(extremes)
    return Contents(items, value_range, ignores_exif=has_boxes)


def _foreign_items(splits: dict[str, str], options: ExportOptions, has_boxes: bool = False) -> Iterator[Item]:
    """`splits` has each file's. With `has_boxes`, a record that lacks their features is an image with none."""
    numbers, roles = itertools.count(), SCHEMAS[DETECTION]
    for path, split in splits.items():
        name = options.image_feature
        for place, record in enumerate(examples(path)):
            where = f"{path}: record {place}"
            name = name or foreign.guess_image(record)
            if name is None:
                raise DataError(
                    f"{where} holds no image, only {first_few(list(record), 10)}; "
                    "if one of those is pixels, name it with --image-feature"
                )
            if name not in record:
                raise DataError(f"{where} has no feature {name!r}; it has {', '.join(record)}")
            image, stem = foreign_image(record, name, options.shape, where), f"{next(numbers):08d}"
            if has_boxes or has_objects(record, roles):
                yield Item(image, stem, None, split, stored_objects(record, roles))
            else:
                label = record.get(options.label_feature or foreign.guess_label(record) or "")
                yield Item(image, stem, list(label.values) if label else None, split)


def _extremes(image: bytes | Pixels) -> list[float]:
    """Nothing, unless the pixels must be scaled."""
    if isinstance(image, bytes) or image.dtype == np.uint8:
        return []
    return [float(image.min()), float(image.max())]


def _value_range(extremes: list[float]) -> tuple[float, float]:
    """One range for all records, since a dark image alone does not show its scale."""
    least, most = min(extremes, default=0), max(extremes, default=0)
    for low, high in _RANGES:
        if low - 1e-3 <= least and most <= high + 1e-3 and (high <= 1 or most > high * _LEAST_FILLED):
            return low, high
    raise UsageError(
        f"the pixels run from {least:g} to {most:g}; say what is black and white with --value-range LOW,HIGH"
    )
