"""Publish a version, or refuse to: claim its number, copy its files, and move the head. A runner may repeat each."""

import itertools
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.documents import to_json
from beam_pipeline.dataset.head import Head, read_head, update_head
from beam_pipeline.dataset.history import surplus
from beam_pipeline.dataset.hugging_face import add_notice
from beam_pipeline.dataset.label_maps import label_maps
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.dataset.names import LEFT_OUT, MANIFEST, REJECTS, version_name, version_number
from beam_pipeline.dataset.requests import write_request
from beam_pipeline.dataset.tags import surviving_tags
from beam_pipeline.dataset.tfds import tfds_files, tfds_problem
from beam_pipeline.errors import ShardwrightError, StorageError
from beam_pipeline.model.result import BuildResult
from beam_pipeline.steps import progress
from beam_pipeline.steps.commit.limits import Refused, check_limits
from beam_pipeline.steps.commit.new_manifest import is_unchanged, make_manifest
from beam_pipeline.steps.commit.rejects import AllRejects, RejectBlock
from beam_pipeline.steps.commit.summarise import Gathered, make_result
from beam_pipeline.steps.commit.tally import Tally
from beam_pipeline.steps.match.baseline import Baseline
from beam_pipeline.steps.plan.plan import Plan
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.write.report import ShardReport

_FILES_AT_ONCE = 96
_T = TypeVar("_T")


class _Overtaken(Refused):
    def __init__(self, out: str) -> None:
        super().__init__(f"another build or a rollback changed {out} first; run this one again if it is still needed")


class FileCopy(NamedTuple):
    source: str
    target: str
    size: int | None  # of a shard


@dataclass
class NewVersion:
    name: str
    manifest: Manifest
    parent: str | None
    survivors: list[str]  # if the head was deleted, the versions that are still there go into the new one
    copies: list[FileCopy]
    written: dict[str, bytes]


@dataclass
class Committed:
    result: BuildResult
    work_files: list[str] = field(default_factory=list)  # that can go now


@dataclass
class Prepared:
    result: BuildResult
    rejects: bytes
    work_files: list[str]
    version: NewVersion | None = None  # if there is one to publish


def prepare(
    plan: Plan,
    run: Run,
    baseline: Baseline,
    rejects: Iterable[RejectBlock],
    reports: Iterable[ShardReport],
    tallies: Iterable[Tally],
) -> Prepared:
    in_order = sorted(reports, key=lambda report: report.shard.name)
    blocks = list(rejects)
    of_rows = AllRejects(block for block in blocks if not block.object_reasons)
    of_objects = AllRejects(block for block in blocks if block.object_reasons)
    gathered = Gathered(run, baseline, plan, of_rows, of_objects, in_order, Tally.of(tallies))
    result = make_result(gathered)
    if result.listed != result.written + result.rejected:
        raise ShardwrightError(
            f"the runner lost or repeated work: {result.listed:,} rows were listed, but {result.written:,} were "
            f"written and {result.rejected:,} rejected. Nothing was published"
        )
    if (objects := result.objects) and objects["listed"] != objects["written"] + objects["left_out"]:
        raise ShardwrightError(
            f"the runner lost or repeated some of the {objects['listed']:,} objects. Nothing was published"
        )
    progress.stop_if_cancelled(run)
    work_files = [
        storage.join(report.folder, name)
        for report in in_order
        if not report.is_kept
        for name in (*report.shard.files, report.shard.name + workspace.FINISHED)
    ]
    prepared = Prepared(result, gathered.rejects_file, work_files)
    try:
        check_limits(gathered, result)
        if run.dry_run:
            result.changed = not is_unchanged(gathered, make_manifest(gathered, result))
            result.pruned = _would_prune(run, result)
        else:
            prepared.version = _claim_if_changed(gathered, result)
    except Refused as refusal:
        _note_refusal(refusal, prepared, run)
    return prepared


def _note_refusal(refusal: Refused, prepared: Prepared, run: Run) -> None:
    result = prepared.result
    if run.dry_run:
        result.warnings.append(f"the build would fail: {refusal}")
        return
    result.error = f"{refusal}. Nothing was published"
    result.digest = None
    if prepared.rejects:
        result.rejects_path = storage.join(run.work, REJECTS)
        storage.at(run.work).write(result.rejects_path, prepared.rejects)


def _would_prune(run: Run, result: BuildResult) -> list[int]:
    if not run.keep or not (head := read_head(run.out)).current:
        return []
    return list(map(version_number, surplus(run.out, head, run.keep, result.changed)))


def _point_at(result: BuildResult, run: Run, name: str) -> None:
    result.version, result.path = version_number(name), storage.join(run.out, name)
    result.rejects_path = storage.join(result.path, REJECTS)


