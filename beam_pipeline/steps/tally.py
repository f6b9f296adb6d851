"""What was written, counted for the manifest: classes, shapes, formats, and identical images."""

import operator
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from beam_pipeline.steps.check import Row
from beam_pipeline.steps.write import Written

MAX_COUNTED_LABELS = 200_000  # beyond this, integers are ids or measurements and not classes
_EXAMPLES = 24
_COPIES_SHOWN = 6

Copy = tuple[str, str, Any, str, int]  # content, split, label, shard, position


@dataclass
class Finding:
    images: int = 0
    examples: list[list[Copy]] = field(default_factory=list)

    def merge(self, other: "Finding") -> None:
        self.images += other.images
        self.examples = sorted(self.examples + other.examples, key=lambda copies: copies[0][0])[:_EXAMPLES]

    def as_dict(self) -> dict[str, Any]:
        names = ("split", "label", "shard", "position")
        examples = [[dict(zip(names, copy[1:], strict=True)) for copy in copies] for copies in self.examples]
        return {"images": self.images, "examples": examples}


@dataclass
class Tally:
    labels: Counter[tuple[str, int | str]] | None = field(default_factory=Counter)  # None: too many to count
    shapes: tuple[set[int], ...] = field(default_factory=lambda: (set(), set(), set()))  # at most two of each
    formats: Counter[str] = field(default_factory=Counter)
    source_formats: Counter[str] = field(default_factory=Counter)
    source_sides: Counter[int] = field(default_factory=Counter)  # the longer side, up to the next power of two
    across_splits: Finding = field(default_factory=Finding)
    across_labels: Finding = field(default_factory=Finding)
    changes: Counter[str] = field(default_factory=Counter)  # to add to those that were counted before decoding

    def merge(self, other: "Tally") -> "Tally":
        if self.labels is not None and other.labels is not None:
            self.labels.update(other.labels)
        if other.labels is None or len(self.labels or ()) > MAX_COUNTED_LABELS:
            self.labels = None
        self.shapes = tuple(set(sorted(a | b)[:2]) for a, b in zip(self.shapes, other.shapes, strict=True))
        self.formats.update(other.formats)
        self.source_formats.update(other.source_formats)
        self.source_sides.update(other.source_sides)
        self.changes.update(other.changes)
        self.across_splits.merge(other.across_splits)
        self.across_labels.merge(other.across_labels)
        return self


def tally_shard(split: str, rows: list[Row], written: Written, label_kind: str | None) -> Tally:
    tally = Tally()
    if len(written) < len(rows):
        sound = {id(row) for row, _ in written}
        for row in (row for row in rows if row.prior is None and id(row) not in sound):
            tally.changes.subtract(row.changes)
            tally.changes["removed"] += "added" not in row.changes
    if label_kind in ("int", "name"):
        tally.labels = Counter()
        for label, count in Counter([row.label for row, _ in written if row.label is not None]).items():
            tally.labels.update({(split, member): count for member in (label if isinstance(label, tuple) else [label])})
    facts = operator.attrgetter(
        "height", "width", "channels", "format", "source_format", "source_width", "source_height"
    )
    for (*shape, stored, source, width, height), count in Counter([facts(entry) for _, entry in written]).items():
        if stored:
            for seen, side in zip(tally.shapes, shape, strict=True):
                seen.add(side)
            tally.formats[stored] += count
            tally.source_formats[source] += count
            tally.source_sides[1 << (max(width, height) - 1).bit_length()] += count
    return tally


def copies_in(split: str, shard: str, written: Written) -> list[Copy]:
    return [(entry.content, split, entry.label, shard, at) for at, (_, entry) in enumerate(written) if entry.content]


def find_duplicates(copies: list[Copy]) -> Tally:
    """`copies` holds every record of each content id that it holds at all."""
    tally = Tally()
    counts = Counter([copy[0] for copy in copies])
    groups: dict[str, list[Copy]] = defaultdict(list)
    for copy in sorted((copy for copy in copies if counts[copy[0]] > 1), key=lambda copy: copy[3:]):
        groups[copy[0]].append(copy)
    for group in groups.values():
        by_split = {copy[1]: copy for copy in reversed(group)}
        by_label = {str(copy[2]): copy for copy in reversed(group) if copy[2] is not None}
        for finding, distinct in ((tally.across_splits, by_split), (tally.across_labels, by_label)):
            if len(distinct) > 1:
                finding.merge(Finding(1, [[distinct[key] for key in sorted(distinct)][:_COPIES_SHOWN]]))
    return tally
