"""An archive as a folder that can only be read: `data.zip/train/1.jpg` is a path like any other."""

import bisect
import functools
import gzip
import io
import re
import tempfile
import threading
import zlib
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple, NoReturn

import msgspec

from beam_pipeline import storage
from beam_pipeline.errors import Rejected, UsageError
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.storage import members
from beam_pipeline.storage.base import LAST_CHARACTER, Stat, Storage, no_such_file
from beam_pipeline.storage.changes import Seen
from beam_pipeline.storage.members import IN_TAR, ArchiveContents, Member
from beam_pipeline.storage.ranged_file import open_ranged

SPOOL = "spool-"  # starts the names of files that hold bytes on their way to a shard
ENDINGS = re.compile(r"\.(?:zip|tar|tgz|tbz2|txz|tar\.(?:gz|bz2|xz))(?=/|\Z)", re.I)
HELD_BYTES = 256 << 20  # of indexes in one process
_MEMBER_BYTES = 300  # about what one takes in an index
_MAX_LOADS = 5  # of one index in a build: more than its passes in order take
_unpacking, _holding = threading.Lock(), threading.Lock()


@functools.cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="shardwright-")


@dataclass(frozen=True)
class ArchiveSetup:
    """Where one build keeps what it learns of tar files. Without a folder, a temporary one serves."""

    spool_folder: str = ""  # for the plain form of compressed ones
    index_folder: str = ""  # this outlives the build
    encoding: str | None = None  # of names in old zip files
    build: str = ""  # within one build, an archive in a bucket is looked at once
    used: set[str] = field(default_factory=set, compare=False)  # the archives that were opened

    def index_path(self, archive: str) -> str:
        return storage.join(self.index_folder or _temporary_folder().name, f"archive-{fingerprint(archive)}.gz")


setup: ContextVar[ArchiveSetup] = ContextVar("archive setup", default=ArchiveSetup())  # noqa: B039 (it is frozen)


class ArchiveFile(NamedTuple):
    path: str
    size: int
    stamp: int
    spool: str = ""  # where the plain form of a compressed tar goes

    def read(self, start: int, length: int) -> bytes:
        if not self.spool:
            return storage.holder_of(self.path).read_as_listed(self.path, self.stamp, start, length)
        with suppress(FileNotFoundError):
            return storage.at(self.spool).read(self.spool, start, length)
        self.unpack()
        return storage.at(self.spool).read(self.spool, start, length)

    def unpack(self) -> None:
        with _unpacking:
            if not storage.exists(self.spool):
                self.scan()

    def scan(self) -> ArchiveContents:
        with storage.holder_of(self.path).open(self.path) as file:
            if not members.unpacker_of(file):
                return members.tar_contents(file, self.path)
            with storage.at(self.spool).create(self.spool) as copy:
                contents = members.tar_contents(file, self.path, copy)
                self.check_unchanged()
                return contents

    def check_unchanged(self) -> None:
        Seen(self.path, self.size, self.stamp).check()


class MemberOf(NamedTuple):
    """All that reading one member takes, so that decoders need no index."""

    archive: ArchiveFile
    member: Member


class _Index(msgspec.Struct):
    size: int
    stamp: int
    contents: ArchiveContents


def _tar_contents(file: ArchiveFile, index_path: str) -> ArchiveContents:
    """Scanning a tar takes as long as reading it, so the result is kept."""
    store = storage.at(index_path)
    with suppress(FileNotFoundError, EOFError, zlib.error, gzip.BadGzipFile, msgspec.DecodeError):
        index = msgspec.msgpack.decode(gzip.decompress(store.read(index_path)), type=_Index)
        if (index.size, index.stamp) == (file.size, file.stamp):
            return index.contents
    contents = file.scan()
    with suppress(UnicodeEncodeError):  # a name that is not UTF-8
        store.write(index_path, gzip.compress(msgspec.msgpack.encode(_Index(file.size, file.stamp, contents)), 1))
    return contents


class _Loaded(NamedTuple):
    contents: ArchiveContents
    names: list[str]  # sorted
    bytes: int


class _HeldIndexes:
    """The oldest index makes room for a new one. One that a build keeps coming back to stays, whatever the room."""

    def __init__(self) -> None:
        self.indexes: dict[Archive, _Loaded] = {}
        self._bytes = 0

    def add(self, archive: "Archive", loaded: _Loaded) -> None:
        with _holding:
            self._bytes += loaded.bytes
            if self._bytes > HELD_BYTES:
                self._make_room(archive.setup)
            self.indexes[archive] = loaded

    def _make_room(self, build: ArchiveSetup) -> None:
        for old in list(self.indexes):
            if self._bytes > HELD_BYTES and (old.loads < _MAX_LOADS or old.setup != build):
                self._bytes -= self.indexes.pop(old).bytes


_held = _HeldIndexes()


