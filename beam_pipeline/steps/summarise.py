"""Put what the graph has gathered into words and numbers: the manifest, and the build's result."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from beam_pipeline import storage
from beam_pipeline.dataset.manifest import FORMAT, GENERATOR, REJECTS, class_names, ids_in_use, version_number
from beam_pipeline.model.result import SHOWN_REJECTS, BuildResult
from beam_pipeline.model.sample import Reject
from beam_pipeline.steps.baseline import Baseline, OldShard
from beam_pipeline.steps.check import fingerprint
from beam_pipeline.steps.plan import Plan
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.tally import Tally
from beam_pipeline.steps.write import ShardReport

CHANGES = ("added", "removed", "edited", "relabelled", "moved")


@dataclass
class Gathered:
    run: Run
    baseline: Baseline
    plan: Plan
    rejects: list[Reject]  # in order of source and line
    reports: list[ShardReport]  # in order of name; none in a dry run
    tally: Tally

    @property
    def splits(self) -> dict[str, int]:
        counts = dict.fromkeys(self.plan.rows, 0)
        for report in self.reports:
            counts[report.shard.split] += report.shard.records
        return self.plan.rows if self.run.dry_run else counts

    @property
    def settings(self) -> dict[str, Any]:
        return self.run.spec.settings(self.plan.holds == "arrays")


def different_settings(before: dict[str, Any], after: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    return {
        name: (before.get(name), after.get(name)) for name in {**before, **after} if before.get(name) != after.get(name)
    }


def make_result(gathered: Gathered) -> BuildResult:
    run, plan, parent = gathered.run, gathered.plan, gathered.baseline.manifest
    written = sum(gathered.splits.values())
    encoded = plan.counts["to_decode"] if run.dry_run else sum(report.encoded for report in gathered.reports)
    old_classes = set(parent.get("classes", ()))
    return BuildResult(
        listed=plan.counts["listed"],
        written=written,
        rejected=len(gathered.rejects),
        encoded=encoded,
        reused=written - encoded,
        splits=gathered.splits,
        shards={split: plan.shards.get(split, 0) for split in plan.rows},
        bytes=plan.estimated_bytes if run.dry_run else sum(report.shard.bytes for report in gathered.reports),
        classes=len(plan.layout.classes) or len({label for _, label in gathered.tally.labels or ()}),
        new_classes=[name for name in plan.layout.classes if name not in old_classes] if parent else [],
        repeated=plan.counts["repeated"],
        passed_over=plan.counts["passed_over"],
        comments=plan.counts["comments"],
        parent=parent.get("version"),
        changes={name: plan.counts[name] + gathered.tally.changes[name] for name in CHANGES} if parent else {},
        reasons=_reasons(gathered),
        sources=run.sources,
        rejects=gathered.rejects[:SHOWN_REJECTS],
        warnings=plan.warnings + _warnings(gathered),
        dry_run=run.dry_run,
    )


def _reasons(gathered: Gathered) -> list[str]:
    """Why anything was redone, other than the changed samples themselves."""
    run, baseline, parent = gathered.run, gathered.baseline, gathered.baseline.manifest
    reasons = ["--full reuses nothing"] if run.full else []
    if parent:
        for what, now in (("settings", gathered.settings), ("codecs", run.codecs)):
            changed = different_settings(parent[what], now)
            reasons += [f"{name} changed from {was} to {new}" for name, (was, new) in changed.items()]
        if gathered.plan.layout.classes[: len(parent["classes"])] != parent["classes"]:
            reasons.append("the class list changed, and ids with it")
    remade = {report.shard.name for report in gathered.reports if not report.is_kept}
    altered = [old.shard.name for old in baseline.shards if old.is_published and not old.is_untouched]
    if altered := [name for name in altered if name in remade]:
        reasons.append(f"{baseline.current}/{altered[0]} or its index was deleted or written to after its commit")
    if repaired := sum(report.repaired for report in gathered.reports):
        reasons.append(f"{repaired:,} old records could not be copied and were decoded again")
    if baseline.lost_file:
        reasons.append(f"{baseline.current}/{baseline.lost_file} was deleted or written to after its commit")
    if (
        remade
        and not reasons
        and _hashes(gathered.reports) == _hashes(old for old in baseline.shards if old.is_published)
    ):
        reasons.append("files were touched or rejects changed, but the records are the same; see --checksum")
    if resumable := sum(not old.is_published for old in baseline.shards):
        reasons.append(f"an unpublished build had left {resumable:,} finished shards to resume from")
    return reasons


def _hashes(holders: Iterable[ShardReport | OldShard]) -> dict[str, str]:
    return {holder.shard.name: holder.shard.sha256 for holder in holders}


def _warnings(gathered: Gathered) -> list[str]:
    tally, splits = gathered.tally, gathered.splits
    warnings = [f"the split {split} is empty" for split, count in splits.items() if not count]
    classes = {label for _, label in tally.labels or ()}
    for split in sorted({split for split, _ in tally.labels or ()}):
        if missing := sorted(label for label in classes if (split, label) not in (tally.labels or ())):
            shown = ", ".join(map(str, missing[:5])) + (", ..." if len(missing) > 5 else "")
            warnings.append(f"{split} has no sample of {len(missing):,} of the {len(classes):,} classes: {shown}")
    in_use = _classes_in_use(gathered.baseline.manifest) if gathered.plan.layout.label_kind == "name" else []
    if emptied := [name for name in in_use if classes and name not in classes]:
        warnings.append(f"the class {emptied[0]!r} has no samples now, but keeps its id; --classes FILE renumbers")
    if len(classes) == 1 and sum(splits.values()) > 1:
        warnings.append(f"every label is {classes.pop()!r}")
    for finding, where in ((tally.across_splits, "in two splits"), (tally.across_labels, "under two labels")):
        if finding.images:
            count = "1 image is" if finding.images == 1 else f"{finding.images:,} images are"
            warnings.append(f"{count} {where}, as identical copies; `shardwright report` shows them")
    return warnings


def _classes_in_use(manifest: dict[str, Any]) -> list[str]:
    if (manifest.get("label") or {}).get("kind") != "name":
        return []
    used = ids_in_use(manifest)
    return [name for label, name in class_names(manifest).items() if label in used]


def make_manifest(gathered: Gathered, result: BuildResult) -> dict[str, Any]:
    """All of the manifest but the version's number."""
    run, plan, tally = gathered.run, gathered.plan, gathered.tally
    first_id = max(run.spec.label_offset, 0)
    ids = {name: number + first_id for number, name in enumerate(plan.layout.classes)}
    counts: dict[str, dict[str, int]] = {}
    stored = {
        (split, ids[label] if isinstance(label, str) else label + run.spec.label_offset): count
        for (split, label), count in (tally.labels or {}).items()
    }
    for (split, label_id), count in sorted(stored.items()):
        counts.setdefault(split, {})[str(label_id)] = count
    label = plan.label
    if label:
        used = [label_id for _, label_id in stored] + list(ids.values())
        has_ids = used and min(used) >= 0 and tally.labels is not None
        label = label | {"first_id": first_id, "num_classes": max(used) + 1 if has_ids else None}
    image = {
        "shape": [min(seen) if len(seen) == 1 else None for seen in tally.shapes],
        "formats": sorted(tally.formats),
    }
    return {
        "generator": GENERATOR,
        "format": FORMAT,
        "release": run.release,
        "version": None,
        "parent": result.parent,
        "created": run.started,
        "settings": gathered.settings,
        "codecs": run.codecs,
        "sources": run.sources,
        "counts": {name: getattr(result, name) for name in ("listed", "written", "rejected", "repeated")},
        "changes": result.changes,
        "splits": {
            split: {"records": count, "features": plan.layout.roles(split), "classes": counts.get(split, {})}
            for split, count in result.splits.items()
        },
        "image": image if plan.layout.has_images else None,
        "label": label,
        "classes": plan.layout.classes,
        "features": plan.features,
        "source_formats": dict(sorted(tally.source_formats.items())),
        "source_sides": {str(side): count for side, count in sorted(tally.source_sides.items())},
        "duplicates": {"across_splits": tally.across_splits.as_dict(), "across_labels": tally.across_labels.as_dict()},
        "rejects_fingerprint": fingerprint(sorted(_reject_identity(reject) for reject in gathered.rejects)),
        "shards": [report.shard._asdict() for report in gathered.reports],
    }


def _reject_identity(reject: Reject) -> tuple[str, str]:
    """Neither sorting the list nor moving the folder makes a new version."""
    return reject.path.rpartition("/")[2], reject.reason


def is_unchanged(gathered: Gathered, manifest: dict[str, Any]) -> bool:
    parent = gathered.baseline.manifest
    compared = ("settings", "codecs", "classes", "splits", "label", "features", "rejects_fingerprint")
    return (
        bool(parent)
        and not gathered.baseline.lost_file
        and all(parent[name] == manifest[name] for name in compared)
        and all(report.is_kept for report in gathered.reports)
    )


def located(result: BuildResult, out: str, name: str) -> BuildResult:
    result.version, result.path = version_number(name), storage.join(out, name)
    result.rejects_path = storage.join(result.path, REJECTS)
    return result
