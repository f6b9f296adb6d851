"""Find the column that names the images, and where they are, by looking for them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from beam_pipeline import storage
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.arguments import Argument
from beam_pipeline.sources.lists.advice import not_found
from beam_pipeline.sources.lists.box_columns import box_columns
from beam_pipeline.sources.lists.grid import INDEX_HEADERS, LABEL_HEADERS, PATH_HEADERS, Grid
from beam_pipeline.sources.lists.paths import ANY_FOLDER, PathColumn, PathRule
from beam_pipeline.sources.lists.probe import Probed, probe
from beam_pipeline.sources.lists.search import Search
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.values import cell_text, is_blank, is_number

_SEARCHED_GUESSES = 6


class Located(NamedTuple):
    grid: Grid
    paths: PathColumn


def locate(grids: list[Grid], list_path: str, argument: Argument, exclude: str, last_root: str | None) -> Located:
    """`grids` are the sampled rows in each possible dialect, and `exclude` is the build's own output.

    `last_root` is where the last build found the images. Files of the same names elsewhere must not stand in for them.
    """
    rules = _path_rules(list_path, argument.options)
    guesses = [guess for rule in rules for guess in _guesses(grids, rule, argument.options)]
    home = rules[0].root
    search = Search(argument, home, exclude)

    def searched(grid: Grid, guess: PathColumn) -> Probed | None:
        if last_root:
            return search.find(grid, guess, lambda root: root == last_root)
        if _may_match_by_chance(grid, guess, argument.options):
            return search.find(grid, guess, lambda root: root.startswith(home))
        return search.find(grid, guess)

    for grid, guess in guesses:
        found = probe(grid, guess)
        if not found.hits and grid.top:  # a download that has only begun has the first images
            found = probe(grid.top, guess)
        if found.hits:
            if not found.is_mostly_found:  # perhaps only an example lies beside the list
                with suppress(DataError):
                    found = searched(grid, guess) or found
            return Located(grid, found.with_suffixes(grid.name))
    likeliest = [guess for guess in guesses if guess.paths.rule.root == home][:_SEARCHED_GUESSES]
    for grid, guess in sorted(likeliest, key=lambda one: one.paths.holds_numbers(one.grid)):
        if elsewhere := searched(grid, guess):
            return Located(grid, elsewhere.with_suffixes(grid.name))
    if not guesses:
        raise not_found(grids[0], None, search)
    raise not_found(*guesses[0], search, last_root)


def _may_match_by_chance(grid: Grid, guess: PathColumn, options: ReadOptions) -> bool:
    """Whether the column is as likely to hold labels or row numbers as the numbers of images."""
    column = guess.column
    if options.path_column is not None or not guess.holds_numbers(grid):
        return False
    if column != _likely_columns(grid)[0] or grid.named(LABEL_HEADERS + INDEX_HEADERS, [column]):
        return True
    if grid.named(PATH_HEADERS, [column]) or box_columns(grid):  # an image has a row for each box
        return False
    cells = [cell_text(cell) for cell in grid.column(column)]
    return len(set(cells)) * 2 <= len(cells)


def _path_rules(list_path: str, options: ReadOptions) -> list[PathRule]:
    """The list's folder, else the working directory, unless --root says."""
    roots = [storage.parent(list_path)]
    if options.root is not None:
        roots = [storage.absolute(options.root)]
    elif not storage.is_remote(list_path):
        roots.append(os.getcwd())
    swaps = [(old.replace("\\", "/"), new.replace("\\", "/")) for old, new in options.replace_prefix.items()]
    prefixes = tuple(sorted(swaps, key=lambda swap: -len(swap[0])))
    is_spread = (options.path_pattern or "").startswith(ANY_FOLDER)
    rule = PathRule("", options.root is not None, prefixes, is_spread=is_spread)
    return [replace(rule, root=root.rstrip("/") + "/") for root in dict.fromkeys(roots)]


def _guesses(grids: list[Grid], rule: PathRule, options: ReadOptions) -> Iterator[Located]:
    pattern = (options.path_pattern or "").removeprefix(ANY_FOLDER)
    for grid in grids:
        try:
            columns = _likely_columns(grid)
            if options.path_column is not None:
                columns = [grid.find("--path-column", options.path_column)]
            for column in columns:
                if not grid.dialect or grid.dialect.path_at in (None, column):
                    yield Located(grid, PathColumn(column, rule, _pattern(grid, pattern, column)))
        except UsageError:  # a column that the flags name is not there
            if grid is grids[0]:
                raise


def _likely_columns(grid: Grid) -> list[int]:
    everything = list(range(min(grid.width, 200)))
    named = grid.named(PATH_HEADERS, everything)
    texts = {index: [cell_text(cell) for cell in grid.column(index) if not is_blank(cell)] for index in everything}
    with_extension = [
        i for i in everything if sum(bool(has_image_extension(t)) for t in texts[i]) * 2 >= len(grid.rows)
    ]
    if with_extension:
        return sorted(with_extension, key=lambda index: named.index(index) if index in named else len(named))
    # Labels and row numbers also match files that are named by numbers, so they are the last resort.
    unlikely = grid.named(LABEL_HEADERS, everything) + grid.named(INDEX_HEADERS, everything)
    boxes = box_columns(grid)
    others = [index for index in everything[:4] if not (boxes and index in boxes.used())]
    others.sort(key=lambda index: (index in unlikely, -len(set(texts[index]))))
    most = max((len(set(texts[index])) for index in others), default=0)
    others = [index for index in others if len(set(texts[index])) * 2 > most]
    if not named:
        return others
    worded = [index for index in others if index not in (*named, *unlikely) and not all(map(is_number, texts[index]))]
    return named + worded


def _pattern(grid: Grid, pattern: str | None, column: int) -> tuple[str | int, ...]:
    """Its texts, and between them the column of each gap. An empty gap is the path's own column."""

    def column_of(gap: str) -> int:
        return grid.find("--path-pattern", gap) if gap else column

    parts = re.split(r"\{([^{}]*)\}", pattern) if pattern else []
    return tuple(column_of(part) if place % 2 else part for place, part in enumerate(parts))
