"""From the survey of all rows to the layout of the records and the number of shards."""

import re
import shlex
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from beam_pipeline.dataset.manifest import ids_in_use
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model import placement
from beam_pipeline.model.recipe import FILE_ENCODINGS
from beam_pipeline.model.schemas import SCHEMAS, feature_names
from beam_pipeline.model.spec import Spec
from beam_pipeline.steps.baseline import Baseline
from beam_pipeline.steps.records import Layout, column_names
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.survey import Column, Survey
from beam_pipeline.tfrecord.example import BYTES, FLOAT, INT64
from beam_pipeline.wording import counted


@dataclass
class Plan:
    layout: Layout
    holds: str  # files, arrays or table
    rows: dict[str, int]  # by split, as are the shards
    shards: dict[str, int]
    estimated_bytes: int
    counts: Counter[str]
    label: dict[str, Any] | None  # these two as the manifest gives them
    features: dict[str, dict[str, Any]]
    first_ranks: dict[tuple[str, int, int], int] = field(default_factory=dict)  # by block, without a shuffle
    warnings: list[str] = field(default_factory=list)


def check_holdings(holdings: set[str], spec: Spec) -> None:
    """Refuse mixtures and layouts that no reader could make sense of."""
    if "table" in holdings and len(holdings) > 1:
        raise UsageError("rows with images and rows without cannot share a dataset")
    if holdings == {"files", "arrays"} and spec.recipe(True) != spec.recipe(False):
        raise UsageError("arrays and image files have different defaults; give --size and --channels to mix them")
    if "arrays" in holdings and spec.stored_encoding == "original":
        raise UsageError("--encoding original stores files, and an array's rows are none; use raw or png")
    sizes_vary = spec.fit == "inside" or ("files" in holdings and spec.recipe(False).size is None)
    is_bare = "height" not in SCHEMAS[spec.schema] and spec.stored_encoding not in FILE_ENCODINGS
    if sizes_vary and is_bare and "table" not in holdings:
        raise UsageError(
            f"--schema {spec.schema} stores no height and width, so bare pixels of varying sizes could not be read; "
            "give one --size, or use --encoding png or jpeg"
        )


def make_plan(survey: Survey, baseline: Baseline, run: Run) -> Plan:
    spec = run.spec
    if not survey.counts["listed"]:
        raise DataError("the sources have no rows")
    holdings = {holds for holds in ("files", "arrays", "table") if survey.counts[holds]}
    check_holdings(holdings, spec)
    holds = max(holdings, default="files")
    label_kind = _one_kind("the label", survey.label, "--label-type") or "int" if survey.label.rows else None
    if (spec.label_offset or spec.classes) and label_kind in ("text", "float"):
        raise UsageError(f"--label-offset and --classes need integer labels or class names, not {label_kind} labels")
    if spec.label_offset < 0 and label_kind == "name":
        raise UsageError("class names count from 0, so --label-offset cannot be negative")
    kinds = {
        name: _one_kind(f"feature {name!r}", column, f"--feature {shlex.quote(name)}=bytes")
        for name, column in sorted(survey.features.items())
    }
    splits = sorted({*survey.rows, *spec.shares()})
    layout = Layout(spec, holds != "table", label_kind, _classes(survey, baseline, run, label_kind), kinds)
    stored = column_names(layout, list(kinds))
    _check_renames(spec, splits, stored)
    total = survey.rows.total()
    plan = Plan(
        layout,
        holds,
        rows={split: survey.rows[split] for split in splits},
        shards={
            split: spec.shards or placement.default_shards(count, survey.estimated_bytes[split])
            for split, count in sorted(survey.rows.items())
        },
        estimated_bytes=survey.estimated_bytes.total(),
        counts=survey.counts,
        label={"kind": label_kind, **_describe(survey.label, total)} if label_kind else None,
        features={stored[n]: {"type": kinds[n], **_describe(survey.features[n], total)} for n in kinds},
        warnings=[*baseline.warnings, *_warnings(survey, spec, stored)],
    )
    ranks: Counter[str] = Counter()
    for block in sorted(survey.blocks):
        plan.first_ranks[block] = ranks[block[0]]
        ranks[block[0]] += survey.blocks[block]
    return plan


