"""What a build can start from: the current version, and the finished shards of builds that did not publish."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.index import Entry, read_entry_rows
from beam_pipeline.dataset.manifest import MANIFEST, REJECTS, Shard, Version, is_present, read_head, read_version
from beam_pipeline.dataset.tfds import tfds_files
from beam_pipeline.errors import DataError
from beam_pipeline.steps.run import Run

_OFFSET, _LENGTH = Entry._fields.index("offset"), Entry._fields.index("length")


class OldShard(NamedTuple):
    folder: str
    shard: Shard
    is_published: bool
    size: int  # on disk now; -1 if the file is gone
    is_untouched: bool  # none of its three files has been written to since it was finished


@dataclass
class Baseline:
    current: str | None = None
    manifest: dict[str, Any] = field(default_factory=dict)  # without its shards
    shards: list[OldShard] = field(default_factory=list)
    class_source: dict[str, Any] = field(default_factory=dict)  # the same, or an earlier one if that is gone
    lost_file: str | None = None  # of the current version, other than its shards and their indexes
    warnings: list[str] = field(default_factory=list)


def begin(run: Run) -> Baseline:
    store = storage.at(run.out)
    baseline = Baseline(read_head(run.out).current)
    leftovers = workspace.leftovers(run.out, run.id)
    if baseline.current and is_present(run.out, baseline.current):
        version = read_version(storage.join(run.out, baseline.current))
        files = dict(store.walk(version.path))
        baseline.manifest = baseline.class_source = _without_shards(version)
        baseline.shards = [_old_shard(version.path, shard, True, files, MANIFEST) for shard in version.shards]
        baseline.lost_file = _lost_file(version, files)
    elif (survivor := _survivor(run.out, leftovers)) or baseline.current:
        baseline.class_source = _without_shards(survivor) if survivor else {}
        baseline.warnings.append(
            f"{storage.join(run.out, baseline.current or MANIFEST)} is gone, so this build starts afresh, with "
            + (f"the class list of {survivor.name}" if survivor else "a new class list")
        )
    spared = workspace.worth_resuming(leftovers)
    if not run.dry_run:
        # Before anything is written, since a full disk may be full of leftovers.
        workspace.sweep(run.out, run.id, spare={leftover.id for leftover in spared})
        store.write(storage.join(run.work, workspace.STARTED), b"")
    for leftover in () if run.full else spared:
        baseline.shards += _finished_shards(leftover)
    return baseline


def _without_shards(version: Version) -> dict[str, Any]:
    return {key: value for key, value in version.manifest.items() if key != "shards"}


def _lost_file(version: Version, files: Mapping[str, storage.Stat]) -> str | None:
    if missing := [name for name in (REJECTS, *tfds_files(version.manifest)) if name not in files]:
        return missing[0]
    rejects = storage.at(version.path).read_if_present(version.file(REJECTS)) if files[REJECTS].size else b""
    return None if (rejects or b"").count(b"\n") == version.manifest["counts"]["rejected"] else REJECTS


def _survivor(out: str, leftovers: list[workspace.Leftover]) -> Version | None:
    """The newest version that can still be read, after someone has deleted the current one or the head."""
    published, builds = read_head(out).versions, {leftover.id for leftover in leftovers}
    for name in reversed(published or workspace.version_folders(out)):
        folder = storage.join(out, name)
        if published or (workspace.read_claim(folder) or [""])[0] not in builds:
            with suppress(FileNotFoundError, DataError):
                return read_version(folder)
    return None


def _finished_shards(leftover: workspace.Leftover) -> list[OldShard]:
    def read(note: str) -> OldShard | None:
        try:
            shard = Shard.parse(json.loads(storage.at(leftover.path).read(storage.join(leftover.path, note))))
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        return _old_shard(leftover.path, shard, False, leftover.files, note)

    notes = [name for name in leftover.files if name.endswith(workspace.FINISHED)]
    return [old for old in storage.in_parallel(leftover.path, read, notes) if old]


def _old_shard(folder: str, shard: Shard, is_published: bool, files: Mapping[str, storage.Stat], seal: str) -> OldShard:
    size = files[shard.name].size if shard.name in files else -1
    sealed = files[seal].modified if seal in files else 0
    is_untouched = size == shard.bytes and all(name in files and files[name].modified <= sealed for name in shard.files)
    return OldShard(folder, shard, is_published, size, is_untouched)


def old_entries(number: int, old: OldShard, run: Run) -> Iterator[tuple[int, list[Any], str | None, bool]]:
    """Yield the shard's number, an entry, its published split if any, and whether its pixels can be reused."""
    try:
        rows = read_entry_rows(storage.join(old.folder, old.shard.files[2]))
    except DataError:
        return  # its images are simply decoded again
    is_current = [not run.full and was == now for was, now in zip(old.shard.recipes, run.recipes(), strict=True)]
    is_whole = old.size == old.shard.bytes
    split = old.shard.split if old.is_published else None
    for row in rows:
        is_there = is_whole or row[_OFFSET] + row[_LENGTH] <= old.size
        yield number, row, split, is_there and is_current[row[2] >= 0]
