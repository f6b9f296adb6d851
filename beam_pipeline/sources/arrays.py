"""Arrays of images, with an array or a text file of labels."""

import dataclasses
import math
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected, UsageError
from beam_pipeline.inputs.array_files import (
    ArrayFile,
    changed_meanwhile,
    check_type,
    is_array,
    members,
    open_array,
    read_range,
)
from beam_pipeline.inputs.arrays import ARRAY_INPUT
from beam_pipeline.inputs.streams import head
from beam_pipeline.model.labels import Label, members_of
from beam_pipeline.model.refs import Form, InnerImage, PixelLayout, pixel_reading
from beam_pipeline.model.sample import DEFAULT_SPLIT, Sample, normal_text, split_in_name
from beam_pipeline.sources.labels import LabelColumn, LabelRule, are_flags, label_rule
from beam_pipeline.sources.lists.grid import LABEL_HEADERS, rank
from beam_pipeline.sources.options import ReadOptions, RowShape, as_image, parse_shape
from beam_pipeline.sources.source import WHOLE, Part, Source
from beam_pipeline.sources.text import read_names
from beam_pipeline.sources.values import RawCell
from beam_pipeline.wording import shape_text

_ROWS_PER_PART = 100_000
_LABEL_NAME = re.compile(r"(.*_)?(y|labels?|targets?|class(es)?)(_(?!names?$).*)?|arr_1", re.I)


class ArrayName(NamedTuple):
    """A file and, in a .npz, perhaps one of its arrays."""

    path: str
    member: str = ""


class _Labels(NamedTuple):
    """A label for each image: the rows of an array, or else the lines of a text file."""

    where: ArrayName
    array: ArrayFile | None
    encoding: str | None

    @classmethod
    def open(cls, where: ArrayName, encoding: str | None) -> "_Labels":
        if not is_array(head(where.path)):
            return cls(where, None, encoding)
        array, *others = (array for array in _arrays_in(where) if where.member in ("", array.member))
        if others:
            held = ", ".join(one.member for one in (array, *others))
            raise UsageError(f"--labels {where.path} holds {held}; name one, as {shlex.quote(where.path)}:NAME")
        check_type(array, "biufUS")
        return cls(where, array, encoding)

    @property
    def name(self) -> str:
        if self.array:
            return self.array.name
        return self.where.path

    def total(self) -> int:
        if self.array:
            return self.array.rows
        return len(self._lines())

    def _lines(self) -> list[str]:
        lines = read_names(self.where.path, self.encoding)
        for first in lines[:1]:
            if rank(first, LABEL_HEADERS) is not None and lines.count(first) == 1:
                return lines[1:]
        return lines

    def cells(self, start: int, stop: int) -> list[RawCell]:
        if self.array is None:
            return list(self._lines()[start:stop])
        rows = read_range(self.array, start, stop)
        rows = rows.reshape(len(rows), -1)
        if math.prod(self.array.row_shape) == 1:
            rows = rows.ravel()
        return [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in rows.tolist()]


@dataclass(kw_only=True)
class ArraySource(Source):
    options: ReadOptions
    images: ArrayFile
    pixels: PixelLayout
    labels: _Labels | None = None
    label: LabelRule | None = None
    is_one_hot: bool = False

    def as_it_is_now(self) -> Source:
        images = open_array(self.path, self.images.member)
        now = _source_of(self.name, images, self.labels and self.labels.where, self.options)
        return dataclasses.replace(now, split=self.split, number=self.number)

    def parts(self, is_parallel: bool = False) -> list[Part]:
        return [Part(start, start + _ROWS_PER_PART) for start in range(0, self.images.rows, _ROWS_PER_PART)]

    def places(self) -> list[str]:
        if self.labels:
            return [self.path, self.labels.where.path]
        return [self.path]

    def read(self, part: Part = WHOLE) -> Iterator[Sample]:
        rows = range(self.images.rows)[int(part.start) : int(part.stop or self.images.rows)]
        cells = self.labels.cells(rows.start, rows.stop) if self.labels else [None] * len(rows)
        if self.labels and len(cells) < len(rows):
            raise changed_meanwhile(self.labels.where.path)
        stem, split = normal_text(storage.base_name(self.images.name)), self.split or DEFAULT_SPLIT
        for row, cell in zip(rows, cells, strict=True):
            label = problem = None
            try:
                label = self._label(cell)
            except Rejected as reason:
                problem = str(reason)
            ref = InnerImage(ARRAY_INPUT, row, self.images, self.pixels)
            yield Sample(
                f"{stem}#{row}", self.path, label, split, None, None, self.name, row + 1, problem, self.number, ref
            )

    def _label(self, cell: RawCell) -> Label:
        if self.label is None:
            return None
        label = self.label.parse(cell)
        if not self.is_one_hot:
            return label
        if len(flags := members_of(label)) != 1:
            raise Rejected(f"a one-hot label has one flag set, not {len(flags)}; see --label-type multi-hot")
        return flags[0]


def _arrays_in(where: ArrayName) -> list[ArrayFile]:
    names = members(where.path)
    if where.member and where.member not in names:
        raise UsageError(f"{where.path} has no array {where.member!r}; it has {', '.join(names)}")
    return [open_array(where.path, name) for name in names]


