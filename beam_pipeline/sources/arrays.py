"""Arrays of images, with an array or a text file of labels."""

import math
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_pipeline.errors import DataError, Rejected, UsageError
from beam_pipeline.inputs.array_files import ArrayFile, check_type, is_array, members, open_array, read_range
from beam_pipeline.model.recipe import CHANNELS
from beam_pipeline.model.sample import DEFAULT_SPLIT, Sample, normal_text, split_in_name
from beam_pipeline.sources import text
from beam_pipeline.sources.labels import LabelRule, are_flags, label_rule
from beam_pipeline.sources.lists.grid import LABEL_HEADERS, rank
from beam_pipeline.sources.options import ReadOptions, parse_shape
from beam_pipeline.sources.source import Source

_ROWS_PER_PART = 100_000
_LABEL_NAME = re.compile(r"(.*_)?(y|labels?|targets?|class(es)?)(_(?!names?$).*)?|arr_1", re.I)


@dataclass(kw_only=True)
class ArraySource(Source):
    images: ArrayFile
    labels: ArrayFile | str | None = None
    encoding: str | None = None
    label: LabelRule | None = None
    is_one_hot: bool = False

    def parts(self) -> list[int]:
        return list(range(0, self.images.shape[0], _ROWS_PER_PART))

    def places(self) -> list[str]:
        return [self.path, *([self.labels.path if isinstance(self.labels, ArrayFile) else self.labels or self.path])]

    def label_cells(self, start: int, stop: int) -> list[Any]:
        if self.labels is None:
            return [None] * (stop - start)
        if isinstance(self.labels, str):
            return _label_lines(self.labels, self.encoding)[start:stop]
        rows = read_range(self.labels, start, stop)
        rows = rows.reshape(-1) if math.prod(rows.shape[1:]) == 1 else rows.reshape(len(rows), -1)
        return [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in rows.tolist()]

    def read(self, part: int) -> Iterator[Sample]:
        stem = normal_text(posixpath.basename(self.images.name))
        split = self.split or DEFAULT_SPLIT
        for row, cell in enumerate(self.label_cells(part, min(part + _ROWS_PER_PART, self.images.shape[0])), part):
            label: Any = None
            problem = None
            try:
                label = self.label.parse(cell) if self.label else None
                if self.is_one_hot:
                    if len(label) != 1:
                        raise Rejected(
                            f"a one-hot label has one flag set, not {len(label)}; see --label-type multi-hot"
                        )
                    label = label[0]
            except Rejected as reason:
                problem = str(reason)
            where = (self.name, row + 1, problem, self.number, (self.images, row))
            yield Sample(f"{stem}#{row}", self.path, label, split, None, None, *where)


def _label_lines(path: str, encoding: str | None) -> list[str]:
    lines = text.read_names(path, encoding)
    return lines[1:] if lines and rank(lines[0], LABEL_HEADERS) is not None and lines.count(lines[0]) == 1 else lines


def _select(path: str, member: str) -> list[ArrayFile]:
    names = members(path)
    if member and member not in names:
        raise UsageError(f"{path} has no array {member!r}; it has {', '.join(names)}")
    return [open_array(path, name) for name in names]


def open_arrays(
    name: str, path: str, member: str, labels: tuple[str, str] | None, options: ReadOptions
) -> list[Source]:
    """A .npz may hold several splits, as Keras's do; each becomes a source."""
    arrays = _select(path, member)
    images = [array for array in arrays if array.member == member]
    if not images:
        images = [array for array in arrays if len(array.shape) > 2 or (options.shape and _fits(array, options))]
        splits = [split_in_name(array.member) for array in images]
        if not images or (len(images) > 1 and (None in splits or len(set(splits)) < len(splits) or labels)):
            held = ", ".join(f"{array.member} {array.shape}" for array in arrays)
            raise DataError(
                f"{name} holds {held}; name the images as {shlex.quote(name)}:NAME, with --shape if their rows are flat"
            )
    sources: list[Source] = []
    for array in images:
        source = ArraySource(
            name=f"{name}:{array.member}" if array.member and not member else name,
            path=path,
            layout="",
            split=DEFAULT_SPLIT,
            holds="arrays",
            images=_as_images(array, options),
            encoding=options.list_encoding,
        )
        if options.label_type != "none":
            others = [other for other in arrays if other not in images]
            source.labels = _given_labels(*labels) if labels else _labels_beside(array, others, len(images) == 1)
        _describe(source, options)
        sources.append(source)
    return sources


