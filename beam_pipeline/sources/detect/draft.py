"""The first half of describing a list: its syntax, and where its images are."""

import math
from contextlib import suppress
from dataclasses import dataclass

from beam_pipeline.errors import DataError, Rejected, UsageError
from beam_pipeline.model.sample import Sample
from beam_pipeline.sources.arguments import listed_paths
from beam_pipeline.sources.description import (
    BoxesDescription,
    ImagePaths,
    ListDescription,
    ListSyntax,
    PixelColumns,
    SecondList,
)
from beam_pipeline.sources.detect.grid import Grid
from beam_pipeline.sources.detect.header import could_be_header
from beam_pipeline.sources.detect.join import find_second_list, joined
from beam_pipeline.sources.detect.locate import locate
from beam_pipeline.sources.detect.probe import probe
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.syntax import open_list
from beam_pipeline.sources.names import INDEX_HEADERS, LABEL_HEADERS
from beam_pipeline.sources.options import ReadOptions, as_image, parse_shape
from beam_pipeline.sources.read.paths import PathResolver
from beam_pipeline.sources.values import cell_text, is_number, items, unpacked

_PIXEL_ROWS = 50  # that are looked at


@dataclass
class Draft:
    argument: Argument
    syntax: ListSyntax
    grid: Grid
    images: ImagePaths | None = None
    pixels: PixelColumns | None = None
    second_list: SecondList | None = None
    known: ListDescription | BoxesDescription | None = None  # of the last build, if it has this syntax and these images

    @property
    def path_column(self) -> int:
        assert self.images
        return self.grid.place(self.images.column)

    def samples(self, label_column: str | None = None) -> list[Sample]:
        """Those of the sampled rows, with their labels as they are spelled."""
        if not self.images:
            return []
        resolver, samples = PathResolver(self.images, self.grid.titles), []
        for row in self.grid.full_rows():
            with suppress(Rejected):
                label = cell_text(row[self.grid.place(label_column)]) if label_column else None
                samples.append(Sample(*resolver.of_row(row), label))
        return samples


def draft_list(argument: Argument, afresh: bool = False) -> Draft:
    key = "draft", argument.path, argument.split, str(argument.options), afresh
    return argument.context.once(key, lambda: _with_second_list(_draft(argument, afresh)))


def _draft(argument: Argument, afresh: bool) -> Draft:
    options = argument.options
    if not afresh and (recalled := _recalled(argument)):
        return recalled
    if options.shape and options.image:
        with suppress(DataError):  # the shape may be meant for an array among the sources
            table = open_list(_as_table(argument))
            for grid in table.guesses():
                if pixels := _find_pixels(grid, options):
                    return Draft(argument, *table.settle(grid, None), pixels=pixels)
    opened = open_list(argument)
    grids = opened.guesses()
    if options.image:
        grid, images = locate(grids, argument, last_root(argument))
        syntax, settled = opened.settle(grid, PathResolver(images, grid.titles))
        if settled.header != grid.header:  # what seemed a header has turned out to be a row
            return _draft(argument.with_options(header=False), afresh=True)
        return Draft(argument, syntax, settled, images)
    top = grids[0].top or grids[0]
    if options.header is None and not top.header and could_be_header(top.rows):
        raise Ambiguous(
            f"{argument.name}:{top.first_line}: this may be a header or a row",
            [Answer("it is a header", {"header": True}), Answer("it is a row", {"header": False})],
        )
    return Draft(argument, *opened.settle(grids[0], None))


def last_root(argument: Argument) -> str | None:
    images = getattr(argument.context.last_build.description_of(argument.path, argument.options), "images", None)
    return images.root if isinstance(images, ImagePaths) else None


def _as_table(argument: Argument) -> Argument:
    return argument.with_options(image=False, path_column=None, path_pattern=None, label_type="auto")


def _recalled(argument: Argument) -> Draft | None:
    known = argument.context.last_build.description_of(argument.path, argument.options)
    if not isinstance(known, ListDescription | BoxesDescription):
        return None
    pixels = known.pixels if isinstance(known, ListDescription) else None
    resolver = PathResolver(known.images, known.syntax.columns) if known.images else None
    if (found := open_list(_as_table(argument) if pixels else argument).recall(known.syntax, resolver)) is None:
        return None
    draft = Draft(argument, *found, pixels=pixels, known=known)
    if known.images:
        if known.images.column not in draft.grid.titles or not (probed := probe(draft.grid, known.images)).hits:
            return None
        draft.images = probed.with_suffixes(argument.name)
    return draft


def _with_second_list(draft: Draft) -> Draft:
    for path in listed_paths(draft.argument.options.labels):
        draft.second_list = find_second_list(draft.grid, draft.argument, path)
        draft.grid = joined(draft.grid, draft.second_list)
    return draft


def _find_pixels(grid: Grid, options: ReadOptions) -> PixelColumns | None:
    sides = parse_shape(options.shape or ())
    count, rows = math.prod(sides), grid.full_rows()[:_PIXEL_ROWS]
    if (row_shape := as_image(sides)) is None:
        raise UsageError(f"--shape {options.shape} is no image of 1, 3 or 4 channels")

    def mostly(verdicts: list[bool]) -> bool:
        return sum(verdicts) * 2 > len(verdicts)

    everything = range(grid.width)
    columns = [index for index in everything if mostly([len(items(row[index])) == count for row in rows])][:1]
    if not columns and grid.width >= count:
        others = grid.named((*LABEL_HEADERS, *INDEX_HEADERS, "id"))
        if options.label_column is not None and grid.has(options.label_column):
            others.append(grid.find("--label-column", options.label_column))
        columns = [one for one in everything if one not in others and mostly([is_number(row[one]) for row in rows])]
        if len(columns) == count + 1 and not others:
            columns.remove(_label_place(rows, columns))
        if len(columns) != count or columns[-1] - columns[0] != count - 1:
            return None
    if not columns:
        return None
    values = (unpacked(row[columns[0] : columns[-1] + 1]) for row in rows)
    has_fractions = mostly([any(is_number(value) and float(value) % 1 for value in some) for some in values])
    return PixelColumns(
        first=grid.title(columns[0]),
        count=len(columns),
        shape=tuple(row_shape.shape),  # type: ignore[arg-type]
        is_channels_first=row_shape.is_channels_first,
        dtype="<f4" if has_fractions else "|u1",
    )


def _label_place(rows: list[list[object]], columns: list[int]) -> int:
    """MNIST's CSV files start with the label. One that never changes there is more likely a corner's pixel."""
    first, last = ({str(row[column]) for row in rows} for column in (columns[0], columns[-1]))
    return columns[-1] if len(first) == 1 < len(last) else columns[0]
