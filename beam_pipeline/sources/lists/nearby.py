"""List the folders around a list, within a budget."""

from collections import deque
from dataclasses import dataclass

from beam_pipeline import storage
from beam_pipeline.errors import StorageError
from beam_pipeline.model.sample import has_image_extension, normal_text
from beam_pipeline.sources.names import is_clutter

_LOCAL_LISTINGS, _REMOTE_LISTINGS = 3000, 60
_LOCAL_NAMES, _REMOTE_NAMES = 20_000, 1000  # in one folder
_ALL_NAMES = 400_000


@dataclass
class Listing:
    path: str  # ends in a slash
    folders: list[str]
    files: set[str]  # images also without their extensions
    is_whole: bool

    def may_hold(self, text: str) -> bool:
        first = next((part for part in text.replace("\\", "/").split("/") if part not in ("", ".")), "")
        return not self.is_whole or first == ".." or normal_text(first) in self.files or first in self.folders


class Surroundings:
    def __init__(self, place: str, exclude: str) -> None:
        self._store, self._exclude = storage.at(place), exclude
        self._listings_left, self._most_names = _LOCAL_LISTINGS, _LOCAL_NAMES
        if storage.is_remote(place):
            self._listings_left, self._most_names = _REMOTE_LISTINGS, _REMOTE_NAMES
        self._names_left = _ALL_NAMES
        self._listed: dict[str, Listing] = {}

    def below(self, base: str, levels: int) -> list[Listing]:
        """A folder and those below it, the nearest first, as far as the budget goes."""
        found, waiting = [], deque([(base, 0)])
        while waiting:
            path, level = waiting.popleft()
            if listing := self._listed.get(path) or self._list(path):
                found.append(listing)
                if level < levels:
                    waiting.extend((f"{path}{name}/", level + 1) for name in listing.folders)
        return found

    def _list(self, path: str) -> Listing | None:
        if path == self._exclude or min(self._listings_left, self._names_left) <= 0:
            return None
        try:
            children = self._store.some_children(path, self._most_names)
        except StorageError:  # a neighbour that may not be read
            children = []
        self._listings_left -= 1
        self._names_left -= len(children)
        folders = [name[:-1] for name in children if name.endswith("/") and not is_clutter(name[:-1])]
        names = {normal_text(name) for name in children if not name.endswith("/")}
        names |= {name.rpartition(".")[0] for name in names if has_image_extension(name)}
        self._listed[path] = Listing(path, folders, names, len(children) < self._most_names)
        return self._listed[path]
