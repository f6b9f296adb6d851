"""Publish a version, or refuse to, and clear up. A runner may repeat either step."""

import itertools
import json
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.documents import to_json
from beam_pipeline.dataset.head import Head, read_head, update_head
from beam_pipeline.dataset.history import prune, surplus
from beam_pipeline.dataset.index import read_entries
from beam_pipeline.dataset.manifest import Manifest, Occurrence
from beam_pipeline.dataset.names import MANIFEST, REJECTS, version_name, version_number
from beam_pipeline.dataset.requests import write_request
from beam_pipeline.dataset.tfds import tfds_files, tfds_problem
from beam_pipeline.dataset.versions import Version
from beam_pipeline.errors import DataError, ShardwrightError, StorageError
from beam_pipeline.model.result import BuildResult, reject_lines
from beam_pipeline.model.sample import Reject
from beam_pipeline.model.settings import parse_percentage
from beam_pipeline.steps import progress
from beam_pipeline.steps.baseline import Baseline
from beam_pipeline.steps.describe import is_unchanged, make_manifest
from beam_pipeline.steps.plan import Plan
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.summarise import Gathered, make_result
from beam_pipeline.steps.tally import Tally
from beam_pipeline.steps.write import ShardReport


class _Refused(Exception):
    """The version must not be published. This travels in the result's `error`, with the counts and rejects."""


class _Overtaken(_Refused):
    def __init__(self, out: str) -> None:
        super().__init__(f"another build or a rollback changed {out} first; run this one again if it is still needed")


class _NotArrived(Exception):
    """A file of the new version is missing, or has the wrong size."""


def commit(
    plan: Plan,
    run: Run,
    baseline: Baseline,
    rejects: Iterable[list[Reject]],
    reports: Iterable[ShardReport],
    tallies: Iterable[Tally],
) -> BuildResult:
    in_order = sorted(reports, key=lambda report: report.shard.name)
    gathered = Gathered(
        run, baseline, plan, sorted(itertools.chain.from_iterable(rejects)), in_order, Tally.of(tallies)
    )
    result = make_result(gathered)
    if result.listed != result.written + result.rejected:
        raise ShardwrightError(
            f"the runner lost or repeated work: {result.listed:,} rows were listed, but {result.written:,} were "
            f"written and {result.rejected:,} rejected. Nothing was published"
        )
    progress.stop_if_cancelled(run)
    try:
        _check_limits(gathered, result)
        if run.dry_run:
            result.pruned = _would_prune(run, result)
        else:
            _publish_if_changed(gathered, result)
    except _Refused as refusal:
        _note_refusal(refusal, gathered, result)
    return result


def _note_refusal(refusal: _Refused, gathered: Gathered, result: BuildResult) -> None:
    run = gathered.run
    if run.dry_run:
        result.warnings.append(f"the build would fail: {refusal}")
        return
    result.error = f"{refusal}. Nothing was published"
    if gathered.rejects:
        result.rejects_path = storage.join(run.work, REJECTS)
        storage.at(run.work).write(result.rejects_path, _rejects_file(gathered.rejects))


def _rejects_file(rejects: list[Reject]) -> bytes:
    return "".join(json.dumps(reject._asdict()) + "\n" for reject in rejects).encode()


def _would_prune(run: Run, result: BuildResult) -> list[int]:
    if not run.keep or not (head := read_head(run.out)).current:
        return []
    is_growing = any(result.changes.values()) or bool(result.reasons or result.encoded)
    return list(map(version_number, surplus(run.out, head, run.keep, is_growing)))


def _check_limits(gathered: Gathered, result: BuildResult) -> None:
    run, tally, parent = gathered.run, gathered.tally, gathered.baseline.manifest
    limit = run.spec.reject_limit(result.listed)
    if result.rejected > limit:
        raise _Refused(
            f"{result.rejected:,} of {result.listed:,} rows {'was' if result.rejected == 1 else 'were'} rejected, "
            f"and the limit is {limit:,}; mend them, or leave them out with --max-rejects {result.rejected}"
        )
    if not result.written:
        raise _Refused("every row was rejected")
    if parent and result.written < parent.counts.written * (1 - parse_percentage("--max-shrink", run.max_shrink)):
        raise _Refused(
            f"the dataset would shrink from {parent.counts.written:,} records to {result.written:,}, by more than "
            f"{run.max_shrink}; check for an unmounted disk or a half-written list, or allow it with --max-shrink 100%"
        )
    if run.fail_on_leakage and (examples := tally.across_splits.examples or tally.across_labels.examples):
        copies = (_describe_copy(gathered, copy) for copy in examples[min(examples)])
        raise _Refused(
            f"--fail-on-leakage: {tally.across_splits.images:,} images are in two splits and "
            f"{tally.across_labels.images:,} under two labels, such as {' and '.join(copies)}"
        )


