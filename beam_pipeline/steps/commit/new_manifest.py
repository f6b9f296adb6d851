"""Put what the graph has gathered into a manifest, and tell whether that describes anything new."""

from collections import defaultdict

import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset.manifest import Duplicates, Manifest, RowCounts, SourceInfo, SplitInfo
from beam_pipeline.dataset.names import REJECTS
from beam_pipeline.dataset.portable import without_home
from beam_pipeline.model.fields.annotation_info import AnnotationCounts
from beam_pipeline.model.fields.label import LabelInfo
from beam_pipeline.model.refs import Form
from beam_pipeline.model.result import BuildResult
from beam_pipeline.steps.commit.rejects import are_same_rejects
from beam_pipeline.steps.commit.summarise import Gathered

_COMPARED = ("settings", "classes", "splits", "label", "features", "annotations", "annotation_counts")


def make_manifest(gathered: Gathered, result: BuildResult) -> Manifest:
    """The commit fills in the version's number."""
    run, plan, tally = gathered.run, gathered.plan, gathered.tally
    class_counts = _class_counts(gathered)
    return Manifest(
        release=run.release,
        version=0,
        parent=result.parent,
        created=run.started.isoformat(timespec="seconds"),
        settings=gathered.settings,
        codecs=run.codecs,
        sources=[
            SourceInfo(without_home(one.source, run.home), one.split, without_home(one.layout, run.home))
            for one in run.sources
        ],
        counts=RowCounts(result.listed, result.written, result.rejected, result.repeated),
        beyond_limit=result.beyond_limit,
        labels_listed=plan.counts.labels,
        outlines_listed=plan.counts.outlines,
        changes=result.changes,
        splits={
            split: SplitInfo(
                count, plan.layouts[split].roles, {str(n): rows for n, rows in sorted(class_counts[split].items())}
            )
            for split, count in result.splits.items()
        },
        image=None if plan.form is Form.NONE else tally.image_info(),
        label=_with_num_classes(gathered, {class_id for counts in class_counts.values() for class_id in counts}),
        classes=plan.classes,
        features=plan.columns,
        annotations=plan.annotations,
        annotation_counts=_annotation_counts(gathered, result),
        source_formats=dict(sorted(tally.source_formats.items())),
        source_sides={str(side): count for side, count in sorted(tally.source_sides.items())},
        duplicates=Duplicates(tally.across_splits.finding(), tally.across_labels.finding()),
        shards=[report.shard for report in gathered.reports],
    )


def _annotation_counts(gathered: Gathered, result: BuildResult) -> AnnotationCounts | None:
    if not gathered.plan.annotations:
        return None
    return AnnotationCounts(
        **{name: result.objects.get(name, 0) for name in ("listed", "written", "left_out")},
        box_sides={str(side): count for side, count in sorted(gathered.tally.box_sides.items())},
        pixels={str(class_id): count for class_id, count in sorted(gathered.tally.pixels.items())},
    )


def _class_counts(gathered: Gathered) -> dict[str, dict[int, int]]:
    """Records by split and stored id."""
    offset = gathered.run.spec.label_offset
    ids = {name: number for number, name in enumerate(gathered.plan.classes, offset)}
    counts: dict[str, dict[int, int]] = defaultdict(dict)
    for (split, label), count in gathered.tally.labels.items():
        class_id = ids[label] if isinstance(label, str) else int(label) + offset
        counts[split][class_id] = count
    return counts


def _with_num_classes(gathered: Gathered, used: set[int]) -> LabelInfo | None:
    label = gathered.plan.label
    if label is None:
        return None
    ids = {*used, *range(label.first_id, label.first_id + len(gathered.plan.classes))}
    if not ids or min(ids) < 0 or gathered.tally.has_too_many_labels:
        return label
    return msgspec.structs.replace(label, num_classes=max(ids) + 1)


def is_unchanged(gathered: Gathered, manifest: Manifest) -> bool:
    run, baseline = gathered.run, gathered.baseline
    if baseline.manifest is None or baseline.lost_file:
        return False
    if any(getattr(baseline.manifest, name) != getattr(manifest, name) for name in _COMPARED):
        return False
    if any(report.kept_from != report.shard.name for report in gathered.reports):
        return False
    old_rejects = storage.at(run.out).read_if_present(storage.join(run.out, str(baseline.current), REJECTS))
    return are_same_rejects(old_rejects or b"", gathered.rejects_file)
