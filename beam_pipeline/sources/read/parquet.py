"""Parquet files that hold the images themselves, as Hugging Face's do."""

import itertools
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.annotation import DETECTION, SEGMENTATION, Annotation
from beam_pipeline.model.own_annotations import IN_MEMORY
from beam_pipeline.model.sample import Sample, normal_text
from beam_pipeline.sources.description import ParquetDescription
from beam_pipeline.sources.read.class_names import Names, name_of
from beam_pipeline.sources.read.roles import RoleReader, roles_in_words
from beam_pipeline.sources.read.source import WHOLE, Part, Reader
from beam_pipeline.sources.read.typed_rows import parquet_file, parquet_records
from beam_pipeline.wording import counted

_UNLABELLED = -1  # in a column of Hugging Face's classes


def declared_classes(path: str, column: str, *inner: str) -> Names:
    """`inner` leads to a field of the objects in that column."""
    with parquet_file(path) as file:
        metadata = file.schema_arrow.metadata or {}
    with suppress(KeyError, TypeError, ValueError, AttributeError, RecursionError):
        feature: Any = json.loads(metadata[b"huggingface"])["info"]["features"][column]
        for name in inner:
            feature = _member_of(feature)[name]
        return tuple(map(str, _member_of(feature)["names"]))
    return ()


def _member_of(feature: Any) -> Any:
    """Hugging Face has written the type of a list in two ways."""
    return next(iter(feature), {}) if isinstance(feature, list) else feature.get("feature", feature)


def image_bytes(fields: dict[str, Any], column: str) -> tuple[bytes | None, str | None]:
    """A file and its name, which are taken out of the row."""
    bare, inner, name = (fields.pop(column + ending, None) for ending in ("", "/bytes", "/path"))
    return bare or inner, name


class ParquetSource(Reader[ParquetDescription]):
    has_parts = True

    def __init__(self, description: ParquetDescription) -> None:
        super().__init__(description)
        self._files, label = description.files, description.roles.label
        if len(self._files) > 1:
            self.name += f" and {counted(len(self._files) - 1, 'more file')}"
        names = self._object_names()
        self._roles = RoleReader(description.roles, description.columns, names)
        self.class_ids = dict(enumerate(names, 1))
        if masks := description.mask_classes:
            self.class_ids = {number: name for number, name in enumerate(masks) if name}
            self.class_lists = {self.name: masks}
        if description.roles.objects or description.mask_column:
            self.schema = SEGMENTATION if description.mask_column else DETECTION
        if label:
            self.label_type, self.classes = label.type, tuple(map(str, label.flags))
        if label and label.type == "int" and len(label.columns) == 1 and not label.flags:
            lists = storage.in_parallel(self.path, lambda path: declared_classes(path, label.columns[0]), self._files)
            shared = {names: names for names in lists}  # so that each is pickled once
            self.class_lists = {file: shared[names] for file, names in zip(self._files, lists, strict=True)}
            self.classes, self.declares_classes = max(lists, key=len), any(lists)
            if description.labels_by_name:
                self.label_type, self.classes = "name", tuple(dict.fromkeys(itertools.chain.from_iterable(lists)))

    def _object_names(self) -> Names:
        if not (objects := self.description.roles.objects) or not objects.label:
            return ()
        place = list(filter(None, [objects.parent, objects.label]))
        first, *others = storage.in_parallel(self.path, lambda path: declared_classes(path, *place), self._files)
        if any(names != first for names in others):
            raise DataError(f"{self.name}: the files name their classes differently; write them with one list")
        return tuple(map(normal_text, first))

    def in_words(self) -> str:
        description = self.description
        target, *others = roles_in_words(description.roles)
        if description.mask_column:
            target = f"masks: the column {description.mask_column}"
        if self.class_ids and description.roles.objects:
            others.append("every id is raised by 1, since 0 means background")
        return "; ".join(["Parquet", f"images: {description.columns[0]}", target, *others])

    def files_read(self, part: Part | None = None) -> list[str]:
        return [self._files[int(part.start)]] if part else list(self._files)

    def places(self) -> list[str]:
        return list(self._files)

    def parts(self, is_parallel: bool = False) -> list[Part]:
        """One for each row group, named by the file's number and its own."""
        parts, lines = [], 0
        for number, sizes in enumerate(storage.in_parallel(self.path, _group_sizes, self._files)):
            first_line = lines
            for group, size in enumerate(sizes):
                parts.append(Part(number, group, lines_before=lines, rows_before=lines - first_line))
                lines += size
        return parts

    def read(self, part: Part = WHOLE) -> Iterator[Sample]:
        path, (column, *others) = self._files[int(part.start)], self.description.columns
        with parquet_file(path) as file:
            if column not in file.schema_arrow.names:
                raise DataError(f"{path} has no column {column!r}, as {self._files[0]} has; build it separately")
            for row, fields in enumerate(parquet_records(file, [int(part.stop or 0)], batch_rows=64)):
                line, key = part.lines_before + row + 1, f"{storage.base_name(path)}#{part.rows_before + row}"
                image, name = image_bytes(fields, column)
                mask = image_bytes(fields, masks)[0] if (masks := self.description.mask_column) else None
                key = normal_text(name if name and self.description.keys == "path" else key)
                try:
                    if not image or (masks and not mask):
                        lacking = "mask" if image else "image"
                        raise Rejected(f"row {part.rows_before + row + 1} of this file holds no {lacking}")
                    cells = [None, *(fields.pop(other, None) for other in others)]
                    sample = self._roles.sample(self, line, key, path, cells, fields)
                    if mask:
                        sample = sample._replace(mask=mask, annotation=Annotation(mask=IN_MEMORY))
                    yield sample._replace(label=self._label(sample.label, path), image=image)
                except Rejected as reason:
                    yield self.new_sample(line, key, path, str(reason))

    def _label(self, label: Any, path: str) -> Any:
        if self.classes and label == _UNLABELLED:
            return None
        if label is None or not self.description.labels_by_name:
            return label
        if isinstance(label, tuple):
            return tuple(name_of(member, self.class_lists[path]) for member in label)
        return name_of(label, self.class_lists[path])


def _group_sizes(path: str) -> list[int]:
    with parquet_file(path) as file:
        return [file.metadata.row_group(number).num_rows for number in range(file.num_row_groups)]
