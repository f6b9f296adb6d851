"""Which rows stay: the splits and drops of --corrections, then --where, and then --max-per-class."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from beam_pipeline.dataset.spec import Spec
from beam_pipeline.errors import Rejected, UsageError
from beam_pipeline.model.curation import Corrections
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.labels import members_of
from beam_pipeline.model.sample import DEFAULT_SPLIT, Listed, Sample
from beam_pipeline.model.where import Where
from beam_pipeline.steps.admit.check import Checker, ClassCuts
from beam_pipeline.steps.curate.notes import Curated, CurationNotes, has_key, plain

Caps = Mapping[object, str]  # the highest hash that each class keeps


class Selector:
    """It goes by the split that a row has after --split. Leaving rows out therefore moves no other row."""

    def __init__(self, spec: Spec, corrections: Corrections) -> None:
        self._corrections, self._checker = corrections.by_key, Checker(spec)
        self._most = spec.max_per_class or 0
        self._where = Where(spec.where) if spec.where else None

    def select(self, listed: Listed, cuts: ClassCuts | None = None) -> Curated:
        notes = CurationNotes()
        chosen = (self._chosen(sample, cuts, notes) if has_key(sample) else sample for sample in listed.samples)
        return Curated(listed._replace(samples=[sample for sample in chosen if sample is not None]), notes)

    def _chosen(self, sample: Sample, cuts: ClassCuts | None, notes: CurationNotes) -> Sample | None:
        split, correction = self._split_of(sample, cuts), self._corrections.get(sample.key)
        notes.splits.add(split)
        if correction:
            split = correction.split or split
            is_dropped = not correction.dropped_from.isdisjoint(("", split))
            if is_dropped or not correction.dropped_from or correction.label or correction.split:
                notes.paths.setdefault(sample.key, set()).add(sample.path)
            if is_dropped:
                notes.counts["corrections"] += 1
                return None
        if cuts or (correction and correction.split):
            sample = sample._replace(split=split, is_pinned=True)
        if self._where and not sample.problem:
            if "label" in self._where.columns and sample.annotation and sample.annotation.is_class_mask:
                raise UsageError("--where cannot see the classes in a mask; choose rows by `key`, `split` or a feature")
            values = {name: _as_text(plain(value)) for name, value in (sample.features or {}).items()}
            values |= {"key": sample.key, "split": split, "label": _as_text(_label_of(sample))}
            notes.columns.update(values)
            notes.has_label_lists |= isinstance(values["label"], tuple)
            if not self._where.holds(values):
                notes.counts["where"] += 1
                return None
        return sample

    def _split_of(self, sample: Sample, cuts: ClassCuts | None = None) -> str:
        with suppress(Rejected, UnicodeEncodeError, KeyError):  # the check will reject such a row
            return self._checker.split_of(cuts, sample, plain(sample.label))
        return sample.split

    def lowest_by_class(self, listed: Listed) -> Iterator[tuple[str, tuple[object, list[str]]]]:
        hashes = defaultdict(set)
        for sample in listed.samples:
            for one in self._capped_classes(sample):
                hashes[one].add(_hash(sample))
        return ((ascii(one), (one, heapq.nsmallest(self._most, found))) for one, found in hashes.items())

    def cap(self, of_class: list[tuple[object, list[str]]]) -> tuple[object, str]:
        return of_class[0][0], heapq.nsmallest(self._most, {one for _, lowest in of_class for one in lowest})[-1]

    def within_caps(self, listed: Listed, caps: Caps) -> Curated:
        """A row with several classes stays if any of them keeps it."""
        notes, kept = CurationNotes(), []
        for sample in listed.samples:
            classes = self._capped_classes(sample)
            notes.capped_rows += bool(classes)
            if not classes or _hash(sample) <= max(caps[one] for one in classes):
                kept.append(sample)
        notes.counts["max_per_class"] = len(listed.samples) - len(kept)
        return Curated(listed._replace(samples=kept), notes)

    def _capped_classes(self, sample: Sample) -> set[object]:
        if not has_key(sample) or sample.problem or self._split_of(sample) != DEFAULT_SPLIT:
            return set()
        classes = members_of(_label_of(sample))
        is_mask = sample.annotation and sample.annotation.is_class_mask
        if is_mask or not all(isinstance(one, int | str) for one in classes):
            raise UsageError("--max-per-class needs classes of images or of objects, and not masks, texts or floats")
        return set(classes)


def _hash(sample: Sample) -> str:
    """Sources may have the same keys for other images."""
    return f"{fingerprint('max-per-class', sample.key)} {sample.source_number}"


def _label_of(sample: Sample) -> Any:
    """For an annotated image, the classes of its objects."""
    if sample.annotation and not sample.annotation.is_class_mask:
        return tuple(one.name or one.number for one in sample.annotation.objects if not one.problem)
    return plain(sample.label)


def _as_text(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_as_text, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else value
