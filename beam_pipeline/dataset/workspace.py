"""What builds leave in OUT on the way to a commit, and clearing up after those that died."""

import fcntl
import os
import re
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset.documents import from_json, to_json
from beam_pipeline.dataset.head import is_dataset, read_head, version_folders
from beam_pipeline.dataset.manifest import Shard
from beam_pipeline.dataset.names import HUGGING_FACE, MANIFEST, WORK
from beam_pipeline.dataset.requests import request_path
from beam_pipeline.errors import StorageError
from beam_pipeline.storage.archives import SPOOL
from beam_pipeline.storage.local import PARTIAL_PREFIX

CLAIM = ".claim"
STARTED, ENDED, RESULT, PLANNED = "started", "ended", "result.json", "planned.json"
FINISHED = ".done"  # ends the name of the note that a shard is whole
_PRESUMED_DEAD_SECONDS = 48 * 3600


class Claim(msgspec.Struct):
    """The build that took a version's number, and the files that it meant to write."""

    build: str
    files: list[str]


class Planned(msgspec.Struct):
    """How much a build has to do, for a launcher in another process."""

    rows: int
    shards: int
    warnings: list[str] = []


class FinishedNote(msgspec.Struct):
    shard: Shard
    codecs: dict[str, str]  # those that went into its fingerprints


def note_finished(work: str, shard: Shard, codecs: dict[str, str]) -> None:
    storage.at(work).write(storage.join(work, shard.name + FINISHED), to_json(FinishedNote(shard, codecs)))


def read_finished(path: str) -> FinishedNote | None:
    try:
        return from_json(storage.at(path).read(path), FinishedNote)
    except (FileNotFoundError, ValueError):
        return None


class Leftover(NamedTuple):
    id: str
    path: str
    files: dict[str, storage.Stat]
    is_dead: bool

    @property
    def finished_bytes(self) -> int:
        return sum(stat.size for name, stat in self.files.items() if name + FINISHED in self.files)


def _lock_path(work: str) -> str:
    if storage.is_remote(work):
        return os.path.join(tempfile.gettempdir(), f"shardwright-{storage.base_name(work)}.lock")
    return os.path.join(work, "alive")


@contextmanager
def alive(work: str) -> Iterator[None]:
    """Show that a build runs in this process, by a lock that the kernel drops however the process ends."""
    path = _lock_path(work)
    try:
        for _ in range(3):  # a sweep may remove the empty folder in between
            with suppress(FileNotFoundError):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                descriptor = os.open(path + ".new", os.O_CREAT | os.O_WRONLY, 0o666)
                break
        else:
            raise FileNotFoundError(0, "No such folder")
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        os.rename(path + ".new", path)  # never seen unlocked
    except OSError as error:
        raise StorageError(f"cannot write {os.path.dirname(path)}: {error.strerror}") from error
    try:
        yield
    finally:
        os.close(descriptor)


