"""Find and open a dataset's versions."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from beam_pipeline import storage
from beam_pipeline.dataset.documents import ForeignFile, check_ours, from_json
from beam_pipeline.dataset.head import is_dataset, is_version_manifest, parse_head, raise_no_head
from beam_pipeline.dataset.index import read_offsets
from beam_pipeline.dataset.manifest import Manifest, Shard
from beam_pipeline.dataset.migration import migrated_manifest
from beam_pipeline.dataset.names import LATEST, MANIFEST, REJECTS, VERSION_NAME, version_name
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.layout import Layout
from beam_pipeline.tfrecord.files import payloads

_RESTORE = "restore it, or go back to another version with `shardwright rollback`"


@dataclass(frozen=True)
class Version:
    """One committed version."""

    path: str
    manifest: Manifest

    @property
    def name(self) -> str:
        return version_name(self.manifest.version)

    @property
    def shards(self) -> list[Shard]:
        return self.manifest.shards

    def file(self, name: str) -> str:
        return storage.join(self.path, name)

    def check_whole(self) -> None:
        """Raise unless every file is there, and each shard at its size. `verify` goes further, and reads them."""
        sizes = {name: stat.size for name, stat in storage.at(self.path).walk(self.path) if stat != storage.NO_FILE}
        for name in (*(file for shard in self.shards for file in shard.files), REJECTS):
            if name not in sizes:
                raise DataError(f"{self.file(name)} is missing")
        for shard in self.shards:
            if sizes[shard.name] != shard.bytes:
                raise DataError(f"{self.file(shard.name)} has {sizes[shard.name]:,} bytes, not {shard.bytes:,}")

    def payloads(self, shard: Shard) -> Iterator[bytes]:
        """A shard's records. One that is cut exactly between two looks sound, so they are counted."""
        path, count = self.file(shard.name), 0
        for payload in payloads(path):
            count += 1
            yield payload
        if count != shard.records:
            raise DataError(f"{path} holds {count:,} records, not {shard.records:,}; run the build again")

    def offsets(self, shard: Shard) -> list[tuple[int, int]]:
        """Each record's offset and length, before any compression."""
        places = read_offsets(self.file(shard.offsets_file))
        limit = math.inf if shard.is_gzip else shard.bytes
        if len(places) != shard.records or not all(0 <= start < start + length <= limit for start, length in places):
            raise DataError(f"the index of {self.file(shard.name)} is damaged; running the build again replaces it")
        return places

    def shards_of(self, split: str | Sequence[str] | None) -> list[Shard]:
        """Of one split, of several in the order given, or of all."""
        if split is None:
            return self.shards
        return [shard for name in self.split_names(split) for shard in self.shards if shard.split == name]

    def split_names(self, split: str | Sequence[str]) -> list[str]:
        names = [split] if isinstance(split, str) else list(dict.fromkeys(split))
        for name in names or [""]:
            if name not in self.manifest.splits:
                raise UsageError(f"{self.path} has no split {name!r}; it has {', '.join(self.manifest.splits)}")
        return names

    def layout_of(self, split: str | Sequence[str]) -> Layout:
        first, *others = map(self.manifest.layout, self.split_names(split))
        if any(other.roles != first.roles for other in others):
            raise UsageError("these splits name their features differently, so they must be read one by one")
        return first


def read_version(path: str) -> Version:
    """Raises FileNotFoundError if the folder has no manifest."""
    file = storage.join(path, MANIFEST)
    data = storage.at(path).read(file)
    try:
        return Version(path, migrated_manifest(check_ours(file, data)))
    except ForeignFile:
        raise DataError(f"{file} is damaged; {_RESTORE}") from None
    except ValueError as error:
        raise DataError(f"{file} is damaged ({error}); {_RESTORE}") from None


def is_present(out: str, name: str) -> bool:
    """The head goes on naming a version whose folder someone has deleted."""
    return storage.exists(storage.join(out, name, MANIFEST))


def _resolved(path: str) -> str:
    if storage.is_remote(path):
        return path
    return os.path.realpath(path)


def check_outside_versions(out: str) -> None:
    path = _resolved(out)
    for found in re.finditer(f"/{VERSION_NAME}(?=/)", path):
        if is_dataset(path[: found.end()]):
            raise UsageError(f"{out} lies inside a version, which never changes; choose another folder")


def _is_our_latest(path: str) -> bool:
    if os.path.islink(path) and not re.fullmatch(VERSION_NAME, os.readlink(path)):
        return False  # a link of the user's own
    data = storage.at(path).read_if_present(storage.join(path, MANIFEST))
    return is_dataset(storage.parent(path)) and (data is None or _is_version_folder(path, data))


def _is_version_folder(path: str, manifest: bytes) -> bool:
    try:
        return is_version_manifest(from_json(manifest, dict))
    except ValueError:
        return re.fullmatch(VERSION_NAME, storage.base_name(_resolved(path))) is not None


def open_version(place: str | os.PathLike[str], version: int | str | None = None) -> Version:
    """Open a version of OUT, by default the current one. `place` may also be a version's own folder."""
    out = storage.absolute(place)
    if storage.base_name(out) == LATEST and version is None and _is_our_latest(out):
        out = storage.parent(out)  # the head is right even where a copy or a kill has left the link behind
    file = storage.join(out, MANIFEST)
    data = storage.at(out).read_if_present(file)
    if data is None:
        raise_no_head(out)
    if version is None and _is_version_folder(out, data):
        return read_version(_resolved(out))  # resolving a link now keeps a reader on this version through a rebuild
    head = parse_head(file, data)
    name = str(head.current) if version is None else head.resolve(out, version)
    if name not in head.versions:
        raise DataError(f"{out} has no version {name}; it has {', '.join(head.versions)}")
    try:
        return read_version(storage.join(out, name))
    except FileNotFoundError:
        advice = "choose another version"
        if name == head.current:
            advice = "run the build again, or `shardwright rollback`"
        raise DataError(f"{storage.join(out, name)} has lost its manifest; {advice}") from None
