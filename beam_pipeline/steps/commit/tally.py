"""What was written, counted for the manifest: classes, shapes, formats, identical images and changes."""

import math
import operator
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from beam_pipeline import storage
from beam_pipeline.dataset import diff
from beam_pipeline.dataset.manifest import Finding, Occurrence
from beam_pipeline.dataset.names import split_of_shard
from beam_pipeline.model.annotation import IGNORED, SEGMENTATION
from beam_pipeline.model.entry import Entry
from beam_pipeline.model.features import Value
from beam_pipeline.model.fields.image import ImageInfo
from beam_pipeline.model.labels import CLASS_KINDS, members_of
from beam_pipeline.model.table import Codes, Integers, Objects, Table, objects, repeated
from beam_pipeline.steps.commit.pixel_checks import PixelTally
from beam_pipeline.steps.match.baseline import OldShard
from beam_pipeline.steps.packing import Group, Packed, pack_items, pack_table
from beam_pipeline.steps.plan.plan import Plan

MAX_COUNTED_LABELS = 200_000  # beyond this, integers are ids or measurements and not classes
_PRIME = 1_000_003  # spreads digits, which fill only a few bits of their bytes
_EXAMPLES = 24
_COPIES_SHOWN = 6
_image_facts = operator.attrgetter(
    "height", "width", "channels", "format", "source_format", "source_width", "source_height"
)


@dataclass(eq=False)
class Copies(Table):
    """Records, on their way to meet the others of the same source bytes."""

    content: Codes
    label: Objects
    shard: Objects
    position: Integers


@dataclass
class Leaks:
    """Images whose identical copies disagree, with the first few as examples."""

    images: int = 0
    examples: dict[str, list[Occurrence]] = field(default_factory=dict)  # by content

    def merge(self, other: Self) -> None:
        self.images += other.images
        examples = self.examples | other.examples
        self.examples = {content: examples[content] for content in sorted(examples)[:_EXAMPLES]}

    def finding(self) -> Finding:
        return Finding(self.images, list(self.examples.values()))


@dataclass
class Tally:
    labels: Counter[tuple[str, Value]] = field(default_factory=Counter)  # by split and class
    has_too_many_labels: bool = False
    sides: tuple[set[int], ...] = field(default_factory=lambda: (set(), set(), set()))  # heights, widths and channels
    formats: set[str] = field(default_factory=set)
    source_formats: Counter[str] = field(default_factory=Counter)
    source_sides: Counter[int] = field(default_factory=Counter)  # the longer side, up to the next power of two
    across_splits: Leaks = field(default_factory=Leaks)
    across_labels: Leaks = field(default_factory=Leaks)
    box_sides: Counter[int] = field(default_factory=Counter)  # the root of the area, up to the next power of two
    pixels: Counter[int] = field(default_factory=Counter)  # of class masks, by class
    changes: Counter[str] = field(default_factory=Counter)
    facts: PixelTally = field(default_factory=PixelTally)

    @classmethod
    def of(cls, parts: Iterable[Self]) -> Self:
        total = cls()
        for part in parts:
            total.merge(part)
        return total

    def merge(self, other: Self) -> None:
        self.labels.update(other.labels)
        if self.has_too_many_labels or other.has_too_many_labels or len(self.labels) > MAX_COUNTED_LABELS:
            self.labels, self.has_too_many_labels = Counter(), True
        # Two values are enough to know that a side varies.
        self.sides = tuple(set(sorted(ours | theirs)[:2]) for ours, theirs in zip(self.sides, other.sides, strict=True))
        self.formats |= other.formats
        self.source_formats.update(other.source_formats)
        self.source_sides.update(other.source_sides)
        self.across_splits.merge(other.across_splits)
        self.across_labels.merge(other.across_labels)
        self.changes.update(other.changes)
        self.box_sides.update(other.box_sides)
        self.pixels.update(other.pixels)
        self.facts.merge(other.facts)

    @property
    def classes(self) -> set[Value]:
        return {label for _, label in self.labels}

    def image_info(self) -> ImageInfo:
        height, width, channels = (min(seen) if len(seen) == 1 else None for seen in self.sides)
        return ImageInfo((height, width, channels), tuple(sorted(self.formats)), self.facts.is_all_deep_grey)


