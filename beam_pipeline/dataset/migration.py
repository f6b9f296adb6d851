"""Formats 1 and 2, which releases 1.0 and 1.1 wrote, are turned into format 3 as they are read.

Their heads need nothing, and nor do keys and columns that have a default.
"""

from typing import Any

import msgspec
from msgspec import Struct

from beam_pipeline.dataset.documents import FORMAT
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.model.entry import Entry


class _OldShard(Struct):
    plans: tuple[str, str] = ("", "")  # the first fingerprint went by the files' times, and the second by their content


class _OldManifest(Struct):
    shards: list[_OldShard]


def migrated_manifest(document: dict[str, Any]) -> Manifest:
    """From a manifest's JSON in any format. Raises ValueError, whose message names the field."""
    if document["format"] == FORMAT:
        return msgspec.convert(document, Manifest)
    old_shards = msgspec.convert(document, _OldManifest).shards
    shards = [
        shard | {"plans": {"by_content": old.plans[1]}, "lacks_facts": True}
        for shard, old in zip(document["shards"], old_shards, strict=True)
    ]
    manifest = msgspec.convert(document | {"format": FORMAT, "shards": shards}, Manifest)
    manifest.labels_listed = _estimated_labels(manifest)
    return manifest


def _estimated_labels(manifest: Manifest) -> int:
    if manifest.label is None:
        return 0
    if manifest.label.kind == "float" and manifest.label.always:
        return manifest.counts.written
    return sum(sum(split.classes.values()) for split in manifest.splits.values())


def migrated_entries(entries: list[Entry]) -> list[Entry]:
    """An old index lists rejected images among the records. It goes into new versions with a shard that is kept."""
    return [entry for entry in entries if not entry.is_reject]
