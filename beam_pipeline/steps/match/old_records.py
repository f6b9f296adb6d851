"""The records of the baseline's shards, as columns."""

import operator
from dataclasses import dataclass

import numpy as np

from beam_pipeline.dataset.stamps import Stamps, read_stamps
from beam_pipeline.images.upgrade import may_be_unusual
from beam_pipeline.model.entry import Entry, packed_entry
from beam_pipeline.model.refs import BY_CONTENT, PIXELS_FORMAT
from beam_pipeline.model.rows import OldFile
from beam_pipeline.model.table import Flags, Hashes, Integers, Objects, Table, flags, integers, objects, repeated
from beam_pipeline.steps.match.baseline import Freshness, OldShard
from beam_pipeline.steps.match.names import comparable_sizes, image_names
from beam_pipeline.steps.run import Run

_columns_of = operator.attrgetter("key", "path", "row", "size", "content", "source_format", "extras", "reason")


@dataclass(eq=False)
class OldRecords(Table):
    """With the rejects that the stamps remember."""

    name: Objects  # as `image_names` gives it
    size: Integers  # of a whole file, or else -1
    stamp: Hashes  # of its image's file, as in `ImageRef`
    content: Objects
    reading: Objects
    extras: Objects
    mask: Objects  # a `MaskStamp`, or None
    is_reject: Flags
    is_reusable: Flags  # it is still there, and its pixels are what this build would make
    is_unexamined: Flags  # as `images/upgrade.py` explains
    file: Objects  # an `OldFile`
    entry: Objects  # packed, and without the key and the path, which the row has


def old_records(old: OldShard, run: Run) -> OldRecords:
    records, stamps = old.entries(), Stamps() if run.checksum else read_stamps(run.out, old.shard)
    rejects = stamps.rejects if run.may_reuse and stamps.rejected_by == run.verdicts else []
    if not (entries := records + rejects):
        return OldRecords.joined([])
    count, written = len(entries), slice(len(records))
    keys, paths, rows, sizes, contents, formats, extras, reasons = zip(*map(_columns_of, entries), strict=True)
    readings = {name: name if name.startswith(PIXELS_FORMAT) else "" for name in set(formats)}
    found = OldRecords(
        name=objects(image_names(keys, paths, rows, contents)),
        size=comparable_sizes(integers(sizes), integers(rows)),
        stamp=np.zeros(count, np.uint64),
        content=objects(contents),
        reading=objects(map(readings.get, formats)),
        extras=objects(extras),
        mask=repeated(None, count),
        is_reject=flags(reasons),
        is_reusable=np.ones(count, bool),
        is_unexamined=np.zeros(count, bool),
        file=repeated(OldFile(old.number, old.path, old.shard.records, old.shard.bytes, old.is_published), count),
        entry=repeated(None, count),
    )
    found.stamp[len(records) :] = [entry.stamp for entry in rejects]
    if len(stamps.images) == len(records):
        found.stamp[written] = stamps.images
    if len(stamps.masks) == len(records):
        found.mask[written] = objects(stamps.masks)
    freshness, is_whole = Freshness(old, run), old.size == old.shard.bytes
    if not (is_whole and freshness.holds_for_all):
        found.is_reusable[written] = [(is_whole or one.end <= old.size) and freshness.holds_for(one) for one in records]
    if old.shard.lacks_facts:
        found.is_unexamined[written] = [_is_at_hand(entry, run) and may_be_unusual(entry) for entry in records]
    for entry in entries:
        entry.key = entry.path = ""
    found.entry = objects(map(packed_entry, entries))
    return found


def _is_at_hand(entry: Entry, run: Run) -> bool:
    """A dry run sets no image aside."""
    return entry.row != BY_CONTENT or not run.dry_run
