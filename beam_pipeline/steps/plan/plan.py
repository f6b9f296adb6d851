"""From the survey of all rows to the layout of the records and the number of shards."""

import re
import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from beam_pipeline import storage
from beam_pipeline.dataset import diff, workspace
from beam_pipeline.dataset.documents import to_json
from beam_pipeline.dataset.spec import Spec
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model import curation
from beam_pipeline.model.annotation import SEGMENTATION
from beam_pipeline.model.features import BYTES, FLOAT, INT64
from beam_pipeline.model.fields.annotation_info import AnnotationInfo
from beam_pipeline.model.fields.column import ColumnInfo
from beam_pipeline.model.fields.image import ImageInfo
from beam_pipeline.model.fields.label import LabelInfo
from beam_pipeline.model.layout import Layout
from beam_pipeline.model.recipe import FILE_ENCODINGS
from beam_pipeline.model.refs import Form
from beam_pipeline.model.sample import DEFAULT_SPLIT
from beam_pipeline.model.schemas import SCHEMAS, feature_names, roles_in_use
from beam_pipeline.steps import progress
from beam_pipeline.steps.admit.groups import check_groups
from beam_pipeline.steps.curate.class_lists import starts_numbering_afresh, with_mapped_classes, with_renamed_classes
from beam_pipeline.steps.match.baseline import Baseline
from beam_pipeline.steps.plan.classes import check_label_offset, class_list, lookalike_warnings, renaming_warnings
from beam_pipeline.steps.plan.object_classes import annotation_info, check_mask_values
from beam_pipeline.steps.plan.sharding import Sharding
from beam_pipeline.steps.plan.stable_types import check_label, stable_column
from beam_pipeline.steps.plan.survey import Counts, Survey, ValueSurvey
from beam_pipeline.steps.run import Run
from beam_pipeline.storage.archives import ArchiveFile
from beam_pipeline.wording import counted

_COORDINATES = re.compile(r"(\b|_)(b?box(es)?|[xy]_?(min|max)|keypoints?)(\b|_)", re.I)
_STORED_MASK = re.compile(r"segmentation(/.*/encoded|_mask)$")  # as Model Garden and TFDS name it

_CURATED = (*curation.SETTINGS, "objects", "backgrounds")
_KIND_WORDS = {BYTES: "text", "name": "a class name", INT64: "an integer", "int": "an integer", FLOAT: "a float"}


@dataclass(kw_only=True)
class Plan:
    spec: Spec
    form: Form  # where forms are mixed they share one recipe, and this is one of them
    label: LabelInfo | None
    classes: list[str]
    columns: dict[str, ColumnInfo]
    layouts: dict[str, Layout]  # by split, as are the rows
    rows: dict[str, int]
    unlabelled_splits: list[str]
    sharding: Sharding
    estimated_bytes: int
    counts: Counts
    warnings: list[str]
    has_parent: bool
    annotations: AnnotationInfo | None
    fills_masks: bool
    curated: dict[str, int]
    packed: list[ArchiveFile]  # to unpack before any shard is written
    renumbered: set[int | str]  # as `diff.renumbered` gives them
    dropped: int  # by --shared-groups; these rejects do not count against --max-rejects


def check_forms(forms: set[Form], spec: Spec) -> None:
    """Refuse mixtures and schemas that no reader could make sense of."""
    if Form.NONE in forms:
        if len(forms) > 1:
            raise UsageError("rows with images and rows without cannot share a dataset")
        return
    if len({spec.recipe(form) for form in forms}) > 1:
        raise UsageError("arrays and image files have different defaults; give --size and --channels to mix them")
    if Form.PIXELS in forms and spec.stored_encoding == "original":
        raise UsageError("--encoding original stores files, and an array's rows are none; use raw or png")
    sizes_vary = spec.fit in ("inside", "cover") or (Form.ENCODED in forms and spec.recipe().size is None)
    if sizes_vary and "height" not in SCHEMAS[spec.schema] and spec.stored_encoding not in FILE_ENCODINGS:
        raise UsageError(
            f"--schema {spec.schema} stores no height and width, so bare pixels of varying sizes could not be read; "
            "give one --size, or use --encoding png or jpeg"
        )


