"""OUT/manifest.json, which names the current version. Replacing it is the commit."""

from collections.abc import Callable
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from beam_pipeline import storage
from beam_pipeline.dataset.documents import GENERATOR, check_ours, from_json, to_json
from beam_pipeline.dataset.names import MANIFEST, VERSION_NAME
from beam_pipeline.errors import DataError, UsageError

_Name = Annotated[str, Meta(pattern=rf"\A{VERSION_NAME}\Z")]


class Head(Struct, frozen=True):
    current: _Name | None
    versions: tuple[_Name, ...]
    last: int  # the highest number ever published, so that none is used twice
    pruning: tuple[_Name, ...] = ()  # forgotten, but perhaps not yet deleted


NO_HEAD = Head(None, (), 0)


def is_version_manifest(data: bytes) -> bool:
    """A version's manifest has the head's name. Call `check_ours` first."""
    return "shards" in from_json(data, dict)


def parse_head(path: str, data: bytes | None) -> Head:
    if data is None:
        return NO_HEAD
    check_ours(path, data)
    if is_version_manifest(data):
        raise UsageError(f"{path} belongs to one version, which never changes; name the folder above it")
    try:
        head = from_json(data, Head)
        if head.current is None:
            raise ValueError("`current` is null")
    except ValueError as error:
        raise DataError(
            f"{path} is damaged ({error}); each version's own folder can still be read by its path"
        ) from None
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
        # Format 1 can express any head; each version states its own format.
        if store.swap(path, before, to_json({"generator": GENERATOR, "format": 1, **msgspec.structs.asdict(head)})):
            return head


def point_latest(out: str) -> None:
    """Bring the `latest` link in step with the head, even if the head moves meanwhile."""
    linked = None
    while not storage.is_remote(out) and (current := read_head(out).current) != linked and current:
        storage.at(out).link(storage.join(out, "latest"), current, replaces=VERSION_NAME)
        linked = current
