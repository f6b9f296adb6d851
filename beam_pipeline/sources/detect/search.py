"""Find a list's images where they do not lie at its root: below --root, or else near the list."""

import itertools
import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import StorageError
from beam_pipeline.model.sample import has_image_extension, normal_text
from beam_pipeline.sources.description import ImagePaths
from beam_pipeline.sources.detect.grid import Grid
from beam_pipeline.sources.detect.probe import Probed, named_rows, probe
from beam_pipeline.sources.detect.question import Argument
from beam_pipeline.sources.names import is_clutter, stem_of
from beam_pipeline.sources.read.paths import ANY_FOLDER
from beam_pipeline.sources.values import cell_text

_LEVELS, _SPREAD_LEVELS = 2, 4
_LOCAL_LISTINGS, _REMOTE_LISTINGS = 3000, 60
_LOCAL_NAMES, _REMOTE_NAMES = 20_000, 1000  # in one folder
_ALL_NAMES = 400_000
_COLUMNS = 12  # that may name a folder


@dataclass
class _Listing:
    path: str  # ends in a slash
    folders: list[str]
    files: set[str]  # images also without their extensions
    is_whole: bool

    def may_hold(self, text: str) -> bool:
        first = next((part for part in text.split("/") if part not in ("", ".")), "")
        return not self.is_whole or first == ".." or normal_text(first) in self.files or first in self.folders


class _Listings:
    """The folders around a list, within a budget."""

    def __init__(self, home: str, output: str) -> None:
        self._output, self._names_left = output + "/", _ALL_NAMES
        self._listings_left, self._most_names = _LOCAL_LISTINGS, _LOCAL_NAMES
        if storage.is_remote(home):
            self._listings_left, self._most_names = _REMOTE_LISTINGS, _REMOTE_NAMES
        self._listed: dict[str, _Listing] = {}

    def below(self, base: str, levels: int) -> Iterator[_Listing]:
        """A folder and those below it, the nearest first."""
        waiting = deque([(base, 0)])
        while waiting:
            path, level = waiting.popleft()
            if listing := self._listed.get(path) or self._list(path):
                yield listing
                if level < levels:
                    waiting.extend((f"{path}{name}/", level + 1) for name in listing.folders)

    def _list(self, path: str) -> _Listing | None:
        if path == self._output or min(self._listings_left, self._names_left) <= 0:
            return None
        try:
            children = storage.at(path).some_children(path, self._most_names)
        except StorageError:  # a neighbour that may not be read
            children = []
        self._listings_left -= 1
        self._names_left -= len(children)
        folders = [name[:-1] for name in children if name.endswith("/") and not is_clutter(name[:-1])]
        names = {normal_text(name) for name in children if not name.endswith("/")}
        names |= set(map(stem_of, filter(has_image_extension, names)))
        self._listed[path] = _Listing(path, folders, names, len(children) < self._most_names)
        return self._listed[path]


