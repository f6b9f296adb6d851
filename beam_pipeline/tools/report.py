"""One self-contained page about a version. It grows with the classes, not the records. report.html lays it out."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset.documents import from_json
from beam_pipeline.dataset.index import read_entries
from beam_pipeline.dataset.manifest import ClassCount, Finding
from beam_pipeline.dataset.names import LEFT_OUT, REJECTS, version_name
from beam_pipeline.dataset.versions import Version, read_version
from beam_pipeline.errors import DataError
from beam_pipeline.model.features import Value
from beam_pipeline.model.sample import Reject
from beam_pipeline.model.settings import setting_changes
from beam_pipeline.tools.pages import render_page
from beam_pipeline.tools.thumbnails import Picture, draw, pictures_by_label, pictures_of
from beam_pipeline.wording import first_few, gist_of

SIGNATURE = "<!doctype html>\n<!-- shardwright report -->\n"
_THUMBNAILS = 1200
_PER_CLASS = 8
_SAMPLES = 48
_GALLERY = 12
_ROWS = 12


@dataclass
class _ClassTable:
    least: int  # records in a class, as is `most`
    most: int
    rows: list[tuple[ClassCount, list[Picture]]]


@dataclass
class _LeakCards:
    where: str
    images: int
    groups: list[list[Picture]]  # identical copies; only the first of each is drawn


@dataclass
class _RejectKind:
    reason: str
    count: int = 0
    examples: list[Reject] = field(default_factory=list)


def render_report(version: Version) -> str:
    classes, objects = _class_table(version), version.manifest.annotation_counts
    return SIGNATURE + render_page(
        "report.html",
        version,
        most_rows=_ROWS,
        classes=classes,
        samples=_first_pictures(version, _SAMPLES, 96) if version.manifest.image and not classes else [],
        leaks=_leaks(version),
        gallery=_first_pictures(version, _GALLERY, 400) if version.manifest.annotations else [],
        rejects=_reject_kinds(version, REJECTS),
        left_out=_reject_kinds(version, LEFT_OUT) if objects and objects.left_out else [],
        changed=_changed_settings(version),
    )


def _leaks(version: Version) -> list[_LeakCards]:
    shards, duplicates = {shard.name: shard for shard in version.shards}, version.manifest.duplicates
    entries = functools.lru_cache(8)(lambda name: read_entries(version.file(shards[name].entries_file)))

    def cards(finding: Finding, where: str) -> _LeakCards:
        groups = [
            [Picture(shards[copy.shard], entries(copy.shard)[copy.position]) for copy in copies]
            for copies in finding.examples[:_ROWS]
        ]
        draw(version, [first for first, *_ in groups], 96)
        return _LeakCards(where, finding.images, groups)

    findings = {"in two splits": duplicates.across_splits, "under two labels": duplicates.across_labels}
    return [cards(finding, where) for where, finding in findings.items() if finding.examples]


def _first_pictures(version: Version, count: int, side: int) -> list[Picture]:
    pictures = list(itertools.islice(pictures_of(version), count))
    draw(version, pictures, side)
    return pictures


def _class_table(version: Version) -> _ClassTable | None:
    manifest = version.manifest
    classes = manifest.class_counts()
    shown = [item for item in classes if item.total]
    if not shown:
        return None
    if len(shown) > _THUMBNAILS:
        shown.sort(key=lambda item: -item.total)
        shown = shown[: _THUMBNAILS // 2] + shown[-_THUMBNAILS // 2 :]
    each = min(_PER_CLASS, _THUMBNAILS // len(shown)) if manifest.image else 0
    offset = manifest.storing.label_offset
    # An index has each label as it was listed.
    listed: dict[Value, ClassCount] = {item.id - offset: item for item in shown}
    if manifest.label_kind == "name":
        listed = {str(item.name): item for item in shown}
    if manifest.annotations:
        each = min(each, 6)
    pictures = pictures_by_label(version, {label: min(each, item.total) for label, item in listed.items()})
    side = 128 if manifest.annotations else 96
    if each <= 4:  # there are many classes, and the page's size is bounded
        side = 56
    draw(version, itertools.chain.from_iterable(pictures.values()), side)
    totals = [item.total for item in classes]
    by_id = {item.id: pictures[label] for label, item in listed.items()}
    if manifest.annotations:  # a source may declare many more than it uses, so those go last
        classes.sort(key=lambda item: not item.total)
    return _ClassTable(min(totals), max(totals), [(item, by_id.get(item.id, [])) for item in classes])


def _rejects(path: str) -> Iterator[Reject]:
    try:
        with storage.at(path).open(path) as file:
            for line in file:
                fields = from_json(line, dict)
                yield msgspec.convert([fields.get(name) for name in Reject._fields], Reject)
    except (FileNotFoundError, ValueError) as error:
        raise DataError(f"{path} is missing or damaged ({error}); delete it, and build again") from None


def _reject_kinds(version: Version, file: str) -> list[_RejectKind]:
    """The commonest first."""
    kinds: dict[str, _RejectKind] = {}
    for reject in _rejects(version.file(file)):
        gist = gist_of(reject.reason)
        kind = kinds.setdefault(gist, _RejectKind(gist))
        kind.count += 1
        if len(kind.examples) < 3:
            kind.examples.append(reject)
    return sorted(kinds.values(), key=lambda kind: -kind.count)


def _changed_settings(version: Version) -> dict[str, str]:
    now = version.manifest
    if now.parent is None:
        return {}
    try:
        was = read_version(storage.join(storage.parent(version.path), version_name(now.parent))).manifest
    except (FileNotFoundError, DataError):  # pruned or damaged
        return {}
    changed = setting_changes(was.settings | was.codecs, now.settings | now.codecs)
    rows = {name: f"{before} → {after}" for name, (before, after) in changed.items()}
    old_classes = set(was.classes)
    if new := [name for name in now.classes if name not in old_classes]:
        rows["new classes"] = first_few(new, _ROWS) + f" ({len(new):,} in all)" * (len(new) > _ROWS)
    return rows
