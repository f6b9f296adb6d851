"""The checks that may refuse a version."""

from beam_pipeline import storage
from beam_pipeline.dataset.index import read_entries
from beam_pipeline.dataset.manifest import Occurrence
from beam_pipeline.model.annotation import CROPPED, IGNORED, REPEATED, WITH_ITS_IMAGE
from beam_pipeline.model.result import BuildResult
from beam_pipeline.model.settings import parse_percentage
from beam_pipeline.steps.summarise import Gathered
from beam_pipeline.wording import gist_of


class Refused(Exception):
    """The version must not be published. This travels in the result's `error`, with the counts and rejects."""


def check_limits(gathered: Gathered, result: BuildResult) -> None:
    run, tally, parent = gathered.run, gathered.tally, gathered.baseline.manifest
    limit = run.spec.reject_limit(result.listed)
    if result.rejected > limit:
        raise Refused(
            f"{result.rejected:,} of {result.listed:,} rows {'was' if result.rejected == 1 else 'were'} rejected, "
            f"and the limit is {limit:,}; mend them, or leave them out with --max-rejects {result.rejected}"
        )
    _check_objects(gathered, result)
    if not result.written:
        raise Refused("every row was rejected")
    if parent and result.written < parent.counts.written * (1 - parse_percentage("--max-shrink", run.max_shrink)):
        raise Refused(
            f"the dataset would shrink from {parent.counts.written:,} records to {result.written:,}, by more than "
            f"{run.max_shrink}; check for an unmounted disk or a half-written list, or allow it with --max-shrink 100%"
        )
    if IGNORED in tally.pixels and tally.pixels.keys() <= {0, IGNORED} and not run.spec.mask_values:
        raise Refused(
            "the masks hold only 0 and 255, and 255 means 'ignore' to a segmenter; if it is the foreground, use "
            "--mask-values 0=0,255=1, and else --mask-values 0=0,255=255"
        )
    if run.fail_on_leakage and (examples := tally.across_splits.examples or tally.across_labels.examples):
        copies = (_describe_copy(gathered, copy) for copy in examples[min(examples)])
        raise Refused(
            f"--fail-on-leakage: {tally.across_splits.images:,} images are in two splits and "
            f"{tally.across_labels.images:,} under two labels, such as {' and '.join(copies)}"
        )


def _check_objects(gathered: Gathered, result: BuildResult) -> None:
    """A crop is meant to cut objects off, and those of a rejected image have been counted with it."""
    if not (objects := result.objects) or not objects["listed"]:
        return
    reasons = {
        reason: count
        for reason, count in objects["reasons"].items()
        if reason not in (CROPPED, WITH_ITS_IMAGE, REPEATED)
    }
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