class Archive(Storage):
    """The archive's own path is both a file and a folder."""

    def __init__(self, path: str, stat: Stat, given: ArchiveSetup) -> None:
        self._outer, self._stat, self.setup = storage.holder_of(path), stat, given
        self.seen = Seen(path, stat.size, stat.stamp)
        self.loads = 0
        self._file = ArchiveFile(*self.seen)
        self._lock = threading.Lock()
        given.used.add(path)

    def _loaded(self) -> _Loaded:
        with self._lock:
            if (loaded := _held.indexes.get(self)) is None:
                contents = self._load()
                self.loads += 1
                size = len(contents.members) * _MEMBER_BYTES + sum(map(len, contents.kept.values()))
                _held.add(self, loaded := _Loaded(contents, sorted(contents.members), size))
            return loaded

    @property
    def contents(self) -> ArchiveContents:
        return self._loaded().contents

    def _load(self) -> ArchiveContents:
        file, given = self._file, self.setup
        if file.path.lower().endswith(".zip"):
            with self._outer.open(file.path) as opened:
                return members.zip_contents(opened, file.path, given.encoding)
        name = SPOOL + fingerprint(*self.seen)
        file = file._replace(spool=storage.join(given.spool_folder or _temporary_folder().name, name))
        contents = _tar_contents(file, given.index_path(file.path))
        self._file = file if contents.is_compressed else file._replace(spool="")
        return contents

    def _inner(self, path: str) -> str:
        return path[len(self.seen.path) :].strip("/")

    def find(self, path: str) -> MemberOf | None:
        member = self.contents.members.get(self._inner(path))
        return member and MemberOf(self._file, member)

    def _stat_of(self, member: Member) -> Stat:
        return Stat(member.size, self._stat.stamp if member.method == IN_TAR else member.crc, self._stat.modified)

    def stat(self, path: str) -> Stat | None:
        if path == self._file.path:
            return self._stat
        found = self.find(path)
        return found and self._stat_of(found.member)

    def _member(self, path: str) -> Member:
        if (found := self.find(path)) is None:
            raise no_such_file(path)
        if found.member.problem:
            raise Rejected(f"{path}: {found.member.problem}")
        return found.member

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        if path == self._file.path:
            return self._outer.read(path, start, length)
        member, kept = self._member(path), self.contents.kept.get(self._inner(path), b"")
        stop = member.size if length is None else min(member.size, start + length)
        if stop <= len(kept):
            return kept[start:stop]
        if member.method == IN_TAR:
            return self._file.read(member.offset + start, max(0, stop - start))
        if length is None:
            return members.member_bytes(self._file.read, member)[start:]
        with members.member_faults(), self.open(path) as file:
            file.seek(start)
            return file.read(length)

    def read_listed_file(self, path: str, size: int, stamp: int) -> tuple[bytes, bool]:
        data, now = self.read(path), self.stat(path)
        return data, now is not None and (now.size, now.stamp) == (size, stamp)

    def open(self, path: str) -> BinaryIO:
        if path == self._file.path:
            return self._outer.open(path)
        member, kept = self._member(path), self.contents.kept.get(self._inner(path), b"")
        if len(kept) == member.size:
            return io.BytesIO(kept)
        if member.method == IN_TAR:
            return open_ranged(lambda start, length: self._file.read(member.offset + start, length), member.size)
        if member.size < 1 << 20:
            return io.BytesIO(members.member_bytes(self._file.read, member))
        return members.open_zip_member(self._file.read, member)

    def walk(self, folder: str) -> Iterator[tuple[str, Stat]]:
        contents, names, _ = self._loaded()
        prefix = (self._inner(folder) + "/").lstrip("/")
        start, stop = bisect.bisect_left(names, prefix), bisect.bisect_left(names, prefix + LAST_CHARACTER)
        below = (names[place] for place in range(start, stop))
        return ((name[len(prefix) :], self._stat_of(contents.members[name])) for name in below)

    def is_folder(self, path: str) -> bool:
        return path == self._file.path or super().is_folder(path)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise UsageError(f"cannot write in {self._file.path}: an archive is only read; name a folder outside it")

    create = swap = copy = delete = _refuse


@functools.lru_cache(maxsize=1 << 16)
def _opened(path: str, stat: Stat, given: ArchiveSetup) -> Archive:
    return Archive(path, stat, given)


@functools.lru_cache(maxsize=1 << 16)
def _stat_in_build(path: str, build: str) -> Stat | None:
    return storage.holder_of(path).stat(path)


def archive_of(path: str) -> Archive | None:
    """The archive that a path is, or lies in. A real folder may have such a name too."""
    for ending in ENDINGS.finditer(path):
        outer, given = path[: ending.end()], setup.get()
        stat = _stat_in_build(outer, given.build) if given.build else storage.holder_of(outer).stat(outer)
        if stat:
            return _opened(outer, stat, given)
    return None
