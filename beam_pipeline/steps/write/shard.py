"""Make one shard: keep an old one that is still right, or write it from old records and newly decoded images."""

import functools
import hashlib
import io
import uuid
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import NamedTuple, TypeVar, cast

import msgspec
import numpy as np

from beam_pipeline import storage
from beam_pipeline.dataset import diff, workspace
from beam_pipeline.dataset.index import entries_bytes, offsets_bytes
from beam_pipeline.dataset.manifest import IndexHashes, RecordPrints, Shard
from beam_pipeline.dataset.names import entries_name, offsets_name, split_of_shard
from beam_pipeline.dataset.portable import without_home
from beam_pipeline.dataset.spec import Spec
from beam_pipeline.dataset.stamps import Stamps, write_stamps
from beam_pipeline.model.entry import AnnotationSummary, Entry, unpacked_entries
from beam_pipeline.model.fingerprints import fingerprint, joined_hash
from beam_pipeline.model.labels import json_label
from beam_pipeline.model.objects import LeftOut
from beam_pipeline.model.rows import MaskStamp, Rows
from beam_pipeline.model.table import flags
from beam_pipeline.steps.commit.tally import pack_copies, pack_differences, tally_shard
from beam_pipeline.steps.match.baseline import Freshness, OldShard
from beam_pipeline.steps.packing import Group, of_kind
from beam_pipeline.steps.plan.plan import Plan
from beam_pipeline.steps.run import Run, worker_id
from beam_pipeline.steps.write.framed import Framed, WriteRecord, write_framed
from beam_pipeline.steps.write.parts import ShardPart, divided, join_parts
from beam_pipeline.steps.write.place import in_order
from beam_pipeline.steps.write.records import RecordMaker, rejects_of
from beam_pipeline.steps.write.report import ShardReport, Written
from beam_pipeline.steps.write.shard_file import create_shard_file
from beam_pipeline.workers.link import Link

_T = TypeVar("_T")
Crashes = dict[int, str]  # how a process died, by the place of the row that it held


class _MadeShard(NamedTuple):
    report: ShardReport
    entries: list[Entry]  # one for each row


