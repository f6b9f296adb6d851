"""Stored records as plain rows, which have the same names whatever the dataset's schema."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base

from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.images.colour import Pixels
from beam_pipeline.images.opening import strict_pillow
from beam_pipeline.images.stored import stored_pixels
from beam_pipeline.model.annotation import FLAGS
from beam_pipeline.model.features import BYTES, Record
from beam_pipeline.model.fields.base import Declared
from beam_pipeline.model.fields.objects import stored_boxes, stored_ids
from beam_pipeline.model.formats import file_header
from beam_pipeline.model.layout import Layout
from beam_pipeline.model.recipe import FLOAT_ENCODINGS
from beam_pipeline.tools.export_files import png_bytes

PlainRow = dict[str, Any]
_OWN_NAMES = {"image", "filename", "label", "label_name", "cls", "txt", "objects", "mask", "width", "height"}


@dataclass(frozen=True)
class ExportSchema:
    """All that turns a split's records into rows."""

    layout: Layout
    classes: list[str]  # by exported id
    ignores_exif: bool
    binary: frozenset[str]  # the columns that stay bytes; other bytes are text

    @cached_property
    def columns(self) -> dict[str, Declared]:
        """The label and the further features, by exported name."""
        declared = {one.name: one for one in self.layout.features()}
        columns = {"label": declared[self.layout.label_name]} if self.layout.label_name else {}
        for stored in sorted(self.layout.columns):
            name = stored
            while name in _OWN_NAMES or name in columns or (name != stored and name in declared):
                name += "_"
            columns[name] = declared[stored]
        return columns

    @property
    def has_float_pixels(self) -> bool:
        return bool(self.layout.image) and self.layout.encoding in FLOAT_ENCODINGS


def first_object_id(layout: Layout) -> int:
    """Exports count from 0. Of the schemas, only TFDS's does."""
    return int(layout.has_objects and "boxes" not in layout.roles)


def class_list(manifest: Manifest) -> list[str]:
    """A distinct name for each id from 0, as `ClassLabel` needs; or nothing, if the classes have no names."""
    layout, names = manifest.layout(next(iter(manifest.splits))), manifest.class_names()
    if layout.annotations and layout.has_objects:
        ids = stored_ids(layout.roles, layout.annotations)
        names = {ids[number] - first_object_id(layout): name or str(number) for number, name in names.items()}
    elif not manifest.classes or not (layout.annotations or (manifest.label and manifest.label.num_classes)):
        return []
    elif layout.annotations:
        return manifest.classes
    count = max(max(names, default=-1) + 1, (manifest.label and manifest.label.num_classes) or 0)
    distinct: dict[str, None] = {}
    for number in range(count):
        stored_id = number + first_object_id(layout)
        name = names.get(number) or (str(stored_id) if stored_id else "unused")  # a first line of 0 looks like a header
        while name in distinct:
            name += f" ({number})"
        distinct[name] = None
    return list(distinct)


class ShardRows:
    """One shard's records. It notes what only reading them all can tell."""

    def __init__(self, schema: ExportSchema, records: Iterator[Record], advance: Callable[[int], None]) -> None:
        self.schema, self._records, self._advance = schema, records, advance
        self.has_labels = False
        self.binary: set[str] = set()

    def records(self) -> Iterator[Record]:
        count, label = 0, self.schema.layout.label_name
        for count, record in enumerate(self._records, 1):
            self.has_labels |= label in record
            yield record
            if count % 100 == 0:
                self._advance(100)
        self._advance(count % 100)

    def __iter__(self) -> Iterator[PlainRow]:
        return map(self._row, self.records())

    def _row(self, record: Record) -> PlainRow:
        layout, roles = self.schema.layout, self.schema.layout.roles
        row: PlainRow = {name: self._cell(name, column, record) for name, column in self.schema.columns.items()}
        if "filename" in roles:
            row["filename"] = record[roles["filename"]].first.decode()
        if layout.image:
            row["image"] = self.image(record)
        if "class_mask" in roles:
            row["mask"] = record[roles["class_mask"]].first
        if layout.has_objects:
            header = file_header(row["image"]) if isinstance(row["image"], bytes) else None
            height, width = (header.height, header.width) if header else row["image"].shape[:2]
            row |= {"width": width, "height": height, "objects": _objects(record, layout, width, height)}
        return row

    def _cell(self, name: str, column: Declared, record: Record) -> object:
        if column.name not in record:
            return None
        values = list(record[column.name].values)
        if column.kind == BYTES:
            try:
                texts = [value.decode() for value in values]
            except UnicodeDecodeError:
                self.binary.add(name)
                texts = [""] * len(values)  # the shard will be written again, with this column as bytes
            values = values if name in self.schema.binary else texts
        return values if column.extent.is_list else next(iter(values), None)

    def image(self, record: Record) -> bytes | Pixels:
        """A JPEG or a PNG, or else float pixels, which neither holds."""
        stored = self.schema.layout.image
        assert stored is not None
        if stored.is_file:
            data: bytes = record[stored.name].first
            if not (self.schema.ignores_exif and _is_turned(data)):  # other readers would turn it
                return data
        pixels = stored_pixels(record, stored)
        return pixels if self.schema.has_float_pixels else png_bytes(pixels)


def _is_turned(data: bytes) -> bool:
    with strict_pillow:
        return bool(Image.open(io.BytesIO(data)).getexif().get(Base.Orientation, 1) != 1)


def _objects(record: Record, layout: Layout, width: int, height: int) -> dict[str, list[Any]]:
    """A list for each field. Boxes and keypoints are as COCO has them, in the stored image's pixels."""
    roles = layout.roles

    def values(role: str) -> list[Any]:
        return list(record[roles[role]].values)

    corners = np.array([(box.xmin, box.ymin, box.xmax, box.ymax) for box in stored_boxes(record, roles)]).reshape(-1, 4)
    corners *= [width, height] * 2
    corners[:, 2:] -= corners[:, :2]
    objects = {
        "bbox": corners.round(3).tolist(),
        "category": [number - first_object_id(layout) for number in values("object_labels")],
        **{role: values(role) for role in ("area", *FLAGS) if role in roles},
    }
    if "object_masks" in roles:
        objects["mask"] = values("object_masks")
    if layout.annotations and "keypoint_x" in roles:
        points = np.array([values(f"keypoint_{name}") for name in ("x", "y", "visibility")]).T * [width, height, 1]
        objects["keypoints"] = points.round(3).reshape(-1, len(layout.annotations.keypoints), 3).tolist()
    return objects
