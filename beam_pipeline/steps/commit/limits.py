"""The checks that may refuse a version."""

from collections import Counter
from collections.abc import Iterator

from beam_pipeline import storage
from beam_pipeline.dataset.index import read_entries
from beam_pipeline.dataset.manifest import Manifest, Occurrence
from beam_pipeline.model import curation
from beam_pipeline.model.annotation import IGNORED, NO_FAULTS, SEGMENTATION
from beam_pipeline.model.result import BuildResult
from beam_pipeline.model.settings import parse_percentage
from beam_pipeline.steps.commit.summarise import Gathered
from beam_pipeline.wording import first_few, gist_of

_NOTABLE_LOSS = 10  # a small split loses a large share by everyday edits


class Refused(Exception):
    """The version must not be published. This travels in the result's `error`, with the counts and rejects."""


def check_limits(gathered: Gathered, result: BuildResult) -> None:
    run, tally, parent = gathered.run, gathered.tally, gathered.baseline.manifest
    limit, rejected = run.spec.reject_limit(result.listed), result.rejected - gathered.plan.dropped
    if rejected > limit:
        raise Refused(
            f"{rejected:,} of {result.listed:,} rows {'was' if rejected == 1 else 'were'} rejected, "
            f"and the limit is {limit:,}; mend them, or leave them out with --max-rejects {rejected}"
        )
    _check_objects(gathered, result)
    if not result.written:
        raise Refused("every row was rejected")
    if IGNORED in tally.pixels and tally.pixels.keys() <= {0, IGNORED} and not run.spec.mask_values:
        raise Refused(
            "the masks hold only 0 and 255, and 255 means 'ignore' to a segmenter; if it is the foreground, use "
            "--mask-values 0=0,255=1, and else --mask-values 0=0,255=255"
        )
    kept = 1 - parse_percentage("--max-shrink", run.max_shrink)
    for whole, noun, was, now in _sizes(gathered, result, parent) if parent else ():
        is_one_edit = noun != "records" and now == was - 1 > 0 and kept < 1  # as when one of three boxes is deleted
        if now < was * kept and not is_one_edit:
            raise Refused(
                f"{whole} would shrink from {was:,} {noun} to {now:,}, by more than {run.max_shrink}; check for an "
                "unmounted disk or a half-written export, or allow it with --max-shrink 100%"
            )
    if parent and kept > 0 and (lost := _lost_features(gathered, parent)):
        raise Refused(
            f"the feature {min(lost)!r} is in no row now, which would break its readers; check the source's columns, "
            "or allow it with --max-shrink 100%"
        )
    named = {one.id for one in gathered.plan.annotations.classes} if gathered.plan.annotations else set()
    if named and (unnamed := sorted(tally.pixels.keys() - {0, IGNORED, *named})):
        raise Refused(
            f"the masks hold ids that the class list does not name: {first_few(unnamed, 5)}; name them in --classes, "
            "or map them to other ids with --mask-values"
        )
    if run.fail_on_leakage and (examples := tally.across_splits.examples or tally.across_labels.examples):
        copies = (_describe_copy(gathered, copy) for copy in examples[min(examples)])
        raise Refused(
            f"--fail-on-leakage: {tally.across_splits.images:,} images are in two splits and "
            f"{tally.across_labels.images:,} under two labels, such as {' and '.join(copies)}"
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


def _sizes(gathered: Gathered, result: BuildResult, parent: Manifest) -> Iterator[tuple[str, str, int, int]]:
    """What --max-shrink guards: of what, in which unit, and how many there were and are."""
    run, tally = gathered.run, gathered.tally
    if any(gathered.settings.get(name) != parent.settings.get(name) for name in curation.SETTINGS):
        left_out = sum(result.curated.get(cause, 0) for cause in curation.SETTINGS)  # as the user has just asked
        yield "the dataset", "records", parent.counts.written, result.written + left_out
        return
    yield "the dataset", "records", parent.counts.written, result.written
    if len(run.sources) >= len(parent.sources):  # else a split may have been dropped with its source
        for split, records in parent.split_sizes.items():
            lost = min(records - result.splits.get(split, 0), result.changes["removed"])
            if lost >= _NOTABLE_LOSS:
                yield f"the split {split}", "records", records, records - lost
    if run.label_type == "none" and parent.label:
        return
    has_masks = parent.annotations is not None and parent.annotations.kind == SEGMENTATION
    noun = "labelled regions of masks" if has_masks else "objects" if parent.annotations else "labels"
    # A mask that has lost its regions still has its background.
    was = Counter({name: sum(split.classes.values()) for name, split in parent.splits.items()})
    was.subtract({name: split.classes.get("0", 0) for name, split in parent.splits.items() if has_masks})
    now = Counter[str]()
    for (split, class_id), count in tally.labels.items():
        now[split] += 0 if has_masks and class_id == 0 else count
    if parent.label:
        yield "the dataset", noun, parent.labels_listed, gathered.plan.counts.labels
    elif parent.annotation_counts and not has_masks:
        yield "the dataset", noun, parent.annotation_counts.written, result.objects.get("written", 0)
        if run.spec.instance_masks:
            yield "the dataset", "objects with masks", parent.outlines_listed, gathered.plan.counts.outlines
    elif not run.dry_run:  # which opens no mask
        yield "the dataset", noun, was.total(), now.total()
    for split, records in parent.split_sizes.items():
        if now and result.splits.get(split, 0) >= records and was[split] - now[split] >= _NOTABLE_LOSS:
            yield f"the split {split}", noun, was[split], now[split]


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


def _describe_copy(gathered: Gathered, copy: Occurrence) -> str:
    report = next(report for report in gathered.reports if report.shard.name == copy.shard)
    entries = read_entries(storage.join(report.folder, report.shard.entries_file))
    return f"{entries[copy.position].key} ({copy.split}, label {copy.label})"
