"""Make one shard: keep an old one that is still right, or write it from old records and newly decoded images."""

import hashlib
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset import diff, workspace
from beam_pipeline.dataset.index import entries_bytes, offsets_bytes
from beam_pipeline.dataset.manifest import IndexHashes, RecordPrints, Shard
from beam_pipeline.dataset.names import entries_name, offsets_name, split_of_shard
from beam_pipeline.dataset.portable import without_home
from beam_pipeline.dataset.stamps import Stamps, write_stamps
from beam_pipeline.model.annotation import SEGMENTATION
from beam_pipeline.model.entry import Entry, Marks
from beam_pipeline.model.fingerprints import fingerprint, joined_hash
from beam_pipeline.model.labels import CLASS_KINDS, json_label
from beam_pipeline.model.objects import LeftOut
from beam_pipeline.model.rows import MaskStamp, Row
from beam_pipeline.model.sample import ObjectReject, Reject
from beam_pipeline.steps import progress
from beam_pipeline.steps.baseline import Freshness, OldShard
from beam_pipeline.steps.place import in_order
from beam_pipeline.steps.plan import Plan
from beam_pipeline.steps.run import Run, worker_id
from beam_pipeline.steps.shard_file import create_shard_file
from beam_pipeline.steps.supply import RecordSupply

WriteRecord = Callable[[storage.Writer, bytes], None]


@dataclass
class ShardReport:
    shard: Shard
    folder: str  # where its files are until the commit
    kept_from: str | None = None  # its name in the current version, if it is unchanged
    encoded: int = 0
    repaired: int = 0  # images decoded again because their old record was damaged
    worker: str = field(default_factory=worker_id)

    @property
    def is_kept(self) -> bool:
        return self.kept_from is not None

    @property
    def files_now(self) -> list[str]:
        """The names of its files in `folder`."""
        return list(msgspec.structs.replace(self.shard, name=self.kept_from or self.shard.name).files)


@dataclass
class Written:
    """All that later steps need of a shard. It holds no pixels."""

    report: ShardReport
    entries: list[Entry]  # of its records, in order
    rejects: list[Reject]
    differences: list[diff.Difference]  # from the current version's shard that it succeeds
    has_classes: bool  # its labels are classes, and not texts or measurements
    has_masks: bool  # of classes


