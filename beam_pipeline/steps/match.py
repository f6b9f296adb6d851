"""Join rows with their images' versions and with the baseline's records, one bucket of images at a time."""

import operator
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset import diff
from beam_pipeline.dataset.names import split_of_shard
from beam_pipeline.inputs.archives import TAR_INPUT
from beam_pipeline.inputs.base import MISSING
from beam_pipeline.inputs.held import held_of
from beam_pipeline.inputs.table import Inputs
from beam_pipeline.model.entry import Entry
from beam_pipeline.model.fingerprints import content_id, fingerprint
from beam_pipeline.model.labels import json_label
from beam_pipeline.model.refs import BY_CONTENT, NO_ROW, FileVersion
from beam_pipeline.model.rows import OldRecord, Row, Slot
from beam_pipeline.model.sample import Listed, ObjectReject, PassedOver, Reject, objects_of_rejected
from beam_pipeline.steps.baseline import OldShard, old_records
from beam_pipeline.steps.check import Checker, ClassCuts
from beam_pipeline.steps.parking import park_cells
from beam_pipeline.steps.remote_files import RemoteFile, is_found_by_listing, remote_files
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.shared import Shared
from beam_pipeline.steps.survey import Survey

_HASHED_AT_ONCE = 32
_shared_inputs = Shared[Inputs]()
_source_order = operator.attrgetter("source_number", "line")


BucketItem = Row | Reject | PassedOver | RemoteFile | OldRecord


@dataclass
class Matched:
    rows: list[Row] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    survey: Survey = field(default_factory=Survey)
    foreseen: list[diff.Difference] = field(default_factory=list)  # only in a dry run, which writes nothing to compare


def bucket_of(name: str, run: Run) -> int:
    return zlib.crc32(name.encode(errors="surrogatepass")) % run.buckets


def _identity(key: str, path: str, row: int, content: str, run: Run) -> str:
    """What a row shares with the old records that it might reuse: its file or, under --checksum, its key."""
    if row == BY_CONTENT:
        return content
    if run.checksum or not path:
        return key
    if row == NO_ROW:
        return _without_class(path, run)
    return f"{path}\0{key}"


def _without_class(path: str, run: Run) -> str:
    """So that a file which has moved to another class folder meets its old record."""
    for root in run.class_roots:
        if path.startswith(root):
            return root + path[len(root) :].partition("/")[2]
    return path


def _row_identity(row: Row, run: Run) -> str:
    ref = row.image.ref
    return _identity(row.key, ref.path, ref.row, held_of(ref).content if ref.row == BY_CONTENT else "", run)


def _entry_identity(entry: Entry, run: Run) -> str:
    return _identity(entry.key, entry.path, entry.row, entry.content, run)


def bucket_samples(listed: Listed, run: Run, class_cuts: ClassCuts | None = None) -> Iterator[tuple[int, BucketItem]]:
    checked = Checker(run.spec, run.source_paths).check(listed.samples, class_cuts)
    park_cells([item for item in checked if isinstance(item, Row) and item.cells], run)
    for item in checked:
        if isinstance(item, Row):
            yield bucket_of(_row_identity(item, run), run), item
        else:
            yield bucket_of(str(item.line), run), item
    for sample, item in zip(listed.samples, checked, strict=True):
        if sample.annotation and isinstance(item, Reject):
            yield from (
                (bucket_of(str(one.line), run), one) for one in objects_of_rejected(sample.annotation, item.path)
            )
    yield from ((bucket_of(str(stray.line), run), stray) for stray in listed.strays)
    if any(listed.passed_over):
        yield 0, listed.passed_over


def bucket_old_records(old: OldShard, run: Run) -> Iterator[tuple[int, BucketItem]]:
    return ((bucket_of(_entry_identity(record.entry, run), run), record) for record in old_records(old, run))


def bucket_remote_files(paths: list[str], run: Run) -> Iterator[tuple[int, BucketItem]]:
    return ((bucket_of(_without_class(file.path, run), run), file) for file in remote_files(paths))