def open_arrays(name: str, where: ArrayName, labels: ArrayName | None, options: ReadOptions) -> list[Source]:
    """A .npz may hold several splits, as Keras's do; each becomes a source."""
    arrays = _arrays_in(where)
    images = [array for array in arrays if array.member == where.member]
    if not images:
        images = [array for array in arrays if len(array.shape) > 2 or _fits(array, options)]
        splits = [split_in_name(array.member) for array in images]
        if not images or (len(images) > 1 and (None in splits or len(set(splits)) < len(splits) or labels)):
            held = ", ".join(f"{array.member} {array.shape}" for array in arrays)
            raise DataError(
                f"{name} holds {held}; name the images as {shlex.quote(name)}:NAME, with --shape if their rows are flat"
            )
    others = [array for array in arrays if array not in images]
    sources: list[Source] = []
    for array in images:
        own_labels = None
        if options.label_type != "none":
            own_labels = labels or _labels_beside(array, others, is_alone=len(images) == 1)
        title = f"{name}:{array.member}" if array.member != where.member else name
        sources.append(_source_of(title, array, own_labels, options))
    return sources


def _fits(array: ArrayFile, options: ReadOptions) -> bool:
    return bool(options.shape) and math.prod(array.row_shape) == math.prod(parse_shape(options.shape or ()))


def _image_shape(array: ArrayFile, options: ReadOptions) -> RowShape:
    check_type(array, "biuf")
    if not array.shape or 0 in array.shape:
        raise DataError(f"{array.name} has no rows")
    sides = array.row_shape
    if options.shape:
        if not _fits(array, options):
            raise UsageError(
                f"--shape {options.shape} does not fit {array.name}: its rows hold {math.prod(sides)} values"
            )
        sides = parse_shape(options.shape)
    if found := as_image(sides):
        return found
    raise DataError(
        f"{array.name} has the shape {array.shape}, whose rows are no images of 1, 3 or 4 channels. For flat rows give "
        "--shape, such as 28x28 or, with channels first, 3x32x32; an array of labels goes after --labels"
    )


def _labels_beside(images: ArrayFile, others: list[ArrayFile], is_alone: bool) -> ArrayName | None:
    """Labels are found by their name. Another array with a row for each image may be labels, or ids or masks."""
    splits = {split_in_name(images.member)}
    if is_alone:
        splits.add(None)
    near = [array for array in others if split_in_name(array.member) in splits]
    paired = [array for array in near if array.shape[:1] == images.shape[:1]]
    named = [array for array in near if _LABEL_NAME.fullmatch(array.member)]
    named = [array for array in named if array in paired] or [a for a in named if "class" not in a.member.lower()]
    if len(named) == 1 or not (named or paired):
        return next((ArrayName(array.path, array.member) for array in named), None)
    raise DataError(
        f"{' or '.join(array.member for array in named or paired)} could label {images.name}; "
        f"choose with --labels {shlex.quote(images.path)}:NAME, or use --label-type none"
    )


def _source_of(name: str, images: ArrayFile, labels: ArrayName | None, options: ReadOptions) -> ArraySource:
    shape, is_channels_first = _image_shape(images, options)
    order = ", channels first" if is_channels_first else ""
    reading = pixel_reading(shape, np.dtype(images.dtype), is_channels_first)
    source = ArraySource(
        name=name,
        path=images.path,
        layout=f"array of {images.rows:,} images of {shape_text(shape)}{order}; ",
        split=DEFAULT_SPLIT,
        form=Form.PIXELS,
        has_parts=images.rows > _ROWS_PER_PART,
        options=options,
        images=images._replace(is_channels_first=is_channels_first),
        pixels=PixelLayout(images.dtype, shape, reading, images.row_bytes),
    )
    if labels:
        _add_labels(source, _Labels.open(labels, options.list_encoding))
        return source
    source.layout += "no labels"
    if options.label_type != "none" and not images.member and (sibling := _sibling_labels(images.path)):
        flag = f"--labels {shlex.quote(storage.shortened(sibling))}"
        source.warnings.append(f"{name} gets no labels; add {flag} if those are its labels, or else --label-type none")
    return source


def _sibling_labels(images: str) -> str | None:
    """As train-labels-idx1-ubyte lies beside train-images-idx3-ubyte."""
    name = storage.base_name(images).replace("images", "labels").replace("idx3", "idx1")
    path = storage.join(storage.parent(images), name)
    return path if path != images and storage.exists(path) else None


def _add_labels(source: ArraySource, labels: _Labels) -> None:
    images, given = source.images, source.options.label_type
    if (found := labels.total()) != images.rows:
        raise DataError(
            f"{images.name} has {images.rows:,} images, but {labels.name} has {found:,} labels; they must pair up"
        )
    cells = labels.cells(0, min(images.rows, 1000))
    lists = [cell for cell in cells if isinstance(cell, list)]
    if given in ("auto", "int") and lists and are_flags(lists):
        given = "multi-hot"
        source.is_one_hot = sum(flags.count(1) == 1 for flags in lists) >= 0.98 * len(lists)
    source.labels, source.label = labels, label_rule(LabelColumn(cells, labels.name), given)
    source.label_type, source.classes = source.label.kind, source.label.classes
    if source.label.doubt:
        source.warnings.append(f"{labels.name}: {source.label.doubt}")
    described = "one-hot" if source.is_one_hot else source.label.describe()
    source.layout += f"label: {storage.base_name(labels.name)} ({described})"
