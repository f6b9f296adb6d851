"""OUT/manifest.json, which names the current version. Replacing it is the commit."""

import re
import shlex
from collections.abc import Callable
from typing import Annotated, Any, NoReturn

import msgspec
from msgspec import Meta, Struct

from beam_pipeline import storage
from beam_pipeline.dataset.documents import FORMAT, GENERATOR, UnreadableFile, check_ours, to_json
from beam_pipeline.dataset.names import MANIFEST, VERSION_NAME, is_tag, version_name, version_number
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.wording import first_few

_Name = Annotated[str, Meta(pattern=rf"\A{VERSION_NAME}\Z")]
Tags = dict[str, _Name]  # the version that each tag names


class Head(Struct, frozen=True):
    current: _Name | None
    versions: tuple[_Name, ...]
    last: int  # the highest number ever published, so that none is used twice
    pruning: tuple[_Name, ...] = ()  # forgotten, but perhaps not yet deleted
    tags: Tags = {}

    def tags_of(self, name: str) -> list[str]:
        return [tag for tag, tagged in self.tags.items() if tagged == name]

    def check_has_tag(self, out: str, tag: str) -> None:
        if tag not in self.tags:
            raise UsageError(f"{out} has no tag {tag!r}; it has {first_few(list(self.tags), 10) or 'none'}")

    def resolve(self, out: str, version: int | str) -> str:
        """The folder's name for a number or a tag."""
        if not is_tag(version):
            return version_name(version)
        self.check_has_tag(out, str(version))
        return self.tags[str(version)]


def is_version_manifest(document: dict[str, Any]) -> bool:
    """A version's manifest has the same file name as the head."""
    return "shards" in document


class LostHead(DataError):
    """The head is missing or damaged, and versions are there from which it can be made again."""


def version_folders(out: str) -> list[str]:
    names = (name.removesuffix("/") for name in storage.at(out).children(out) if name.endswith("/"))
    return sorted((name for name in names if re.fullmatch(VERSION_NAME, name)), key=version_number)


def is_dataset(path: str) -> bool:
    """Whether a folder has a head or a version's manifest, going only by how that begins."""
    try:
        return GENERATOR.encode() in storage.at(path).read(storage.join(path, MANIFEST), 0, 100)
    except FileNotFoundError:
        return False


def raise_if_versions_survive(out: str, problem: str) -> None:
    if found := [name for name in version_folders(out) if is_dataset(storage.join(out, name))]:
        raise LostHead(
            f"{storage.join(out, MANIFEST)} is {problem}, but versions are there: {first_few(found[::-1], 5)}. "
            f"Restore it with `shardwright rollback {shlex.quote(out)}`"
        )


def raise_no_head(out: str) -> NoReturn:
    raise_if_versions_survive(out, "missing")
    raise DataError(f"there is no dataset in {out}; make one with `shardwright build SOURCE -o OUT`")


def parse_head(path: str, data: bytes | None) -> Head:
    if data is None:
        return Head(current=None, versions=(), last=0)
    try:
        document = check_ours(path, data)
    except UnreadableFile:
        raise_if_versions_survive(storage.parent(path), "damaged" if data.strip() else "empty")
        raise
    if is_version_manifest(document):
        raise UsageError(f"{path} belongs to one version, which never changes; name the folder above it")
    try:
        head = msgspec.convert(document, Head)
        if head.current not in head.versions:
            raise ValueError("`current` is not among `versions`")
    except ValueError as error:
        raise_if_versions_survive(storage.parent(path), f"damaged ({error})")
        raise DataError(f"{path} is damaged ({error}), and no version is left; delete it, and build again") from None
    return head


def read_head(out: str) -> Head:
    path = storage.join(out, MANIFEST)
    return parse_head(path, storage.at(out).read_if_present(path))


def update_head(out: str, change: Callable[[Head], Head]) -> Head:
    """Replace the head atomically. `change` runs again if someone else got there first."""
    store, path = storage.at(out), storage.join(out, MANIFEST)
    while True:
        before = store.read_if_present(path)
        head = change(parse_head(path, before))
        if store.swap(path, before, head_bytes(head)):
            return head


def head_bytes(head: Head) -> bytes:
    return to_json({"generator": GENERATOR, "format": FORMAT, **msgspec.structs.asdict(head)})
