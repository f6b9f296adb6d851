"""Samples to rows: check each, whether a source or the user's own code made it, and give it its split."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import NoneType
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from beam_pipeline.dataset.spec import Spec
from beam_pipeline.errors import DataError, Rejected, UsageError
from beam_pipeline.model import placement
from beam_pipeline.model.annotation import Annotation
from beam_pipeline.model.entry import NO_ENTRY
from beam_pipeline.model.features import Value, typed_feature
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.labels import Label, members_of
from beam_pipeline.model.partitions import BY_LABEL, BY_SOURCE, names_column, value_text
from beam_pipeline.model.refs import ImageRef, InnerImage
from beam_pipeline.model.rows import Cell, Rows, images_at
from beam_pipeline.model.sample import DEFAULT_SPLIT, SPLIT_NAME, Sample
from beam_pipeline.model.table import integers, objects, repeated

_T = TypeVar("_T")
ClassCuts = Mapping[Label, Sequence[int]]  # for --stratify: the hash at which each split of a class begins
_REMEMBERED_LABELS = 100_000


class Stratum(NamedTuple):
    """A sample that --stratify divides."""

    label: int | str
    hash: int


class Checked(NamedTuple):
    rows: Rows
    problems: dict[int, str]  # why there is no row for a sample, by its place


class _Problems(dict[int, str]):
    def apply(self, function: Callable[..., _T], *columns: Sequence[Any]) -> list[_T | None]:
        """Map the function over the samples that are sound so far, and note those that it refuses."""
        results: list[_T | None] = [None] * len(columns[0])
        for place, values in enumerate(zip(*columns, strict=True)):
            try:
                if place not in self:
                    results[place] = function(*values)
            except UnicodeEncodeError:
                self[place] = "the file's name is not valid UTF-8; rename it"
            except DataError as reason:
                self[place] = str(reason)
        return results


class Checker:
    """It looks at a whole column first, and at its values one by one only if something in it is new or unusual."""

    def __init__(self, spec: Spec, source_paths: Sequence[str] = ()) -> None:
        self._shard_by, self._source_paths = spec.shard_by, source_paths
        self._offset = spec.label_offset
        self._splitter = placement.Splitter(spec.shares()) if spec.split is not None else None
        self._classes = set(spec.classes or ())
        self._class_count = len(spec.classes or ())
        self._repeated_class = spec.repeated_class
        self._good_labels: set[int | str | None] = {None}
        self._good_splits = {DEFAULT_SPLIT}

    def check(self, samples: list[Sample], class_cuts: ClassCuts | None = None) -> Checked:
        if not samples:
            return Checked(Rows.joined([]), {})
        if stranger := next((kind for kind in set(map(type, samples)) if not issubclass(kind, Sample)), None):
            raise UsageError(f"expected Samples, as ReadSamples yields them, not {stranger.__name__}")
        given: Any = Sample._make(zip(*samples, strict=True))  # each field is a column
        count = len(samples)
        problems = _Problems(filter(operator.itemgetter(1), enumerate(given.problem)))  # those that are set
        has_texts = _has_only(given.key + given.path, str) and _has_only(given.group, str, NoneType)
        if not (has_texts and "".join(given.key).isascii()):
            problems.apply(_check_texts, given.key, given.path, given.group)
        labels, splits, blanks = given.label, given.split, [""] * count
        if not (_has_only(labels, int, str, NoneType) and self._good_labels.issuperset(labels)):
            labels = problems.apply(self._label, labels)
        cells = problems.apply(_cells, given.features) if any(given.features) else [None] * count
        if self._splitter or not self._good_splits.issuperset(splits):
            splits = problems.apply(functools.partial(self.split_of, class_cuts), samples, labels)
        partitions = problems.apply(self._partition, samples, labels, cells) if self._shard_by else blanks
        is_annotated = any(given.annotation)
        extras = problems.apply(_extras, cells, given.annotation) if is_annotated or any(cells) else blanks
        images = images_at(given.path, given.array_row if all(given.path) else list(map(_inner_image, samples)))
        rows = Rows(
            **vars(images),
            key=objects(given.key),
            label=objects(labels),
            split=objects(splits),
            partition=objects(partitions),
            cells=objects(cells),
            extras=objects(extras),
            source=objects(given.source),
            source_number=integers(given.source_number),
            line=integers(given.line),
            annotation=objects(given.annotation),
            mask=objects(map(_mask_of, given.annotation)) if is_annotated else repeated(None, count),
            order=np.zeros(count, np.uint64),
            old_file=repeated(None, count),
            has_old_extras=np.zeros(count, bool),
            old=repeated(NO_ENTRY, count),
        )
        return Checked(rows.take(np.delete(np.arange(count), list(problems))) if problems else rows, problems)

    def strata(self, samples: list[Sample]) -> list[Stratum]:
        rows, problems = self.check(samples)
        sound = (sample for place, sample in enumerate(samples) if place not in problems)
        strata = []
        for sample, label in zip(sound, rows.label.tolist(), strict=True):
            if not sample.is_divisible:
                continue
            if sample.annotation:
                raise UsageError("--stratify needs one class for each image, and an annotated one has many; drop it")
            if sample.group is not None or not isinstance(label, int | str):
                raise UsageError(
                    f"{sample.source}:{sample.line}: --stratify needs one class per row, and cannot go with --split-by"
                )
            strata.append(Stratum(label, placement.split_hash(sample.key)))
        return strata

    def _partition(self, sample: Sample, label: Label, cells: dict[str, Cell] | None) -> str:
        shard_by = str(self._shard_by)
        if shard_by == BY_SOURCE:
            return self._source_paths[sample.source_number] if self._source_paths else sample.source
        found = (cell.values for name, cell in (cells or {}).items() if names_column(shard_by, name))
        values = next(found, members_of(label) if shard_by == BY_LABEL else ())
        if len(values) != 1 or values[0] in ("", b""):
            raise Rejected(f"the row needs one value in the --shard-by column {shard_by!r}")
        return value_text(values[0])

    def split_of(self, class_cuts: ClassCuts | None, sample: Sample, label: Label) -> str:
        if sample.split not in self._good_splits:
            if not SPLIT_NAME.fullmatch(sample.split):
                raise Rejected(f"{sample.split!r} cannot name a split; use letters, digits and underscores only")
            self._good_splits.add(sample.split)
        if not self._splitter or not sample.is_divisible:
            return sample.split
        if class_cuts:
            return self._splitter.split_of(sample.key, class_cuts[label])
        return self._splitter.split_of(sample.key if sample.group is None else sample.group)

    def _label(self, given: Any) -> Label:
        if type(given) in (int, str, NoneType) and given in self._good_labels:
            return cast(Label, given)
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


def _has_only(values: Iterable[object], *kinds: type) -> bool:
    return set(map(type, values)).issubset(kinds)


def _check_texts(key: object, path: object, group: object) -> None:
    if not (isinstance(key, str) and isinstance(path, str) and isinstance(group, str | None)):
        raise UsageError(f"a Sample's key, path and group must be str, not {key!r}, {path!r} and {group!r}")
    key.encode()


def _inner_image(sample: Sample) -> InnerImage | None:
    return sample.array_row if sample.path else None


def _mask_of(annotation: Annotation | None) -> ImageRef | None:
    return ImageRef(annotation.mask, *(annotation.mask_member or ())) if annotation and annotation.mask else None


def class_cuts(strata: list[Stratum], spec: Spec) -> ClassCuts:
    """`strata` holds every sample of one class."""
    return {strata[0].label: placement.exact_cuts((stratum.hash for stratum in strata), spec.shares())}


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _cells(features: Mapping[str, Any] | None) -> dict[str, Cell] | None:
    cells: dict[str, Cell] = {}
    if features:
        typed_feature("names", list(features))  # they must be valid text too
        for name in sorted(features):
            if (value := features[name]) is not None:
                kind, values = typed_feature(name, value)
                cells[name] = Cell(kind, list(values), _is_list(value))
    return cells or None


def _extras(cells: dict[str, Cell] | None, annotation: Annotation | None) -> str:
    extras = fingerprint({name: (one.kind, one.values, one.is_list) for name, one in cells.items()}) if cells else ""
    return fingerprint(extras, annotation.fingerprint()) if annotation else extras
