"""Publish a version, or refuse to, and clear up. A runner may repeat either step."""

import itertools
import json
from contextlib import suppress
from typing import Any

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.index import read_entries
from beam_pipeline.dataset.manifest import (
    MANIFEST,
    REJECTS,
    Head,
    point_latest,
    read_head,
    to_json,
    update_head,
    version_name,
    version_number,
)
from beam_pipeline.dataset.tfds import tfds_files, tfds_problem
from beam_pipeline.dataset.versions import prune, surplus
from beam_pipeline.errors import DataError, ShardwrightError, StorageError
from beam_pipeline.model.result import BuildResult
from beam_pipeline.model.spec import parse_percentage
from beam_pipeline.steps import progress
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.summarise import Gathered, is_unchanged, located, make_manifest, make_result


class _Overtaken(Exception):
    """Another build has moved the head since this one began."""


def commit(gathered: Gathered) -> BuildResult:
    """A refusal is returned in the result's `error`, so that it can travel with the counts and rejects."""
    run, result = gathered.run, make_result(gathered)
    if result.listed != result.written + result.rejected:
        raise ShardwrightError(
            f"the runner lost or repeated work: {result.listed:,} rows were listed, but {result.written:,} were "
            f"written and {result.rejected:,} rejected. Nothing was published"
        )
    refusal = _refusal(gathered, result)
    if run.dry_run:
        result.warnings += [f"the build would fail: {refusal}"] if refusal else []
        result.pruned = [] if refusal else _would_prune(run, result)
        return result
    progress.advance(run.id, 0)
    rejects = "".join(json.dumps(reject._asdict()) + "\n" for reject in gathered.rejects).encode()
    if refusal is None:
        manifest = make_manifest(gathered, result)
        result.tfds_problem = tfds_problem(manifest)
        if is_unchanged(gathered, manifest) and read_head(run.out).current == gathered.baseline.current:
            return located(result, run.out, str(gathered.baseline.current))
        try:
            name = _publish(gathered, manifest, rejects)
        except _Overtaken:
            refusal = f"another build or a rollback changed {run.out} first; run this one again if it is still needed"
        else:
            result.changed = True
            return located(result, run.out, name)
    if rejects:
        result.rejects_path = storage.join(run.work, REJECTS)
        storage.at(run.work).write(result.rejects_path, rejects)
    result.error = f"{refusal}. Nothing was published"
    return result


def _would_prune(run: Run, result: BuildResult) -> list[int]:
    if not run.keep or not (head := read_head(run.out)).current:
        return []
    is_growing = any(result.changes.values()) or bool(result.reasons or result.encoded)
    return list(map(version_number, surplus(run.out, head, run.keep, is_growing)))


def _refusal(gathered: Gathered, result: BuildResult) -> str | None:
    run, tally = gathered.run, gathered.tally
    limit = run.spec.reject_limit(result.listed)
    if result.rejected > limit:
        return (
            f"{result.rejected:,} of {result.listed:,} rows {'was' if result.rejected == 1 else 'were'} rejected, "
            f"and the limit is {limit:,}; mend them, or leave them out with --max-rejects {result.rejected}"
        )
    if not result.written:
        return "every row was rejected"
    before = gathered.baseline.manifest.get("counts", {}).get("written", 0)
    if before - result.written > before * parse_percentage("--max-shrink", run.max_shrink):
        return (
            f"the dataset would shrink from {before:,} records to {result.written:,}, by more than {run.max_shrink}; "
            "check for an unmounted disk or a half-written list, or allow it with --max-shrink 100%"
        )
    if run.fail_on_leakage and (tally.across_splits.images or tally.across_labels.images):
        copies = (tally.across_splits.examples or tally.across_labels.examples)[0]
        return (
            f"--fail-on-leakage: {tally.across_splits.images:,} images are in two splits and "
            f"{tally.across_labels.images:,} under two labels, such as {' and '.join(_keys(gathered, copies))}"
        )
    return None


