"""An audit's findings in the dataset's own terms: keys, splits and labels."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from beam_pipeline.dataset.index import read_entries
from beam_pipeline.dataset.versions import Version
from beam_pipeline.model.sample import DEFAULT_SPLIT
from beam_pipeline.sources.escaping import list_text
from beam_pipeline.steps.audit.findings import AuditOutcome, ChannelStatistics, Relation
from beam_pipeline.tools.thumbnails import Picture
from beam_pipeline.wording import counted

# The kinds of finding, worst first. These are the names in JSON and for --fail-on.
KINDS = ("leaks", "conflicts", "duplicates", "blanks")
_KIND_OF = {
    Relation.TRAINING_LEAK: "leaks",
    Relation.HELD_OUT_LEAK: "leaks",
    Relation.CONFLICT: "conflicts",
    Relation.DUPLICATE: "duplicates",
}


class NearPair(NamedTuple):
    distance: int
    first: int  # records, by their numbers
    second: int
    is_mirrored: bool


@dataclass
class Audit:
    version: Version
    images: int
    records: dict[int, Picture]  # those that the findings name
    affected: dict[str, list[int]]  # the records of each kind
    pairs: dict[str, list[NearPair]]  # of each kind but blanks; the most alike first
    held_out_leaks: int  # records with a near copy in another split, where neither is for training
    channels: ChannelStatistics | None

    def counts(self, kind: str) -> dict[str, int]:
        """By split."""
        found = Counter(self.records[record].shard.split for record in self.affected[kind])
        return {split: found[split] for split in self.version.manifest.splits}

    def training_copies(self) -> list[str]:
        """The keys of the training records that have a near copy in another split."""
        leaked = (self.records[record] for record in self.affected["leaks"])
        return sorted({one.entry.key for one in leaked if one.shard.split == DEFAULT_SPLIT})

    def corrections(self) -> str:
        rows = [{"key": key, "label": "", "split": DEFAULT_SPLIT, "drop": "yes"} for key in self.training_copies()]
        return list_text(("key", "label", "split", "drop"), rows, "\n")

    def notes(self) -> list[str]:
        """What the audit could not do."""
        manifest = self.version.manifest
        if not manifest.image:
            return ["This dataset is a table without images, so there is nothing to audit."]
        notes = []
        if not manifest.split_sizes.get(DEFAULT_SPLIT):
            notes.append(f"There are no records in a split called {DEFAULT_SPLIT}, so there are no channel statistics.")
        elif not self.channels:
            notes.append("The images differ in their number of channels, so there are no channel statistics.")
        if self.held_out_leaks:
            notes.append(
                f"No correction is written for leaks between two splits other than {DEFAULT_SPLIT}, which touch "
                f"{counted(self.held_out_leaks, 'image')}; choose yourself which copies to leave out."
            )
        return notes

    def as_dict(self) -> dict[str, object]:
        def named(record: int) -> dict[str, object]:
            one = self.records[record]
            return {"key": one.entry.key, "split": one.shard.split, "label": one.entry.label}

        def described(pair: NearPair) -> dict[str, object]:
            records = [named(pair.first), named(pair.second)]
            return {"records": records, "distance": pair.distance, "mirrored": pair.is_mirrored}

        found = {kind: {"images": len(self.affected[kind]), "splits": self.counts(kind)} for kind in KINDS}
        for kind, pairs in self.pairs.items():
            found[kind]["pairs"] = list(map(described, pairs))
        found["blanks"]["records"] = list(map(named, self.affected["blanks"]))
        whole = {"version": self.version.manifest.version, "images": self.images}
        return whole | found | {"channels": self.channels, "notes": self.notes()}


def read_audit(version: Version, outcome: AuditOutcome) -> Audit:
    named = {number for _, record, copy, *_ in outcome.copies for number in (record, copy)}
    records = _look_up(version, named.union(outcome.blanks))
    affected: dict[str, set[int]] = {kind: set() for kind in KINDS} | {"blanks": set(outcome.blanks)}
    pairs: dict[str, set[NearPair]] = {kind: set() for kind in _KIND_OF.values()}
    for relation, record, copy, distance, is_mirrored in outcome.copies:
        first, second = sorted((record, copy), key=lambda one: (records[one].shard.split != DEFAULT_SPLIT, one))
        affected[_KIND_OF[relation]].add(record)
        pairs[_KIND_OF[relation]].add(NearPair(distance, first, second, is_mirrored))
    return Audit(
        version,
        outcome.images,
        records,
        {kind: sorted(numbers) for kind, numbers in affected.items()},
        {kind: sorted(found) for kind, found in pairs.items()},
        sum(relation is Relation.HELD_OUT_LEAK for relation, *_ in outcome.copies),
        outcome.channels,
    )


def _look_up(version: Version, records: Iterable[int]) -> dict[int, Picture]:
    starts = [0, *itertools.accumulate(shard.records for shard in version.shards)]
    found: dict[int, Picture] = {}
    for place, numbers in itertools.groupby(sorted(records), lambda record: bisect.bisect(starts, record) - 1):
        shard = version.shards[place]
        entries = read_entries(version.file(shard.entries_file))
        found |= {record: Picture(shard, entries[record - starts[place]]) for record in numbers}
    return found
