"""The checks that may refuse a version."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from beam_pipeline import storage
from beam_pipeline.dataset.index import read_entries
from beam_pipeline.dataset.manifest import Manifest, Occurrence
from beam_pipeline.model import curation
from beam_pipeline.model.annotation import IGNORED, NO_FAULTS, SEGMENTATION
from beam_pipeline.model.result import BuildResult
from beam_pipeline.model.settings import parse_percentage
from beam_pipeline.steps.commit.pixel_checks import pixel_problem
from beam_pipeline.steps.commit.summarise import Gathered
from beam_pipeline.wording import first_few, gist_of

_NOTABLE_LOSS = 10  # a small split loses a large share by everyday edits


class Refused(Exception):
    """The version must not be published. This travels in the result's `error`, with the counts and rejects."""


class _Size(NamedTuple):
    """Something that --max-shrink guards."""

    unit: str
    was: int
    now: int
    whole: str = "the dataset"


def check_limits(gathered: Gathered, result: BuildResult) -> None:
    parent = gathered.baseline.manifest
    _check_rows(gathered, result)
    _check_objects(gathered, result)
    if not result.written:
        raise Refused("every row was rejected")
    _check_masks(gathered)
    if parent:
        _check_shrinking(gathered, result, parent)
    _check_leaks(gathered)
    if problem := pixel_problem(gathered.tally.facts, gathered.run.spec, parent):
        raise Refused(problem)


def _check_rows(gathered: Gathered, result: BuildResult) -> None:
    limit, rejected = gathered.run.spec.reject_limit(result.listed), result.rejected - gathered.plan.dropped
    if rejected > limit:
        raise Refused(
            f"{rejected:,} of {result.listed:,} rows {'was' if rejected == 1 else 'were'} rejected, "
            f"and the limit is {limit:,}; mend them, or leave them out with --max-rejects {rejected}"
        )


def _check_objects(gathered: Gathered, result: BuildResult) -> None:
    """A crop is meant to cut objects off, and those of a rejected image have been counted with it."""
    if not (objects := result.objects) or not objects["listed"]:
        return
    reasons = {reason: count for reason, count in objects["reasons"].items() if reason not in NO_FAULTS}
    rejected, limit = sum(reasons.values()), gathered.run.spec.reject_limit(objects["listed"])
    if rejected > limit or (rejected and not objects["written"]):
        first = next((one for one in objects["first_left_out"] if gist_of(one["reason"]) in reasons), None)
        example = f"{storage.shortened(first['source'])}:{first['line']}: {first['reason']}" if first else min(reasons)
        if not objects["written"]:
            raise Refused(f"every object was rejected, such as {example}")
        raise Refused(
            f"{rejected:,} of {objects['listed']:,} objects {'was' if rejected == 1 else 'were'} rejected, such as "
            f"{example}. The limit is {limit:,}; mend them, or leave them out with "
            f"--max-rejects {max(rejected, result.rejected)}"
        )


def _check_masks(gathered: Gathered) -> None:
    ids, annotations = gathered.tally.pixels.keys(), gathered.plan.annotations
    if IGNORED in ids and ids <= {0, IGNORED} and not gathered.run.spec.mask_values:
        raise Refused(
            "the masks hold only 0 and 255, and 255 means 'ignore' to a segmenter; if it is the foreground, use "
            "--mask-values 0=0,255=1, and else --mask-values 0=0,255=255"
        )
    named = {one.id for one in annotations.classes} if annotations else set()
    if named and (unnamed := sorted(ids - {0, IGNORED, *named})):
        raise Refused(
            f"the masks hold ids that the class list does not name: {first_few(unnamed, 5)}; name them in --classes, "
            "or map them to other ids with --mask-values"
        )


def _check_shrinking(gathered: Gathered, result: BuildResult, parent: Manifest) -> None:
    max_shrink = gathered.run.max_shrink
    kept = 1 - parse_percentage("--max-shrink", max_shrink)
    for unit, was, now, whole in _sizes(gathered, result, parent):
        is_one_edit = unit != "records" and now == was - 1 > 0 and kept < 1  # as when one of three boxes is deleted
        if now < was * kept and not is_one_edit:
            raise Refused(
                f"{whole} would shrink from {was:,} {unit} to {now:,}, by more than {max_shrink}; check for an "
                "unmounted disk or a half-written export, or allow it with --max-shrink 100%"
            )
    if kept > 0 and (lost := _lost_features(gathered, parent)):
        raise Refused(
            f"the feature {min(lost)!r} is in no row now, which would break its readers; check the source's columns, "
            "or allow it with --max-shrink 100%"
        )


