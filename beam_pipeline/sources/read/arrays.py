"""Arrays of images, with an array or a text file of labels."""

import math
from collections.abc import Iterator

import numpy as np

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.inputs.array_files import check_type, is_array, open_array, read_range
from beam_pipeline.inputs.arrays import ARRAY_INPUT
from beam_pipeline.inputs.streams import first_bytes
from beam_pipeline.model.geometry import Shape
from beam_pipeline.model.labels import Label, members_of
from beam_pipeline.model.refs import ArraySpec, Form, InnerImage, pixel_reading
from beam_pipeline.model.sample import DEFAULT_SPLIT, Sample, normal_text, sample_of
from beam_pipeline.sources.description import ArrayDescription
from beam_pipeline.sources.names import LABEL_HEADERS, rank
from beam_pipeline.sources.read.cells import label_in_words, parse_label
from beam_pipeline.sources.read.source import WHOLE, Part, Reader
from beam_pipeline.sources.read.text import read_names
from beam_pipeline.sources.values import RawCell
from beam_pipeline.wording import shape_text

_ROWS_PER_PART = 100_000


class ArrayLabels:
    """A label for each image: the rows of an array, or else the lines of a text file."""

    def __init__(self, path: str, member: str, encoding: str | None) -> None:
        self.path, self._encoding = path, encoding
        self._array = open_array(path, member) if is_array(first_bytes(path)) else None
        self.name = self._array.name if self._array else path
        if self._array:
            check_type(self._array, "biufUS")

    def total(self) -> int:
        return self._array.rows if self._array else len(self._lines())

    def _lines(self) -> list[str]:
        lines = read_names(self.path, self._encoding)
        has_header = lines and rank(lines[0], LABEL_HEADERS) is not None and lines.count(lines[0]) == 1
        return lines[1:] if has_header else lines

    def cells(self, start: int, stop: int) -> list[RawCell]:
        if self._array is None:
            return list(self._lines()[start:stop])
        rows = read_range(self._array, start, stop)
        rows = rows.ravel() if math.prod(self._array.row_shape) == 1 else rows.reshape(len(rows), -1)
        return [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in rows.tolist()]


class ArraySource(Reader[ArrayDescription]):
    form = Form.PIXELS

    def __init__(self, description: ArrayDescription) -> None:
        super().__init__(description)
        shape, is_channels_first = Shape(*description.shape), description.is_channels_first
        self._images = images = open_array(self.path, description.member)._replace(is_channels_first=is_channels_first)
        if math.prod(images.row_shape) != math.prod(shape):
            raise DataError(f"the rows of {images.name} are no longer of {shape_text(shape)}; run the build again")
        self.name = ":".join(filter(None, (self.name, description.member)))
        reading = pixel_reading(shape, np.dtype(images.dtype), is_channels_first)
        self._pixels = ArraySpec(images.dtype, shape, reading, images.row_bytes)
        self.has_parts, self._labels = images.rows > _ROWS_PER_PART, None
        if description.label:
            self.label_type, self.classes = description.label.type, tuple(map(str, description.label.flags))
            self._labels = ArrayLabels(description.labels_path, description.labels_member, description.labels_encoding)
            if (found := self._labels.total()) != images.rows:
                raise DataError(
                    f"{images.name} has {images.rows:,} images, but {self._labels.name} has {found:,} labels; "
                    "they must pair up"
                )

    def in_words(self) -> str:
        description = self.description
        words = f"array of {self._images.rows:,} images of {shape_text(description.shape)}"
        words += ", channels first" * description.is_channels_first
        if not self._labels or not description.label:
            return f"{words}; no labels"
        kind = "one-hot" if description.is_one_hot else label_in_words(description.label)
        return f"{words}; label: {storage.base_name(self._labels.name)} ({kind})"

    def parts(self, is_parallel: bool = False) -> list[Part]:
        return [Part(start, start + _ROWS_PER_PART) for start in range(0, self._images.rows, _ROWS_PER_PART)]

    def files_read(self, part: Part | None = None) -> list[str]:
        return self.places()

    def places(self) -> list[str]:
        return [self.path, self._labels.path] if self._labels else [self.path]

    def read(self, part: Part = WHOLE) -> Iterator[Sample]:
        rows = range(self._images.rows)[int(part.start) : int(part.stop or self._images.rows)]
        cells = self._labels.cells(rows.start, rows.stop) if self._labels else [None] * len(rows)
        stem, split = normal_text(storage.base_name(self._images.name)), self.split or DEFAULT_SPLIT
        path, name, number, images, pixels = self.path, self.name, self.number, self._images, self._pixels
        parsed: dict[int, Label] = {}
        for row, cell in zip(rows, cells, strict=True):
            label = problem = None
            try:
                if type(cell) is not int:
                    label = self._label(cell)
                elif (label := parsed.get(cell)) is None:
                    label = parsed[cell] = self._label(cell)
            except Rejected as reason:
                problem = str(reason)
            inner = InnerImage(ARRAY_INPUT, row, images, pixels)
            key = f"{stem}#{row}"
            yield sample_of((key, path, label, split, None, None, name, row + 1, problem, number, inner, *(None,) * 5))

    def _label(self, cell: RawCell) -> Label:
        if self.description.label is None:
            return None
        label = parse_label(self.description.label, cell)
        if not self.description.is_one_hot:
            return label
        if len(flags := members_of(label)) != 1:
            raise Rejected(f"a one-hot label has one flag set, not {len(flags)}; see --label-type multi-hot")
        return flags[0]
