"""Join rows with their images' versions and with the baseline's records, one bucket of images at a time."""

import operator
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset import diff
from beam_pipeline.inputs.base import MISSING
from beam_pipeline.inputs.table import Inputs
from beam_pipeline.model.entry import Entry
from beam_pipeline.model.fingerprints import content_id
from beam_pipeline.model.refs import FILE_INPUT, NO_ROW, FileVersion, ImageRef
from beam_pipeline.model.rows import OldRecord, Row, Slot
from beam_pipeline.model.sample import Listed, PassedOver, Reject, Sample
from beam_pipeline.steps.baseline import OldShard, old_records
from beam_pipeline.steps.check import Checker, ClassCuts, ref_of
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.survey import Survey

_HASHED_AT_ONCE = 32
_source_order = operator.attrgetter("source_number", "line")


class NameRange(NamedTuple):
    """The part of a remote folder that holds listed images."""

    folder: str
    first: str
    last: str


class RemoteFile(msgspec.Struct):
    path: str
    version: FileVersion


BucketItem = Row | Reject | PassedOver | RemoteFile | OldRecord


@dataclass
class Matched:
    rows: list[Row] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    survey: Survey = field(default_factory=Survey)
    foreseen: list[diff.Difference] = field(default_factory=list)  # only in a dry run, which writes nothing to compare


def bucket_of(name: str, run: Run) -> int:
    return zlib.crc32(name.encode(errors="surrogatepass")) % run.buckets


def _identity(key: str, path: str, row: int, run: Run) -> str:
    """What a row shares with the old records that it might reuse: its file or, under --checksum, its key."""
    if run.checksum or not path:
        return key
    if row == NO_ROW:
        return path
    return f"{path}\0{key}"


def _row_identity(row: Row, run: Run) -> str:
    ref = row.image.ref
    return _identity(row.key, ref.path, ref.row, run)


def _entry_identity(entry: Entry, run: Run) -> str:
    return _identity(entry.key, entry.path, entry.row, run)


def bucket_samples(listed: Listed, run: Run, class_cuts: ClassCuts | None = None) -> Iterator[tuple[int, BucketItem]]:
    for item in Checker(run.spec).check(listed.samples, class_cuts):
        if isinstance(item, Row):
            yield bucket_of(_row_identity(item, run), run), item
        else:
            yield bucket_of(str(item.line), run), item
    if any(listed.passed_over):
        yield 0, listed.passed_over


def bucket_old_records(old: OldShard, run: Run) -> Iterator[tuple[int, BucketItem]]:
    return ((bucket_of(_entry_identity(record.entry, run), run), record) for record in old_records(old, run))


def _is_found_by_listing(ref: ImageRef, run: Run) -> bool:
    """One request lists a thousand remote files, which would take a request each to look at."""
    return ref.input == FILE_INPUT and not run.checksum and storage.is_remote(ref.path)


def remote_ranges(listed: Listed, run: Run) -> Iterator[tuple[str, NameRange]]:
    names: dict[str, list[str]] = defaultdict(list)
    for sample in listed.samples:
        if not isinstance(sample, Sample) or not isinstance(sample.path, str) or "://" not in sample.path:
            continue  # the check refuses what is no sample
        if not sample.problem and _is_found_by_listing(ref_of(sample), run):
            names[storage.parent(sample.path)].append(storage.base_name(sample.path))
    return ((folder, NameRange(folder, min(found), max(found))) for folder, found in names.items())


def bucket_remote_files(ranges: list[NameRange], run: Run) -> Iterator[tuple[int, BucketItem]]:
    """`ranges` are all those of one folder."""
    folder, first, last = ranges[0].folder, min(part.first for part in ranges), max(part.last for part in ranges)
    for name, stat in storage.at(folder).files_between(folder, first, last):
        path = f"{folder}/{name}"
        yield bucket_of(path, run), RemoteFile(path, FileVersion(stat.size, stat.stamp))


