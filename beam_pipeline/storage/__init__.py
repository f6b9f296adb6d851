"""Local disks, GCS and Beam's other file systems behind one interface. Paths are strings throughout."""

import glob
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from beam_pipeline.errors import UsageError
from beam_pipeline.storage.base import Stat, Storage, Writer
from beam_pipeline.storage.local import LocalStorage

__all__ = ["Stat", "Storage", "Writer"]

_T = TypeVar("_T")
_R = TypeVar("_R")
_URL = re.compile(r"[a-z][a-z0-9]+://")
_LOCAL = LocalStorage()
_remote: dict[tuple[bool, int, str | None], Storage] = {}
_connecting = threading.Lock()


def is_remote(path: str) -> bool:
    return path[:1] != "/" and _URL.match(path) is not None


def at(path: str) -> Storage:
    """The storage that holds a path."""
    if not is_remote(path):
        return _LOCAL
    is_gcs = path.startswith("gs://")
    key = (is_gcs, os.getpid(), os.environ.get("STORAGE_EMULATOR_HOST"))  # a forked child needs its own sockets
    with _connecting:
        if key not in _remote:
            if is_gcs:
                from beam_pipeline.storage.gcs import GcsStorage

                _remote[key] = GcsStorage()
            else:
                from beam_pipeline.storage.other import BeamStorage

                _remote[key] = BeamStorage()
        return _remote[key]


def child_environment() -> dict[str, str]:
    """What another process needs to reach the storage that this one has used."""
    return {name: value for store in list(_remote.values()) for name, value in store.child_environment().items()}


def absolute(path: str | os.PathLike[str]) -> str:
    text = os.fspath(path)
    if not text or "\0" in text:
        raise UsageError(f"{text!r} is no path; if a variable was meant to hold one, check that it is set")
    if is_remote(text):
        return text.rstrip("/")
    return os.path.abspath(os.path.expanduser(text))


def join(folder: str, *names: str) -> str:
    return "/".join((folder.rstrip("/"), *names))


def parent(path: str) -> str:
    """Empty for a file at the top of a disk."""
    folder, _, _ = path.rpartition("/")
    return folder


def base_name(path: str) -> str:
    _, _, name = path.rpartition("/")
    return name


def exists(path: str) -> bool:
    """Whether a regular file is there."""
    return at(path).stat(path) is not None


def has_wildcard(path: str) -> bool:
    return any(mark in path for mark in "*?[")


def glob_base(pattern: str) -> str:
    """The folder before a pattern's first wildcard. Brackets in the name of a folder that exists are none."""
    folder = parent(pattern)
    while has_wildcard(folder) and (is_remote(folder) or not os.path.isdir(folder)):
        folder = parent(folder)
    return folder or "/"


def expand(pattern: str) -> Iterator[str]:
    """Yield the files that match a glob, in sorted order. `**` crosses folders."""
    base = glob_base(pattern)
    if not is_remote(pattern):
        paths = glob.iglob(glob.escape(base) + pattern[len(base) :], recursive=True)
        yield from sorted(path for path in paths if not os.path.isdir(path))
        return
    tokens = re.findall(r"\*\*/|\*\*|\[[^]]+]|.", pattern[len(base) + 1 :], re.S)
    meanings = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = (meanings.get(t) or (t.replace("[!", "[^") if len(t) > 2 else re.escape(t)) for t in tokens)
    matches = re.compile("".join(parts), re.S).fullmatch
    yield from (join(base, name) for name, _ in at(base).walk(base) if matches(name))


def in_parallel(place: str, action: Callable[[_T], _R], items: Iterable[_T]) -> list[_R]:
    """Map a storage call over items, overlapping the calls where each waits on a network."""
    if not is_remote(place):
        return [action(item) for item in items]
    with ThreadPoolExecutor(16) as threads:
        return list(threads.map(action, items))
