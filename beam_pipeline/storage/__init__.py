"""Local disks, GCS and Beam's other file systems behind one interface. Paths are strings throughout."""

import contextvars
import glob
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from beam_pipeline.errors import UsageError
from beam_pipeline.storage import archives, options
from beam_pipeline.storage.base import LAST_CHARACTER, NO_FILE, Stat, Storage, Writer
from beam_pipeline.storage.local import LocalStorage, is_special, matching_files, write_through

__all__ = ["LAST_CHARACTER", "NO_FILE", "Stat", "Storage", "Writer", "is_special"]

_T = TypeVar("_T")
_R = TypeVar("_R")
_URL = re.compile(r"[a-z][a-z0-9]+://")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_LOCAL = LocalStorage()
_MANGLED_URL = re.compile(r"(?:^|(?<=/))(gs|s3|hdfs|azfs):/(?!/)")  # pathlib and os.path fold the two slashes
_remote: dict[tuple[object, ...], Storage] = {}
_connecting = threading.Lock()
working_folder_is_gone = threading.Event()


def is_remote(path: str) -> bool:
    return path[:1] != "/" and _URL.match(path) is not None


def lists_ranges(path: str) -> bool:
    return is_remote(path) and at(path).lists_ranges


def at(path: str) -> Storage:
    """The storage that holds a path, which may be an archive."""
    return archives.archive_of(path) or holder_of(path)


def disk_of_all(paths: list[str]) -> Storage | None:
    """The local disk, if it plainly holds every one of these. That is quicker than asking `at` for each."""
    text = "/".join(paths)
    return None if "://" in text or archives.ENDINGS.search(text) else _LOCAL


def is_in_archive(path: str) -> bool:
    """An archive's own path counts too."""
    return archives.archive_of(path) is not None


def holder_of(path: str) -> Storage:
    """The disk or bucket of a path."""
    if not is_remote(path):
        return _LOCAL
    scheme, _, _ = path.partition(":")
    settings = os.environ.get("STORAGE_EMULATOR_HOST"), str(options.current())
    key = (scheme, os.getpid(), settings)  # a forked child needs its own sockets
    with _connecting:
        if key not in _remote:
            _remote[key] = _connect(scheme)
        return _remote[key]


def _connect(scheme: str) -> Storage:
    """Each of these libraries is slow to import."""
    if scheme == "gs":
        from beam_pipeline.storage.gcs import GcsStorage

        return GcsStorage(options.current())
    if scheme == "s3":
        from beam_pipeline.storage.s3 import S3Storage

        return S3Storage(options.current())
    from beam_pipeline.storage.other import BeamStorage

    return BeamStorage()


def save_output(path: str, data: bytes) -> None:
    """Write a file that the user named. A link, a FIFO or a device, such as /dev/stdout, stays what it is."""
    if not is_remote(path) and (os.path.islink(path) or is_special(path)):
        write_through(path, data)
    else:
        at(path).write(path, data)


def absolute(path: str | os.PathLike[str]) -> str:
    text = os.fspath(path)
    if not text or "\0" in text:
        raise UsageError(f"{text!r} is no path; if a variable was meant to hold one, check that it is set")
    if mangled := _MANGLED_URL.match(text):
        text = text.replace(mangled.group(), mangled.group() + "/", 1)
    if is_remote(text):
        scheme, _, rest = text.partition("://")
        if scheme in ("gs", "s3") and rest[:1] in ("", "/"):
            raise UsageError(f"{text} names no bucket; if a variable was meant to hold one, check that it is set")
        return text.rstrip("/")
    if (mangled := _MANGLED_URL.search(text)) and not os.path.isdir(text[: mangled.end()]):
        raise UsageError(
            f"{text} has an address inside a local path; give the address as text, as in {mangled.group()}/BUCKET/PATH"
        )
    text = os.path.expanduser(text)
    if working_folder_is_gone.is_set() and not os.path.isabs(text) and os.getcwd() == "/":
        raise UsageError(f"the working folder no longer exists, so {text} names nothing; give its whole path")
    return os.path.abspath(text)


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
    if not is_remote(pattern) and not is_in_archive(base):
        yield from sorted(set(matching_files(glob.escape(base) + pattern[len(base) :])))
        return
    wanted = RemoteGlob(pattern)
    for name, _ in at(base).walk_range(base, wanted.start, wanted.stop):
        if wanted.matches(name):
            yield join(base, name)


class RemoteGlob:
    """Which names below a pattern's base match it. They all lie from `start` to before `stop`."""

    def __init__(self, pattern: str) -> None:
        rest = pattern[len(glob_base(pattern)) + 1 :]
        self.start, *_ = re.split(r"[*?[]", rest)
        self.stop = self.start + LAST_CHARACTER if self.start else None
        tokens = re.findall(r"\*\*/|\*\*|\[[^]]+]|.", rest, re.S)
        try:
            self.matches = re.compile("".join(map(_regex_of, tokens)), re.S).fullmatch
        except re.error as error:
            raise UsageError(f"{pattern} is no valid glob: {error.msg}") from None


def _regex_of(token: str) -> str:
    if token in _WILDCARDS:
        return _WILDCARDS[token]
    if len(token) > 1:  # a set of characters
        return token.replace("[!", "[^")
    return re.escape(token)


def in_parallel(place: str, action: Callable[[_T], _R], items: Iterable[_T]) -> list[_R]:
    """Map a storage call over items, overlapping the calls where each waits on a network."""
    if not is_remote(place):
        return [action(item) for item in items]
    with ThreadPoolExecutor(16) as threads:
        context = contextvars.copy_context()
        return list(threads.map(lambda item: context.copy().run(action, item), items))


def shortened(path: str) -> str:
    """As a message shows it: from the working folder, if it lies there."""
    here = os.getcwd()
    return "." if path == here else path.removeprefix(here.rstrip("/") + "/")
