"""Find a list's images where they do not lie at its root."""

import itertools
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.model.sample import normal_text
from beam_pipeline.sources.arguments import Argument
from beam_pipeline.sources.lists.grid import Grid
from beam_pipeline.sources.lists.nearby import Listing, Surroundings
from beam_pipeline.sources.lists.paths import PathColumn
from beam_pipeline.sources.lists.probe import Probed, named_rows, probe
from beam_pipeline.sources.names import split_in_any_spelling
from beam_pipeline.sources.values import cell_text

_LEVELS = 2
_SPREAD_LEVELS = 4
_COLUMNS = 12  # that may name a folder


class Search:
    """Below --root if that is given, and else below the list's folder and its parent."""

    def __init__(self, argument: Argument, home: str, exclude: str) -> None:
        self._argument, self._home = argument, home
        self._bases = [home]
        parent = storage.parent(home.rstrip("/")) + "/"
        stays_inside = storage.is_in_archive(parent) == storage.is_in_archive(home)
        if argument.options.root is None and parent != "/" and not parent.endswith("://") and stays_inside:
            self._bases.append(parent)
        self._around = Surroundings(home, exclude)

    def find(self, grid: Grid, guess: PathColumn, accepts: Callable[[str], bool] | None = None) -> Probed | None:
        """`accepts` says which roots count. Raises if the images lie in two places."""
        guess = replace(guess, was_searched=True)
        found = self._in_folders(grid, guess)
        found += self._spread(grid, guess, [one.paths for one in found if len(one.hits) == one.tried])
        if not found:
            found = next(filter(None, self._without_prefix(grid, guess, keeps_folder=True)), [])
        if accepts:
            found = [one for one in found if accepts(one.paths.rule.root)]
        return self._choose(grid, found) if found else None

    def by_bare_names(self, grid: Grid, guess: PathColumn) -> list[Probed]:
        """A file's name alone is too little to go by, so these are only advice."""
        return next(filter(None, self._without_prefix(grid, guess, keeps_folder=False)), [])

    def _listings(self, levels: int) -> list[Listing]:
        return list({one.path: one for base in self._bases for one in self._around.below(base, levels)}.values())

    def _in_folders(self, grid: Grid, guess: PathColumn, prefix: str = "") -> list[Probed]:
        rows = named_rows(grid, guess)[:50]
        texts = [guess.text(row).replace("\\", "/").removeprefix(prefix) for row in rows]
        others = [] if guess.pattern else [c for c in range(min(grid.width, _COLUMNS)) if c != guess.column]
        candidates = []
        for listing in self._listings(_LEVELS):
            here = replace(guess, rule=replace(guess.rule, root=listing.path, is_root_given=True))
            for column in others:
                if sum(cell_text(row[column]) in listing.folders for row in rows) * 2 > len(rows):
                    candidates.append(replace(here, pattern=(column, "/", guess.column)))
                    deeper = ((column, "/", second, "/", guess.column) for second in others if second != column)
                    candidates += [replace(here, pattern=pattern) for pattern in deeper]
            if any(map(listing.may_hold, texts)):
                candidates.append(here)
        return _mostly_found(grid, candidates)

    def _spread(self, grid: Grid, guess: PathColumn, known: list[PathColumn]) -> list[Probed]:
        """Names that lie anywhere below one folder. The `known` places have all the images, and need no walk."""
        names = {normal_text(guess.text(row)) for row in named_rows(grid, guess)}
        for base in self._bases:
            holders = [one.path for one in self._around.below(base, _SPREAD_LEVELS) if not names.isdisjoint(one.files)]
            holders = [path for path in holders if not any(_covers(place, path) for place in known)]
            tops = sorted({base + "".join(path[len(base) :].partition("/")[:2]) for path in holders} - {base})
            roots = []
            if base == self._home and tops and not known and (len(tops) > 1 or guess.rule.is_root_given):
                roots.append(base)
            rules = (replace(guess.rule, root=root, is_root_given=True, is_spread=True) for root in (*roots, *tops[:8]))
            if found := _mostly_found(grid, [replace(guess, rule=rule) for rule in rules]):
                return found
        return []

    def _without_prefix(self, grid: Grid, guess: PathColumn, keeps_folder: bool) -> Iterator[list[Probed]]:
        """Paths that start with another machine's folders, with more of those cut off each time."""
        paths = [guess.text(row).replace("\\", "/").split("/") for row in named_rows(grid, guess)]
        shared = os.path.commonprefix([parts[:-1] for parts in paths])  # noqa: RUF071 (of lists)
        for cut in range(1, min(len(shared), 30) + 1):
            prefix = "/".join(shared[:cut]) + "/"
            if all(len(parts) > cut + 1 for parts in paths) == keeps_folder and not guess.rule.prefixes:
                yield self._in_folders(grid, replace(guess, rule=replace(guess.rule, prefixes=((prefix, ""),))), prefix)

    def _choose(self, grid: Grid, found: list[Probed]) -> Probed:
        # One class's folder finds some of the files that a pattern finds, and is no rival to it.
        distinct: list[Probed] = []
        for one in sorted(found, key=lambda one: (-len(one.hits), not one.paths.pattern)):
            if all(one.files.isdisjoint(other.files) for other in distinct):
                distinct.append(one)
        for is_preferred in (self._is_near, self._has_the_lists_name):
            distinct = list(filter(is_preferred, distinct)) or distinct
        if len(distinct) > 1:
            choices = ", or ".join(one.paths.as_flags(grid) for one in distinct[:4])
            raise DataError(f"{grid.name}: its images are in more than one place; choose with {choices}")
        return distinct[0]

    def _is_near(self, found: Probed) -> bool:
        """Two levels below the parent may lie another dataset."""
        root = found.paths.rule.root
        return root.startswith(self._home) or root.count("/") <= self._home.count("/")

    def _has_the_lists_name(self, found: Probed) -> bool:
        stem = posixpath.basename(self._argument.name).partition(".")[0]
        split = _kind_of_split(self._argument.split or stem)
        folders = found.paths.rule.root.removeprefix(self._bases[-1]).split("/")
        if found.paths.rule.root.startswith(self._home):
            folders = found.paths.rule.root.removeprefix(self._home).split("/")
        return any(_same_words(folder, stem) or (split and _kind_of_split(folder) == split) for folder in folders)


def _covers(place: PathColumn, folder: str) -> bool:
    return folder == place.rule.root or (bool(place.pattern) and folder.startswith(place.rule.root))


def _kind_of_split(name: str) -> str | None:
    split = split_in_any_spelling(name)
    return "val" if split in ("valid", "validation", "dev") else split


def _same_words(one: str, other: str) -> bool:
    return re.findall(r"[^\W_]+", one.lower()) == re.findall(r"[^\W_]+", other.lower())


def _mostly_found(grid: Grid, candidates: list[PathColumn]) -> list[Probed]:
    probed = (probe(grid, candidate) for candidate in itertools.islice(candidates, 200))
    return [one for one in probed if one.is_mostly_found]
