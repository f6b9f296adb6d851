"""Put what the graph has gathered into the build's result: its counts, its reasons and its warnings."""

import functools
import shlex
from collections import Counter
from dataclasses import dataclass

import msgspec

from beam_pipeline.dataset.diff import CHANGES
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.model.annotation import DETECTION
from beam_pipeline.model.result import BuildResult
from beam_pipeline.model.settings import setting_changes
from beam_pipeline.steps.commit.rejects import AllRejects
from beam_pipeline.steps.commit.tally import Tally
from beam_pipeline.steps.match.baseline import Baseline
from beam_pipeline.steps.plan.plan import Plan
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.write.report import ShardReport
from beam_pipeline.wording import counted, first_few

_SHOWN = 5
_FEW_CLASSES = 10  # a trial with fewer often has one sample of each


@dataclass
class Gathered:
    run: Run
    baseline: Baseline
    plan: Plan
    rejects: AllRejects
    left_out: AllRejects  # objects
    reports: list[ShardReport]  # in order of name
    tally: Tally

    @functools.cached_property
    def rejects_file(self) -> bytes:
        return self.rejects.file(self.run.home)

    @property
    def splits(self) -> dict[str, int]:
        counts = dict.fromkeys(self.plan.rows, 0)
        for report in self.reports:
            counts[report.shard.split] += report.shard.records
        return counts

    @property
    def settings(self) -> dict[str, object]:
        settings = self.run.spec.settings(self.plan.form)
        return settings | {"corrections": self.run.corrections} if self.run.corrections else settings


def make_result(gathered: Gathered) -> BuildResult:
    run, plan, splits = gathered.run, gathered.plan, gathered.splits
    result = BuildResult(
        listed=plan.counts.listed,
        written=sum(splits.values()),
        rejected=gathered.rejects.count,
        encoded=sum(report.encoded for report in gathered.reports),
        splits=splits,
        shards={split: plan.sharding.counts.get(split, 0) for split in plan.rows},
        bytes=sum(report.shard.bytes for report in gathered.reports),
        classes=len(plan.classes) or len(gathered.tally.classes),
        repeated=plan.counts.repeated,
        passed_over=plan.counts.passed_over,
        beyond_limit=plan.counts.beyond_limit,
        comments=plan.counts.comments,
        sources=msgspec.to_builtins(run.sources),
        rejects=gathered.rejects.first,
        dry_run=run.dry_run,
        curated=plan.curated,
        unlabelled_splits=plan.unlabelled_splits,
        workers=len({report.worker for report in gathered.reports}),
    )
    if run.dry_run:
        result.encoded, result.bytes = plan.counts.to_decode, plan.estimated_bytes
    if plan.annotations and (plan.annotations.kind == DETECTION or plan.fills_masks):
        left_out, is_counted = gathered.left_out, not run.dry_run and not plan.fills_masks
        result.objects = {
            "listed": plan.counts.objects,
            "written": gathered.tally.box_sides.total() if is_counted else plan.counts.objects - left_out.count,
            "left_out": left_out.count,
            "reasons": left_out.object_reasons(),
            "first_left_out": [reject._asdict() for reject in left_out.first],
        }
    result.reused = result.written - result.encoded
    if parent := gathered.baseline.manifest:
        old_classes = set(parent.classes)
        result.parent = parent.version
        renamed = {new for old, new in run.spec.class_pairs().items() if old in old_classes}
        result.new_classes = [name for name in plan.classes if name not in old_classes and name not in renamed]
        result.changes = {change: gathered.tally.changes[change] for change in CHANGES}
    result.reasons = _reasons(gathered, result.encoded)
    if plan.annotations and plan.annotations.shift and not gathered.baseline.manifest:
        result.reasons.append("objects use the class id 0, which means background, so every id is raised by 1")
    result.warnings = [
        *plan.warnings,
        *_split_warnings(gathered),
        *_class_warnings(gathered),
        *_label_warnings(gathered),
        *_leak_warnings(gathered.tally),
    ]
    return result


def _reasons(gathered: Gathered, encoded: int) -> list[str]:
    """Why anything was redone, other than the changed samples themselves."""
    baseline, reasons = gathered.baseline, []
    remade = {report.shard.name for report in gathered.reports if not report.is_kept}
    published = [old for old in baseline.shards if old.is_published]
    if gathered.run.full:
        reasons.append("--full reuses nothing")
    if baseline.manifest:
        reasons += _changed_settings(gathered, baseline.manifest, is_anything_redone=bool(remade or encoded))
    touched = [old.shard for old in published if not old.is_untouched]
    if altered := [shard.name for shard in touched if gathered.plan.sharding.successor(shard) in remade]:
        reasons.append(f"{baseline.current}/{min(altered)} or its index is missing, or does not hold what it should")
    if repaired := sum(report.repaired for report in gathered.reports):
        reasons.append(f"decoded {counted(repaired, 'image')} again, since the old records could not be copied")
    if baseline.lost_file:
        reasons.append(f"{baseline.current}/{baseline.lost_file} was deleted or written to after its commit")
    if baseline.manifest and gathered.run.spec.preprocess and not reasons:
        reasons.append("--preprocess runs on every image, since it may read anything")
    if resumed := gathered.plan.counts.resumed:
        reasons.append(f"reused {counted(resumed, 'image')} from an earlier build that did not publish")
    return reasons