class ShardMaker:
    def __init__(self, run: Run, plan: Plan, supply: RecordSupply, write_record: WriteRecord) -> None:
        self.run = run
        self._plan, self._supply, self._write_record = plan, supply, write_record
        self._folder = storage.join(run.work, uuid.uuid4().hex[:12])  # a runner may make two attempts at once

    def make(self, name: str, items: list[Row | OldShard]) -> Written:
        """`items` are the shard's rows, and the old shards that it succeeds."""
        rows = in_order([item for item in items if isinstance(item, Row)], self.run.spec)
        forerunners = sorted((item for item in items if isinstance(item, OldShard)), key=lambda old: old.number)
        if kept := self._keep(name, rows, forerunners):
            report, entries = kept
        elif self.run.dry_run:
            report, entries = self._foresee(name, rows)
        else:
            report, entries = self._write(name, rows)
            report = self._as_kept(report, entries, forerunners) or report
        rejects = [reject for row, entry in zip(rows, entries, strict=True) for reject in rejects_of(row, entry)]
        records = [entry for entry in entries if not entry.is_reject]
        if not self.run.dry_run:
            write_stamps(self.run.out, report.shard, self._stamps(rows, entries))
        has_classes = self._plan.label is not None and self._plan.label.kind in CLASS_KINDS
        differences = self._differences(report, records, forerunners)
        return Written(report, records, rejects, differences, has_classes, self.run.spec.schema == SEGMENTATION)

    def _stamps(self, rows: list[Row], entries: list[Entry]) -> Stamps:
        stamps = Stamps(rejected_by=self.run.verdicts)
        for row, entry in zip(rows, entries, strict=True):
            if entry.is_reject:
                path, reason = (without_home(text, self.run.home) for text in (entry.path, entry.reason))
                if reason == entry.reason:  # else it is tried again, to say the same
                    stamps.rejects.append(msgspec.structs.replace(entry, stamp=row.image.stamp, path=path))
                continue
            stamps.images.append(row.image.stamp)
            if self.run.spec.schema == SEGMENTATION:
                mask = row.mask
                stamps.masks.append(MaskStamp(mask.stamp, mask.version.content, row.extras) if mask else None)
        return stamps

    def _differences(
        self, report: ShardReport, records: list[Entry], forerunners: list[OldShard]
    ) -> list[diff.Difference]:
        replaced = [old for old in forerunners if old.is_published and old.shard.name != report.kept_from]
        split, before = report.shard.split, [entry for old in replaced for entry in old.entries()]
        after = records if self._plan.has_parent and not report.is_kept else []
        return diff.differences(diff.shard_facts(before, split), diff.shard_facts(after, split, self._plan.renumbered))

    def _prints(self, split: str, rows: list[Row], entries: list[Entry], codecs: Mapping[str, str]) -> RecordPrints:
        written = [(row, entry) for row, entry in zip(rows, entries, strict=True) if not entry.is_reject]
        labels = [row.label for row, _ in written]
        making = self.run.recipe_prints(codecs).of(self._plan.form), self.run.codecs.get("deflate")
        records = joined_hash(
            [f"{row.key}\0{entry.extras}{entry.content}{row.image.ref.reading}" for row, entry in written]
        )
        by_content = fingerprint(making, self._plan.layouts[split].fingerprint(dict.fromkeys(labels)), labels, records)
        return RecordPrints(by_content=by_content)

    def _keep(self, name: str, rows: list[Row], forerunners: list[OldShard]) -> tuple[ShardReport, list[Entry]] | None:
        if self.run.full or not forerunners or any(row.needs_decoding for row in rows):
            return None
        split, entries = split_of_shard(name), list(map(_known_entry, rows))
        prints = self._prints(split, rows, entries, self.run.codecs)
        for old in forerunners:
            if not self._holds_these(old, rows, entries, prints) or not self._is_sound(old):
                continue
            if not _has_same_notes(old, entries):
                continue
            shard = msgspec.structs.replace(old.shard, name=name, lot=self._plan.sharding.lot_shard(name))
            if old.codecs != self.run.codecs:  # the new manifest will name these codecs, so its fingerprints must too
                shard = msgspec.structs.replace(shard, recipes=self.run.recipe_prints(self.run.codecs), plans=prints)
            if old.is_published:
                report = ShardReport(shard, old.folder, kept_from=old.shard.name)
            elif self.run.dry_run or self._adopt(old, shard):
                report = ShardReport(shard, self._folder)
            else:
                continue
            progress.advance(self.run, len(rows))
            return report, entries
        return None

    def _holds_these(self, old: OldShard, rows: list[Row], entries: list[Entry], prints: RecordPrints) -> bool:
        if old.codecs != self.run.codecs:
            freshness = Freshness(old, self.run)
            if not all(freshness.holds_for(entry) for entry in entries if not entry.is_reject):
                return False
            prints = self._prints(old.shard.split, rows, entries, old.codecs)
        return old.shard.plans.by_content == prints.by_content

    def _as_kept(self, report: ShardReport, entries: list[Entry], forerunners: list[OldShard]) -> ShardReport | None:
        """A shard that had to be made, and came out as it was, is no change."""
        new = report.shard
        for old in forerunners if not self.run.full and not report.repaired else ():
            is_same = (old.shard.sha256, old.shard.plans.by_content) == (new.sha256, new.plans.by_content)
            if is_same and old.is_published and self._is_sound(old) and _has_same_notes(old, entries):
                shard = msgspec.structs.replace(old.shard, name=new.name, lot=new.lot)
                return ShardReport(shard, old.folder, old.shard.name, report.encoded)
        return None

    def _foresee(self, name: str, rows: list[Row]) -> tuple[ShardReport, list[Entry]]:
        """For a dry run. An image that has no old record is taken to be sound."""
        entries = [msgspec.structs.replace(_known_entry(row), marks=_foreseen_marks(row)) for row in rows]
        records = sum(not entry.is_reject for entry in entries)
        return ShardReport(Shard(name, split_of_shard(name), records, 0, "", IndexHashes("", "")), ""), entries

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

    def _write(self, name: str, rows: list[Row]) -> tuple[ShardReport, list[Entry]]:
        run, entries = self.run, []
        encoded = repaired = 0
        with (
            create_shard_file(storage.join(self._folder, name), run.spec.compression) as file,
            closing(self._supply.records(rows)) as records,
        ):
            for row, made in zip(rows, records, strict=True):
                if not made.entry.is_reject:
                    made.entry.offset = file.position
                    if made.framed:
                        file.write(made.framed)
                    else:
                        self._write_record(file, made.payload)
                    made.entry.crc = file.crc
                if made.is_decoded:
                    encoded += 1
                    if row.image.old:
                        repaired += 1
                if not made.is_steady:
                    row.image.stamp = 0
                entries.append(made.entry)
                progress.advance(run, 1)
        split, written = split_of_shard(name), [entry for entry in entries if not entry.is_reject]
        for entry in written:
            entry.path = without_home(entry.path, run.home)
        shard = Shard(
            name=name,
            split=split,
            records=len(written),
            bytes=file.stored.size,
            sha256=file.stored.sha256.hexdigest(),
            index_sha256=IndexHashes(
                offsets=self._write_index(offsets_name(name), offsets_bytes(written)),
                entries=self._write_index(entries_name(name), entries_bytes(written)),
            ),
            recipes=run.recipe_prints(run.codecs),
            plans=self._prints(split, rows, entries, run.codecs),
            lot=self._plan.sharding.lot_shard(name),
        )
        workspace.note_finished(self._folder, shard, run.codecs)
        return ShardReport(shard, self._folder, encoded=encoded, repaired=repaired), entries

    def _write_index(self, name: str, data: bytes) -> str:
        storage.at(self._folder).write(storage.join(self._folder, name), data)
        return hashlib.sha256(data).hexdigest()


