"""Join rows with their images' versions and with the baseline's records, one bucket of images at a time."""

import operator
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from beam_pipeline import storage
from beam_pipeline.inputs.base import MISSING
from beam_pipeline.inputs.held import held_of
from beam_pipeline.inputs.table import Inputs
from beam_pipeline.model.fingerprints import content_id, fingerprint
from beam_pipeline.model.refs import BY_CONTENT, FileVersion
from beam_pipeline.model.rows import OldRecord, Row, Slot
from beam_pipeline.model.sample import Listed, PassedOver, Reject, objects_of_rejected
from beam_pipeline.steps.baseline import OldShard, old_records
from beam_pipeline.steps.check import Checker, ClassCuts
from beam_pipeline.steps.known import Known, image_name, stamp_of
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


def bucket_of(name: str, run: Run) -> int:
    return zlib.crc32(name.encode(errors="surrogatepass")) % run.buckets


def _name_of(row: Row) -> str:
    ref = row.image.ref
    return image_name(row.key, ref.path, ref.row, held_of(ref).content if ref.row == BY_CONTENT else "")


def bucket_samples(listed: Listed, run: Run, class_cuts: ClassCuts | None = None) -> Iterator[tuple[int, BucketItem]]:
    checked = Checker(run.spec, run.source_lots).check(listed.samples, class_cuts)
    park_cells([item for item in checked if isinstance(item, Row) and item.cells], run)
    for item in checked:
        if isinstance(item, Row):
            yield bucket_of(_name_of(item), run), item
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
    for record in old_records(old, run):
        entry = record.entry
        yield bucket_of(image_name(entry.key, entry.path, entry.row, entry.content), run), record


def bucket_remote_files(paths: list[str], run: Run) -> Iterator[tuple[int, BucketItem]]:
    return ((bucket_of(storage.base_name(file.path), run), file) for file in remote_files(paths))


class Matcher:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._inputs = _shared_inputs.take(run, Inputs)
        self._recipes = run.spec.recipes()

    def close(self) -> None:
        _shared_inputs.give_back(self._run, self._inputs)

    def match(self, bucket: list[BucketItem]) -> Matched:
        rows = sorted((item for item in bucket if isinstance(item, Row)), key=_source_order)
        known = Known([item for item in bucket if isinstance(item, OldRecord)])
        remote = {item.path: item.version for item in bucket if isinstance(item, RemoteFile)}
        images, masks = [slot for row in rows for slot in row.slots], [row.mask for row in rows if row.mask]
        listed = [slot for slot in images if is_found_by_listing(slot.ref, self._run)]
        others = [slot for slot in images if not is_found_by_listing(slot.ref, self._run)] + masks
        versions = [
            *(remote.get(slot.ref.path) for slot in listed),
            *self._inputs.versions([one.ref for one in others]),
        ]
        missing = self._note_versions(listed + others, versions, known)
        unknown = [row.image for row in rows if row.slots and known.may_know(row)] + masks
        self._hash_contents(
            [slot for slot in unknown if _is_unknown(slot, known) and id(slot) not in missing], missing, known
        )
        matched = Matched(rejects=[item for item in bucket if isinstance(item, Reject)])
        for row in rows:
            if id(row.image) in missing:
                matched.rejects += row.rejects(MISSING)
            elif row.mask and id(row.mask) in missing:
                matched.rejects += row.rejects(f"its mask {row.mask.ref.path} does not exist")
            else:
                if row.mask:
                    row.extras = fingerprint(row.extras, row.mask.version.content)
                if row.slots:
                    row.image.old = known.record_of(row)
                matched.rows.append(row)
        matched.survey.add_rows(matched.rows, self._recipes, self._run.spec.shuffle)
        matched.survey.add_others(matched.rejects, [item for item in bucket if isinstance(item, PassedOver)])
        return matched

    def _note_versions(self, slots: list[Slot], versions: list[FileVersion | None], known: Known) -> set[int]:
        """Returns the ids of the slots whose file is not there."""
        missing, now = set(), time.time()
        for slot, version in zip(slots, versions, strict=True):
            if version is None:
                missing.add(id(slot))
                continue
            slot.version = version
            slot.stamp = stamp_of(slot, now)
            if content := known.contents.get(slot.stamp):
                slot.version = msgspec.structs.replace(version, content=content)
        return missing

    def _hash_contents(self, slots: list[Slot], missing: set[int], known: Known) -> None:
        for start in range(0, len(slots), _HASHED_AT_ONCE):
            batch = slots[start : start + _HASHED_AT_ONCE]
            for slot, fetched in zip(batch, self._inputs.read(batch), strict=True):
                if not fetched.is_steady:
                    slot.stamp = 0
                if fetched.reject_reason == MISSING:
                    missing.add(id(slot))
                elif fetched.reject_reason is None:
                    slot.version = msgspec.structs.replace(slot.version, content=content_id(fetched.data))
                    known.examine(slot, fetched.data, self._recipes[slot.ref.form])


def _is_unknown(slot: Slot, known: Known) -> bool:
    """A file that could not even be read is known by its stamp alone."""
    if slot.ref.row == BY_CONTENT:  # it has no stamp to say that it was examined before
        return known.is_unexamined(slot.version.content)
    return not slot.version.content and slot.stamp not in known.contents