class Matcher:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._inputs = _shared_inputs.take(run, Inputs)
        self._recipes = run.spec.recipes()

    def close(self) -> None:
        _shared_inputs.give_back(self._run, self._inputs)

    def match(self, bucket: list[BucketItem]) -> Matched:
        rows = sorted((item for item in bucket if isinstance(item, Row)), key=_source_order)
        olds = sorted((item for item in bucket if isinstance(item, OldRecord)), key=lambda old: old.file.number)
        known: dict[str, list[OldRecord]] = defaultdict(list)
        for old in olds:
            known[_entry_identity(old.entry, self._run)].append(old)

        at_path: dict[str, list[OldRecord]] = defaultdict(list)
        for old in olds if self._run.class_roots and not self._run.checksum else ():
            if old.entry.row == NO_ROW:
                at_path[old.entry.path].append(old)

        def candidates(row: Row) -> list[OldRecord]:
            found = at_path.get(row.path) or known.get(_row_identity(row, self._run), [])
            if self._run.spec.preprocess:  # the function sees the row, so that must be the same too
                return [old for old in found if _is_same_row(row, old)]
            if row.annotation:  # a reject may have been the annotations' fault, and the same ones spare their masks
                found = [old for old in found if not old.entry.is_reject or _is_same_row(row, old)]
                return sorted(found, key=lambda old: old.entry.extras != row.extras)
            return [old for old in found if not (old.entry.is_reject and old.entry.extras)]

        matched = Matched(rejects=[item for item in bucket if isinstance(item, Reject)])
        remote = {item.path: item.version for item in bucket if isinstance(item, RemoteFile)}
        rows = _without_missing(rows, self._find_versions(_slots(rows), remote), matched.rejects)
        rows = self._with_masks(rows, matched.rejects)
        if known or self._run.checksum:
            rows = _without_missing(rows, self._find_old_records(rows, candidates), matched.rejects)
        matched.rows = rows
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
            matched.rejects += [reject for row in matched.rows for reject in _unreadable_objects(row)]
        return matched

    def _find_versions(self, slots: list[Slot], remote: dict[str, FileVersion]) -> list[Slot]:
        """Fill in each slot's version, and return the slots whose image is not there."""
        were_listed = [is_found_by_listing(slot.ref, self._run) for slot in slots]
        looked_up = self._inputs.versions([slot.ref for slot, was in zip(slots, were_listed, strict=True) if not was])
        missing = []
        for slot, was_listed in zip(slots, were_listed, strict=True):
            version = remote.get(slot.ref.path) if was_listed else next(looked_up)
            if version is None:
                missing.append(slot)
            else:
                slot.version = version
        return missing

    def _find_old_records(self, rows: list[Row], candidates: Callable[[Row], list[OldRecord]]) -> list[Slot]:
        """Fill in each slot's old record, and return the slots whose image has gone meanwhile."""
        doubtful: list[tuple[Slot, list[OldRecord]]] = []
        for row in rows:
            olds = candidates(row)
            reusable = [old for old in olds if old.is_reusable]
            for slot in row.slots:
                slot.old = _first_of_same_bytes(slot, reusable)
                if (slot.old is None or self._run.checksum) and self._needs_hashing(slot, olds):
                    doubtful.append((slot, reusable))
        missing = self._hash_contents([slot for slot, _ in doubtful])
        for slot, reusable in doubtful:
            slot.old = _first_of_same_bytes(slot, reusable)
        return missing

    def _with_masks(self, rows: list[Row], rejects: list[Reject]) -> list[Row]:
        """A mask's version becomes part of its row's fingerprint. Rows without their mask go to `rejects`."""
        slots = [row.mask for row in rows if row.mask]
        if not slots:
            return rows
        gone = set()
        for slot, version in zip(slots, self._inputs.versions([slot.ref for slot in slots]), strict=True):
            slot.version = version or slot.version
            gone |= set() if version else {id(slot)}
        if self._run.checksum:
            gone |= set(map(id, self._hash_contents([slot for slot in slots if id(slot) not in gone])))
        for row in rows:
            if row.mask and id(row.mask) in gone:
                rejects += row.rejects(f"its mask {row.mask.ref.path} does not exist")
            elif row.mask:
                version = row.mask.version
                row.extras = fingerprint(
                    row.extras, version.content or (row.mask.ref.path, version.size, version.stamp)
                )
        return [row for row in rows if id(row.mask) not in gone]

    def _needs_hashing(self, slot: Slot, olds: list[OldRecord]) -> bool:
        if slot.version.content:
            return False
        if self._run.checksum:
            return True
        if not olds or _first_of_same_bytes(slot, olds):
            return False
        # The rows of an array and the members of a tar share its version, so only content tells which were edited.
        if slot.ref.row != NO_ROW or slot.ref.input == TAR_INPUT:
            return True
        return any(old.entry.path != slot.ref.path and old.entry.size == slot.version.size for old in olds)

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
            rejects += row.rejects(MISSING)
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
        elif (version.size, version.stamp, slot.ref.path) == (entry.size, entry.stamp, entry.path):
            return old
    return None


def _is_same_row(row: Row, old: OldRecord) -> bool:
    entry, split = old.entry, split_of_shard(storage.base_name(old.file.path))
    if entry.is_reject:
        return entry.extras == row.identity()
    return (entry.key, entry.label, entry.extras, split) == (row.key, json_label(row.label), row.extras, row.split)


def _foreseen_facts(row: Row, olds: list[OldRecord]) -> list[diff.Facts]:
    """An image that must be read to know its content is taken to have changed, and to be sound."""
    entry = row.entry()
    if row.slots and (old := row.image.old or _first_of_same_bytes(row.image, olds)):
        entry.content, entry.source_format, entry.reason = old.entry.content, old.entry.source_format, old.entry.reason
    return diff.shard_facts([entry], row.split)


def _unreadable_objects(row: Row) -> list[ObjectReject]:
    """Those that a build will leave out whatever their image is like."""
    if row.annotation is None:
        return []
    source, objects = row.annotation.source, row.annotation.objects
    return [ObjectReject(source, one.line, row.path, one.problem) for one in objects if one.problem]