class Search:
    def __init__(self, argument: Argument, home: str) -> None:
        self._home = home = home.rstrip("/") + "/"
        self._bases, parent = [home], storage.parent(home.rstrip("/")) + "/"
        stays_inside = storage.is_in_archive(parent) == storage.is_in_archive(home)
        if argument.options.root is None and parent != "/" and not parent.endswith("://") and stays_inside:
            self._bases.append(parent)
        self._listings = argument.context.once(("listings", home), lambda: _Listings(home, argument.context.output))

    def places(self, grid: Grid, guess: ImagePaths) -> list[Probed]:
        """Every place that has most of the images. No two have the same files."""
        found = self._in_folders(grid, guess)
        found += self._spread(grid, guess, [one.paths for one in found if len(one.hits) == one.tried])
        return _distinct(found or self._without_prefix(grid, guess, keeps_folder=True))

    def by_bare_names(self, grid: Grid, guess: ImagePaths) -> list[Probed]:
        return _distinct(self._without_prefix(grid, guess, keeps_folder=False))

    def _in_folders(self, grid: Grid, guess: ImagePaths) -> list[Probed]:
        rows = dict(itertools.islice(named_rows(grid, guess).items(), 50))
        prefix = next(iter(guess.prefixes), "")
        texts = [text.replace("\\", "/").removeprefix(prefix) for text in rows]
        others = {} if guess.pattern else dict(enumerate(grid.titles[:_COLUMNS]))
        others = {place: title for place, title in others.items() if title != guess.column and "}" not in title}
        candidates = []
        listings = {one.path: one for base in self._bases for one in self._listings.below(base, _LEVELS)}
        for listing in listings.values():
            here = replace(guess, root=listing.path.rstrip("/"), slash_is_root=True)
            for place, title in others.items():
                if sum(cell_text(row[place]) in listing.folders for row in rows.values()) * 2 > len(rows):
                    middles = ["", *(f"{{{second}}}/" for second in others.values() if second != title)]
                    candidates += [replace(here, pattern=f"{{{title}}}/{middle}{{}}") for middle in middles]
            if any(map(listing.may_hold, texts)):
                candidates.append(here)
        return _mostly_found(grid, candidates)

    def _spread(self, grid: Grid, guess: ImagePaths, known: list[ImagePaths]) -> list[Probed]:
        """Names that lie anywhere below one folder. The `known` places have all the images, and need no walk."""
        names, pattern = set(map(normal_text, named_rows(grid, guess))), guess.pattern.removeprefix(ANY_FOLDER) or "{}"
        for base in self._bases:
            holders = [
                one.path for one in self._listings.below(base, _SPREAD_LEVELS) if not names.isdisjoint(one.files)
            ]
            holders = [path for path in holders if not any(_covers(place, path) for place in known)]
            tops = sorted({base + "".join(path[len(base) :].partition("/")[:2]) for path in holders} - {base})[:8]
            if base == self._home and tops and not known and (len(tops) > 1 or guess.slash_is_root):
                tops.insert(0, base)
            spread = replace(guess, slash_is_root=True, pattern=ANY_FOLDER + pattern)
            if found := _mostly_found(grid, [replace(spread, root=top.rstrip("/")) for top in tops]):
                return found
        return []

    def _without_prefix(self, grid: Grid, guess: ImagePaths, keeps_folder: bool) -> list[Probed]:
        """Paths that start with another machine's folders, with more of those cut off each time."""
        if guess.prefixes:
            return []
        paths = [text.replace("\\", "/").split("/") for text in named_rows(grid, guess)]
        shared = os.path.commonprefix([parts[:-1] for parts in paths])  # noqa: RUF071 (of lists)
        for cut in range(1, min(len(shared), 30) + 1):
            shorter = replace(guess, prefixes={"/".join(shared[:cut]) + "/": ""})
            has_folder = all(len(parts) > cut + 1 for parts in paths)
            if has_folder == keeps_folder and (found := self._in_folders(grid, shorter)):
                return found
            if keeps_folder and len(shared) > cut + 1 and (found := self._above(grid, shorter)):
                return found
        return []

    def _above(self, grid: Grid, guess: ImagePaths) -> list[Probed]:
        """A long path may start at the top of a project that the list lies deep in."""
        if self._bases == [self._home] or storage.is_remote(self._home):
            return []
        parts = self._bases[-1].rstrip("/").split("/")
        roots = ("/".join(parts[:-up]) for up in range(1, min(4, len(parts) - 3)))
        return _mostly_found(grid, [replace(guess, root=root, slash_is_root=True) for root in roots])


def _distinct(found: list[Probed]) -> list[Probed]:
    """One class's folder finds some of the files that a pattern finds, and is no rival to it."""
    distinct: list[Probed] = []
    for one in sorted(found, key=lambda one: (-len(one.hits), one.paths.pattern[:1] != "{")):
        if all(one.files.isdisjoint(other.files) for other in distinct):
            distinct.append(one)
    return distinct


def _covers(place: ImagePaths, folder: str) -> bool:
    return folder == place.root + "/" or (bool(place.pattern) and folder.startswith(place.root + "/"))


def _mostly_found(grid: Grid, candidates: list[ImagePaths]) -> list[Probed]:
    return [one for candidate in candidates[:200] if (one := probe(grid, candidate)).is_mostly_found]