def _keys(gathered: Gathered, copies: list[Any]) -> list[str]:
    reports = {report.shard.name: report for report in gathered.reports}
    keys = []
    for _, split, label, shard, position in copies:
        entries = read_entries(storage.join(reports[shard].folder, reports[shard].shard.files[2]))
        keys.append(f"{entries[position].key} ({split}, label {label})")
    return keys


def _publish(gathered: Gathered, manifest: dict[str, Any], rejects: bytes) -> str:
    run, store = gathered.run, storage.at(gathered.run.out)
    head = read_head(run.out)
    if head.current != gathered.baseline.current:
        return _own_version(run, head)
    written = {REJECTS: rejects, **tfds_files(manifest)}
    copies = {name: report.folder for report in gathered.reports for name in report.shard.files}
    files = [*written, *copies]
    name = _claim(run, head, files)
    folder, number = storage.join(run.out, name), version_number(name)

    def advance(head: Head) -> Head:
        if name in head.versions:
            return head
        if head.current != gathered.baseline.current:
            raise _Overtaken
        progress.advance(run.id, 0)
        return head._replace(current=name, versions=(*head.versions, name), last=max(head.last, number))

    try:
        storage.in_parallel(folder, lambda file: store.copy(f"{copies[file]}/{file}", f"{folder}/{file}"), copies)
        for file, data in written.items():
            store.write(storage.join(folder, file), data)
        store.write(storage.join(folder, MANIFEST), to_json(manifest | {"version": number}))
        for synced in (storage.join(folder, "index"), folder, run.out):
            store.sync(synced)
        update_head(run.out, advance)
    except (_Overtaken, FileNotFoundError) as error:
        head = read_head(run.out)
        if name not in head.versions:
            workspace.remove_version(folder, files)
            if isinstance(error, FileNotFoundError) and head.current == gathered.baseline.current:
                raise StorageError(
                    f"{error.filename} was written but cannot be found; every worker must see the same {run.out}"
                ) from None
            raise _Overtaken from None
    return name


def _own_version(run: Run, head: Head) -> str:
    """The version that an earlier try of this very commit published."""
    for name in reversed(head.versions[-5:]):
        if (claim := workspace.read_claim(storage.join(run.out, name))) and claim[0] == run.id:
            return name
    raise _Overtaken


def _claim(run: Run, head: Head, files: list[str]) -> str:
    store = storage.at(run.out)
    taken = {name.rstrip("/") for name in store.children(run.out)}
    for number in itertools.count(head.last + 1):
        name = version_name(number)
        folder = storage.join(run.out, name)
        claim = to_json({"build": run.id, "files": files})
        if name not in taken and store.create_new(storage.join(folder, workspace.CLAIM), claim):
            break
        if workspace.read_claim(folder) == (run.id, files):
            break
    return name


def finish(result: BuildResult, run: Run) -> BuildResult:
    """Clear up, hand the result to the launcher, and raise if the build was refused."""
    store = storage.at(run.out)
    if not run.dry_run:
        try:
            if not result.error:
                point_latest(run.out)
                result.pruned = prune(run.out, run.keep)
                workspace.remove_work(run.work)
            workspace.sweep(run.out, run.id, spare=workspace.resumable_ids(run.out) if result.error else ())
        except StorageError as error:
            result.warnings.append(f"clearing up failed, and the next build will try again: {error}")
    if tracker := progress.tracker_of(run.id):
        tracker.result = result
    elif run.is_awaited:
        store.write(storage.join(run.work, workspace.RESULT), to_json(result.as_dict()))
    elif result.error:
        with suppress(StorageError):
            store.write(storage.join(run.work, workspace.ENDED), b"")
    if result.error:
        first = "".join(f"\n{r.source}:{r.line}: {r.path}: {r.reason}" for r in result.rejects)
        raise DataError(result.error + first + (f"\nAll rejects: {result.rejects_path}" if first else ""))
    return result