def _describe_copy(gathered: Gathered, copy: Occurrence) -> str:
    report = next(report for report in gathered.reports if report.shard.name == copy.shard)
    entries = read_entries(storage.join(report.folder, report.shard.entries_file))
    return f"{entries[copy.position].key} ({copy.split}, label {copy.label})"


def _publish_if_changed(gathered: Gathered, result: BuildResult) -> None:
    out, manifest = gathered.run.out, make_manifest(gathered, result)
    result.tfds_problem = tfds_problem(manifest)
    parent = gathered.baseline.manifest
    if parent and is_unchanged(gathered, manifest) and read_head(out).current == gathered.baseline.current:
        name = str(gathered.baseline.current)
        _record_request(gathered.run, name, parent)
    else:
        name, result.changed = _publish(gathered, manifest), True
    result.version, result.path = version_number(name), storage.join(out, name)
    result.rejects_path = storage.join(result.path, REJECTS)


def _record_request(run: Run, name: str, manifest: Manifest) -> None:
    if run.request:
        write_request(run.out, name, msgspec.structs.replace(run.request, created=manifest.created))


def _write_once(path: str, data: bytes) -> None:
    """An earlier attempt at this commit may have written and published the file, or left a part of it."""
    store = storage.at(path)
    if not store.create_new(path, data) and store.read(path) != data:
        store.write(path, data)


def _publish(gathered: Gathered, manifest: Manifest) -> str:
    run, store = gathered.run, storage.at(gathered.run.out)
    head = read_head(run.out)
    if head.current != gathered.baseline.current:
        return _own_version(run, head)
    written = {REJECTS: _rejects_file(gathered.rejects), **tfds_files(manifest)}
    copies = {name: report.folder for report in gathered.reports for name in report.shard.files}
    files = [*written, *copies]
    # If the head was deleted, the versions that are still there go into the new one.
    survivors = [] if head.current else workspace.published_folders(run.out)
    name = _claim(run, max([head.last, *map(version_number, survivors)]), files)
    folder, manifest.version = storage.join(run.out, name), version_number(name)

    def advance(head: Head) -> Head:
        if name in head.versions:
            return head
        if head.current != gathered.baseline.current:
            raise _Overtaken(run.out)
        progress.stop_if_cancelled(run)
        last = max(head.last, manifest.version)
        return msgspec.structs.replace(head, current=name, versions=(*(head.versions or survivors), name), last=last)

    try:
        storage.in_parallel(folder, lambda file: store.copy(f"{copies[file]}/{file}", f"{folder}/{file}"), copies)
        for file, data in written.items():
            _write_once(storage.join(folder, file), data)
        _check_arrival(Version(folder, manifest))
        _write_once(storage.join(folder, MANIFEST), to_json(manifest))
        _record_request(run, name, manifest)
        for synced in (storage.join(folder, "index"), folder, run.out):
            store.sync(synced)
        update_head(run.out, advance)
    except (_Overtaken, _NotArrived, FileNotFoundError) as error:
        head = read_head(run.out)
        if name in head.versions:  # another attempt at this commit got there first
            return name
        workspace.remove_version(folder, files)
        if isinstance(error, _Overtaken) or head.current != gathered.baseline.current:
            raise _Overtaken(run.out) from None
        if isinstance(error, _NotArrived):
            raise StorageError(f"{error}, although it was copied. Nothing was published; build again") from None
        raise StorageError(
            f"{error.filename} was written but cannot be found; every worker must see the same {run.out}"
        ) from None
    return name


def _check_arrival(version: Version) -> None:
    """A store can say that a copy worked when it did not."""
    try:
        version.check_whole()
    except DataError as error:
        raise _NotArrived(error) from None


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


def finish(result: BuildResult, run: Run) -> BuildResult:
    """Clear up, hand the result to the launcher, and raise if the build was refused."""
    if not run.dry_run:
        try:
            _clear_up(result, run)
        except StorageError as error:
            result.warnings.append(f"clearing up failed, and the next build will try again: {error}")
    if run.result_path:
        storage.at(run.result_path).write(run.result_path, to_json(result.as_dict()))
    elif result.error:
        with suppress(StorageError):
            storage.at(run.work).write(storage.join(run.work, workspace.ENDED), b"")
    if result.error:
        lines = [result.error, *reject_lines(result)]
        if result.rejects:
            lines.append(f"All rejects: {result.rejects_path}")
        raise DataError("\n".join(lines))
    return result


def _clear_up(result: BuildResult, run: Run) -> None:
    if result.error:
        workspace.sweep(run.out, run.id, spare=workspace.resumable_ids(run.out))
        return
    result.pruned = prune(run.out, run.keep)
    workspace.remove_work(run.work)
    workspace.sweep(run.out, run.id)
