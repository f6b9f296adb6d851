"""What a person is told of a build."""

from beam_pipeline import storage
from beam_pipeline.cli.output import short, show, show_table
from beam_pipeline.dataset.names import LEFT_OUT, version_name
from beam_pipeline.model import curation
from beam_pipeline.model.result import BuildResult
from beam_pipeline.model.sample import DEFAULT_SPLIT, line_suffix
from beam_pipeline.model.settings import flag_name
from beam_pipeline.tfrecord.files import is_record_name
from beam_pipeline.wording import byte_size, changes_text, counted, first_few

_SHOWN = 10
_SHOWN_SPLITS = 20


def source_lines(result: BuildResult) -> list[str]:
    lines = [f"{short(s['source'])} -> {s['split'] or 'its own splits'}  [{s['layout']}]" for s in result.sources]
    if len(lines) > _SHOWN:
        return [*lines[:_SHOWN], f"and {counted(len(lines) - _SHOWN, 'more source')}"]
    return lines


def shown_rejects(result: BuildResult) -> list[str]:
    if not result.rejects:
        return []
    lines = [f"Rejected {counted(result.rejected, 'row')}:"]
    for reject in result.rejects:
        parts = short(reject.source) + line_suffix(reject), short(reject.path), reject.reason
        lines.append("  " + ": ".join(filter(None, parts)))
    if not result.rejects_path:
        return lines
    if unshown := result.rejected - len(result.rejects):
        return [*lines, f"  and {unshown:,} more; all are in {short(result.rejects_path)}"]
    return [*lines, f"  These are also in {short(result.rejects_path)}"]


def _headline(result: BuildResult, seconds: float) -> str:
    name, records = version_name(result.version or 0), counted(result.written, "record")
    if result.dry_run:
        work = counted(result.encoded, "image")
        if not result.changed and not any(text.startswith("the build would fail") for text in result.warnings):
            return "Dry run: nothing would change. Nothing was written."
        return f"Dry run: about {byte_size(result.bytes)}, with {work} to decode. Nothing was written."
    if result.changed:
        return f"Built {name} in {seconds:.1f} s: {records}, {byte_size(result.bytes)}"
    return f"Nothing changed: {name} is still current, with {records}"


def _counts(result: BuildResult) -> str:
    notes = [f"{result.listed:,} listed", f"{result.rejected:,} rejected"]
    if (result.encoded or result.parent) and not result.dry_run:
        notes += [f"{result.encoded:,} decoded", f"{result.reused:,} reused"]
    for count, noun, ending in (
        (result.classes, "class", ""),
        (result.repeated, "repeated row", " kept"),
        (result.passed_over, "other file", " passed over"),
        (result.comments, "comment", " skipped"),
        (result.beyond_limit, "more row", " left out by --limit"),
    ):
        if count:
            notes.append(counted(count, noun) + ending)
    return ", ".join(notes)


def _curated(result: BuildResult) -> list[str]:
    counts = result.curated
    notes = [f"{counted(counts[name], 'row')} by {flag_name(name)}" for name in curation.SETTINGS if counts.get(name)]
    if counts.get("objects"):
        notes.append(f"{counted(counts['objects'], 'object')} by --class-map")
        if counts["backgrounds"]:
            notes.append(f"which leaves {counted(counts['backgrounds'], 'more image')} with none")
    return [f"  Also left out: {', '.join(notes)}"] if notes else []


def _objects(result: BuildResult) -> list[str]:
    if not (objects := result.objects):
        return []
    listed, written, left_out = objects["listed"], objects["written"], objects["left_out"]
    lines = [f"  {counted(listed, 'object')} listed, {written:,} written, {left_out:,} left out"]
    lines += [f"    {count:,} left out: {reason}" for reason, count in list(objects["reasons"].items())[:_SHOWN]]
    if left_out and result.path:
        lines.append(f"    Each is in {short(result.path)}/{LEFT_OUT}, with its line")
    return lines


def _split_note(result: BuildResult, split: str) -> str:
    note = "in " + counted(result.shards[split], "shard")
    return f"{note}, without labels" if split in result.unlabelled_splits else note


def _where(result: BuildResult, folder: str, out: str) -> list[str]:
    def worth_reading(split: str) -> tuple[bool, bool, bool, int]:
        count = result.splits[split]
        return count > 0, split not in result.unlabelled_splits, split == DEFAULT_SPLIT, count

    split = max(result.splits, key=worth_reading)
    lines = [
        f"Where: {short(folder)} (digest {result.digest})",
        f"Read:  shardwright.load({short(out)!r}, split={split!r})",
    ]
    if is_record_name(storage.base_name(out.rstrip("/"))):
        names = [name for name in storage.at(folder).children(folder) if name.startswith(f"{split}-")]
        shards = storage.join(short(folder), names[0] if len(names) == 1 else f"{split}-*")
        lines.append(f"Note:  {short(out)} is a folder. Other readers need the records in it: {shards}")
    return lines


def show_summary(result: BuildResult, out: str, seconds: float) -> None:
    show(*source_lines(result))
    if not result.listed:
        if result.job:
            show("The job is submitted; it publishes the version itself.")
        else:
            show("The job is staged or handed over; it publishes the version itself when it runs.")
        return
    show(_headline(result, seconds))
    splits = [(split, count, _split_note(result, split)) for split, count in result.splits.items()]
    show_table(splits[:_SHOWN_SPLITS])
    if len(splits) > _SHOWN_SPLITS:
        show(f"  and {counted(len(splits) - _SHOWN_SPLITS, 'more split')}")
    show("  " + _counts(result))
    show(*_objects(result), *_curated(result))
    if changes := {change: count for change, count in result.changes.items() if count}:
        show(f"Since {version_name(result.parent or 0)}: {changes_text(changes)}")
    if result.new_classes:
        show(f"New classes, after the old ones: {first_few(result.new_classes, _SHOWN)}")
    show(*(f"Note: {reason}" for reason in result.reasons))
    if result.pruned:
        show(f"{'Would prune' if result.dry_run else 'Pruned'} {', '.join(map(version_name, result.pruned))}")
    if result.path:
        show(*_where(result, result.path, out))
    if result.tfds_problem and result.changed:
        show(f"TFDS cannot open this dataset: {result.tfds_problem}")