def _fits(array: ArrayFile, options: ReadOptions) -> bool:
    return options.shape is not None and math.prod(array.shape[1:]) == math.prod(parse_shape(options.shape))


def _as_images(array: ArrayFile, options: ReadOptions) -> ArrayFile:
    check_type(array, "biuf")
    if not array.shape or 0 in array.shape:
        raise DataError(f"{array.name} has no rows")
    shape = array.shape[1:]
    if options.shape:
        if not _fits(array, options):
            raise UsageError(
                f"--shape {options.shape} does not fit {array.name}: its rows hold {math.prod(shape)} values"
            )
        shape = parse_shape(options.shape)
    shape = (*shape, 1) if len(shape) == 2 else shape
    if len(shape) == 3 and shape[2] in CHANNELS:
        return _read_as(array, shape, channels_first=False)
    if len(shape) == 3 and shape[0] in CHANNELS:
        return _read_as(array, (*shape[1:], shape[0]), channels_first=True)
    raise DataError(
        f"{array.name} has the shape {array.shape}, whose rows are no images of 1, 3 or 4 channels. For flat rows give "
        "--shape, such as 28x28 or, with channels first, 3x32x32; an array of labels goes after --labels"
    )


def _read_as(array: ArrayFile, shape: tuple[int, ...], channels_first: bool) -> ArrayFile:
    reading = f"array of {'x'.join(map(str, shape))} {np.dtype(array.dtype)}" + ", channels first" * channels_first
    return array._replace(image_shape=shape, channels_first=channels_first, reading=reading)


def _given_labels(path: str, member: str) -> ArrayFile | str:
    if not is_array(text.head(path)):
        return path
    arrays = [array for array in _select(path, member) if member in ("", array.member)]
    if len(arrays) > 1:
        raise UsageError(
            f"--labels {path} holds {', '.join(a.member for a in arrays)}; name one, as {shlex.quote(path)}:NAME"
        )
    return arrays[0]


def _labels_beside(images: ArrayFile, others: list[ArrayFile], is_alone: bool) -> ArrayFile | None:
    """Labels are found by their name. Another array with a row for each image may be labels, or ids or masks."""
    splits = (split_in_name(images.member), None) if is_alone else (split_in_name(images.member),)
    near = [array for array in others if split_in_name(array.member) in splits]
    paired = [array for array in near if array.shape[:1] == images.shape[:1]]
    named = [array for array in near if _LABEL_NAME.fullmatch(array.member)]
    named = [array for array in named if array in paired] or [a for a in named if "class" not in a.member.lower()]
    if len(named) == 1 or not (named or paired):
        return next(iter(named), None)
    raise DataError(
        f"{' or '.join(array.member for array in named or paired)} could label {images.name}; "
        f"choose with --labels {shlex.quote(images.path)}:NAME, or use --label-type none"
    )


def _describe(source: ArraySource, options: ReadOptions) -> None:
    images, labels = source.images, source.labels
    count = images.shape[0]
    words = "no labels"
    if labels is not None:
        name = labels if isinstance(labels, str) else labels.name
        if isinstance(labels, ArrayFile):
            check_type(labels, "biufUS")
        found = len(_label_lines(labels, source.encoding)) if isinstance(labels, str) else math.prod(labels.shape[:1])
        if found != count:
            raise DataError(f"{images.name} has {count:,} images, but {name} has {found:,} labels; they must pair up")
        cells = source.label_cells(0, min(count, 1000))
        is_hot = options.label_type in ("auto", "int") and isinstance(cells[0], list) and are_flags(cells)
        source.label = label_rule(cells, "", "multi-hot" if is_hot else options.label_type, name)
        source.is_one_hot = is_hot and sum(cell.count(1) == 1 for cell in cells) >= 0.98 * len(cells)
        source.label_type, source.classes = source.label.kind, source.label.classes
        words = f"label: {posixpath.basename(name)} ({'one-hot' if source.is_one_hot else source.label.describe()})"
    order = ", channels first" if images.channels_first else ""
    source.layout = f"array of {count:,} images of {'x'.join(map(str, images.image_shape))}{order}; {words}"
