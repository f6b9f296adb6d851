"""From the text in a list to a sample's key and its file."""

import functools
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.model.sample import has_image_extension, normal_text
from beam_pipeline.sources.description import ImagePaths
from beam_pipeline.sources.names import is_clutter
from beam_pipeline.sources.read.rows import place_of
from beam_pipeline.sources.values import RawCell, cell_text, is_blank
from beam_pipeline.storage import exists

SUFFIXES = ("", ".jpg", ".png", ".jpeg", ".JPG", ".JPEG", ".PNG", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif")
ANY_FOLDER = "**/"  # at the start of a --path-pattern
DRIVE = re.compile(r"[A-Za-z]:/")
GAP = re.compile(r"\{([^{}]*)\}")


class Resolved(NamedTuple):
    key: str
    path: str


class PathResolver:
    def __init__(self, paths: ImagePaths, columns: Sequence[str]) -> None:
        self.paths, self.root = paths, paths.root.rstrip("/") + "/"
        self.column = place_of(paths.column, columns)
        self._is_spread = paths.pattern.startswith(ANY_FOLDER)
        self._prefixes = sorted(paths.prefixes.items(), key=lambda swap: -len(swap[0]))
        # Text, and between it the places of the columns that fill the gaps.
        parts = GAP.split(paths.pattern.removeprefix(ANY_FOLDER)) if paths.pattern else []
        self._pattern = [place_of(part or paths.column, columns) if n % 2 else part for n, part in enumerate(parts)]

    def __getstate__(self) -> dict[str, object]:
        """Whoever reads the list looks at the folders afresh."""
        return {name: value for name, value in vars(self).items() if name != "_files_by_name"}

    def text(self, cells: list[RawCell]) -> str:
        if not self._pattern:
            return cell_text(cells[self.column])
        return "".join(part if isinstance(part, str) else cell_text(cells[part]) for part in self._pattern)

    def of_row(self, cells: list[RawCell]) -> Resolved:
        if is_blank(cell := cells[self.column]):
            raise Rejected("the row has no path")
        return self.resolve(cell if type(cell) is str and not self._pattern else self.text(cells))

    def is_found(self, cells: list[RawCell]) -> bool:
        try:
            return exists(self.of_row(cells).path)
        except (Rejected, IndexError):
            return False

    def in_words(self) -> str:
        paths = self.paths
        words = f"path: {paths.column}"
        if paths.pattern:
            words += f" as {paths.pattern}"
        if paths.suffixes:
            words += f" + {' or '.join(filter(None, paths.suffixes))}"
        return f"{words}, in {storage.shortened(paths.root)}"

    def resolve(self, text: str) -> Resolved:
        name = text.replace("\\", "/")
        for old, new in self._prefixes:
            if name.startswith(old) or (DRIVE.match(old) and name.lower().startswith(old.lower())):
                rest = name[len(old) :]
                name = new + rest if new else rest.lstrip("/")
                break
        if ":" in name and storage.is_remote(name):
            if name.startswith(("http:", "https:")):
                raise Rejected("web addresses are not fetched; download the images first")
            path = unquote(name.removeprefix("file://")) if name.startswith("file:") else name
        else:
            if "./" in name or "//" in name:
                name = posixpath.normpath(name)
            if self._is_spread:
                name = self._in_any_folder(name)
            elif self.paths.was_uploaded:
                name = self._only_match(name, [file for file in self._files_by_name.get(name, ()) if "/" not in file])
            path = self._below_root(name) if name.startswith(("/", "../")) else self.root + name
        suffix = self._suffix(path) if self.paths.suffixes and not has_image_extension(path) else ""
        path += suffix
        if not path.isascii() and not storage.is_remote(path):
            path = _as_spelled_on_disk(path)
        if path.startswith(self.root):
            return Resolved(normal_text(path[len(self.root) :]), path)
        if name.startswith("../"):
            return Resolved(normal_text(name + suffix), path)
        return Resolved(normal_text(path), path)

    @functools.cached_property
    def _files_by_name(self) -> dict[str, list[str]]:
        """Each image below the root, under its name with and without the extension."""
        files = defaultdict(list)
        for name in storage.at(self.root).names(self.root):
            if not is_clutter(name):
                base = normal_text(posixpath.basename(name))
                files[base].append(name)
                if self.paths.was_uploaded and (uploaded := _as_uploaded(base)) != base:
                    files[uploaded].append(name)
                if has_image_extension(base):
                    files[base.rpartition(".")[0]].append(name)
        return files

    def _in_any_folder(self, name: str) -> str:
        folder, base = posixpath.split(normal_text(name).lstrip("/"))
        found = [file for file in self._files_by_name.get(base, ()) if posixpath.dirname(file).endswith(folder)]
        return self._only_match(name, found)

    def _only_match(self, name: str, found: list[str]) -> str:
        if len(found) > 1:
            fix = "keep only the uploaded file" if self.paths.was_uploaded else "list its folder and extension too"
            raise Rejected(f"{name!r} matches both {found[0]} and {found[1]}; {fix}")
        return found[0] if found else name

    def _below_root(self, name: str) -> str:
        """Caffe's lists start with a slash and mean the root, so a slash is taken to where the file is."""
        if name.startswith(self.root):
            return name
        joined = self.root + name.lstrip("/")
        if storage.is_remote(joined):
            scheme, _, rest = joined.partition("://")
            return f"{scheme}://{posixpath.normpath(rest)}"
        if name[0] != "/":
            return os.path.normpath(joined)
        likely, other = (joined, name) if self.paths.slash_is_root else (name, joined)
        if not self._is_there(likely) and self._is_there(other):
            return other
        return likely

    def _is_there(self, path: str) -> bool:
        return any(exists(path + suffix) for suffix in self.paths.suffixes or ("",))

    def _suffix(self, path: str) -> str:
        suffixes = self.paths.suffixes
        if storage.is_remote(path) and len(suffixes) == 1:  # asking costs a request
            return suffixes[0]
        choices = suffixes if storage.is_remote(path) else suffixes + SUFFIXES
        return next((suffix for suffix in choices if exists(path + suffix)), suffixes[0])


def _as_uploaded(name: str) -> str:
    """Django, on which Label Studio is built, stores `my cat (1).jpg` as `my_cat_1.jpg`."""
    return re.sub(r"[^\w.-]", "", name.strip().replace(" ", "_"))


def _as_spelled_on_disk(path: str) -> str:
    spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next((spelling for spelling in spellings if exists(spelling)), path)
