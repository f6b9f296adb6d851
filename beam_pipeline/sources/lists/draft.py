"""The first half of opening a list: its syntax, and where its images are."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.inputs.streams import head
from beam_pipeline.sources import text
from beam_pipeline.sources.arguments import Argument, listed_paths
from beam_pipeline.sources.lists.dialect import WHOLE_LINE, Dialect
from beam_pipeline.sources.lists.grid import Grid, has_known_name
from beam_pipeline.sources.lists.header import could_be_header, fits_below
from beam_pipeline.sources.lists.join import Join, find_join
from beam_pipeline.sources.lists.layout import ListLayout, Memory, flags_of
from beam_pipeline.sources.lists.locate import locate
from beam_pipeline.sources.lists.objects import object_syntax
from beam_pipeline.sources.lists.paths import PathColumn
from beam_pipeline.sources.lists.pixels import PixelColumns, find_pixels
from beam_pipeline.sources.lists.probe import probe
from beam_pipeline.sources.lists.roles import Roles
from beam_pipeline.sources.lists.rows import ListFile
from beam_pipeline.sources.lists.sniff import TextList
from beam_pipeline.sources.lists.typed import TypedList
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.unreadable import refuse_if_known


@dataclass
class Draft:
    argument: Argument
    file: ListFile
    grid: Grid
    paths: PathColumn | None = None
    pixels: PixelColumns | None = None
    join: Join | None = None
    roles: Roles | None = None  # if the last build's still hold
    had_single_names: bool = False


def draft_list(argument: Argument, path: str, memory: Memory, exclude: str = "") -> Draft:
    known = memory.layout_of(path)
    if known and known.flags == flags_of(argument.options) and (recalled := _recalled(argument, path, known)):
        return recalled
    draft = _with_labels(_guessed(argument, path, exclude, memory))
    draft.had_single_names = memory.had_single_names and (not known or known.file.header == draft.file.header)
    return draft


def _open(name: str, path: str, options: ReadOptions) -> TextList | TypedList:
    start = head(path)
    refuse_if_known(name, start)
    encoding = text.text_encoding(start, options.list_encoding)
    if syntax := object_syntax(start, encoding):
        return TypedList(name, path, encoding, syntax, options)
    opening = start.decode(encoding, "ignore")
    if re.search(r"[\x01-\x07]", opening) or opening.count("\0") > len(opening) / 2:
        raise DataError(f"{name} is a binary file of no known kind; give a label list such as a CSV file, or an array")
    return TextList(name, path, encoding, options)


def _as_table(options: ReadOptions) -> ReadOptions:
    return replace(options, image=False, path_column=None, path_pattern=None, label_type="auto")


def _recalled(argument: Argument, path: str, known: ListLayout) -> Draft | None:
    options = _as_table(argument.options) if known.pixels else argument.options
    if (found := _open(argument.name, path, options).recall(known.file, known.paths)) is None:
        return None
    draft = Draft(argument, *found, pixels=known.pixels, roles=known.roles)
    if known.paths:
        if not (probed := probe(draft.grid, known.paths)).hits:
            return None
        draft.paths = probed.with_suffixes(argument.name)
    draft = _with_labels(draft)
    if known.joined_header == (draft.join and draft.join.file.header) and known.fits(draft.grid):
        return draft
    return None


def _guessed(argument: Argument, path: str, exclude: str, memory: Memory) -> Draft:
    name, options = argument.name, argument.options
    if options.shape and options.image:
        with suppress(DataError):  # the shape may be meant for an array among the sources
            table = _open(name, path, _as_table(options))
            for grid in table.guesses():
                if pixels := find_pixels(grid, options):
                    return Draft(argument, *table.settle(grid, None), pixels=pixels)
    opened = _open(name, path, options)
    grids = opened.guesses()
    if options.image:
        grid, paths = locate(grids, path, argument, exclude, memory.root_of(path, options))
        return Draft(argument, *opened.settle(grid, paths), paths)
    top = grids[0].top or grids[0]
    if options.header is None and not top.header and could_be_header(top.rows):
        raise DataError(f"{name}:{top.first_line}: this may be a header or a row; use --header or --no-header")
    return Draft(argument, *opened.settle(grids[0], None))


def _with_labels(draft: Draft) -> Draft:
    for name in listed_paths(draft.argument.options.labels):
        draft.join = find_join(draft.grid, storage.shortened(name), *_label_table(name, draft.argument.options))
        draft.grid = draft.join.joined(draft.grid, draft.file.width)
    return draft


def _label_table(path: str, options: ReadOptions) -> tuple[ListFile, Grid]:
    def read(has_header: bool) -> tuple[ListFile, Grid]:
        plain = ReadOptions(image=False, header=has_header, list_encoding=options.list_encoding)
        table = _open(storage.shortened(path), path, plain)
        return table.settle(table.guesses()[0], None)

    file, grid = read(has_header=False)
    if not isinstance(file.syntax, Dialect):
        return file, grid
    first, *others = (grid.top or grid).rows
    if others and (has_known_name(first) or not fits_below(first, others)):
        file, grid = read(has_header=True)
    assert isinstance(file.syntax, Dialect)
    if file.syntax.delimiter in (" ", WHOLE_LINE) and len(first[0].split()) + len(first) > 2:
        width = max(2, file.width)  # a label may have spaces in it
        file = replace(file, syntax=Dialect(" ", last=width - 1), width=width)
    return file, grid
