"""Lists that hold the pixels themselves, in one column or in a column each."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.errors import Rejected, UsageError
from beam_pipeline.model.geometry import Shape
from beam_pipeline.sources.lists.grid import INDEX_HEADERS, LABEL_HEADERS, Grid
from beam_pipeline.sources.options import ReadOptions, as_image, parse_shape
from beam_pipeline.sources.values import RawCell, is_number, items

_BYTES, _FLOATS = "|u1", "<f4"
_LOOKED_AT = 50  # rows


@dataclass(frozen=True)
class PixelColumns:
    start: int
    stop: int
    shape: Shape
    is_channels_first: bool
    dtype: str

    def image(self, cells: list[RawCell]) -> NDArray[np.generic]:
        values = _values(cells[self.start : self.stop])
        if len(values) != math.prod(self.shape):
            raise Rejected(f"the row has {len(values):,} pixel values, not {math.prod(self.shape):,}")
        try:
            numbers = np.array(values, np.float32)
        except (ValueError, TypeError, OverflowError):
            raise Rejected("a pixel value is blank or no number; mend the row") from None
        if self.dtype == _BYTES and not np.isin(numbers, np.arange(256)).all():
            raise Rejected("a pixel value is no whole number from 0 to 255, as the others are")
        if self.is_channels_first:
            numbers = numbers.reshape(self.shape.channels, -1).T
        return numbers.astype(self.dtype).reshape(self.shape)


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