class ShardMaker:
    """A Beam worker makes one for each attempt at a bundle, and its processes get copies."""

    def __init__(self, run: Run, plan: Plan, write_record: WriteRecord, processes: int) -> None:
        self.run = run
        self._plan, self._write_record, self._processes = plan, write_record, processes
        self._folder = storage.join(run.work, uuid.uuid4().hex[:12])  # a runner may make two attempts at once
        self._worker = worker_id()
        self._records: RecordMaker | None = None

    def __call__(self, step: Callable[..., _T], link: Link) -> _T:
        """As a pool's work. `step` is one of the three methods below, with its other arguments bound."""
        return step(self, link)

    def start(self, link: Link, group: Group, crashes: Crashes) -> Written | list[ShardPart]:
        """Keep or write the shard, unless it is better written in parts."""
        name, (rows, predecessors) = group.key, unpacked_shard(group, self.run.spec)
        if made := self._keep(name, rows, predecessors):
            link.advance(len(rows))
            return self._account(rows, made, predecessors)
        if self.run.dry_run:
            return self._account(rows, _foreseen(name, rows), predecessors)
        if parts := divided(rows, self._plan, self._processes, self._folder):
            return parts
        return self._write(name, rows, predecessors, lambda file: self._frame(rows, 0, crashes, file, link))

    def write_part(self, link: Link, group: Group, part: ShardPart, crashes: Crashes) -> Framed:
        rows, _ = unpacked_shard(group, self.run.spec)
        with part.create() as file:
            return self._frame(rows.take(part.places), part.start, crashes, file, link)

    def join(self, link: Link, group: Group, parts: dict[ShardPart, Framed], crashes: Crashes) -> Written:
        """It converts no image, so there are no crashes to heed."""
        rows, predecessors = unpacked_shard(group, self.run.spec)
        return self._write(group.key, rows, predecessors, functools.partial(join_parts, parts))

    def _account(self, rows: Rows, made: _MadeShard, predecessors: list[OldShard]) -> Written:
        report, entries = made
        report.worker = self._worker
        unusual = np.flatnonzero(flags([entry.reason or entry.annotations for entry in entries]))
        pairs = zip(rows.take(unusual).each(), unusual.tolist(), strict=True)
        rejects = [reject for row, place in pairs for reject in rejects_of(row, entries[place])]
        records = [entry for entry in entries if not entry.reason]
        if not self.run.dry_run:
            write_stamps(self.run.out, report.shard, self._stamps(rows, entries))
        tally = tally_shard(records, report.shard.split, self._plan)
        copies = pack_copies(records, report.shard.name, self.run.buckets)
        differences = pack_differences(self._differences(report, records, predecessors), self.run.buckets)
        return Written(report, rejects, tally, copies, differences)

    def _stamps(self, rows: Rows, entries: list[Entry]) -> Stamps:
        is_reject = flags([entry.reason for entry in entries])
        stamps = Stamps(images=rows.stamp[~is_reject].tolist(), rejected_by=self.run.verdicts)
        if any(rows.mask):
            masks = zip(rows.mask[~is_reject], rows.extras[~is_reject], strict=True)
            stamps.masks = [MaskStamp(mask.stamp, mask.content, extras) if mask else None for mask, extras in masks]
        for place in np.flatnonzero(is_reject).tolist():
            entry = entries[place]
            path, reason = (without_home(text, self.run.home) for text in (entry.path, entry.reason))
            if reason == entry.reason:  # else it is tried again, to say the same
                stamps.rejects.append(msgspec.structs.replace(entry, stamp=int(rows.stamp[place]), path=path))
        return stamps

    def _differences(
        self, report: ShardReport, records: list[Entry], predecessors: list[OldShard]
    ) -> list[diff.Difference]:
        replaced = [old for old in predecessors if old.is_published and old.shard.name != report.kept_from]
        split, before = report.shard.split, [entry for old in replaced for entry in old.entries()]
        after = records if self._plan.has_parent and not report.is_kept else []
        return diff.differences(diff.shard_facts(before, split), diff.shard_facts(after, split, self._plan.renumbered))

    def _prints(self, split: str, rows: Rows, entries: list[Entry], codecs: Mapping[str, str]) -> RecordPrints:
        labels = rows.label[~flags([entry.reason for entry in entries])].tolist()
        making = self.run.recipe_prints(codecs).of(self._plan.form), self.run.codecs.get("deflate")
        each = zip(rows.key.tolist(), entries, rows.readings(), strict=True)
        records = joined_hash(
            [f"{key}\0{one.extras}{one.content}{reading}" for key, one, reading in each if not one.reason]
        )
        by_content = fingerprint(making, self._plan.layouts[split].fingerprint(dict.fromkeys(labels)), labels, records)
        return RecordPrints(by_content=by_content)

    def _keep(self, name: str, rows: Rows, predecessors: list[OldShard]) -> _MadeShard | None:
        if self.run.full or not predecessors or rows.needs_decoding().any():
            return None
        split, entries = split_of_shard(name), _known_entries(rows)
        prints = self._prints(split, rows, entries, self.run.codecs)
        for old in predecessors:
            holds_these = self._holds_these(old, rows, entries, prints)
            if not (holds_these and self._is_sound(old) and _has_same_notes(old, entries)):
                continue
            shard = msgspec.structs.replace(old.shard, name=name, partition=self._plan.sharding.partition_shard(name))
            if old.codecs != self.run.codecs:  # the new manifest will name these codecs, so its fingerprints must too
                shard = msgspec.structs.replace(shard, recipes=self.run.recipe_prints(self.run.codecs), plans=prints)
            if old.is_published:
                return _MadeShard(ShardReport(shard, old.folder, kept_from=old.shard.name), entries)
            if self.run.dry_run or self._adopt(old, shard):
                return _MadeShard(ShardReport(shard, self._folder), entries)
        return None

    def _holds_these(self, old: OldShard, rows: Rows, entries: list[Entry], prints: RecordPrints) -> bool:
        if old.codecs != self.run.codecs:
            freshness = Freshness(old, self.run)
            if not all(freshness.holds_for(entry) for entry in entries if not entry.is_reject):
                return False
            prints = self._prints(old.shard.split, rows, entries, old.codecs)
        return old.shard.plans.by_content == prints.by_content

    def _as_kept(self, made: _MadeShard, predecessors: list[OldShard]) -> _MadeShard | None:
        """A shard that had to be made, and came out as it was, is no change."""
        report, entries = made
        new = report.shard
        if self.run.full or report.repaired:
            return None
        for old in predecessors:
            is_same = (old.shard.sha256, old.shard.plans.by_content) == (new.sha256, new.plans.by_content)
            if is_same and old.is_published and self._is_sound(old) and _has_same_notes(old, entries):
                shard = msgspec.structs.replace(old.shard, name=new.name, partition=new.partition)
                return _MadeShard(ShardReport(shard, old.folder, old.shard.name, report.encoded), entries)
        return None

    def _is_sound(self, old: OldShard) -> bool:
        """A bucket checks its objects itself, so there --checksum need not download them."""
        if old.is_untouched and (not self.run.checksum or storage.is_remote(old.folder)):
            return True
        try:
            return all(_sha256(storage.join(old.folder, name)) == sha for name, sha in old.shard.files.items())
        except FileNotFoundError:
            return False

    def _adopt(self, old: OldShard, shard: Shard) -> bool:
        """Copy another build's finished shard, since its folder may be swept away before we commit."""
        try:
            for source, target in zip(old.shard.files, shard.files, strict=True):
                storage.at(old.folder).copy(storage.join(old.folder, source), storage.join(self._folder, target))
        except FileNotFoundError:
            return False
        workspace.note_finished(self._folder, shard, self.run.codecs)
        return True

    def _frame(self, rows: Rows, start: int, crashes: Crashes, file: storage.Writer, link: Link) -> Framed:
        self._records = self._records or RecordMaker(self._plan, link)
        each = rows.each()
        with closing(self._records.records(each, crashes, start)) as records:
            return write_framed(each, records, self._write_record, file, link)

    def _write(
        self, name: str, rows: Rows, predecessors: list[OldShard], fill: Callable[[storage.Writer], Framed]
    ) -> Written:
        run = self.run
        with create_shard_file(storage.join(self._folder, name), run.spec.compression) as (file, stored):
            framed = fill(file)
        rows.stamp[framed.unsteady] = 0
        split, written = split_of_shard(name), [entry for entry in framed.entries if not entry.reason]
        for entry in written:
            entry.path = without_home(entry.path, run.home)
        shard = Shard(
            name=name,
            split=split,
            records=len(written),
            bytes=stored.size,
            sha256=stored.sha256.hexdigest(),
            index_sha256=IndexHashes(
                offsets=self._write_index(offsets_name(name), offsets_bytes(written)),
                entries=self._write_index(entries_name(name), entries_bytes(written)),
            ),
            recipes=run.recipe_prints(run.codecs),
            plans=self._prints(split, rows, framed.entries, run.codecs),
            partition=self._plan.sharding.partition_shard(name),
        )
        workspace.note_finished(self._folder, shard, run.codecs)
        report = ShardReport(shard, self._folder, encoded=framed.encoded, repaired=framed.repaired)
        made = _MadeShard(report, framed.entries)
        return self._account(rows, self._as_kept(made, predecessors) or made, predecessors)

    def _write_index(self, name: str, data: bytes) -> str:
        storage.at(self._folder).write(storage.join(self._folder, name), data)
        return hashlib.sha256(data).hexdigest()


