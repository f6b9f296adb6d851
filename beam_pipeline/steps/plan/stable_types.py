"""Hold the label and the features to their types in the last version, which a trainer's feature spec names."""

import shlex
from collections.abc import Mapping

from msgspec.structs import replace

from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.features import BYTES, FLOAT, INT64
from beam_pipeline.model.fields.base import Extent
from beam_pipeline.model.fields.column import ColumnInfo
from beam_pipeline.model.fields.label import LabelInfo
from beam_pipeline.model.labels import CLASS_KINDS, LABEL_WORDS
from beam_pipeline.model.partitions import names_column
from beam_pipeline.steps.plan.survey import ValueSurvey
from beam_pipeline.steps.run import Run


def stable_column(name: str, now: ColumnInfo, was: ColumnInfo | None, seen: ValueSurvey, run: Run) -> ColumnInfo:
    """Values that fit the old type keep it. Any other change must be declared."""
    declared = run.feature_types.get(name, "skip")
    if declared != "skip" and now.type not in (None, declared.removesuffix("-list")):
        raise UsageError(f"--feature {name}={declared} converts only the columns of lists, and {name} is {now.type}")
    if was is None or was.type is None or _is_declared(name, now, run.feature_types):
        return now
    if now.type == BYTES and run.spec.shard_by and names_column(run.spec.shard_by, name):  # that flag makes it text
        return now
    kept = now
    if now.type is None or (was.type, now.type) == (FLOAT, INT64):
        kept = replace(kept, type=was.type)
    if was.is_list and was.length is None:
        kept = replace(kept, is_list=True, length=None)
    if (kept.type, kept.is_list, kept.length) == (was.type, was.is_list, was.length):
        return kept
    place = _place(seen, str(now.type)) if kept.type != was.type else ""
    keep, accept = (shlex.quote(f"{name}={_declaration(info)}") for info in (was, now))
    raise DataError(
        f"the feature {name!r} was {_shaped(was.type, was)} and would now be {_shaped(str(kept.type), kept)}"
        f"{place}, which would break its readers; mend the rows, keep the type with --feature {keep}, "
        f"or accept that with --feature {accept}"
    )


def check_label(now: LabelInfo | None, was: LabelInfo | None, seen: ValueSurvey, run: Run) -> None:
    """Numbered folders are integer labels until a folder such as `other` joins them; as names they get other ids."""
    if now is None or was is None or not seen.kinds:
        return
    if now.is_list and not was.is_list and run.label_type in ("multi", "multi-hot"):
        return
    are_classes = {was.kind, now.kind} <= set(CLASS_KINDS)
    if was.kind != now.kind and run.label_type != now.kind and not (are_classes and run.renumber_classes):
        raise DataError(
            f"the labels were {LABEL_WORDS[was.kind]} and now read as {LABEL_WORDS[now.kind]}"
            f"{_place(seen, now.kind)}; keep the {'ids' if are_classes else 'type'} with --label-type {was.kind}, "
            f"or accept that with --label-type {now.kind}"
        )
    # A record may have any number of classes, but the length of a vector is part of its type.
    is_resized = now.kind == FLOAT and was.length not in (None, now.length)
    declaration = "multi" if now.is_list and now.kind != FLOAT else now.kind
    if (was.is_list != now.is_list or is_resized) and run.label_type not in (declaration, now.kind, "folder"):
        raise DataError(
            f"each label was {_shaped(was.kind, was)} and would now be {_shaped(now.kind, now)}, which would break "
            f"its readers; mend the rows, or accept that with --label-type {declaration}"
        )


def _place(seen: ValueSurvey, kind: str) -> str:
    """A user's own samples need not say where they come from."""
    first = seen.kinds.get(kind)
    return f", as at {first.source}:{first.line}" if first and first.source else ""


def _declaration(info: ColumnInfo) -> str:
    return (info.type or BYTES) + "-list" * info.is_list


def _is_declared(name: str, now: ColumnInfo, declared: Mapping[str, str]) -> bool:
    """A column may also be named by its number, which the rows no longer have."""
    given = (kind for column, kind in declared.items() if column.casefold() == name.casefold() or column.isdecimal())
    return _declaration(now) in given


def _shaped(kind: str, extent: Extent) -> str:
    if not extent.is_list:
        return f"one {kind} value"
    return f"a list of {'any number of' if extent.length is None else extent.length} {kind} values"
