"""The labels of --corrections, and then --class-map."""

import math
import re
from contextlib import suppress
from typing import Any

from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.annotation import IGNORED, Annotation, Instance
from beam_pipeline.model.curation import Correction, Corrections, NumberedMap
from beam_pipeline.model.labels import members_of
from beam_pipeline.model.sample import Listed, Sample
from beam_pipeline.sources.values import cell_text, items, whole_number
from beam_pipeline.steps.curate.notes import Curated, CurationNotes, has_key, plain
from beam_pipeline.steps.run import Run

_NO_NAME = "the labels are numbers without names, so a new class is a number too; or name them all with --classes"
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_EXAMPLES = {"int": 0, "float": 0.0, "text": b""}


def _label_names(run: Run) -> dict[int, str]:
    """By the number that the sources give each class."""
    return dict(enumerate(run.spec.classes or run.known_classes, -min(run.spec.label_offset, 0)))


def label_numbers(run: Run) -> NumberedMap:
    return NumberedMap(run.spec.class_pairs(), _label_names(run))


def object_numbers(run: Run) -> NumberedMap:
    """A number would be ambiguous beside names, since a file's own ids are often one less than the stored ones."""
    return NumberedMap(run.spec.class_pairs(), run.known_ids, only_names=any(run.known_ids.values()))


def mask_numbers(run: Run) -> NumberedMap:
    return NumberedMap(run.spec.class_pairs(), dict(enumerate(run.spec.classes or ())) or run.known_ids)


class Relabeller:
    def __init__(self, run: Run, corrections: Corrections) -> None:
        self._corrections, self._pairs, self._label_kind = corrections, run.spec.class_pairs(), run.label_kind
        self._labels, self._objects = label_numbers(run), object_numbers(run)
        self._mapped_name = next((old for old in self._pairs if not old.isdecimal()), None)
        names = _label_names(run)
        # Corrections come before the map, so a name means the sources' class if they have one.
        self._numbers = self._labels.ids | {name: n for n, name in names.items()}
        self._has_names, targets = bool(names), mask_numbers(run).targets
        self._of_masks = tuple((old, IGNORED if new is None else new) for old, new in targets.items() if old != new)

    def relabel(self, listed: Listed) -> Curated:
        notes, samples = CurationNotes(), []
        for sample in listed.samples:
            if kept := self._sample(sample, notes) if has_key(sample) and not sample.problem else sample:
                samples.append(kept)
        notes.counts["class_map"] = len(listed.samples) - len(samples)
        return Curated(listed._replace(samples=samples), notes)

    def _sample(self, sample: Sample, notes: CurationNotes) -> Sample | None:
        label = plain(sample.label)
        notes.classes.update(str(member) for member in members_of(label) if isinstance(member, int | str))
        if (correction := self._corrections.by_key.get(sample.key)) and correction.label:
            label = self._corrected(sample, label, correction)
            notes.corrected |= {member: correction.line for member in members_of(label) if isinstance(member, str)}
        if sample.annotation:
            return sample._replace(annotation=self._annotation(sample.annotation, notes))
        if isinstance(label, tuple):
            mapped = [member for member in map(self._member, label) if member is not None]
            return sample._replace(label=label if mapped == list(label) else tuple(dict.fromkeys(mapped)))
        if label is not None and (label := self._member(label)) is None:
            if correction:  # it has been applied, even if the row is now left out
                notes.paths[sample.key] = {sample.path}
            return None
        return sample._replace(label=label)

    def _member(self, member: Any) -> Any:
        """None if its class is left out."""
        if isinstance(member, str):
            return self._pairs[member] or None if member in self._pairs else member
        if not isinstance(member, int):
            return member
        if self._labels.renamed and not self._has_names:
            raise UsageError(f"--class-map: {_NO_NAME}")
        if (target := self._labels.targets.get(member, member)) not in (member, None):
            self._check_number("--class-map", target)
        return target

    def _check_number(self, where: str, number: int | None) -> None:
        if self._has_names and number not in (names := self._labels.names):
            raise DataError(f"{where}: there is no class {number}; their numbers are {min(names)} to {max(names)}")

    def _annotation(self, annotation: Annotation, notes: CurationNotes) -> Annotation:
        if annotation.is_class_mask:
            notes.has_masks = True
            if any(not 0 <= number <= IGNORED for pair in self._of_masks for number in pair):
                raise UsageError(f"--class-map: the classes of a mask have the numbers 0 to {IGNORED}")
            return annotation._replace(new_ids=self._of_masks)
        notes.classes.update(filter(None, map(_class_of, annotation.objects)))
        if self._mapped_name and any(not one.name and not one.problem for one in annotation.objects):
            raise UsageError(
                f"--class-map: the objects of {annotation.source} have only numbers, so write the number of "
                f"{self._mapped_name!r}, or give that source a class list of its own"
            )
        objects = tuple(filter(None, map(self._object, annotation.objects)))
        notes.counts["objects"] += len(annotation.objects) - len(objects)
        notes.counts["backgrounds"] += bool(annotation.objects) and not objects
        gone = (one.outline for one in annotation.objects if annotation.has_segments and not self._object(one))
        return annotation._replace(objects=objects, void=tuple(int(one.pieces[0]) for one in gone if one))

    def _object(self, instance: Instance) -> Instance | None:
        if (old := _class_of(instance)) not in self._pairs:
            return instance
        if not (new := self._pairs[old]):
            return None
        numbers = self._objects
        if instance.number is not None and (number := numbers.targets.get(instance.number)) is not None:
            return instance._replace(name=numbers.names.get(number, ""), number=number)
        return instance._replace(name=new, number=numbers.ids.get(new))

    def _corrected(self, sample: Sample, label: Any, correction: Correction) -> Any:
        """The new label is of the same kind as the old one."""
        where = f"{self._corrections.name}:{correction.line}"
        if sample.annotation:
            raise DataError(f"{where}: {sample.key!r} has objects or a mask, and no label to correct")
        example = next(iter(members_of(label)), _EXAMPLES.get(self._label_kind, ""))
        if isinstance(label, tuple) or (label is None and self._label_kind != "text" and "|" in correction.label):
            texts = map(cell_text, items(correction.label, on_spaces=False))
            new = tuple(self._like(example, text, where) for text in texts)
            if isinstance(example, float) and label and len(new) != len(label):
                raise DataError(f"{where}: the label of {sample.key!r} has {len(label)} numbers; give as many, with |")
            return new
        return self._like(example, correction.label, where)

    def _like(self, example: object, text: str, where: str) -> Any:
        if isinstance(example, str | bytes):
            return text if isinstance(example, str) else text.encode()
        if isinstance(example, int) and (number := self._numbers.get(text, whole_number(text))) is not None:
            self._check_number(where, number)
            return number
        if _MAY_BE_THOUSANDS.fullmatch(text):
            raise DataError(f"{where}: the comma in {text} may mark decimals or thousands; write a point, or nothing")
        with suppress(ValueError):
            if isinstance(example, float) and math.isfinite(value := float(re.sub(r"(?<=\d),(?=\d)", ".", text))):
                return value
        raise DataError(f"{where}: the labels are numbers, and {text!r} is none, nor the name of one")


def _class_of(instance: Instance) -> str:
    return instance.name or ("" if instance.number is None else str(instance.number))