def _describe(column: Column, total: int) -> dict[str, Any]:
    length = min(column.lengths) if len(column.lengths) == 1 else None
    return {"is_list": column.is_list, "length": length, "always": column.rows == total}


def _one_kind(what: str, column: Column, flag: str) -> str | None:
    kinds = set(column.kinds)
    if FLOAT in kinds:
        kinds -= {INT64, "int"}
    if len(kinds) > 1:
        (one, first), (other, second) = sorted((column.kinds[kind], kind) for kind in kinds)[:2]
        words = {BYTES: "text", "name": "a class name", INT64: "an integer", "int": "an integer", FLOAT: "a float"}
        raise DataError(
            f"{what} is {words.get(first, first)} at {one[2]}:{one[1]} and {words.get(second, second)} at "
            f"{other[2]}:{other[1]}, but it must have one type throughout; mend the rows or declare it with {flag}"
        )
    return next(iter(kinds), None)


def _classes(survey: Survey, baseline: Baseline, run: Run, label_kind: str | None) -> list[str]:
    """Ids never move: the last version's names come first, and new ones follow in sorted order."""
    if run.spec.classes is not None:
        return list(run.spec.classes)
    last = baseline.class_source
    inherited: list[str] = last.get("classes", [])
    last_kind = (last.get("label") or {}).get("kind")
    if not run.is_label_type_given:
        _check_ids_stay(survey, last, last_kind, label_kind)
    if label_kind == "name":
        return list(dict.fromkeys([*inherited, *run.known_classes, *sorted(survey.names)]))
    inherited = inherited if last_kind == "int" else []
    return [*inherited, *run.known_classes[len(inherited) :]] if label_kind == "int" else []


def _check_ids_stay(survey: Survey, last: dict[str, Any], last_kind: str | None, kind: str | None) -> None:
    """One new folder, `other`, turns the numbers beside it into names, which are numbered anew."""
    if (last_kind, kind) == ("int", "name"):
        used, offset = ids_in_use(last), last["settings"]["label_offset"]
        numbers = [name for name in survey.names if name.isdecimal() and int(name) + offset in used]
    else:
        numbers = [name for name in last["classes"] if name.isdecimal()] if (last_kind, kind) == ("name", "int") else []
    if numbers:
        words = {"int": "integers", "name": "class names"}
        raise DataError(
            f"the labels were {words[str(last_kind)]} and now read as {words[str(kind)]}, so {min(numbers)!r} and "
            f"others could get new ids; keep the ids with --label-type {last_kind}, or accept that with "
            f"--label-type {kind} or --classes"
        )


def _check_renames(spec: Spec, splits: list[str], stored: dict[str, str]) -> None:
    known = {*SCHEMAS[spec.schema].values(), *stored, *(f"source/{name}" for name in stored)}
    for split in splits:
        known |= set(feature_names(spec.schema, {}, split).values())
    if unknown := [name for name in spec.rename if name not in known]:
        choices = ", ".join([*SCHEMAS[spec.schema].values(), *stored])
        raise UsageError(f"--rename {unknown[0]}: there is no such feature; there are {choices}")


def _lookalikes(names: set[str]) -> tuple[str, str] | None:
    seen: dict[str, str] = {}
    for name in sorted(names):
        plain = re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).casefold().rstrip(". ")
        if len(plain) > 1 and seen.setdefault(plain, name) != name:  # A and a are two classes of handwriting
            return seen[plain], name
    return None


def _warnings(survey: Survey, spec: Spec, stored: dict[str, str]) -> list[str]:
    warnings = [
        f"the column {name!r} is stored as {new!r}, since the schema has a feature of that name; see --rename"
        for name, new in stored.items()
        if new == f"source/{name}"
    ]
    if alike := _lookalikes(survey.names):
        warnings.append(f"the classes {alike[0]!r} and {alike[1]!r} look alike, but get different ids")
    if count := survey.counts["two_splits"]:
        warnings.append(f"{counted(count, 'path')} listed in two splits, such as {survey.two_splits[0]}")
    if spec.stratify and survey.counts["moved"]:
        warnings.append(
            f"--stratify moved {survey.counts['moved']:,} samples to another split to keep the shares exact; "
            "a model trained on an earlier version may have seen them"
        )
    return warnings
