"""The columns of a table that has a row for each box."""

from typing import NamedTuple

from beam_pipeline.sources.lists.grid import LABEL_HEADERS, Grid
from beam_pipeline.sources.values import RawCell, items

_CORNER_HEADERS = (("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2"), ("left", "top", "right", "bottom"))
_EXTENT_HEADERS = (
    ("x", "y", "w", "h"),
    ("x", "y", "width", "height"),
    ("bbox_x", "bbox_y", "bbox_width", "bbox_height"),
    ("bbox",),  # all four in one cell
)
_FLAG_HEADERS = {
    "is_crowd": ("iscrowd",),
    "difficult": ("difficult",),
    "truncated": ("truncated", "is_truncated"),
    "group_of": ("group_of", "is_group_of"),
}


class BoxColumns(NamedTuple):
    box: tuple[int, ...]
    is_extent: bool  # the last two are a width and a height
    label: int | None = None
    size: tuple[int, ...] = ()
    split: int | None = None
    flags: tuple[tuple[str, int], ...] = ()

    def numbers(self, cells: list[RawCell]) -> list[RawCell]:
        if len(self.box) == 1:
            return list(items(cells[self.box[0]]))
        return [cells[index] for index in self.box]

    def used(self) -> set[int | None]:
        return {*self.box, self.label, *self.size, self.split, *(index for _, index in self.flags)}


def _columns(grid: Grid, names: tuple[str, ...], among: list[int]) -> tuple[int, ...]:
    """One for each name, or none."""
    found = [grid.named((name,), among) for name in names]
    return tuple(first for first, *_ in found) if all(found) else ()


def box_columns(grid: Grid) -> BoxColumns | None:
    everything = list(range(min(grid.width, 200)))
    for names in (*_CORNER_HEADERS, *_EXTENT_HEADERS):
        if box := _columns(grid, names, everything):
            rest = [index for index in everything if index not in box]
            flags = ((flag, grid.named(headers, rest)) for flag, headers in _FLAG_HEADERS.items())
            return BoxColumns(
                box,
                names in _EXTENT_HEADERS,
                min(
                    grid.named(("class_name", "label_name"), rest)[:1] or grid.named(LABEL_HEADERS, rest)[:1],
                    default=None,
                ),
                _columns(grid, ("width", "height"), rest) or _columns(grid, ("image_width", "image_height"), rest),
                min(grid.named(("split",), rest), default=None),
                tuple((flag, found[0]) for flag, found in flags if found),
            )
    return None
