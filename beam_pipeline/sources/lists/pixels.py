"""Lists that hold the pixels themselves, in one column or in a column each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from beam_pipeline.errors import UsageError
from beam_pipeline.inputs.base import Fetched
from beam_pipeline.model.geometry import Shape
from beam_pipeline.model.refs import PIXELS_FORMAT, FileVersion, PixelLayout
from beam_pipeline.sources.lists.grid import INDEX_HEADERS, LABEL_HEADERS, Grid
from beam_pipeline.sources.lists.rows import ListFile
from beam_pipeline.sources.options import ReadOptions, as_image, parse_shape
from beam_pipeline.sources.values import RawCell, is_number, items
from beam_pipeline.wording import shape_text

_BYTES, _FLOATS = "|u1", "<f4"
_LOOKED_AT = 50  # rows


@dataclass(frozen=True)
class PixelColumns:
    start: int
    stop: int
    shape: Shape
    is_channels_first: bool
    dtype: str

    @property
    def layout(self) -> PixelLayout:
        order = ", channels first" * self.is_channels_first
        reading = f"{PIXELS_FORMAT}{shape_text(self.shape)} {np.dtype(self.dtype)}{order}"
        return PixelLayout(self.dtype, self.shape, reading, math.prod(self.shape) * np.dtype(self.dtype).itemsize)

    def image(self, cells: list[RawCell]) -> Fetched:
        values = _values(cells[self.start : self.stop])
        if len(values) != math.prod(self.shape):
            return Fetched(reject_reason=f"the row has {len(values):,} pixel values, not {math.prod(self.shape):,}")
        try:
            numbers = np.array(values, np.float32)
        except (ValueError, TypeError, OverflowError):
            return Fetched(reject_reason="a pixel value is blank or no number; mend the row")
        if self.dtype == _BYTES and not np.isin(numbers, np.arange(256)).all():
            return Fetched(reject_reason="a pixel value is no whole number from 0 to 255, as the others are")
        if self.is_channels_first:
            numbers = numbers.reshape(self.shape.channels, -1).T
        return Fetched(numbers.astype(self.dtype).tobytes())


@dataclass(frozen=True)
class PixelList:
    """The container of each row's image."""

    file: ListFile
    columns: PixelColumns
    size: int
    stamp: int

    @property
    def version(self) -> FileVersion:
        return FileVersion(self.size, self.stamp)

    def images(self) -> Iterator[Fetched]:
        return (self.columns.image(row.cells) for row in self.file.rows() if not row.is_comment)


def _values(cells: list[RawCell]) -> list[RawCell]:
    return items(cells[0]) if len(cells) == 1 else cells


def find_pixels(grid: Grid, options: ReadOptions) -> PixelColumns | None:
    sides = parse_shape(options.shape or ())
    count, rows = math.prod(sides), grid.full_rows()[:_LOOKED_AT]
    if (row_shape := as_image(sides)) is None:
        raise UsageError(f"--shape {options.shape} is no image of 1, 3 or 4 channels")

    def mostly(verdicts: list[bool]) -> bool:
        return sum(verdicts) * 2 > len(verdicts)

    everything = list(range(grid.width))
    columns = [index for index in everything if mostly([len(items(row[index])) == count for row in rows])][:1]
    if not columns and grid.width >= count:
        others = grid.named((*LABEL_HEADERS, *INDEX_HEADERS, "id"), everything)
        if options.label_column is not None and grid.has(options.label_column):
            others.append(grid.find("--label-column", options.label_column))
        columns = [c for c in everything if c not in others and mostly([is_number(row[c]) for row in rows])]
        if len(columns) == count + 1 and not others:  # MNIST's CSV files start with the label
            columns = columns[1:]
        if len(columns) != count or columns[-1] - columns[0] != count - 1:
            return None
    if not columns:
        return None
    start, stop = columns[0], columns[-1] + 1
    has_fractions = [any(is_number(v) and float(v) % 1 for v in _values(row[start:stop])) for row in rows]
    return PixelColumns(start, stop, *row_shape, _FLOATS if mostly(has_fractions) else _BYTES)
