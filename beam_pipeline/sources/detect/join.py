"""On which columns the list of --labels joins the first."""

import dataclasses

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.description import ListSyntax, SecondList
from beam_pipeline.sources.detect.grid import Grid, has_known_name
from beam_pipeline.sources.detect.header import fits_below
from beam_pipeline.sources.detect.question import Argument
from beam_pipeline.sources.detect.syntax import open_list
from beam_pipeline.sources.names import INDEX_HEADERS, LABEL_HEADERS, plain_name, rank
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read.rows import list_rows, titles_of
from beam_pipeline.sources.read.second_list import cells_by_id, id_of, joined_columns

_KEY_COLUMNS = 8


def find_second_list(grid: Grid, first: Argument, path: str) -> SecondList:
    """Row numbers and labels can pass for ids, so of the pairs of columns that share values, the names decide."""
    name = storage.shortened(path)
    syntax, theirs = _open(dataclasses.replace(first, name=name, path=path))
    if len(syntax.columns) < 2:
        raise DataError(f"--labels {name} needs an id and a label in each row; for class names use --classes")
    joins = _possible_joins(grid, path, syntax, by_file_name=False) or _possible_joins(grid, path, syntax, True)
    if not joins:
        raise DataError(f"{grid.name} and {name} have no column of ids in common, so the labels cannot be joined")

    def is_no_index(join: SecondList) -> bool:
        own, other = grid.place(join.own_id), syntax.columns.index(join.id)
        return not grid.named(INDEX_HEADERS, [own]) and not theirs.named(INDEX_HEADERS, [other])

    def names_files(join: SecondList) -> bool:
        own, other = grid.texts(grid.place(join.own_id)), theirs.texts(syntax.columns.index(join.id))
        return all(map(has_image_extension, (own[0], other[-1])))

    def own_ids(join: SecondList) -> list[str]:
        return [id_of(text, by_file_name=True) for text in grid.texts(grid.place(join.own_id))]

    def has_one_name(join: SecondList) -> bool:
        return bool(grid.header) and plain_name(join.own_id) == plain_name(join.id)

    for is_preferred in (is_no_index, names_files, has_one_name):
        joins = list(filter(is_preferred, joins)) or joins
    their_id = min((join.id for join in joins), key=syntax.columns.index)
    chosen, *others = (join for join in joins if join.id == their_id)
    for other in others:
        if own_ids(other) != own_ids(chosen):
            raise DataError(
                f"{name} could be joined to {grid.name} on {chosen.own_id} or on {other.own_id}; give both lists a "
                "header, with the same name for the id"
            )
    return chosen


def joined(grid: Grid, second: SecondList) -> Grid:
    """The sampled rows that have a label, with the second list's columns after their own."""
    labels, place = cells_by_id(second), grid.place(second.own_id)
    rows, lines = [], []
    for line, row in zip(grid.lines, grid.full_rows(), strict=True):
        if isinstance(found := labels.get(id_of(row[place], second.by_file_name)), list):
            rows.append(row[: grid.width] + found)
            lines.append(line)
    header = None
    if grid.header or second.syntax.has_header:
        header = [*(grid.header or grid.titles), *joined_columns(grid.titles, second)[grid.width :]]
    return dataclasses.replace(grid, header=header, rows=rows, lines=lines)


def _open(argument: Argument) -> tuple[ListSyntax, Grid]:
    def read(has_header: bool) -> tuple[ListSyntax, Grid]:
        plain = ReadOptions(image=False, header=has_header, list_encoding=argument.options.list_encoding)
        table = open_list(dataclasses.replace(argument, options=plain))
        return table.settle(table.guesses()[0], None)

    syntax, grid = read(has_header=False)
    if syntax.format != "text":
        return syntax, grid
    first, *others = (grid.top or grid).rows
    if others and (has_known_name(first) or not fits_below(first, others)):
        syntax, grid = read(has_header=True)
    if syntax.delimiter in (" ", "") and len(first[0].split()) + len(first) > 2:
        columns = syntax.columns if len(syntax.columns) > 1 else titles_of(["", ""])
        syntax = replace(syntax, delimiter=" ", last=len(columns) - 1, columns=columns)  # a label may have spaces in it
    return syntax, grid


def _possible_joins(grid: Grid, path: str, syntax: ListSyntax, by_file_name: bool) -> list[SecondList]:
    """The pairs of columns in which most of the sampled rows find an id."""
    columns = enumerate(syntax.columns[:_KEY_COLUMNS])
    ids: dict[int, set[str]] = {place: set() for place, title in columns if rank(title, LABEL_HEADERS) is None}
    for row in list_rows(path, syntax):
        for place in ids if row.cells else ():
            ids[place].add(id_of(row.cells[place], by_file_name))
    joins = []
    for own, title in enumerate(grid.titles[:_KEY_COLUMNS]):
        wanted = {id_of(cell, by_file_name) for cell in grid.column(own)} - {""}
        joins += [
            SecondList(path=path, syntax=syntax, own_id=title, id=syntax.columns[place], by_file_name=by_file_name)
            for place in ids
            if len(wanted & ids[place]) * 2 > grid.distinct_rows
        ]
    return joins
