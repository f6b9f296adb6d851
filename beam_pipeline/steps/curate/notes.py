"""What curating did and saw, so that every row is accounted for and every name is known to have matched."""

import difflib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.curation import Corrections
from beam_pipeline.model.sample import SPLIT_WORDS, Listed, Sample
from beam_pipeline.model.where import Where
from beam_pipeline.steps.match.baseline import Baseline
from beam_pipeline.steps.run import Run
from beam_pipeline.wording import counted, first_few


@dataclass
class CurationNotes:
    counts: Counter[str] = field(default_factory=Counter)  # the keys of the result's `curated`
    classes: set[str] = field(default_factory=set)  # as the sources have them, by name and by number
    corrected: dict[str, int] = field(default_factory=dict)  # the classes that corrections give, with their lines
    has_masks: bool = False
    has_label_lists: bool = False  # or objects
    splits: set[str] = field(default_factory=set)  # that the sources and --split give
    paths: dict[str, set[str]] = field(default_factory=dict)  # of the rows that each correction has matched
    columns: set[str] = field(default_factory=set)
    capped_rows: int = 0  # those that --max-per-class has looked at

    def merge(self, other: Self) -> None:
        self.counts.update(other.counts)
        self.classes |= other.classes
        self.corrected |= other.corrected
        self.has_masks |= other.has_masks
        self.has_label_lists |= other.has_label_lists
        self.splits |= other.splits
        self.columns |= other.columns
        self.capped_rows += other.capped_rows
        for key, paths in other.paths.items():
            self.paths.setdefault(key, set()).update(paths)


class Curated(NamedTuple):
    listed: Listed
    notes: CurationNotes


def has_key(sample: Sample) -> bool:
    """The check refuses what is no sample. A row that could not be read may have no key."""
    return isinstance(sample, Sample) and isinstance(sample.key, str) and bool(sample.key)


def plain(value: Any) -> Any:
    """A user's own sample may hold NumPy values and lists."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(plain, value)) if isinstance(value, list | tuple) else value


def checked_notes(
    baseline: Baseline, parts: Iterable[CurationNotes], corrections: Corrections, run: Run
) -> CurationNotes:
    notes = CurationNotes()
    for part in parts:
        notes.merge(part)
    spec, pairs = run.spec, run.spec.class_pairs()
    classes = {*notes.classes, *run.known_classes, *run.known_ids.values()}
    if notes.has_masks:  # what they hold is not known until they are read
        classes |= set(map(str, range(len(spec.classes)) if spec.classes else run.known_ids or range(256)))
    _check_corrections(notes, corrections, {*classes, *(spec.classes or ()), *pairs.values()})
    notes.splits.update(spec.shares())
    _check_corrected_splits(corrections, notes.splits)
    notes.splits.update(correction.split for correction in corrections.by_key.values() if correction.split)
    if unknown := pairs.keys() - classes - set(spec.classes or ()) - notes.corrected.keys():
        raise UsageError(f"--class-map: there is no class {min(unknown)!r}{_nearest(min(unknown), classes)}")
    if spec.where:
        where, last = Where(spec.where), baseline.manifest
        if unknown := where.columns - notes.columns:
            columns = first_few(sorted(notes.columns), 30)
            raise UsageError(f"--where: no row has a column {min(unknown)!r}; there are {columns}")
        if not last or last.settings.get("where") != spec.where:  # later, the rows that it left out may have gone
            mapped = {pairs.get(name) or name for name in (*classes, *notes.corrected)}
            _check_names_in(where, notes, {*mapped, *(spec.classes or ())}, pairs)
    if spec.max_per_class and not notes.capped_rows:
        raise UsageError("--max-per-class caps the classes of the split train, and no row there has one; drop it")
    notes.paths = {}
    return notes


def _check_corrections(notes: CurationNotes, corrections: Corrections, classes: set[str]) -> None:
    name, by_key = corrections.name, corrections.by_key
    if unmatched := [key for key in by_key if key not in notes.paths]:
        first, others = unmatched[0], len(unmatched) - 1
        splits = " or ".join(sorted(by_key[first].dropped_from - {""}))
        raise DataError(
            f"{name}:{by_key[first].line}: no row{f' in {splits}' * bool(splits)} has the key {first!r}"
            f"{', nor ' + counted(others, 'more key') if others else ''}. A key is a record's filename, as "
            "`shardwright inspect` shows it; correct the row, or delete it"
        )
    for key in (key for key in by_key if len(notes.paths[key]) > 1):
        first, second, *_ = sorted(notes.paths[key])
        raise DataError(
            f"{name}:{by_key[key].line}: the key {key!r} is that of both {first} and {second}; make their keys "
            "differ, by renaming one file or, for lists, by a --root above both. To drop one, name its split"
        )
    for label, line in sorted(notes.corrected.items()):
        if label not in classes:
            raise DataError(
                f"{name}:{line}: there is no class {label!r}{_nearest(label, classes)}; for a new one, give --classes"
            )


def _check_corrected_splits(corrections: Corrections, given: set[str]) -> None:
    """A correction may start a usual split, but not `valid` beside `val`."""
    stems = {split[:3].lower() for split in given}
    allowed = given | {word for word in SPLIT_WORDS if word[:3] not in stems}
    for correction in corrections.by_key.values():
        if unknown := {correction.split, *correction.dropped_from} - {"", *allowed}:
            raise DataError(
                f"{corrections.name}:{correction.line}: no source or flag gives the split {min(unknown)!r}; "
                f"write one of {first_few(sorted(allowed), 30)}"
            )


def _check_names_in(where: Where, notes: CurationNotes, classes: set[str], pairs: dict[str, str]) -> None:
    """`classes` have the names that --class-map gives them."""
    if unknown := where.equated["split"] - notes.splits:
        splits = first_few(sorted(notes.splits), 30)
        raise UsageError(f"--where: there is no split {min(unknown)!r}; there are {splits}")
    sought = where.sought["label"]
    if not notes.has_label_lists:  # `in` then finds a part of a name
        sought = {part for part in sought if not any(part in name for name in classes)}
    if classes and (unknown := (where.equated["label"] | sought) - classes - {""}):  # free texts are no classes
        name = min(unknown)
        advice = f"; --class-map has made it {pairs[name]!r}" if pairs.get(name) else _nearest(name, classes)
        raise UsageError(f"--where: there is no class {name!r}{advice}")


def _nearest(name: str, classes: set[str]) -> str:
    if classes and all(map(str.isdecimal, classes)) and not name.isdecimal():
        return "; the classes have only numbers, so write one of those, or give their old names in --classes"
    if name.isdecimal() and not any(map(str.isdecimal, classes)):
        return f"; these classes go by their names, such as {min(classes)!r}" if classes else ""
    by_folded = {one.casefold(): one for one in sorted(classes)}
    near = [repr(by_folded[one]) for one in difflib.get_close_matches(name.casefold(), by_folded, 3, 0)]
    return f"; the nearest {'is' if len(near) == 1 else 'are'} {', '.join(near)}" if near else ""
