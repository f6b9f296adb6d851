"""From the text in a list to a sample's key and its file."""

import os
import posixpath
import re
import shlex
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.model.sample import has_image_extension, normal_text
from beam_pipeline.storage import exists

SUFFIXES = ("", ".jpg", ".png", ".jpeg", ".JPG", ".JPEG", ".PNG", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif")
_DRIVE = re.compile(r"[A-Za-z]:/")


class Resolved(NamedTuple):
    key: str
    path: str


@dataclass(frozen=True)
class PathRule:
    root: str  # ends in a slash
    is_root_given: bool = False
    prefixes: tuple[tuple[str, str], ...] = ()
    suffixes: tuple[str, ...] = ()  # for ids without an extension, the likeliest first

    def resolve(self, text: str) -> Resolved:
        name = text.replace("\\", "/")
        for old, new in self.prefixes:
            if name.startswith(old) or (_DRIVE.match(old) and name.lower().startswith(old.lower())):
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


def advice_for_missing(rule: PathRule, text: str) -> str:
    """Look around for one listed image, to name the flag that would find it."""
    name = text.replace("\\", "/")
    parts = name.split("/")
    for cut in range(1, len(parts)):
        if exists(rule.root + "/".join(parts[cut:])):
            swap = "/".join(parts[:cut]) + "/="
            return f"It is there without its first folders: try --replace-prefix {shlex.quote(swap)}"
    if not storage.is_remote(rule.root):
        above = os.path.dirname(rule.root.rstrip("/"))
        below = [rule.root + child for child in storage.at(rule.root).children(rule.root) if child.endswith("/")]
        for folder in [*below[:100], above]:
            if any(exists(storage.join(folder, name.lstrip("/") + suffix)) for suffix in SUFFIXES):
                return f"It is under another folder: try --root {shlex.quote(folder.rstrip('/'))}"
    if _DRIVE.match(name):
        return "Swap another machine's folder for yours with --replace-prefix OLD=NEW"
    return "Say where the paths start with --root DIR; for ids use --path-pattern, and for a table --no-image"