def _claim_if_changed(gathered: Gathered, result: BuildResult) -> NewVersion | None:
    run, baseline, manifest = gathered.run, gathered.baseline, make_manifest(gathered, result)
    result.tfds_problem, result.digest = tfds_problem(manifest), manifest.digest
    is_same = is_unchanged(gathered, manifest)
    head = read_head(run.out)
    if head.current != baseline.current:
        _point_at(result, run, _own_version(run, head))
        result.changed = True
        return None
    if baseline.manifest and is_same:
        _record_request(run, str(baseline.current), baseline.manifest)
        _point_at(result, run, str(baseline.current))
        return None
    written = {REJECTS: gathered.rejects_file, **tfds_files(manifest), **label_maps(manifest)}
    if result.objects:
        written[LEFT_OUT] = gathered.left_out.file(run.home)
    survivors = [] if head.current else workspace.published_folders(run.out)
    files = [*written, *(file for shard in manifest.shards for file in shard.files)]
    name = _claim(run, max([head.last, *map(version_number, survivors)]), files)
    manifest.version = version_number(name)
    copies = [
        FileCopy(
            storage.join(report.folder, source),
            storage.join(run.out, name, file),
            report.shard.bytes if file == report.shard.name else None,
        )
        for report in gathered.reports
        for source, file in zip(report.files_now, report.shard.files, strict=True)
    ]
    return NewVersion(name, manifest, baseline.current, survivors, copies, written)


def in_batches(files: list[_T]) -> list[list[_T]]:
    return [files[start : start + _FILES_AT_ONCE] for start in range(0, len(files), _FILES_AT_ONCE)]


def copy_batches(prepared: Prepared) -> list[list[FileCopy]]:
    return in_batches(prepared.version.copies if prepared.version else [])


def copy_batch(copies: list[FileCopy]) -> str | None:
    """What went wrong, if anything. That may only mean that another attempt has published and cleared up."""
    return next(filter(None, storage.in_parallel(copies[0].target, _copy, copies)), None)


def _copy(copy: FileCopy) -> str | None:
    store = storage.at(copy.target)
    try:
        store.copy(copy.source, copy.target)
    except FileNotFoundError:
        return f"{copy.source} was written but cannot be found; every worker must see the same folder"
    arrived = store.stat(copy.target)  # a store can say that a copy worked when it did not
    if arrived and copy.size in (None, arrived.size):
        return None
    problem = f"has {arrived.size:,} bytes, not {copy.size:,}" if arrived else "is missing"
    return f"{copy.target} {problem}, although it was copied. Nothing was published; build again"


def publish(prepared: Prepared, problems: Iterable[str | None], run: Run) -> Committed:
    """`problems` are those of the copies."""
    result = prepared.result
    if version := prepared.version:
        try:
            _publish(version, min(filter(None, problems), default=None), run)
            _point_at(result, run, version.name)
            result.changed = True
        except Refused as refusal:
            _note_refusal(refusal, prepared, run)
    return Committed(result, [] if result.error else prepared.work_files)


def _publish(version: NewVersion, problem: str | None, run: Run) -> None:
    name, folder = version.name, storage.join(run.out, version.name)

    def advance(head: Head) -> Head:
        if name in head.versions:
            return head
        if head.current != version.parent:
            raise _Overtaken(run.out)
        progress.stop_if_cancelled(run)
        versions = (*(head.versions or version.survivors), name)
        tags = head.tags if head.current else surviving_tags(run.out, version.survivors)
        last = max(head.last, version_number(name))
        return msgspec.structs.replace(head, current=name, versions=versions, last=last, tags=tags)

    if not problem:
        add_notice(folder)
        for file, data in (*version.written.items(), (MANIFEST, to_json(version.manifest))):
            _write_once(storage.join(folder, file), data)
        _record_request(run, name, version.manifest)
        for synced in (storage.join(folder, "index"), folder, run.out):
            storage.at(folder).sync(synced)
        with suppress(_Overtaken):
            update_head(run.out, advance)
            return
    head = read_head(run.out)
    if name in head.versions:  # another attempt at this commit got there first
        return
    workspace.remove_version(folder, [*version.written, *(copy.target[len(folder) + 1 :] for copy in version.copies)])
    if problem and head.current == version.parent:
        raise StorageError(problem)
    raise _Overtaken(run.out)


def _record_request(run: Run, name: str, manifest: Manifest) -> None:
    if run.request:
        write_request(run.out, name, msgspec.structs.replace(run.request, created=manifest.created))


def _write_once(path: str, data: bytes) -> None:
    """An earlier attempt at this commit may have written and published the file, or left a part of it."""
    store = storage.at(path)
    if not store.create_new(path, data) and store.read(path) != data:
        store.write(path, data)


def _own_version(run: Run, head: Head) -> str:
    """The version that an earlier try of this very commit published."""
    for name in reversed(head.versions[-5:]):
        if (claim := workspace.read_claim(storage.join(run.out, name))) and claim.build == run.id:
            return name
    raise _Overtaken(run.out)


def _claim(run: Run, last: int, files: list[str]) -> str:
    store, claim = storage.at(run.out), workspace.Claim(run.id, files)
    taken = {name.rstrip("/") for name in store.children(run.out)}
    for number in itertools.count(last + 1):
        name = version_name(number)
        folder = storage.join(run.out, name)
        if name not in taken and store.create_new(storage.join(folder, workspace.CLAIM), to_json(claim)):
            break
        if workspace.read_claim(folder) == claim:
            break
    return name