def plan_dataset(baseline: Baseline, surveys: Iterable[Survey], run: Run) -> Plan:
    """Plan, and tell a waiting launcher how much there is to do."""
    plan = make_plan(baseline, surveys, run)
    if not plan.counts.listed:
        raise DataError("curating has left out every row" if any(plan.curated.values()) else "the sources have no rows")
    rows = sum(plan.rows.values())
    early = plan.sharding.warnings  # the user should hear these before the wait
    plan.warnings += early
    progress.announce(run, rows, early)
    if run.result_path and not run.is_in_launcher:
        planned = workspace.Planned(rows, sum(plan.sharding.counts.values()), early)
        storage.at(run.work).write(storage.join(run.work, workspace.PLANNED), to_json(planned))
    return plan


def make_plan(baseline: Baseline, surveys: Iterable[Survey], run: Run) -> Plan:
    spec, survey = run.spec, Survey()
    for part in surveys:
        survey.merge(part)
    _check_has_groups(survey, run)
    check_forms(survey.forms, spec)
    form = next((form for form in Form if form in survey.forms), Form.ENCODED)
    label, columns = _label_info(survey, spec), _column_infos(survey)
    label_kind, last = label.kind if label else None, baseline.class_source
    run = with_mapped_classes(run, survey, label_kind)
    last = last and with_renamed_classes(last, survey, run)
    ids_from = None if last and starts_numbering_afresh(run, last) else last
    annotations = annotation_info(survey.annotations, survey.partition_rows.total(), ids_from, run)
    if annotations and label:
        raise UsageError("annotated images cannot share a dataset with labelled ones; give those --label-type none")
    classes = class_list(survey.class_names, label_kind, ids_from, run)
    check_label(label, last.label if last else None, survey.label, run)
    if last and not run.renumber_classes:
        check_label_offset(label, last, spec)
        check_mask_values(survey.annotations, last, spec)
    if annotations:
        classes = [one.name for one in annotations.classes]
    splits = sorted({*survey.rows, *spec.shares()})
    in_use = roles_in_use(form is not Form.NONE, label_kind, annotations)
    stored_names = _stored_names(columns, splits, in_use, spec)
    _check_renames(spec, splits, stored_names)
    for name, stored in stored_names.items():
        was = last.features.get(stored) if last else None
        columns[name] = stable_column(name, columns[name], was, survey.columns[name], run)
    layout = Layout(
        roles={},
        encoding=spec.stored_encoding,
        image_info=None if form is Form.NONE else ImageInfo(),
        label_info=label,
        classes=classes,
        label_offset=spec.label_offset,
        columns=columns,
        stored_names=stored_names,
        annotations=annotations,
        fills_masks=spec.schema == SEGMENTATION and survey.annotations.with_objects > 0,
    )
    return Plan(
        spec=spec,
        form=form,
        label=label,
        classes=classes,
        columns={stored_names[name]: info for name, info in columns.items()},
        layouts={split: replace(layout, roles=_roles(spec, split, in_use)) for split in splits},
        rows=dict.fromkeys(splits, 0) | survey.rows,
        unlabelled_splits=sorted(survey.rows.keys() - survey.labelled_splits),
        sharding=Sharding(survey, run),
        estimated_bytes=survey.estimated_bytes.total(),
        counts=survey.counts,
        annotations=annotations,
        fills_masks=layout.fills_masks,
        curated={cause: survey.curation.counts[cause] for cause in _CURATED} if spec.curates else {},
        packed=sorted(survey.packed),
        renumbered=diff.renumbered(last, classes, annotations) if last else set(),
        dropped=survey.shared.training_rows if spec.shared_groups == "drop" else 0,
        has_parent=baseline.manifest is not None,
        warnings=[
            *baseline.warnings,
            *_warnings(survey, stored_names),
            *check_groups(survey.shared, spec),
            *renaming_warnings(classes, last, run),
            *_box_warnings(columns, spec, form),
        ],
    )


def _check_has_groups(survey: Survey, run: Run) -> None:
    """If no row has a group, the fault is the flag's."""
    if survey.without_group and not survey.partition_rows:
        (first,) = survey.without_group
        given = run.request and run.request.options.get("split_by")
        flag = f"--split-by {shlex.quote(str(given))}" if given else "--split-by"
        raise UsageError(
            f"{flag} gives no row a group, as at {first.source}:{first.line}; name a column or an attribute that the "
            "images have, in its letter case, or give a pattern that fits their keys, such as 'key:([^/]*)_'"
        )


