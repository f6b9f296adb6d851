"""What was written, counted for the manifest: classes, shapes, formats, identical images and changes."""

import math
import operator
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from msgspec import Struct

from beam_pipeline.dataset import diff
from beam_pipeline.dataset.manifest import Finding, Occurrence
from beam_pipeline.model.annotation import IGNORED
from beam_pipeline.model.features import Value
from beam_pipeline.model.fields.image import ImageInfo
from beam_pipeline.model.labels import JsonLabel
from beam_pipeline.steps.baseline import OldShard
from beam_pipeline.steps.pixel_checks import PixelTally
from beam_pipeline.steps.plan import Plan
from beam_pipeline.steps.write import Written

MAX_COUNTED_LABELS = 200_000  # beyond this, integers are ids or measurements and not classes
_BUCKETS = 256
_EXAMPLES = 24
_COPIES_SHOWN = 6
_image_facts = operator.attrgetter(
    "height", "width", "channels", "format", "source_format", "source_width", "source_height"
)


class Copy(Struct, gc=False):
    """One record, on its way to meet the others of the same source bytes."""

    content: str
    split: str
    label: JsonLabel
    shard: str
    position: int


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


def tally_shard(written: Written) -> Tally:
    tally, split = Tally(), written.report.shard.split
    tally.facts.add(written.entries)
    if written.has_classes:
        labels = [entry.label for entry in written.entries]
        members = Counter[Value]([label for label in labels if isinstance(label, int | str)])
        members.update(member for label in labels if isinstance(label, list) for member in dict.fromkeys(label))
        tally.labels.update({(split, member): count for member, count in members.items()})
    for marks in (entry.marks for entry in written.entries if entry.marks):
        for class_id, area in zip(marks.classes, marks.areas, strict=True):
            if written.has_masks:
                tally.pixels[class_id] += area
            else:
                tally.box_sides[1 << math.isqrt(max(area, 1) - 1).bit_length()] += 1
            if not (written.has_masks and class_id == IGNORED):
                tally.labels[split, class_id] += 1
    for facts, count in Counter(map(_image_facts, written.entries)).items():
        *shape, stored_format, source_format, source_width, source_height = facts
        if stored_format:
            for seen, side in zip(tally.sides, shape, strict=True):
                seen.add(side)
            tally.formats.add(stored_format)
            tally.source_formats[source_format] += count
            tally.source_sides[1 << (max(source_width, source_height) - 1).bit_length()] += count
    return tally


def bucket_copies(written: Written) -> Iterator[tuple[str, Copy]]:
    shard = written.report.shard
    for position, entry in enumerate(written.entries):
        if entry.content:
            yield entry.content[:2], Copy(entry.content, shard.split, entry.label, shard.name, position)


def tally_duplicates(copies: list[Copy]) -> Tally:
    """`copies` holds every record of each content id that it holds at all."""
    counts = Counter([copy.content for copy in copies])
    groups: dict[str, list[Occurrence]] = defaultdict(list)
    for copy in copies:
        if counts[copy.content] > 1:
            groups[copy.content].append(Occurrence(copy.split, copy.label, copy.shard, copy.position))
    tally = Tally()
    for content, group in groups.items():
        group.sort(key=lambda copy: (copy.shard, copy.position), reverse=True)  # so that the first of each kind stays
        by_split = {copy.split: copy for copy in group}
        by_label = {str(copy.label): copy for copy in group if copy.label is not None}
        for leaks, distinct in ((tally.across_splits, by_split), (tally.across_labels, by_label)):
            if len(distinct) > 1:
                leaks.merge(Leaks(1, {content: [distinct[key] for key in sorted(distinct)[:_COPIES_SHOWN]]}))
    return tally


def bucket_differences(found: list[diff.Difference]) -> Iterator[tuple[int, diff.Difference]]:
    return ((zlib.crc32(diff.file_name(difference.facts.key).encode()) % _BUCKETS, difference) for difference in found)


def vanished_records(old: OldShard, plan: Plan) -> list[diff.Difference]:
    """The records of a published shard that has no successor. The others are compared as they are made."""
    if not old.is_published or plan.sharding.successor(old.shard):
        return []
    return diff.differences(diff.shard_facts(old.entries(), old.shard.split), [])


def tally_changes(found: list[diff.Difference]) -> Tally:
    return Tally(changes=Counter({change: len(keys) for change, keys in diff.changed_keys(found).items()}))
