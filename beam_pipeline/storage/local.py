"""Local and network-mounted disks."""

import errno
import fcntl
import glob
import itertools
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from typing import BinaryIO

from beam_pipeline.errors import StorageError
from beam_pipeline.storage.base import NO_FILE, Stat, Storage, Writer, no_such_file

PARTIAL_PREFIX = ".partial-"
_NO_SUCH_FILE = {errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG}
_NO_LINKS = {errno.EPERM, errno.EXDEV, errno.EMLINK, errno.ENOTSUP, errno.ENOSYS, errno.EACCES}


def _translated(error: OSError, action: str, path: str) -> Exception:
    if action == "read" and error.errno in _NO_SUCH_FILE:
        return no_such_file(path)
    message = f"cannot {action} {path}: {error.strerror or error}"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        message += "; free some space and run the command again"
    return StorageError(message)


@contextmanager
def _faults(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _translated(error, action, path) from error


def _stamp(found: os.stat_result) -> int:
    return hash((found.st_mtime_ns, found.st_ctime_ns))  # a program can set the first, but not the second


def _child_name(entry: os.DirEntry[str]) -> str:
    with suppress(OSError):  # a loop of links
        if entry.is_dir():
            return entry.name + "/"
    return entry.name


class LocalStorage(Storage):
    # stat and read run once per image, so they do without the context manager.

    def stat(self, path: str) -> Stat | None:
        try:
            found = os.stat(path)
        except ValueError:  # a NUL in the name
            return None
        except OSError as error:
            if error.errno in _NO_SUCH_FILE:
                return None
            raise _translated(error, "read", path) from error
        if stat.S_ISREG(found.st_mode):
            return Stat(found.st_size, _stamp(found), found.st_mtime, found.st_ctime, found.st_ino)
        return None

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        try:
            if length is None and not start:
                with FileIO(path) as whole:
                    return whole.readall()
            with open(path, "rb") as file:
                if start:
                    file.seek(start)
                return file.read(-1 if length is None else length)
        except OSError as error:
            raise _translated(error, "read", path) from error

    def read_listed_file(self, path: str, size: int, stamp: int) -> tuple[bytes, bool]:
        try:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                data, found = os.read(descriptor, size), os.fstat(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise _translated(error, "read", path) from error
        is_as_listed = found.st_size == size and _stamp(found) == stamp
        if not is_as_listed or len(data) != size:
            data = self.read(path)
        return data, is_as_listed

    def open(self, path: str) -> BinaryIO:
        with _faults("read", path):
            return open(path, "rb")

    @contextmanager
    def create(self, path: str) -> Iterator[Writer]:
        folder = os.path.dirname(path)
        with _faults("write", path):
            os.makedirs(folder, exist_ok=True)
            with _replacing(path, os.path.join(folder, PARTIAL_PREFIX + uuid.uuid4().hex)) as file:
                yield file

    def write_lightly(self, path: str, data: bytes) -> None:
        try:
            if not os.path.isdir(folder := os.path.dirname(path)):
                os.makedirs(folder, exist_ok=True)
            with open(path, "wb", buffering=4096) as file:
                file.write(data)
        except OSError as error:
            raise _translated(error, "write", path) from error

    def create_new(self, path: str, data: bytes) -> bool:
        with _faults("write", path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            try:
                with open(path, "xb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
            except FileExistsError:
                return False
        return True

    def swap(self, path: str, expected: bytes | None, data: bytes) -> bool:
        folder = os.path.dirname(path)
        with _faults("write", path), _locked(folder):
            if self.read_if_present(path) != expected:
                return False
            with _replacing(path, os.path.join(folder, ".shardwright.new")) as file:
                file.write(data)
            self.sync(folder)
        return True

    def walk(self, folder: str) -> Iterator[tuple[str, Stat]]:
        # A broken link is still listed, so that it is reported and not lost.
        return ((name, self.stat(os.path.join(folder, name)) or NO_FILE) for name in self.names(folder))

    def names(self, folder: str) -> Iterator[str]:
        return self._names(folder, "", frozenset())

    def _names(self, folder: str, prefix: str, above: frozenset[str]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in above:  # a link back to a parent
            return
        for name in self.children(folder):
            if not name.endswith("/"):
                yield prefix + name
                continue
            try:
                yield from self._names(os.path.join(folder, name), prefix + name, above | {real})
            except StorageError as error:
                if not isinstance(error.__cause__, PermissionError):
                    raise
                yield prefix + name

    def some_children(self, folder: str, most: int) -> list[str]:
        try:
            with _faults("read", folder), os.scandir(folder) as entries:
                return sorted(map(_child_name, itertools.islice(entries, most)))
        except FileNotFoundError:
            return []

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def copy(self, source: str, target: str) -> None:
        with _faults("write", target):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            try:
                os.link(source, target)
                return
            except OSError as error:
                if error.errno not in {*_NO_LINKS, errno.EEXIST, errno.ENOENT}:
                    raise
                if error.errno == errno.EEXIST and os.path.samefile(source, target):
                    return
        with self.open(source) as original, self.create(target) as duplicate:
            shutil.copyfileobj(original, duplicate, 1 << 20)

    def delete(self, path: str) -> None:
        with _faults("delete", path), suppress(FileNotFoundError):
            os.unlink(path)

    def remove_if_empty(self, folder: str) -> None:
        with suppress(OSError):
            os.rmdir(folder)

    def sync(self, folder: str) -> None:
        with _faults("write", folder):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some mounts cannot sync a folder
                    raise
            finally:
                os.close(descriptor)

    def link(self, path: str, target: str, replaces: str) -> None:
        folder = os.path.dirname(path)
        with _faults("write", path), _locked(folder):
            present = os.readlink(path) if os.path.islink(path) else ""
            if present == target or (os.path.lexists(path) and not re.fullmatch(replaces, present)):
                return
            temporary = os.path.join(folder, ".shardwright.link")
            self.delete(temporary)
            try:
                os.symlink(target, temporary)
            except OSError as error:
                if error.errno in _NO_LINKS:
                    return
                raise
            os.replace(temporary, path)


@contextmanager
def _replacing(path: str, temporary: str) -> Iterator[BinaryIO]:
    try:
        with open(temporary, "wb", buffering=1 << 16) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    """The kernel drops this lock when its holder dies, so it is never stale."""
    os.makedirs(folder, exist_ok=True)
    with open(os.path.join(folder, ".shardwright.lock"), "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def is_special(path: str) -> bool:
    """Whether something is there that is neither a file nor a folder: a FIFO, a socket or a device."""
    return not os.path.isfile(path) and os.path.exists(path) and not os.path.isdir(path)


def write_through(path: str, data: bytes) -> None:
    with _faults("write", path), open(path, "wb") as file:
        file.write(data)


def matching_files(pattern: str) -> Iterator[str]:
    """As Python's glob, except that `**` does not follow a loop of links until the path grows too long."""
    parts = pattern.split("/")
    if "**" not in parts:
        yield from (path for path in glob.iglob(pattern) if not os.path.isdir(path))
        return
    place = parts.index("**")
    rest = "/".join(parts[place + 1 :]) or "*"
    for top in glob.iglob("/".join(parts[:place]) + "/"):
        for folder in _folders(top, frozenset()):
            yield from matching_files(glob.escape(folder) + rest)


def _folders(folder: str, above: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real not in above:
        yield folder
        for name in LocalStorage().children(folder):
            if name.endswith("/") and not name.startswith(".") and name != "lost+found/":
                yield from _folders(folder + name, above | {real})
