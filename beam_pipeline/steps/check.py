"""Samples, checked and given a split: the small rows that cross shuffles."""

import hashlib
import math
import pickle
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from beam_pipeline.errors import DataError, Rejected, UsageError
from beam_pipeline.model import placement
from beam_pipeline.model.sample import DEFAULT_SPLIT, SPLIT_NAME, Reject, Sample
from beam_pipeline.model.spec import Spec
from beam_pipeline.tfrecord.example import Value, typed_values

Features = dict[str, tuple[str | None, list[Value], bool]]  # a name's kind, its values, and whether it is a list


class Row(NamedTuple):
    key: str
    path: str
    label: Any
    split: str
    features: Features | None
    source: str
    line: int
    source_number: int
    array_row: tuple[Any, ...] | None
    # Filled in by matching.
    size: int = 0
    stamp: int = 0
    content: str = ""  # only with --checksum
    extras: str = ""
    prior: tuple[int, list[Any]] | None = None  # a shard of the baseline, and the entry in it that can be reused
    changes: tuple[str, ...] = ("added",)  # as counted before decoding; only kept up where there is no prior

    @property
    def reading(self) -> str:
        return str(self.array_row[0].reading) if self.array_row else ""

    def reject(self, reason: str) -> Reject:
        return Reject(self.source, self.line, self.path, reason)


LISTED_FIELDS = Row._fields.index("size")


def pack(rows: list[Any]) -> bytes:
    """Batches of plain tuples cost a tenth of what single named ones cost in a shuffle."""
    return pickle.dumps(rows, pickle.HIGHEST_PROTOCOL)


def unpack(batches: Iterable[bytes]) -> list[Any]:
    return [row for batch in batches for row in pickle.loads(batch)]


def fingerprint(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:24]


def label_kind(label: Any) -> str | None:
    """int, float, name or text; None for no label and for an empty list."""
    members = label if isinstance(label, tuple) else () if label is None else (label,)
    if not members:
        return None
    if isinstance(members[0], str | bytes):
        return "name" if isinstance(members[0], str) else "text"
    return "float" if any(isinstance(member, float) for member in members) else "int"


class RowMaker:
    """Checks samples, whether a source or the user's own code made them."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        shares = spec.shares()
        self._splits, self._cuts = list(shares), placement.hash_cuts(shares)
        self._classes = None if spec.classes is None else set(spec.classes)
        self._good_labels: set[int | str | None] = {None}
        self._good_splits = {DEFAULT_SPLIT}

    def make(self, sample: Sample, class_cuts: Mapping[Any, Sequence[int]] | None = None) -> tuple[Any, ...]:
        """The listed fields of a Row. Raises Rejected."""
        if not isinstance(sample, Sample):
            raise UsageError(f"expected Samples, as ReadSamples yields them, not {type(sample).__name__}")
        key, path, label, split, features, group, source, line, problem, number, array_row = sample
        if problem:
            raise Rejected(problem)
        if not (isinstance(key, str) and isinstance(path, str) and (group is None or isinstance(group, str))):
            raise UsageError(f"a Sample's key, path and group must be str, not {key!r}, {path!r} and {group!r}")
        try:
            if not key.isascii():
                key.encode()
            if type(label) not in (int, str, type(None)) or label not in self._good_labels:
                label = self._checked_label(label)
            typed = _typed(features) if features else None
        except UnicodeEncodeError:
            raise Rejected("the file's name is not valid UTF-8; rename it") from None
        except DataError as error:
            raise Rejected(str(error)) from None
        if split not in self._good_splits:
            if not SPLIT_NAME.fullmatch(split):
                raise Rejected(f"{split!r} cannot name a split; use letters, digits and underscores only")
            self._good_splits.add(split)
        if self._splits and split == DEFAULT_SPLIT:
            cuts = class_cuts[label] if class_cuts else self._cuts
            split = placement.split_of(key if group is None else group, self._splits, cuts)
        return key, path, label, split, typed, source, line, number, array_row

    def stratum(self, sample: Sample) -> tuple[Any, int] | None:
        """The class and hash of a sample that --stratify divides."""
        try:
            label = Row(*self.make(sample)).label
        except Rejected:
            return None
        if sample.split != DEFAULT_SPLIT:
            return None
        if sample.group is not None or not isinstance(label, int | str):
            raise UsageError(
                f"{sample.source}:{sample.line}: --stratify needs one class per row, and cannot go with --split-by"
            )
        return label, placement.split_hash(sample.key)

    def _checked_label(self, given: Any) -> Any:
        members = typed_values("label", given)[1]
        offset = self._spec.label_offset
        for member in members:
            if isinstance(member, float) and not math.isfinite(member):
                raise Rejected(f"the label is {member}")
            if isinstance(member, int) and not -(2**63) <= member + offset < 2**63:
                raise Rejected(f"the label {member} with its offset does not fit in an int64")
            if self._classes is None:
                continue
            if isinstance(member, str) and member not in self._classes:
                raise Rejected(f"the class {member!r} is not in --classes; add it there")
            if isinstance(member, int) and not 0 <= member + min(offset, 0) < len(self._classes):
                raise Rejected(
                    f"--classes names {len(self._classes)} classes, and none is number {member}; for labels that "
                    "count from 1 use --label-offset -1, and for numbers that are names --label-type name"
                )
        if _is_list(given):
            return tuple(members)
        if isinstance(members[0], int | str) and len(self._good_labels) < 100_000:
            self._good_labels.add(members[0])
        return members[0]


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _typed(features: Mapping[str, Any]) -> Features | None:
    typed_values("names", list(features))
    present = sorted(name for name, value in features.items() if value is not None)
    return {name: (*typed_values(name, features[name]), _is_list(features[name])) for name in present} or None


def sample_reject(sample: Sample, reason: Rejected) -> Reject:
    return Reject(sample.source, sample.line, sample.path, str(reason))