class Matcher:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._inputs = Inputs()
        self._recipes = run.spec.recipes()

    def close(self) -> None:
        self._inputs.close()

    def match(self, bucket: list[BucketItem]) -> Matched:
        rows = sorted((item for item in bucket if isinstance(item, Row)), key=_source_order)
        olds = sorted((item for item in bucket if isinstance(item, OldRecord)), key=lambda old: old.shard)
        known: dict[str, list[OldRecord]] = defaultdict(list)
        for old in olds:
            known[_entry_identity(old.entry, self._run)].append(old)

        def candidates(row: Row) -> list[OldRecord]:
            return known.get(_row_identity(row, self._run), [])

        matched = Matched(rejects=[item for item in bucket if isinstance(item, Reject)])
        remote = {item.path: item.version for item in bucket if isinstance(item, RemoteFile)}
        rows = _without_missing(rows, self._find_versions(_slots(rows), remote), matched.rejects)
        doubtful = [slot for row in rows for slot in row.slots if self._needs_hashing(slot, candidates(row))]
        matched.rows = _without_missing(rows, self._hash_contents(doubtful), matched.rejects)
        if known:
            for row in matched.rows:
                for slot in row.slots:
                    slot.old = _first_of_same_bytes(slot, (old for old in candidates(row) if old.is_reusable))
        matched.survey.add_rows(matched.rows, self._recipes, self._run.spec.shuffle)
        matched.survey.add_others(matched.rejects, [item for item in bucket if isinstance(item, PassedOver)])
        if self._run.dry_run:
            before = [
                fact
                for old in olds
                if old.published_split
                for fact in diff.shard_facts([old.entry], old.published_split)
            ]
            after = [fact for row in matched.rows for fact in _foreseen_facts(row, candidates(row))]
            matched.foreseen = diff.differences(before, after)
        return matched

    def _find_versions(self, slots: list[Slot], remote: dict[str, FileVersion]) -> list[Slot]:
        """Fill in each slot's version, and return the slots whose image is not there."""
        looked_up = self._inputs.versions([slot.ref for slot in slots if not _is_found_by_listing(slot.ref, self._run)])
        missing = []
        for slot in slots:
            version = remote.get(slot.ref.path)
            if not _is_found_by_listing(slot.ref, self._run):
                version = next(looked_up)
            if version is None:
                missing.append(slot)
            else:
                slot.version = version
        return missing

    def _needs_hashing(self, slot: Slot, olds: list[OldRecord]) -> bool:
        """The rows of a file share its version, so when that changes only their content tells which were edited."""
        if self._run.checksum:
            return True
        return slot.ref.row != NO_ROW and bool(olds) and _first_of_same_bytes(slot, olds) is None

    def _hash_contents(self, slots: list[Slot]) -> list[Slot]:
        """Add the content to each slot's version, and return the slots whose image has gone meanwhile."""
        missing = []
        for start in range(0, len(slots), _HASHED_AT_ONCE):
            batch = slots[start : start + _HASHED_AT_ONCE]
            for slot, fetched in zip(batch, self._inputs.read(batch), strict=True):
                if fetched.reject_reason == MISSING:
                    missing.append(slot)
                elif fetched.reject_reason is None:
                    slot.version = msgspec.structs.replace(slot.version, content=content_id(fetched.data))
        return missing


def _slots(rows: list[Row]) -> list[Slot]:
    return [slot for row in rows for slot in row.slots]


def _without_missing(rows: list[Row], missing: list[Slot], rejects: list[Reject]) -> list[Row]:
    """The rows that are left out are added to `rejects`."""
    if not missing:
        return rows
    gone, kept = set(map(id, missing)), []
    for row in rows:
        if gone.isdisjoint(map(id, row.slots)):
            kept.append(row)
        else:
            rejects.append(row.reject(MISSING))
    return kept


def _first_of_same_bytes(slot: Slot, olds: Iterable[OldRecord]) -> OldRecord | None:
    version, reading = slot.version, slot.ref.reading
    for old in olds:
        entry = old.entry
        if reading and reading != entry.source_format:
            continue
        if version.content and entry.content:
            if version.content == entry.content:
                return old
        elif (version.size, version.stamp) == (entry.size, entry.stamp):
            return old
    return None


def _foreseen_facts(row: Row, olds: list[OldRecord]) -> list[diff.Facts]:
    """An image that must be read to know its content is taken to have changed, and to be sound."""
    entry = row.entry()
    if row.slots and (old := row.image.old or _first_of_same_bytes(row.image, olds)):
        entry.content, entry.source_format, entry.reason = old.entry.content, old.entry.source_format, old.entry.reason
    return diff.shard_facts([entry], row.split)
