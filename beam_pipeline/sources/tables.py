"""Parquet files that hold the images themselves, as Hugging Face's do."""

import itertools
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.formats import image_format
from beam_pipeline.model.sample import DEFAULT_SPLIT, PassedOver, Sample, has_image_extension, normal_text
from beam_pipeline.sources.class_names import Names, agreed_names, name_of
from beam_pipeline.sources.lists.grid import Grid
from beam_pipeline.sources.lists.layout import ListLayout, flags_of
from beam_pipeline.sources.lists.objects import PARQUET, parquet_file, parquet_records
from beam_pipeline.sources.lists.roles import Clues, assign_roles
from beam_pipeline.sources.lists.rows import ListFile
from beam_pipeline.sources.lists.sampling import SAMPLE_ROWS
from beam_pipeline.sources.lists.source import ListSource
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.source import WHOLE, Part
from beam_pipeline.sources.values import RawCell, is_number
from beam_pipeline.wording import counted

_UNLABELLED = -1  # in a column of Hugging Face's classes


def image_column(path: str, options: ReadOptions) -> str | None:
    """A list of files may have a column of masks or thumbnails too, and stays a list."""
    if not options.image:
        return None
    with parquet_file(path) as file:
        fields = [field for field in file.schema_arrow if "binary" in str(field.type) and "list" not in str(field.type)]
        first = next(file.iter_batches(batch_size=8), None) if fields else None
        rows = first.to_pylist() if first else []
    names = [field.name for field in fields if any(_is_image(row[field.name]) for row in rows)]
    if options.path_column is not None:
        return next((name for name in names if name == options.path_column), None)
    root = storage.absolute(options.root or storage.parent(path) or "/")
    texts = (cell for row in rows for cell in row.values() if isinstance(cell, str) and has_image_extension(cell))
    if any(storage.exists(text) or storage.exists(storage.join(root, text)) for text in texts if "://" not in text):
        return None
    return min(names, key=lambda name: name.lower() not in ("image", "img", "jpg", "png"), default=None)


def _is_image(cell: RawCell) -> bool:
    data = cell.get("bytes") if isinstance(cell, dict) else cell
    return isinstance(data, bytes) and image_format(data) is not None


@dataclass(kw_only=True)
class TableSource(ListSource):
    """Several files with the same columns, of which the first in `reading` holds the images."""

    files: tuple[str, ...]
    names: dict[str, Names]  # of each file's classes, if its integer labels are to be read as those

    def layouts(self) -> dict[str, object]:
        return {}

    def places(self) -> list[str]:
        return list(self.files)

    def parts(self, is_parallel: bool = False) -> list[Part]:
        """One for each row group, named by the file's number and its own."""
        parts, lines = [], 0
        for number, groups in enumerate(storage.in_parallel(self.path, _group_sizes, self.files)):
            for group, (size, before) in enumerate(zip(groups, itertools.accumulate([0, *groups]), strict=False)):
                parts.append(Part(number, group, lines_before=lines, rows_before=before))
                lines += size
        return parts

    def read(self, part: Part = WHOLE) -> Iterator[Sample | PassedOver]:
        path, (column, *others) = self.files[int(part.start)], self.reading.file.header or ()
        with parquet_file(path) as file:
            if column not in file.schema_arrow.names:
                raise DataError(f"{path} has no column {column!r}, as {self.files[0]} has; build it separately")
            for row, fields in enumerate(parquet_records(file, [int(part.stop or 0)], batch_rows=64)):
                line, key = part.lines_before + row + 1, f"{storage.base_name(path)}#{part.rows_before + row}"
                image = fields.pop(column, None) or fields.pop(f"{column}/bytes", None)
                key = fields.pop(f"{column}/path", None) or key
                fields.pop(f"{column}/bytes", None)
                try:
                    if not image:
                        raise Rejected(f"row {part.rows_before + row + 1} of this file holds no image")
                    sample = self._sample(row, line, [None, *(fields.pop(name, None) for name in others)], fields)
                    label = self._label(sample.label, path)
                except Rejected as reason:
                    yield Sample(key, path, source=self.name, line=line, problem=str(reason), source_number=self.number)
                    continue
                yield sample._replace(key=normal_text(key), path=path, label=label, image=image)

    def _label(self, label: Any, path: str) -> Any:
        if self.classes and label == _UNLABELLED:
            return None
        if not self.names:
            return label
        if isinstance(label, tuple):
            return tuple(name_of(member, self.names[path]) for member in label)
        return name_of(label, self.names[path])


def _group_sizes(path: str) -> list[int]:
    with parquet_file(path) as file:
        return [file.metadata.row_group(number).num_rows for number in range(file.num_row_groups)]


def open_table(names: list[str], column: str, options: ReadOptions) -> TableSource:
    files = tuple(map(storage.absolute, names))
    name = names[0] if len(names) == 1 else f"{names[0]} and {counted(len(names) - 1, 'more file')}"
    with parquet_file(files[0]) as file:
        others = [other for other in file.schema_arrow.names if other != column]
        records = parquet_records(file, range(file.num_row_groups), columns=others)
        rows = list(itertools.islice(records, SAMPLE_ROWS)) or [{}]
    header = list(dict.fromkeys([column, *(key for row in rows for key in row)]))
    grid = Grid(name, header, [[row.get(key) for key in header] for row in rows], list(range(1, len(rows) + 1)), None)
    clues = Clues(image_columns=range(1), has_paths=False)
    roles, own_names = assign_roles(grid, clues, options), {}
    kind, classes = (roles.label.kind, roles.label.classes) if roles.label else ("none", ())
    if kind in ("int", "name") and len(roles.labels) == 1:
        title = grid.title(roles.labels[0])
        lists = dict(
            zip(files, storage.in_parallel(files[0], lambda path: _class_names(path, title), files), strict=True)
        )
        if kind == "int":
            classes = agreed_names(lists.items(), options.has_classes)
        elif all(lists.values()) and all(map(is_number, filter(None, grid.column(roles.labels[0])))):
            roles, own_names = assign_roles(grid, clues, replace(options, label_type="auto")), lists
            classes = tuple(dict.fromkeys(itertools.chain.from_iterable(lists.values())))
    layout = ListFile(files[0], "utf-8", PARQUET, tuple(header), len(header))
    return TableSource(
        name=name,
        path=files[0],
        layout="; ".join([PARQUET, f"images: {column}", *roles.describe(grid)]),
        split=DEFAULT_SPLIT if roles.split is None else None,
        label_type=kind,
        classes=classes,
        declares_classes=bool(classes and roles.label and not roles.label.hot),
        has_parts=True,
        warnings=[f"{name}: {rule.doubt}" for rule in (roles.label, *roles.features) if rule and rule.doubt],
        reading=ListLayout(flags=flags_of(options), file=layout, roles=roles),
        files=files,
        names=own_names,
    )


def _class_names(path: str, column: str) -> Names:
    with parquet_file(path) as file:
        metadata = file.schema_arrow.metadata or {}
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        feature: Any = json.loads(metadata[b"huggingface"])["info"]["features"][column]
        return tuple(map(str, feature.get("feature", feature)["names"]))
    return ()
