"""What changed between two sets of records. A build's summary and `diff` both count it here."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from typing import NamedTuple

from msgspec import Struct

from beam_pipeline import storage
from beam_pipeline.dataset.index import read_entries
from beam_pipeline.dataset.manifest import Manifest, Shard
from beam_pipeline.dataset.versions import Version
from beam_pipeline.model.annotation import DETECTION
from beam_pipeline.model.entry import Entry
from beam_pipeline.model.fields.annotation_info import AnnotationInfo
from beam_pipeline.model.labels import members_of

CHANGES = ("added", "removed", "edited", "relabelled", "moved")


class RecordFacts(NamedTuple):
    """What is compared of a record. Where its file lies, and when that was written, are no part of it."""

    key: str
    split: str
    content: str
    reading: str  # tells the same bytes apart when they are read as another shape
    label: str
    extras: str


class Difference(Struct):
    """A record that only one of the two sets has."""

    facts: RecordFacts
    is_new: bool


def renumbered(before: Manifest, classes: list[str], annotations: AnnotationInfo | None) -> set[int | str]:
    """The classes whose ids have changed, as an index has them: labels by their names, and objects by their new ids."""
    if annotations:
        was = before.class_names() if annotations.kind == DETECTION else {}
        names = set(was.values())
        return {one.id for one in annotations.classes if one.name in names and was.get(one.id) != one.name}
    old, names = dict(enumerate(before.classes)), set(before.classes)
    return {name for number, name in enumerate(classes) if name in names and old.get(number) != name}


def shard_facts(entries: Iterable[Entry], split: str, new_ids: Set[int | str] = frozenset()) -> list[RecordFacts]:
    """A record of the newer set is relabelled if it has one of the `renumbered` classes, which are `new_ids`."""

    def label(entry: Entry) -> str:
        has_new_id = new_ids and not new_ids.isdisjoint(
            entry.annotations.classes if entry.annotations else members_of(entry.label)
        )
        return f"{entry.label}\0renumbered" if has_new_id else str(entry.label)

    return [
        RecordFacts(entry.key, split, entry.content, entry.reading, label(entry), entry.extras) for entry in entries
    ]


def differences(before: Iterable[RecordFacts], after: Iterable[RecordFacts]) -> list[Difference]:
    """Equal records cancel out. That may be done for any part of the two sets first, such as one shard of each."""
    balance = Counter(after)
    balance.subtract(before)
    return [Difference(facts, count > 0) for facts, count in balance.items() for _ in range(abs(count))]


def changed_keys(found: list[Difference]) -> dict[str, list[str]]:
    """The keys under each kind of change. `found` must hold every difference of each file name that it holds."""
    gone: dict[str, list[RecordFacts]] = defaultdict(list)
    come: dict[str, list[RecordFacts]] = defaultdict(list)
    before = (item.facts for item in found if not item.is_new)
    for difference in differences(before, (item.facts for item in found if item.is_new)):
        side = come if difference.is_new else gone
        side[difference.facts.key].append(difference.facts)
    keys: dict[str, list[str]] = {change: [] for change in CHANGES}
    _follow_moved_files(gone, come)
    for key in sorted(gone.keys() | come.keys()):
        for change in _changes(sorted(gone[key]), sorted(come[key])):
            keys[change].append(key)
    return keys


def _follow_moved_files(gone: dict[str, list[RecordFacts]], come: dict[str, list[RecordFacts]]) -> None:
    """The same file in another folder, and with that in another class or split, counts under its new key."""
    vanished: dict[tuple[str, str], list[str]] = defaultdict(list)
    for key in sorted(gone.keys() - come.keys()):
        vanished[storage.base_name(key), gone[key][0].content].append(key)
    for key in sorted(come.keys() - gone.keys()):
        now = come[key][0]
        olds = vanished[storage.base_name(key), now.content]
        was = gone[olds[0]][0] if now.content and olds else now
        if (was.label, was.split) != (now.label, now.split):
            gone[key] = gone.pop(olds.pop(0))


def _changes(gone: list[RecordFacts], come: list[RecordFacts]) -> list[str]:
    """Of one key, which may be listed several times."""
    changes = ["added" for _ in come[len(gone) :]] + ["removed" for _ in gone[len(come) :]]
    for was, now in zip(gone, come, strict=False):
        if (was.content, was.reading) != (now.content, now.reading):
            changes.append("edited")
        if (was.label, was.extras) != (now.label, now.extras):
            changes.append("relabelled")
        if was.split != now.split:
            changes.append("moved")
    return changes


def changes_between(before: Version, after: Version) -> dict[str, list[str]]:
    """From the indexes, without reading a shard."""
    new_ids = renumbered(before.manifest, after.manifest.classes, after.manifest.annotations)

    def facts(version: Version, shard: Shard | None) -> list[RecordFacts]:
        if shard is None:
            return []
        entries = read_entries(version.file(shard.entries_file))
        return shard_facts(entries, shard.split, new_ids if version is after else set())

    # Shards of the same place are compared first, so that only their differences are held.
    old, new = (
        {(shard.split, shard.partition or shard.name): shard for shard in version.shards} for version in (before, after)
    )
    found: list[Difference] = []
    for place in old.keys() | new.keys():
        was, now = old.get(place), new.get(place)
        if not (was and now and was.index_sha256 == now.index_sha256):
            found += differences(facts(before, was), facts(after, now))
    return changed_keys(found)