def unpacked_shard(group: Group, spec: Spec) -> tuple[Rows, list[OldShard]]:
    """Its rows in order, and the old shards that it succeeds."""
    items = group.items()
    predecessors = sorted(of_kind(items, OldShard), key=lambda old: old.number)
    return in_order(Rows.joined(of_kind(items, Rows)), spec), predecessors


def _has_same_notes(old: OldShard, entries: list[Entry]) -> bool:
    """The entries may be those of another shard, which was built with other classes or by a later release."""
    if not any(entry.annotations or entry.facts for entry in entries):
        return True
    notes = [(entry.annotations, entry.facts) for entry in entries if not entry.is_reject]
    return notes == [(entry.annotations, entry.facts) for entry in old.entries()]


def _known_entries(rows: Rows) -> list[Entry]:
    """Without decoding. An old record may be that of another row that names the same file."""
    olds = unpacked_entries(rows.old.tolist())
    new = (row.entry() for row in rows.take(~flags(olds)).each())
    entries = [old or next(new) for old in olds]
    columns = rows.key, rows.path, rows.label, rows.extras, rows.has_old_extras
    values = zip(entries, *(one.tolist() for one in columns), strict=True)
    for entry, key, path, label, extras, has_old_extras in values:
        entry.key, entry.path = key, path
        if not entry.reason:
            entry.label = json_label(label)
            if not has_old_extras:
                entry.extras = extras
    return entries


def _foreseen(name: str, rows: Rows) -> _MadeShard:
    """For a dry run. An image that has no old record is taken to be sound, and so are the objects on it."""
    entries = _known_entries(rows)
    for entry, annotation in zip(entries, rows.annotation.tolist(), strict=True):
        entry.annotations = annotation and AnnotationSummary(
            left_out=[LeftOut(place, one.problem) for place, one in enumerate(annotation.objects) if one.problem]
        )
    records = sum(not entry.is_reject for entry in entries)
    return _MadeShard(ShardReport(Shard(name, split_of_shard(name), records, 0, "", IndexHashes("", "")), ""), entries)


def _sha256(path: str) -> str:
    with storage.at(path).open(path) as file:
        return hashlib.file_digest(cast(io.BufferedIOBase, file), "sha256").hexdigest()