def _label_info(survey: Survey, spec: Spec) -> LabelInfo | None:
    seen = survey.label
    if not seen.rows:
        return None
    kind = _one_kind("the label", seen, "--label-type") or "int"
    if (spec.label_offset or spec.classes) and kind in ("text", "float"):
        raise UsageError(f"--label-offset and --classes need integer labels or class names, not {kind} labels")
    if spec.label_offset < 0 and kind == "name":
        raise UsageError("class names count from 0, so --label-offset cannot be negative")
    always = seen.rows == survey.partition_rows.total()
    return LabelInfo(
        kind=kind, is_list=seen.is_list, length=seen.length, always=always, first_id=max(spec.label_offset, 0)
    )


def _column_infos(survey: Survey) -> dict[str, ColumnInfo]:
    return {
        name: ColumnInfo(
            type=_one_kind(f"feature {name!r}", seen, f"--feature {shlex.quote(name)}=bytes"),
            is_list=seen.is_list,
            length=seen.length,
            always=seen.rows == survey.partition_rows.total(),
        )
        for name, seen in sorted(survey.columns.items())
    }


def _one_kind(what: str, seen: ValueSurvey, flag: str) -> str | None:
    kinds = set(seen.kinds)
    if FLOAT in kinds:
        kinds -= {INT64, "int"}
    if len(kinds) > 1:
        first, second, *_ = (
            f"{_KIND_WORDS.get(kind, kind)} at {place.source}:{place.line}"
            for place, kind in sorted((seen.kinds[kind], kind) for kind in kinds)
        )
        raise DataError(
            f"{what} is {first} and {second}, but it must have one type throughout; "
            f"mend the rows or declare it with {flag}"
        )
    return next(iter(kinds), None)


def _roles(spec: Spec, split: str, in_use: set[str]) -> dict[str, str]:
    return {role: name for role, name in feature_names(spec.schema, spec.rename, split).items() if role in in_use}


def _stored_names(columns: Iterable[str], splits: list[str], roles: set[str], spec: Spec) -> dict[str, str]:
    """A column that the schema also has in any split, such as `width` or `val/label`, gets a prefix."""
    taken = {name for split in (DEFAULT_SPLIT, *splits) for name in _roles(spec, split, roles).values()}
    of_schema = taken | {name for role, name in SCHEMAS[spec.schema].items() if role in roles}
    stored = {}
    for column in columns:
        name = f"source/{column}" if column in of_schema else column
        name = spec.rename.get(name, name)
        if not name or name in taken:
            raise UsageError(f"two features would be called {name!r}; give one another name with --rename")
        taken.add(name)
        stored[column] = name
    return stored


def _check_renames(spec: Spec, splits: list[str], stored: dict[str, str]) -> None:
    known = {*SCHEMAS[spec.schema].values(), *stored, *(f"source/{name}" for name in stored)}
    for split in splits:
        known |= set(feature_names(spec.schema, {}, split).values())
    for name in spec.rename:
        if name not in known:
            choices = ", ".join([*SCHEMAS[spec.schema].values(), *stored])
            raise UsageError(f"--rename {name}: there is no such feature; there are {choices}")


def _warnings(survey: Survey, stored: dict[str, str]) -> list[str]:
    warnings = [
        f"the column {name!r} is stored as {new!r}, since the schema has a feature of that name; see --rename"
        for name, new in stored.items()
        if new == f"source/{name}"
    ]
    warnings += lookalike_warnings(
        {*survey.class_names, *survey.annotations.named, *survey.annotations.numbered.values()}
    )
    if len(spellings := sorted(split for split in survey.rows if split in ("val", "valid", "validation"))) > 1:
        warnings.append(f"{' and '.join(spellings)} are separate splits; to join them, write val= before their sources")
    for path in survey.paths_in_two_splits:
        warnings.append(f"{counted(survey.counts.in_two_splits, 'path')} listed in two splits, such as {path}")
    return warnings


def _box_warnings(columns: Collection[str], spec: Spec, form: Form) -> list[str]:
    if form is Form.NONE or not spec.recipe(form).size:
        return []
    for name in columns:
        if _STORED_MASK.search(name):
            raise UsageError(
                f"the feature {name!r} holds a mask, which would not move with the pixels; use --size native, or "
                f"leave it out with --feature {shlex.quote(name)}=skip"
            )
    return [
        f"the feature {name!r} looks like coordinates, but does not move with the pixels; see --schema detection"
        for name in columns
        if _COORDINATES.search(name)
    ][:1]
