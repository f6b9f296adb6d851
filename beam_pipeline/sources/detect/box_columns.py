"""The columns of a table that hold a box."""

import re
from typing import NamedTuple

from beam_pipeline.sources.description import BoxFormat
from beam_pipeline.sources.detect.grid import Grid
from beam_pipeline.sources.names import plain_name
from beam_pipeline.sources.values import items

LINE_FORMATS: tuple[BoxFormat, ...] = ("xyxy", "xywh", "cxcywh")  # of a list without a header
_EXTENTS: tuple[BoxFormat, ...] = ("xywh", "cxcywh")
_TOP_LEFT, _BOTTOM_RIGHT = "(top|upper)left(corner)?", "(bottom|lower)right(corner)?"
# The names of four columns, without their marks, and the conventions that they allow.
_HEADERS: list[tuple[tuple[str, ...], tuple[BoxFormat, ...]]] = [
    (("xmin|minx", "ymin|miny", "xmax|maxx", "ymax|maxy"), ("xyxy",)),
    (("x1", "y1", "x2", "y2"), ("xyxy",)),
    (("x0", "y0", "x1", "y1"), ("xyxy",)),
    (("left", "top", "right", "bottom"), ("xyxy",)),
    (("xtl|tlx", "ytl|tly", "xbr|brx", "ybr|bry"), ("xyxy",)),
    (("xleft|leftx", "ytop|topy", "xright|rightx", "ybottom|bottomy"), ("xyxy",)),
    (("xstart|startx", "ystart|starty", "xend|endx", "yend|endy"), ("xyxy",)),
    ((f"{_TOP_LEFT}x", f"{_TOP_LEFT}y", f"{_BOTTOM_RIGHT}x", f"{_BOTTOM_RIGHT}y"), ("xyxy",)),
    (("xcent(er|re)|cent(er|re)x|cx|xc", "ycent(er|re)|cent(er|re)y|cy|yc", "w(idth)?", "h(eight)?"), ("cxcywh",)),
    ((f"left|xmin|x1|xtl|{_TOP_LEFT}x", f"top|ymin|y1|ytl|{_TOP_LEFT}y", "w(idth)?", "h(eight)?"), ("xywh",)),
    (("x", "y", "w", "h"), _EXTENTS),
    (("x", "y", "width", "height"), _EXTENTS),
    (("bbox|box|boundingbox",), ("xywh", "xyxy", "cxcywh", "yxyx")),
]
_PREFIXES = ("bbox", "box", "bb", "", "roi")


class BoxHeaders(NamedTuple):
    columns: tuple[int, ...]
    formats: tuple[BoxFormat, ...]


def box_headers(grid: Grid) -> BoxHeaders | None:
    names = [plain_name(title).replace("_", "") for title in (grid.header or ())[:200]]
    for patterns, formats in _HEADERS:
        for prefix in _PREFIXES:
            found = [[n for n, name in enumerate(names) if re.fullmatch(f"{prefix}({one})", name)] for one in patterns]
            if not all(found):
                continue
            columns = tuple(places[0] for places in found)
            if len(columns) > 1 or any(len(items(cell)) == 4 for cell in grid.column(columns[0])):
                return BoxHeaders(columns, formats)
    return None


def unnamed_box(grid: Grid, path: int, label: int | None) -> BoxHeaders | None:
    """Without a header: the last four columns, after a class, or a size and a class, or nothing but the path."""
    after = [index for index in range(path + 1, grid.width) if index != label]
    kinds = "".join("n" if grid.holds_numbers(index) else "t" for index in after)  # number or text
    if grid.header or kinds not in (("nnnn", "tnnnn", "nntnnnn") if label is None else ("nnnn", "nnnnnn")):
        return None
    return BoxHeaders(tuple(after[-4:]), LINE_FORMATS)
