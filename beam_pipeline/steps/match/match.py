"""Join rows with the states of their files and with the baseline's records, one bucket of images at a time."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from beam_pipeline.inputs.base import MISSING, Fetched
from beam_pipeline.model.fingerprints import content_id, fingerprint
from beam_pipeline.model.placement import order_hashes
from beam_pipeline.model.refs import BY_CONTENT, ImageRef, InnerImage
from beam_pipeline.model.rows import Images, Rows, images_at
from beam_pipeline.model.sample import PassedOver, Reject
from beam_pipeline.model.table import Flags, Places, flags, objects, repeated
from beam_pipeline.steps.match.known import KnownImages
from beam_pipeline.steps.match.old_records import OldRecords
from beam_pipeline.steps.match.remote_files import RemoteFile, is_found_by_listing
from beam_pipeline.steps.match.stamps import note_stats
from beam_pipeline.steps.packing import Group, frozen, of_kind
from beam_pipeline.steps.plan.survey import Survey
from beam_pipeline.steps.run import Run
from beam_pipeline.storage import NO_FILE, Stat
from beam_pipeline.workers.link import Link

_HASHED_AT_ONCE = 32


@dataclass
class Matched:
    rows: bytes  # frozen, so that they pass through the runner untouched
    rejects: list[Reject]
    survey: Survey


def match(bucket: Group, link: Link, run: Run) -> list[Matched]:
    items = bucket.items()
    rows = Rows.joined(of_kind(items, Rows))
    rows = rows.take(np.lexsort((rows.line, rows.source_number)))
    known, rejects = KnownImages(OldRecords.joined(of_kind(items, OldRecords))), of_kind(items, Reject)
    files = _FileInspector(link, known, run)
    is_missing = files.look_at_images(rows, dict(of_kind(items, RemoteFile)))
    lacks_mask = files.look_at_masks(rows) & ~is_missing
    rejects += (one for row in rows.take(is_missing).each() for one in row.rejects(MISSING))
    for row in rows.take(lacks_mask).each():
        rejects += row.rejects(f"its mask {row.mask and row.mask.path} does not exist")
    if (is_lost := is_missing | lacks_mask).any():
        rows = rows.take(~is_lost)
    known.give_old_records(rows)
    if run.spec.shuffle:
        rows.order = order_hashes(rows.key.tolist(), run.spec.seed)
    survey = Survey()
    survey.add_rows(rows, run.spec.recipes(), run.spec.shuffle)
    survey.add_others(rejects, of_kind(items, PassedOver))
    return [Matched(frozen(rows), rejects, survey)]


class _FileInspector:
    """Fills in what can be known of files without decoding them. Its methods return which of them are missing."""

    def __init__(self, link: Link, known: KnownImages, run: Run) -> None:
        self._link, self._known, self._run = link, known, run

    def look_at_images(self, rows: Rows, listing: dict[str, Stat]) -> Flags:
        is_listed = np.zeros(len(rows), bool)
        if self._run.has_remote_images:
            is_listed = flags(map(is_found_by_listing, rows.path.tolist(), rows.input.tolist()))
        is_asked = ~is_listed & (rows.path != "")
        stats = repeated(Stat(0, 0, 0.0), len(rows))  # for the rows of a table
        stats[is_listed] = objects(map(listing.get, rows.path[is_listed]))
        stats[is_asked] = objects(self._link.inputs.stats(rows.images().take(is_asked).refs()))
        is_missing, is_unknown = self._note(rows, stats.tolist())
        rows.stamp[rows.path == ""] = 0
        unknown = np.flatnonzero(is_unknown & (rows.path != ""))
        return is_missing | self._hash(rows, unknown[self._known.may_know(rows.take(unknown))])

    def look_at_masks(self, rows: Rows) -> Flags:
        lacks_mask, places = np.zeros(len(rows), bool), np.flatnonzero(flags(rows.mask.tolist()))
        refs: list[ImageRef] = rows.mask[places].tolist()
        inner = [InnerImage(ref.input, ref.row, ref.container, ref.pixels) for ref in refs]
        masks = images_at([ref.path for ref in refs], inner)
        is_missing, is_unknown = self._note(masks, list(self._link.inputs.stats(refs)))
        lacks_mask[places] = is_missing | self._hash(masks, np.flatnonzero(is_unknown))
        rows.mask[places] = objects(masks.refs())
        rows.extras[places] = objects(map(fingerprint, rows.extras[places], masks.content))
        return lacks_mask

    def _note(self, images: Images, stats: list[Stat | None]) -> tuple[Flags, Flags]:
        """Returns which are missing, and which of the others must be read to know what they hold."""
        is_missing, is_held = ~flags(stats), images.row == BY_CONTENT
        note_stats(images, [stat or NO_FILE for stat in stats], time.time())
        # A file that could not even be read is known by its stamp alone, and has "" for its content.
        contents = objects(map(self._known.contents.get, images.stamp.tolist()))
        is_unknown = np.equal(contents, np.array(None))
        np.copyto(images.content, contents, where=~is_unknown)
        if is_held.any():  # those have no stamp to say that they were examined before
            is_unknown[is_held] = self._known.are_unexamined(images)[is_held]
        return is_missing, is_unknown & ~is_missing

    def _hash(self, images: Images, places: Places) -> Flags:
        is_missing, recipes = np.zeros(len(images), bool), self._run.spec.recipes()
        refs = images.take(places).refs()
        batches = (refs[start : start + _HASHED_AT_ONCE] for start in range(0, len(refs), _HASHED_AT_ONCE))
        reads = itertools.chain.from_iterable(map(self._read, batches))
        for place, ref, fetched in zip(places.tolist(), refs, reads, strict=True):
            if not fetched.is_steady:
                images.stamp[place] = 0
            if fetched.reject_reason == MISSING:
                is_missing[place] = True
            elif fetched.reject_reason is None:
                images.content[place] = ref.content = content_id(fetched.data)
                self._known.examine(ref, fetched.data, recipes[ref.form])
        return is_missing

    def _read(self, refs: list[ImageRef]) -> Iterator[Fetched]:
        self._link.advance(0)  # hashing a bucket may take minutes, and the build may have been stopped
        return self._link.inputs.read(refs)
