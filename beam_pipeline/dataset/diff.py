"""Compare two versions through their indexes, without reading a shard."""

from collections import Counter, defaultdict
from typing import Any

from beam_pipeline.dataset.index import read_entries
from beam_pipeline.dataset.manifest import Version, open_version
from beam_pipeline.dataset.versions import previous
from beam_pipeline.steps.summarise import CHANGES, different_settings
from beam_pipeline.tools.inspect import class_counts

_Record = tuple[str, str, str, str]  # split, content, label, further features


def versions_to_compare(out: str, first: str | None, second: str | None) -> tuple[Version, Version]:
    """By default the current version against its parent, or else against the one kept before it."""
    after = open_version(out, second)
    return open_version(out, previous(out, after.name) if first is None else first), after


def _records(version: Version, other: Version) -> dict[str, list[_Record]]:
    shared = {(shard.name, shard.index_sha256[1]) for shard in other.shards}
    records: dict[str, list[_Record]] = defaultdict(list)
    for shard in version.shards:
        if (shard.name, shard.index_sha256[1]) not in shared:
            for entry in read_entries(version.file(shard.files[2])):
                records[entry.key].append((shard.split, entry.content, str(entry.label), entry.extras))
    return records


def diff(before: Version, after: Version) -> dict[str, Any]:
    old, new = _records(before, after), _records(after, before)
    keys: dict[str, list[str]] = {change: [] for change in CHANGES}
    for key in sorted(old.keys() | new.keys()):
        was, now = old.pop(key, []), new.pop(key, [])
        if was == now:
            continue
        gone, come = sorted((Counter(was) - Counter(now)).elements()), sorted((Counter(now) - Counter(was)).elements())
        keys["added"] += [key] * (len(come) - len(gone))
        keys["removed"] += [key] * (len(gone) - len(come))
        for one, other in zip(gone, come, strict=False):
            for change, part in (("moved", slice(1)), ("edited", slice(1, 2)), ("relabelled", slice(2, 4))):
                keys[change] += [key] * (one[part] != other[part])
    totals = [
        {str(item["name"] or item["id"]): sum(item["records"].values()) for item in class_counts(version.manifest)}
        for version in (before, after)
    ]
    sizes = [{name: split["records"] for name, split in v.manifest["splits"].items()} for v in (before, after)]
    return {
        "from": before.manifest["version"],
        "to": after.manifest["version"],
        **{change: len(keys[change]) for change in CHANGES},
        "keys": keys,
        "splits": different_settings(*sizes),
        "classes": different_settings(*totals),
        "settings": different_settings(before.manifest["settings"], after.manifest["settings"]),
        "codecs": different_settings(before.manifest["codecs"], after.manifest["codecs"]),
    }
