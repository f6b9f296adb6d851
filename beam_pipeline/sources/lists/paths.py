"""From the text in a list to a sample's key and its file."""

import functools
import os
import posixpath
import re
import shlex
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.model.sample import has_image_extension, normal_text
from beam_pipeline.sources.lists.grid import Grid
from beam_pipeline.sources.names import is_clutter
from beam_pipeline.sources.values import RawCell, cell_text, is_blank, is_number
from beam_pipeline.storage import exists

SUFFIXES = ("", ".jpg", ".png", ".jpeg", ".JPG", ".JPEG", ".PNG", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif")
ANY_FOLDER = "**/"  # at the start of a --path-pattern
DRIVE = re.compile(r"[A-Za-z]:/")


class Resolved(NamedTuple):
    key: str
    path: str


@dataclass(frozen=True)
class PathRule:
    root: str  # ends in a slash
    is_root_given: bool = False
    prefixes: tuple[tuple[str, str], ...] = ()
    suffixes: tuple[str, ...] = ()  # for ids without an extension, the likeliest first
    is_spread: bool = False  # a file may lie in any folder below the root

    def __getstate__(self) -> dict[str, object]:
        """Whoever reads the list looks at the folders afresh."""
        return {name: value for name, value in vars(self).items() if name != "_files_by_name"}

    @functools.cached_property
    def _files_by_name(self) -> dict[str, list[str]]:
        """Each file below the root, under its name with and without the extension."""
        files = defaultdict(list)
        for name, _ in storage.at(self.root).walk(self.root):
            if not is_clutter(name):
                base = normal_text(posixpath.basename(name))
                files[base].append(name)
                if has_image_extension(base):
                    files[base.rpartition(".")[0]].append(name)
        return files

    def _in_any_folder(self, name: str) -> str:
        folder, base = posixpath.split(normal_text(name).lstrip("/"))
        found = [file for file in self._files_by_name.get(base, ()) if posixpath.dirname(file).endswith(folder)]
        if len(found) > 1:
            raise Rejected(f"{name!r} matches both {found[0]} and {found[1]}; list its folder and extension too")
        return found[0] if found else name

    def resolve(self, text: str) -> Resolved:
        name = text.replace("\\", "/")
        for old, new in self.prefixes:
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
            if self.is_spread:
                name = self._in_any_folder(name)
            path = self._below_root(name) if name.startswith(("/", "../")) else self.root + name
        suffix = self._suffix(path) if self.suffixes and not has_image_extension(path) else ""
        path += suffix
        if not path.isascii() and not storage.is_remote(path):
            path = _as_spelled_on_disk(path)
        if path.startswith(self.root):
            return Resolved(normal_text(path[len(self.root) :]), path)
        if name.startswith("../"):
            return Resolved(normal_text(name + suffix), path)
        return Resolved(normal_text(path), path)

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
        likely, other = (joined, name) if self.is_root_given else (name, joined)
        if not self._is_there(likely) and self._is_there(other):
            return other
        return likely

    def _is_there(self, path: str) -> bool:
        return any(exists(path + suffix) for suffix in self.suffixes or ("",))

    def _suffix(self, path: str) -> str:
        if storage.is_remote(path):  # asking costs a request, so ask only if the list is known to mix extensions
            choices = self.suffixes if len(self.suffixes) > 1 else ()
        else:
            choices = self.suffixes + SUFFIXES
        return next((suffix for suffix in choices if exists(path + suffix)), self.suffixes[0])


def _as_spelled_on_disk(path: str) -> str:
    spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next((spelling for spelling in spellings if exists(spelling)), path)


@dataclass(frozen=True)
class PathColumn:
    column: int
    rule: PathRule
    pattern: tuple[str | int, ...] = ()  # text, and columns whose cells go between it
    was_searched: bool = False  # nobody gave this root or pattern, and it is not the default

    def text(self, cells: list[RawCell]) -> str:
        if not self.pattern:
            return cell_text(cells[self.column])
        return "".join(part if isinstance(part, str) else cell_text(cells[part]) for part in self.pattern)

    def is_found(self, cells: list[RawCell]) -> bool:
        try:
            return exists(self.rule.resolve(self.text(cells)).path)
        except (Rejected, IndexError):
            return False

    def holds_numbers(self, grid: Grid) -> bool:
        """Bare numbers match the files of any dataset that numbers its images."""
        return not self.pattern and all(is_blank(cell) or is_number(cell) for cell in grid.column(self.column))

    def describe(self, grid: Grid) -> str:
        text = f"path: {grid.title(self.column)}"
        if self.rule.suffixes:
            text += f" + {' or '.join(filter(None, self.rule.suffixes))}"
        if self.was_searched:
            text += f", found as with {self.as_flags(grid)}"
        return text

    def as_flags(self, grid: Grid) -> str:
        flags = ["--root", storage.shortened(self.rule.root.rstrip("/") or "/")]
        if self.pattern or self.rule.is_spread:
            titles = {self.column: ""}
            parts = (
                part if isinstance(part, str) else f"{{{titles.get(part, grid.title(part))}}}"
                for part in self.pattern or (self.column,)
            )
            flags += ["--path-pattern", ANY_FOLDER * self.rule.is_spread + "".join(parts)]
        for old, new in self.rule.prefixes:
            flags += ["--replace-prefix", f"{old}={new}"]
        return shlex.join(flags)
