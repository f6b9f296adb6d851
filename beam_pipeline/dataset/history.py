"""Remove old versions, and make an earlier one current."""

from contextlib import suppress

import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.head import Head, point_latest, read_head, update_head
from beam_pipeline.dataset.names import REJECTS, version_name, version_number
from beam_pipeline.dataset.tfds import tfds_files
from beam_pipeline.dataset.versions import is_present, open_version, read_version
from beam_pipeline.errors import DataError


def surplus(out: str, head: Head, keep: int, is_growing: bool = False) -> list[str]:
    """All but `keep` versions: the current one, its parent, then the newest. `is_growing` allows for one more."""
    present = [name for name in head.versions if is_present(out, name)]
    wanted = [head.current]
    if is_growing:
        keep -= 1
    elif (parent := _parent(out, str(head.current))) in present:
        wanted.append(parent)
    kept = list(dict.fromkeys([*wanted, *reversed(present)]))[:keep]
    return [name for name in head.versions if name not in kept]


def _parent(out: str, name: str) -> str | None:
    with suppress(FileNotFoundError, DataError):
        if parent := read_version(storage.join(out, name)).manifest.parent:
            return version_name(parent)
    return None


def previous(out: str, name: str) -> str:
    """A version's parent, or else the one kept before it."""
    earlier = [other for other in read_head(out).versions if other < name and is_present(out, other)]
    if not earlier:
        raise DataError(f"{out} has no version before {name}")
    parent = _parent(out, name)
    return parent if parent in earlier else earlier[-1]


def prune(out: str, keep: int | None) -> list[int]:
    """Also completes a prune that was cut short, which is all that it does without `keep`."""

    def forget(head: Head) -> Head:
        unwanted = surplus(out, head, keep) if keep else []
        kept = tuple(name for name in head.versions if name not in unwanted)
        return msgspec.structs.replace(head, versions=kept, pruning=(*head.pruning, *unwanted))

    head = read_head(out)
    if forget(head) != head:
        head = update_head(out, forget)  # first, so that nobody can open a version while it goes
    removed = head.pruning
    for name in removed:
        folder = storage.join(out, name)
        workspace.remove_version(folder, _own_files(folder))
    if removed:
        update_head(
            out,
            lambda now: msgspec.structs.replace(
                now, pruning=tuple(name for name in now.pruning if name not in removed)
            ),
        )
    return list(map(version_number, removed))


def _own_files(folder: str) -> list[str]:
    if claim := workspace.read_claim(folder):
        return claim.files
    try:  # copies of a dataset often lose hidden files
        version = read_version(folder)
    except (FileNotFoundError, DataError):
        return []
    return [REJECTS, *tfds_files(version.manifest), *(file for shard in version.shards for file in shard.files)]


def make_current(out: str, version: int | str | None) -> str:
    """By default the version before the current one, which itself need not be readable."""
    current = read_head(out).current
    name = open_version(out, previous(out, current) if version is None and current else version).name

    def move(head: Head) -> Head:
        if name not in head.versions:
            raise DataError(f"{name} has just been pruned")
        return msgspec.structs.replace(head, current=name)

    update_head(out, move)
    point_latest(out)
    return name