def _changed_settings(gathered: Gathered, parent: Manifest, is_anything_redone: bool) -> list[str]:
    changed = setting_changes(parent.settings, gathered.settings)
    if is_anything_redone:  # a library that touched no record is no reason
        changed |= setting_changes(parent.codecs, gathered.run.codecs)
    reasons = [_changed_setting(name, was, now) for name, (was, now) in changed.items()]
    if gathered.plan.classes[: len(parent.classes)] != parent.classes:
        reasons.append("the class list changed" + ", and ids with it" * bool(gathered.plan.renumbered))
    return reasons


def _changed_setting(name: str, was: str, now: str) -> str:
    if name == "corrections":
        if was == "none":
            return "the corrections were added"
        return "the corrections were dropped" if now == "none" else "the corrections were edited"
    if name != "preprocess":
        return f"{name.replace('_', '-')} changed from {was} to {now}"
    if "none" not in (was, now):
        return "the --preprocess function was edited or replaced"
    return f"--preprocess was {'added' if was == 'none' else 'dropped'}"


def _split_warnings(gathered: Gathered) -> list[str]:
    warnings, splits = [], gathered.splits
    match [split for split, count in splits.items() if not count]:
        case [split]:
            warnings.append(f"the split {split} is empty")
        case [_, *_] as empty:
            warnings.append(f"{len(empty):,} splits are empty: {first_few(empty, _SHOWN)}")
    if parent := gathered.baseline.manifest:
        events = []
        if gone := [split for split, count in parent.split_sizes.items() if count and not splits.get(split)]:
            events.append(f"{first_few(gone, _SHOWN)} had records in {gathered.baseline.current}, and now has none")
        if moved := gathered.tally.changes["moved"]:
            cause = " to keep the shares of --stratify exact" if gathered.run.spec.stratify else ""
            events.append(f"{counted(moved, 'sample')} moved to another split{cause}")
        if events:
            harm = "A model trained on an earlier version may have seen what is now held out"
            warnings.append(f"{'; '.join(events)}. {harm}{_way_back(gathered.run, parent)}")
    return warnings


def _way_back(run: Run, parent: Manifest) -> str:
    if run.dry_run or run.keep == 1:  # there is nothing to undo, or nothing to go back to
        return ""
    return f". If that was not meant, run `shardwright rollback {shlex.quote(run.out)} {parent.version}`"


def _class_warnings(gathered: Gathered) -> list[str]:
    if gathered.plan.annotations:  # here rare classes are usual, and so is having only one
        return []
    labels, classes, warnings = gathered.tally.labels, gathered.tally.classes, []
    present = Counter(split for split, _ in labels)
    lacking = sorted(split for split in present if present[split] < len(classes))
    for split in lacking[:_SHOWN]:
        missing = sorted(label for label in classes if (split, label) not in labels)
        shown = first_few(missing, _SHOWN)
        warnings.append(f"{split} has no sample of {len(missing):,} of the {len(classes):,} classes: {shown}")
    if len(lacking) > _SHOWN:
        warnings.append(f"classes are missing from {counted(len(lacking) - _SHOWN, 'more split')} too")
    parent, label = gathered.baseline.manifest, gathered.plan.label
    if classes and parent and label and label.kind == parent.label_kind == "name":
        had_samples = [one.name for one in parent.class_counts() if one.total]
        emptied = (name for name in had_samples if name not in classes and name in gathered.plan.classes)
        if (name := next(emptied, None)) is not None:
            advice = "; --renumber-classes closes the gap" if gathered.run.spec.class_pairs() else ""
            warnings.append(f"the class {name!r} has no samples now, but keeps its id{advice}")
    if len(classes) == 1 and sum(gathered.splits.values()) > 1:
        warnings.append(f"every label is {classes.pop()!r}")
    return warnings


def _label_warnings(gathered: Gathered) -> list[str]:
    """Signs that the labels are not what they were taken for."""
    run, label, warnings = gathered.run, gathered.plan.label, []
    if (name := run.spec.repeated_class) is not None:
        warnings.append(f"--classes names {name!r} more than once; each keeps its own id")
    if not label or run.label_type != "auto":
        return warnings
    sizes = Counter[object]()
    for (_, member), count in gathered.tally.labels.items():
        sizes[member] += count
    alone = sum(count == 1 for count in sizes.values())
    if alone >= _FEW_CLASSES and alone * 2 > len(sizes):
        warnings.append(
            f"{alone:,} of the {len(sizes):,} classes have one sample. Use --label-type text if the labels are free "
            "text, --label-type folder or none if they are ids, or "
            f"--label-type {'multi' if label.is_list else label.kind} if this is right"
        )
    return warnings


def _leak_warnings(tally: Tally) -> list[str]:
    return [
        f"{counted(leaks.images, 'image')} {'is' if leaks.images == 1 else 'are'} {where}, as identical copies; "
        "`shardwright report` shows them"
        for leaks, where in ((tally.across_splits, "in two splits"), (tally.across_labels, "under two labels"))
        if leaks.images
    ]