def tally_shard(records: list[Entry], split: str, plan: Plan) -> Tally:
    tally, has_masks = Tally(), plan.spec.schema == SEGMENTATION
    tally.facts.add(records)
    if plan.label and plan.label.kind in CLASS_KINDS:
        labels: list[Any] = [entry.label for entry in records]
        if plan.label.is_list:
            labels = [member for label in labels for member in dict.fromkeys(members_of(label))]
        tally.labels.update({(split, label): count for label, count in Counter(labels).items() if label is not None})
    for summary in [entry.annotations for entry in records if entry.annotations]:
        for class_id, area in zip(summary.classes, summary.areas, strict=True):
            if has_masks:
                tally.pixels[class_id] += area
            else:
                tally.box_sides[1 << math.isqrt(max(area, 1) - 1).bit_length()] += 1
            if not (has_masks and class_id == IGNORED):
                tally.labels[split, class_id] += 1
    for facts, count in Counter(map(_image_facts, records)).items():
        *shape, stored_format, source_format, source_width, source_height = facts
        if stored_format:
            for seen, side in zip(tally.sides, shape, strict=True):
                seen.add(side)
            tally.formats.add(stored_format)
            tally.source_formats[source_format] += count
            tally.source_sides[1 << (max(source_width, source_height) - 1).bit_length()] += count
    return tally


def pack_copies(records: list[Entry], shard: str, buckets: int) -> list[Packed]:
    contents = np.array([entry.content for entry in records], "S32")
    labels = objects([entry.label for entry in records])
    copies = Copies(contents, labels, repeated(shard, len(records)), np.arange(len(records))).take(contents != b"")
    starts = copies.content.view(np.uint64)[::4]  # the first eight digits of each
    return list(pack_table(copies, (starts % _PRIME % buckets).astype(np.int64)))


def tally_duplicates(bucket: Group) -> list[Tally]:
    """A bucket holds every record of each content that it holds at all."""
    copies = Copies.joined(bucket.items())
    _, numbers, counts = np.unique(copies.content, return_inverse=True, return_counts=True)
    groups: dict[str, list[Occurrence]] = defaultdict(list)
    repeated_columns = [column.tolist() for column in copies.take(counts[numbers] > 1).columns]
    for content, label, shard, position in zip(*repeated_columns, strict=True):
        groups[content.decode()].append(Occurrence(split_of_shard(shard), label, shard, position))
    tally = Tally()
    for content, group in groups.items():
        group.sort(key=lambda copy: (copy.shard, copy.position), reverse=True)  # so that the first of each kind stays
        by_split = {copy.split: copy for copy in group}
        by_label = {str(copy.label): copy for copy in group if copy.label is not None}
        for leaks, distinct in ((tally.across_splits, by_split), (tally.across_labels, by_label)):
            if len(distinct) > 1:
                leaks.merge(Leaks(1, {content: [distinct[key] for key in sorted(distinct)[:_COPIES_SHOWN]]}))
    return [tally]


def pack_differences(found: list[diff.Difference], buckets: int) -> list[Packed]:
    return pack_items((zlib.crc32(storage.base_name(one.facts.key).encode()) % buckets, one) for one in found)


def vanished_records(old: OldShard, plan: Plan, buckets: int) -> list[Packed]:
    """The records of a published shard that has no successor. The others are compared as they are made."""
    if not old.is_published or plan.sharding.successor(old.shard):
        return []
    return pack_differences(diff.differences(diff.shard_facts(old.entries(), old.shard.split), []), buckets)


def tally_changes(bucket: Group) -> list[Tally]:
    return [Tally(changes=Counter({change: len(keys) for change, keys in diff.changed_keys(bucket.items()).items()}))]
