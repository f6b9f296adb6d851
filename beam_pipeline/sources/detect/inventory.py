"""The files of a folder, an archive or a glob."""

import glob
import itertools
import posixpath
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from beam_pipeline import storage
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.detect.question import Argument
from beam_pipeline.sources.names import is_clutter
from beam_pipeline.sources.read.files import check_readable, has_harmless_name, ignore_rule, is_image_file
from beam_pipeline.storage.base import LAST_CHARACTER, PAGE

_REMOTE_NAMES = 10_000  # that are listed in order
_FURTHER_PAGES = 20
_MAX_GLOBS = 12


class Inventory(NamedTuple):
    """Names are relative to the folder. Clutter, documents and what is ignored are left out."""

    images: list[str]
    others: list[str]
    is_whole: bool = True  # of a large bucket of images it is a sample, and the reader checks the rest

    def below(self, folder: str) -> "Inventory":
        images, others = ([name.removeprefix(folder + "/") for name in names] for names in (self.images, self.others))
        return Inventory(images, others, self.is_whole)


def take_inventory(argument: Argument, pattern: str = "") -> Inventory:
    """`pattern` is a glob below the argument's path."""
    folder, output = argument.path, argument.context.output

    def take() -> Inventory:
        names, is_whole = _names(folder, pattern)
        images, others = [], []
        for name in names:
            path = storage.join(folder, name)
            if is_clutter(name) or (output and path.startswith(output + "/")):
                continue
            if has_image_extension(name) or (not name.endswith("/") and is_image_file(path)):
                images.append(name)
            elif not has_harmless_name(name) and not storage.is_special(path):
                others.append(name)
        return Inventory(images, others, is_whole)

    images, others, is_whole = argument.context.once(("inventory", folder, pattern), take)
    if argument.options.ignored:
        is_ignored = ignore_rule(argument.options.ignored, folder)
        images, others = (list(itertools.filterfalse(is_ignored, names)) for names in (images, others))
    return Inventory(images, [check_readable(folder, name) for name in others], is_whole)


def _names(folder: str, pattern: str) -> tuple[Iterable[str], bool]:
    store = storage.at(folder)
    if not storage.lists_ranges(folder):
        if pattern:
            return (path[len(folder.rstrip("/")) + 1 :] for path in storage.expand(storage.join(folder, pattern))), True
        return store.names(folder), True
    remote = storage.RemoteGlob(storage.join(folder, pattern or "**"))

    def listed(start: str, most: int) -> list[str]:
        return [name for name, _ in itertools.islice(store.walk_range(folder, start, remote.stop), most)]

    names = listed(remote.start, _REMOTE_NAMES)
    is_whole = len(names) < _REMOTE_NAMES
    for _ in range(0 if is_whole else _FURTHER_PAGES):
        names += (page := listed(_next_place(names[-1]), PAGE))
        if len(page) < PAGE:
            break
    is_plain = len({name.partition("/")[0] for name in names}) > 1 and all(map(_is_plain, names))
    if not is_whole and not is_plain:  # annotations and splits may lie anywhere
        names, is_whole = listed(remote.start, sys.maxsize), True
    return filter(remote.matches, names), is_whole


def _is_plain(name: str) -> bool:
    return bool(has_image_extension(name)) or has_harmless_name(name) or is_clutter(name)


def _next_place(name: str) -> str:
    """Where a listing goes on, past the names that are much like this one."""
    top, is_folder, _ = name.partition("/")
    if name[0].isdecimal():
        return ":"  # it follows 9
    return (top + "/" if is_folder and not re.search(r"[0-9]{3}", top) else name[0]) + LAST_CHARACTER


def globs_from(globs: tuple[str, ...], prefix: str) -> tuple[str, ...]:
    """As they apply in a subfolder."""
    return tuple(one.removeprefix(prefix) for one in globs)


def globs_for(names: Collection[str], inventory: Inventory) -> list[str]:
    """A few that match these files and no other. None, if it would take many."""
    wanted = set(names)
    kept = [name for name in (*inventory.images, *inventory.others) if name not in wanted]
    kept_folders = "\n".join({f"/{posixpath.dirname(name)}/" for name in kept})
    kept_kinds = {(posixpath.dirname(name), _ending(name)) for name in kept}
    kept_endings = {ending for _, ending in kept_kinds}

    def possible(name: str) -> Iterator[str]:
        folder, ending = posixpath.dirname(name), _ending(name)
        parts = folder.split("/") if folder else []
        tops = ("/".join(parts[:depth]) for depth in range(1, len(parts) + 1))
        if len(wanted) > 2:
            yield from (glob.escape(top) for top in tops if f"/{top}/" not in kept_folders)
            if ending and ending not in kept_endings:
                yield "*" + glob.escape(ending)
            if ending and folder and not any(one.startswith(folder) and its == ending for one, its in kept_kinds):
                yield f"{glob.escape(folder)}/*{glob.escape(ending)}"
        yield glob.escape(name)

    by_kind: dict[tuple[str, str], str] = {}
    globs: dict[str, None] = {}
    for name in sorted(wanted):
        kind = posixpath.dirname(name), _ending(name)
        if (found := by_kind.get(kind) or next(possible(name))) != glob.escape(name):
            by_kind[kind] = found
        globs[found] = None
        if len(globs) > _MAX_GLOBS:
            return []
    return list(globs)


def _ending(name: str) -> str:
    return posixpath.splitext(name)[1]