def _lost_features(gathered: Gathered, parent: Manifest) -> set[str]:
    """Unless the user has dropped them, or given them another part."""
    plan, run = gathered.plan, gathered.run
    is_same_build = (
        gathered.settings == parent.settings
        and (bool(plan.label), set(plan.rows)) == (bool(parent.label), set(parent.splits))
        and [storage.base_name(one.source) for one in run.sources]
        == [storage.base_name(one.source) for one in parent.sources]
    )
    if not is_same_build or "skip" in run.feature_types.values() or not plan.columns.keys() < parent.features.keys():
        return set()
    return {name for name in parent.features.keys() - plan.columns.keys() if parent.features[name].always}


def _sizes(gathered: Gathered, result: BuildResult, parent: Manifest) -> Iterator[_Size]:
    run = gathered.run
    if any(gathered.settings.get(name) != parent.settings.get(name) for name in curation.SETTINGS):
        left_out = sum(result.curated.get(cause, 0) for cause in curation.SETTINGS)  # as the user has just asked
        yield _Size("records", parent.counts.written, result.written + left_out)
        return
    yield _Size("records", parent.counts.written, result.written)
    if len(run.sources) >= len(parent.sources):  # else a split may have been dropped with its source
        for split, records in parent.split_sizes.items():
            lost = min(records - result.splits.get(split, 0), result.changes["removed"])
            if lost >= _NOTABLE_LOSS:
                yield _Size("records", records, records - lost, f"the split {split}")
    if not (run.label_type == "none" and parent.label):
        yield from _label_sizes(gathered, result, parent)


def _label_sizes(gathered: Gathered, result: BuildResult, parent: Manifest) -> Iterator[_Size]:
    run, counts = gathered.run, gathered.plan.counts
    has_masks = parent.annotations is not None and parent.annotations.kind == SEGMENTATION
    unit = "objects" if parent.annotations else "labels"
    if has_masks:
        unit = "labelled regions of masks"
    background = "0" if has_masks else None  # which a mask still has when it has lost its regions
    was, now = Counter[str](), Counter[str]()
    for split, info in parent.splits.items():
        was[split] = sum(count for class_id, count in info.classes.items() if class_id != background)
    for (split, class_id), count in gathered.tally.labels.items():
        now[split] += 0 if str(class_id) == background else count
    if parent.label:
        yield _Size(unit, parent.labels_listed, counts.labels)
    elif parent.annotation_counts and not has_masks:
        yield _Size(unit, parent.annotation_counts.written, result.objects.get("written", 0))
        if run.spec.instance_masks:
            yield _Size("objects with masks", parent.outlines_listed, counts.outlines)
    elif not run.dry_run:  # which opens no mask
        yield _Size(unit, was.total(), now.total())
    for split, records in parent.split_sizes.items():
        if now and result.splits.get(split, 0) >= records and was[split] - now[split] >= _NOTABLE_LOSS:
            yield _Size(unit, was[split], now[split], f"the split {split}")


def _check_leaks(gathered: Gathered) -> None:
    run, tally = gathered.run, gathered.tally
    if run.fail_on_leakage and (examples := tally.across_splits.examples or tally.across_labels.examples):
        copies = (_describe_copy(gathered, copy) for copy in examples[min(examples)])
        raise Refused(
            f"--fail-on-leakage: {tally.across_splits.images:,} images are in two splits and "
            f"{tally.across_labels.images:,} under two labels, such as {' and '.join(copies)}"
        )


def _describe_copy(gathered: Gathered, copy: Occurrence) -> str:
    report = next(report for report in gathered.reports if report.shard.name == copy.shard)
    entries = read_entries(storage.join(report.folder, report.shard.entries_file))
    return f"{entries[copy.position].key} ({copy.split}, label {copy.label})"
