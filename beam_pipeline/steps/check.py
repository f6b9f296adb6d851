"""Samples to rows: check each, whether a source or the user's own code made it, and give it its split."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from beam_pipeline.errors import DataError, Rejected, UsageError
from beam_pipeline.model import placement
from beam_pipeline.model.features import Value, typed_feature
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.labels import Label, members_of
from beam_pipeline.model.lots import BY_LABEL, BY_SOURCE, names_column, value_text
from beam_pipeline.model.refs import ImageRef
from beam_pipeline.model.rows import Cell, Row, Slot
from beam_pipeline.model.sample import DEFAULT_SPLIT, SPLIT_NAME, Reject, Sample
from beam_pipeline.model.spec import Spec

ClassCuts = Mapping[Label, Sequence[int]]  # for --stratify: the hash at which each split of a class begins
_REMEMBERED_LABELS = 100_000


class Stratum(NamedTuple):
    """A sample that --stratify divides."""

    label: int | str
    hash: int


class Checker:
    def __init__(self, spec: Spec, source_paths: Sequence[str] = ()) -> None:
        self._shard_by, self._source_paths = spec.shard_by, source_paths
        self._offset = spec.label_offset
        self._shares = spec.shares()
        self._splits, self._cuts = list(self._shares), placement.hash_cuts(self._shares)
        self._classes = set(spec.classes or ())
        self._class_count = len(spec.classes or ())
        self._repeated_class = spec.repeated_class
        self._good_labels: set[int | str | None] = {None}
        self._good_splits = {DEFAULT_SPLIT}

    def check(self, samples: list[Sample], class_cuts: ClassCuts | None = None) -> list[Row | Reject]:
        """A row or a reject for each sample."""
        checked: list[Row | Reject] = []
        for sample in samples:
            try:
                checked.append(self._row(sample, class_cuts))
            except Rejected as reason:
                checked.append(Reject(sample.source, sample.line, sample.path, str(reason)))
        return checked

    def strata(self, samples: list[Sample]) -> list[Stratum]:
        strata = []
        for sample, row in zip(samples, self.check(samples), strict=True):
            if isinstance(row, Reject) or sample.split != DEFAULT_SPLIT:
                continue
            if sample.annotation:
                raise UsageError("--stratify needs one class for each image, and an annotated one has many; drop it")
            if sample.group is not None or not isinstance(row.label, int | str):
                raise UsageError(
                    f"{sample.source}:{sample.line}: --stratify needs one class per row, and cannot go with --split-by"
                )
            strata.append(Stratum(row.label, placement.split_hash(sample.key)))
        return strata

    def _row(self, sample: Sample, class_cuts: ClassCuts | None) -> Row:
        if not isinstance(sample, Sample):
            raise UsageError(f"expected Samples, as ReadSamples yields them, not {type(sample).__name__}")
        if sample.problem:
            raise Rejected(sample.problem)
        key, path, label, group = sample.key, sample.path, sample.label, sample.group
        if not (isinstance(key, str) and isinstance(path, str) and (group is None or isinstance(group, str))):
            raise UsageError(f"a Sample's key, path and group must be str, not {key!r}, {path!r} and {group!r}")
        try:
            if not key.isascii():
                key.encode()
            if type(label) not in (int, str, type(None)) or label not in self._good_labels:
                label = self._checked_label(label)
            cells = _cells(sample.features)
        except UnicodeEncodeError:
            raise Rejected("the file's name is not valid UTF-8; rename it") from None
        except DataError as error:
            raise Rejected(str(error)) from None
        slots = (Slot(ref_of(sample)),) if path else ()
        split = self._split(sample, label, class_cuts)
        row = Row(key, label, split, cells, _extras(cells), sample.source, sample.source_number, sample.line, slots)
        if self._shard_by:
            row.lot = self._lot(row, self._shard_by)
        if annotation := sample.annotation:
            row.annotation, row.extras = annotation, fingerprint(row.extras, annotation.fingerprint())
            if annotation.mask:
                row.mask = Slot(ImageRef(annotation.mask, *(annotation.mask_member or ())))
        return row

    def _lot(self, row: Row, shard_by: str) -> str:
        if shard_by == BY_SOURCE:
            return self._source_paths[row.source_number] if self._source_paths else row.source
        found = (cell.values for name, cell in row.cells.items() if names_column(shard_by, name))
        values = next(found, members_of(row.label) if shard_by == BY_LABEL else ())
        if len(values) != 1 or values[0] in ("", b""):
            raise Rejected(f"the row needs one value in the --shard-by column {shard_by!r}")
        return value_text(values[0])

    def _split(self, sample: Sample, label: Label, class_cuts: ClassCuts | None) -> str:
        if sample.split not in self._good_splits:
            if not SPLIT_NAME.fullmatch(sample.split):
                raise Rejected(f"{sample.split!r} cannot name a split; use letters, digits and underscores only")
            self._good_splits.add(sample.split)
        if not self._splits or sample.split != DEFAULT_SPLIT:
            return sample.split
        if class_cuts:
            return placement.split_of(sample.key, self._splits, class_cuts[label])
        if sample.group is not None:
            return placement.split_of(sample.group, self._splits, self._cuts)
        return placement.split_of(sample.key, self._splits, self._cuts)

    def _checked_label(self, given: object) -> Label:
        feature = typed_feature("label", given)
        for member in feature.values:
            self._check_member(member)
        if _is_list(given):
            return tuple(feature.values)
        label: Value = feature.first
        if isinstance(label, int | str) and len(self._good_labels) < _REMEMBERED_LABELS:
            self._good_labels.add(label)
        return label

    def _check_member(self, member: Value) -> None:
        if isinstance(member, float) and not math.isfinite(member):
            raise Rejected(f"the label is {member}")
        if isinstance(member, int) and not -(2**63) <= member + self._offset < 2**63:
            raise Rejected(f"the label {member} with its offset does not fit in an int64")
        if not self._classes:
            return
        if isinstance(member, str) and self._repeated_class is not None:
            raise UsageError(f"--classes names {self._repeated_class!r} twice; give each class its own name")
        if isinstance(member, str) and member not in self._classes:
            raise Rejected(f"the class {member!r} is not in --classes; add it there")
        if isinstance(member, int) and not 0 <= member + min(self._offset, 0) < self._class_count:
            raise Rejected(
                f"--classes names {self._class_count} classes, and none is number {member}; for labels that "
                "count from 1 use --label-offset -1, and for numbers that are names --label-type name"
            )


def ref_of(sample: Sample) -> ImageRef:
    return ImageRef(sample.path, *(sample.array_row or ()))


def class_cuts(strata: list[Stratum], spec: Spec) -> ClassCuts:
    """`strata` holds every sample of one class."""
    return {strata[0].label: placement.exact_cuts((stratum.hash for stratum in strata), spec.shares())}


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _cells(features: Mapping[str, Any] | None) -> dict[str, Cell]:
    cells: dict[str, Cell] = {}
    if features:
        typed_feature("names", list(features))  # they must be valid text too
        for name in sorted(features):
            if (value := features[name]) is not None:
                kind, values = typed_feature(name, value)
                cells[name] = Cell(kind, list(values), _is_list(value))
    return cells


def _extras(cells: dict[str, Cell]) -> str:
    if not cells:
        return ""
    return fingerprint({name: (cell.kind, cell.values, cell.is_list) for name, cell in cells.items()})