def _has_same_notes(old: OldShard, entries: list[Entry]) -> bool:
    """The entries may be those of another shard, which was built with other classes or by a later release."""
    notes = [(entry.marks, entry.facts) for entry in entries if not entry.is_reject]
    return not any(map(any, notes)) or notes == [(entry.marks, entry.facts) for entry in old.entries()]


def rejects_of(row: Row, entry: Entry) -> Sequence[Reject]:
    if entry.is_reject:
        return row.rejects(entry.reason)
    if not entry.marks or not row.annotation:
        return ()
    source, objects = row.annotation.source, row.annotation.objects
    return [ObjectReject(source, objects[one.place].line, row.path, one.reason) for one in entry.marks.left_out]


def _known_entry(row: Row) -> Entry:
    """Of a row whose images all have old records. Those may be of another row that names the same file."""
    if old := row.image.old:
        if old.entry.is_reject:
            return old.entry
        extras = old.entry.extras if old.is_of(row.extras) else row.extras
        return msgspec.structs.replace(old.entry, key=row.key, label=json_label(row.label), extras=extras)
    return row.entry()


def _foreseen_marks(row: Row) -> Marks | None:
    """The objects that a build will leave out whatever their image is like."""
    if row.annotation is None:
        return None
    return Marks(left_out=[LeftOut(at, one.problem) for at, one in enumerate(row.annotation.objects) if one.problem])


def _sha256(path: str) -> str:
    digest = hashlib.sha256()
    with storage.at(path).open(path) as file:
        while piece := file.read(1 << 20):
            digest.update(piece)
    return digest.hexdigest()
