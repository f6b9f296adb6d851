"""List a dataset's versions, remove old ones, and make another one current."""

import errno
import os
from contextlib import suppress

import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.head import (
    Head,
    LostHead,
    head_bytes,
    is_dataset,
    raise_if_versions_survive,
    read_head,
    update_head,
    version_folders,
)
from beam_pipeline.dataset.label_maps import label_maps
from beam_pipeline.dataset.names import LATEST, LEFT_OUT, MANIFEST, REJECTS, VERSION_NAME, version_name, version_number
from beam_pipeline.dataset.tags import surviving_tags
from beam_pipeline.dataset.tfds import tfds_files
from beam_pipeline.dataset.versions import is_present, open_version, read_version
from beam_pipeline.errors import DataError, StorageError


def is_whole(out: str, name: str) -> bool:
    try:
        read_version(storage.join(out, name)).check_whole()
    except (FileNotFoundError, DataError):
        return False
    return True


def surplus(out: str, head: Head, keep: int, is_growing: bool = False) -> list[str]:
    """All but the tagged versions and `keep` versions: the current one, its parent, then the newest.

    `is_growing` allows for one more.
    """
    if is_growing:
        keep -= 1
    present = [name for name in reversed(head.versions) if name != head.current and is_present(out, name)]
    if len(present) >= keep > 1:  # there is a choice to make, and a damaged version must not displace a whole one
        parent = None if is_growing else _parent(out, str(head.current))
        present.sort(key=lambda name: (not is_whole(out, name), name != parent))
    kept = [head.current, *present][:keep]
    return [name for name in head.versions if name not in kept and not head.tags_of(name)]


def _parent(out: str, name: str) -> str | None:
    with suppress(FileNotFoundError, DataError):
        if parent := read_version(storage.join(out, name)).manifest.parent:
            return version_name(parent)
    return None


def earlier_versions(out: str, name: str) -> list[str]:
    """A version's parent, then the others that were kept before it, newest first."""
    older = (other for other in reversed(read_head(out).versions) if version_number(other) < version_number(name))
    earlier = [other for other in older if is_present(out, other)]
    if not earlier:
        raise DataError(f"{out} has no version before {name}")
    parent = _parent(out, name)
    return sorted(earlier, key=lambda other: other != parent)


def previous(out: str, name: str) -> str:
    return earlier_versions(out, name)[0]


def check_current(out: str) -> None:
    """An older version may be the only whole one, so nothing is pruned while the current one is not."""
    current = open_version(out)
    try:
        current.check_whole()
    except DataError as error:
        raise DataError(
            f"{error}, so nothing was pruned; mend the current version by building again, or use `shardwright rollback`"
        ) from None


def prune(out: str, keep: int | None) -> list[int]:
    """Also completes a prune that was cut short, which is all that it does without `keep`."""
    head = read_head(out)
    unwanted = surplus(out, head, keep) if keep else []

    def forget(now: Head) -> Head:
        # If a rollback has made one of these current meanwhile, or someone has tagged it, it stays.
        going = [name for name in unwanted if name in now.versions and now.current == head.current]
        going = [name for name in going if not now.tags_of(name)]
        kept = tuple(name for name in now.versions if name not in going)
        return msgspec.structs.replace(now, versions=kept, pruning=(*now.pruning, *going))

    def finish(now: Head) -> Head:
        return msgspec.structs.replace(now, pruning=tuple(name for name in now.pruning if name not in removed))

    if unwanted:
        check_current(out)
    try:
        point_latest(out)
        # The head changes first, so that nobody can open a version while it goes.
        removed = update_head(out, forget).pruning if unwanted else head.pruning
    except StorageError as error:
        if not _is_for_lack_of_room(error) or read_head(out) != head:
            raise
        for name in (*head.pruning, *unwanted):  # only deleting can make room for a new head
            if not read_head(out).tags_of(name):  # that room may have let a tag in
                _remove(out, name)
        point_latest(out)
        removed = update_head(out, forget).pruning
    for name in removed:
        _remove(out, name)
    if removed:
        update_head(out, finish)
    return list(map(version_number, removed))


def _is_for_lack_of_room(error: StorageError) -> bool:
    return isinstance(error.__cause__, OSError) and error.__cause__.errno in (errno.ENOSPC, errno.EDQUOT)


def _remove(out: str, name: str) -> None:
    folder = storage.join(out, name)
    workspace.remove_version(folder, _own_files(folder))


def _own_files(folder: str) -> list[str]:
    if claim := workspace.read_claim(folder):
        return claim.files
    try:  # copies of a dataset often lose hidden files
        manifest = read_version(folder).manifest
    except (FileNotFoundError, DataError):
        return []
    shard_files = (file for shard in manifest.shards for file in shard.files)
    return [REJECTS, LEFT_OUT, *tfds_files(manifest), *label_maps(manifest), *shard_files]


def point_latest(out: str) -> None:
    """Bring the `latest` link in step with the head, even if the head moves meanwhile."""
    path, linked = storage.join(out, LATEST), None
    while not storage.is_remote(out) and (current := read_head(out).current) != linked and current:
        # A copy that follows links, as `cp -rL` does, makes `latest` a second folder of some version.
        if not os.path.islink(path) and (files := _own_files(path)) and is_whole(out, current):
            workspace.remove_version(path, files)
        storage.at(out).link(path, current, replaces=VERSION_NAME)
        linked = current


def make_current(out: str, version: int | str | None) -> str:
    """By default the last whole version before the current one, which itself need not be readable."""
    try:
        if not (current := read_head(out).current):
            raise_if_versions_survive(out, "missing")
    except LostHead:
        return _restore_head(out, version)
    if version is None and current:
        earlier = earlier_versions(out, current)
        version = next((name for name in earlier if is_whole(out, name)), earlier[0])
    name = open_version(out, version).name

    def move(head: Head) -> Head:
        if name not in head.versions:
            raise DataError(f"{name} has just been pruned")
        _check_target(out, name)
        return msgspec.structs.replace(head, current=name)

    update_head(out, move)
    point_latest(out)
    return name


def _check_target(out: str, name: str) -> None:
    try:
        read_version(storage.join(out, name)).check_whole()
    except (FileNotFoundError, DataError) as error:
        raise DataError(
            f"{name} cannot become current: {error}. `shardwright versions` shows which are whole"
        ) from None


def _restore_head(out: str, version: int | str | None) -> str:
    """By default to the version that `latest` names, or else to the newest whole one."""
    store, path, link = storage.at(out), storage.join(out, MANIFEST), storage.join(out, LATEST)
    before = store.read_if_present(path)
    found = [name for name in version_folders(out) if is_dataset(storage.join(out, name))]
    names = workspace.published_folders(out) or found
    linked = storage.base_name(os.path.realpath(link))
    choices = sorted(names, key=lambda name: (name != linked, -version_number(name)))
    if version is None:
        version = next((name for name in choices if is_whole(out, name)), choices[0])
    head = Head(None, (), max(map(version_number, found)), tags=surviving_tags(out, found))
    name = head.resolve(out, version)
    _check_target(out, name)
    versions = tuple(sorted({*names, *head.tags.values(), name}, key=version_number))
    if not store.swap(path, before, head_bytes(msgspec.structs.replace(head, current=name, versions=versions))):
        raise DataError(f"{path} has just changed; look at `shardwright versions`, and try again")
    point_latest(out)
    return name