def _is_dead(work: str, files: dict[str, storage.Stat]) -> bool:
    try:
        with open(_lock_path(work), "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return True
    except BlockingIOError:
        return False
    except OSError:  # it runs, or ran, somewhere else
        newest = max((stat.modified for stat in files.values() if stat != storage.NO_FILE), default=time.time())
        return ENDED in files or time.time() - newest > _PRESUMED_DEAD_SECONDS


def leftovers(out: str, own_id: str = "") -> list[Leftover]:
    store, found = storage.at(out), []
    for name in store.children(storage.join(out, WORK)):
        if re.fullmatch("[0-9a-f]{32}/", name) and name[:-1] != own_id:
            path = storage.join(out, WORK, name[:-1])
            files = dict(store.walk(path))
            found.append(Leftover(name[:-1], path, files, _is_dead(path, files)))
    return found


def worth_resuming(found: list[Leftover]) -> list[Leftover]:
    """The newest and the fullest, so that a job which fails every night does not fill the disk."""
    useful = [leftover for leftover in found if any(name.endswith(FINISHED) for name in leftover.files)]
    if not useful:
        return []
    newest = max(useful, key=lambda leftover: max(stat.modified for stat in leftover.files.values()))
    fullest = max(useful, key=lambda leftover: (leftover.finished_bytes, leftover is newest))
    return list({leftover.id: leftover for leftover in (newest, fullest)}.values())


def resumable_ids(out: str) -> set[str]:
    return {leftover.id for leftover in worth_resuming(leftovers(out))}


def published_folders(out: str) -> list[str]:
    """Without a head to say so: the versions that have a manifest, and whose build has cleared up after itself."""
    builds, names = {leftover.id for leftover in leftovers(out)}, []
    for name in version_folders(out):
        claim = read_claim(storage.join(out, name))
        if is_dataset(storage.join(out, name)) and not (claim and claim.build in builds):
            names.append(name)
    return names


def _is_inside(folder: str, name: str) -> bool:
    """Whether a file lies in the folder itself, and not somewhere that a link leads to."""
    return not os.path.islink(folder) and not any(
        os.path.islink(Path(folder, part)) for part in Path(name).parents[:-1]
    )


def _delete_inside(folder: str, names: Iterable[str]) -> None:
    paths = [storage.join(folder, name) for name in names if storage.is_remote(folder) or _is_inside(folder, name)]
    storage.in_parallel(folder, storage.at(folder).delete, paths)


def _remove_folder(folder: str) -> None:
    """If it is empty, or only a link."""
    if os.path.islink(folder):
        storage.at(folder).delete(folder)
    storage.at(folder).remove_if_empty(folder)


def remove_work(work: str) -> None:
    store = storage.at(work)
    names = [name for name, _ in store.walk(work)]
    # The signs of life go last, so that a removal which is cut short is taken up again.
    for last in (False, True):
        _delete_inside(work, [name for name in names if (name in ("alive", ENDED)) == last])
    with suppress(OSError):
        os.unlink(_lock_path(work))
    attempts = [storage.join(work, name) for name in store.children(work) if name.endswith("/")]
    inner = [one + "index" for one in attempts if not os.path.islink(one.rstrip("/"))]
    for folder in (*inner, *attempts, work, storage.parent(work)):
        store.remove_if_empty(folder)


def remove_spools(work: str) -> None:
    """Of a build that has ended. Only its finished shards are of use to the next."""
    _delete_inside(work, [name for name in storage.at(work).children(work) if name.startswith(SPOOL)])


def read_claim(folder: str) -> Claim | None:
    try:
        claim = from_json(storage.at(folder).read(storage.join(folder, CLAIM)), Claim)
    except (FileNotFoundError, ValueError):
        return None
    # These files may be deleted, so none may lie outside the folder.
    return Claim(claim.build, [name for name in claim.files if re.fullmatch(r"(index/)?[^./][^/]*", name)])


def remove_version(folder: str, files: Collection[str]) -> None:
    """Delete a version's own files. Whatever else someone has put there stays, as does all that lies behind a link."""
    store, request = storage.at(folder), request_path(storage.parent(folder), storage.base_name(folder))
    if not os.path.islink(folder):
        _delete_inside(folder, [MANIFEST])  # first, so that what remains does not pass for a dataset
        wanted, partial = {*files, HUGGING_FACE}, re.compile(f"(index/)?{PARTIAL_PREFIX}[0-9a-f]{{32}}")
        _delete_inside(folder, [name for name, _ in store.walk(folder) if name in wanted or partial.fullmatch(name)])
        _remove_folder(storage.join(folder, "index"))
    store.delete(request)
    store.remove_if_empty(storage.parent(request))
    _delete_inside(folder, [CLAIM])
    _remove_folder(folder)


def sweep(out: str, own_id: str = "", spare: Collection[str] = ()) -> None:
    """Remove what dead builds left: their work, and versions that they began and never published."""
    store = storage.at(out)
    # Read in this order, a build that publishes meanwhile is seen either alive or in the head.
    folders = version_folders(out)
    builds = {leftover.id: leftover for leftover in leftovers(out, own_id)}
    published = read_head(out).versions
    for name in folders:
        folder = storage.join(out, name)
        if name in published or (claim := read_claim(folder)) is None or claim.build == own_id:
            continue
        if claim.build in builds:
            is_abandoned = builds[claim.build].is_dead
        else:  # a whole version that the head has forgotten is someone's data
            is_abandoned = store.stat(storage.join(folder, MANIFEST)) is None
        if is_abandoned:
            remove_version(folder, claim.files)
    for leftover in builds.values():
        if leftover.is_dead and leftover.id not in spare:
            remove_work(leftover.path)
