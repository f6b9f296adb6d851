"""Compare two versions: their records, splits, classes, settings and libraries."""

from dataclasses import dataclass

from beam_pipeline.dataset.diff import changes_between
from beam_pipeline.dataset.history import previous
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.dataset.versions import Version, open_version
from beam_pipeline.model.settings import different_values

_Pairs = dict[str, tuple[object, object]]  # what was and what is, or None for what is absent


@dataclass
class Comparison:
    before: Version
    after: Version
    keys: dict[str, list[str]]  # under each kind of change
    counts: dict[str, _Pairs]  # of the splits, and of the classes
    making: dict[str, _Pairs]  # the settings, and the codecs

    def as_dict(self) -> dict[str, object]:
        return {
            "from": self.before.manifest.version,
            "to": self.after.manifest.version,
            **{change: len(keys) for change, keys in self.keys.items()},
            "keys": self.keys,
            **self.counts,
            **self.making,
        }


def compare(out: str, first: str | None, second: str | None) -> Comparison:
    """By default the current version against its parent, or else against the one kept before it."""
    after = open_version(out, second)
    before = open_version(out, first or previous(out, after.name))
    was, now = before.manifest, after.manifest
    old_classes, new_classes = ({item.title: item.total for item in one.class_counts()} for one in (was, now))
    return Comparison(
        before,
        after,
        keys=changes_between(before, after),
        counts={
            "splits": different_values(was.split_sizes, now.split_sizes),
            "classes": different_values(old_classes, new_classes),
            "objects": different_values(*(_objects(one) for one in (was, now))),
        },
        making={
            "settings": different_values(was.settings, now.settings),
            "codecs": different_values(was.codecs, now.codecs),
        },
    )


def _objects(manifest: Manifest) -> dict[str, int]:
    if not manifest.annotation_counts:
        return {}
    return {"written": manifest.annotation_counts.written, "left_out": manifest.annotation_counts.left_out}
