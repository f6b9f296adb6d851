"""Summarise a dataset from its manifest, or foreign files by reading them through."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from beam_pipeline import storage
from beam_pipeline.dataset.manifest import Version, class_names, ids_in_use
from beam_pipeline.dataset.tfds import tfds_problem
from beam_pipeline.model.formats import image_format
from beam_pipeline.readers.columns import columns_of
from beam_pipeline.readers.records import payloads
from beam_pipeline.tfrecord.example import BYTES, FLOAT
from beam_pipeline.tfrecord.framing import compression_of
from beam_pipeline.tfrecord.parse import Parsed, feature_list_names
from beam_pipeline.tools.foreign import declared_sides, examples, guess_label, likely_shapes, size_of

_TF_TYPES = {"int64": "tf.int64", FLOAT: "tf.float32", BYTES: "tf.string"}
_MAX_CLASSES = 10_000
_SHOWN_VALUES = 8


@dataclass
class _Seen:
    kinds: set[str] = field(default_factory=set)
    records: int = 0
    lengths: list[int] = field(default_factory=list)  # least and most, as are the sizes
    sizes: list[int] = field(default_factory=list)
    formats: set[str] = field(default_factory=set)

    def add(self, kind: str | None, values: Sequence[Any]) -> None:
        self.records += 1
        self.kinds |= {kind} if kind else set()
        self.lengths = _widened(self.lengths, len(values))
        for value in values if kind == BYTES else ():
            self.sizes = _widened(self.sizes, len(value))
            self.formats |= {name} if (name := image_format(value)) else set()


def _widened(bounds: list[int], value: int) -> list[int]:
    return [min(bounds[0], value), max(bounds[1], value)] if bounds else [value, value]


def _preview(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else str(value)  # JSON has no NaN
    if isinstance(value, int):
        return value
    text = value[:200].decode(errors="replace")
    is_text = len(value) <= 200 and "\ufffd" not in text and text.replace("\n", "").isprintable()
    return text if is_text else f"<{len(value):,} bytes{f', {name}' if (name := image_format(value)) else ''}>"


def _sample(features: Parsed) -> dict[str, Any]:
    shown: dict[str, Any] = {}
    for name, (_, values) in sorted(features.items()):
        first = [_preview(value) for value in values[:_SHOWN_VALUES]]
        shown[name] = (
            first[0] if len(values) == 1 else first + [f"<{len(values):,} in all>"] * (len(values) > len(first))
        )
    return shown


def _feature(types: Iterable[str], length: list[int] | None, is_always: bool, note: str = "") -> dict[str, Any]:
    return {"type": " and ".join(sorted(types)) or "empty", "length": length, "always": is_always, "note": note}


def inspect_dataset(version: Version, samples: int) -> dict[str, Any]:
    manifest = version.manifest
    split = next(name for name, described in manifest["splits"].items() if described["records"])
    columns = columns_of(manifest, split, None, None)
    described = {**manifest["features"], columns.roles.get("label"): manifest["label"]}
    described[columns.roles.get("class_text")] = manifest["label"]
    features = {}
    for name, column in columns.columns.items():
        facts = described.get(name) or {"length": 1, "always": True}
        features[name] = _feature(
            [column.kind], None if facts["length"] is None else [facts["length"]] * 2, facts["always"]
        )
    if image := manifest["image"]:
        note = f"{' or '.join(image['formats'])}, {'x'.join(str(side or '?') for side in image['shape'])}"
        values = image["shape"] if columns.encoding == "float-list" else [1]
        length = None if None in values else [math.prod(values)] * 2
        features[columns.roles["image"]] = _feature([FLOAT if len(values) > 1 else BYTES], length, True, note)
    records = itertools.chain.from_iterable(examples(version.file(shard.name)) for shard in version.shards_of(split))
    return {
        "path": version.path,
        "version": manifest["version"],
        "created": manifest["created"],
        "records": manifest["counts"]["written"],
        "rejected": manifest["counts"]["rejected"],
        "bytes": sum(shard.bytes for shard in version.shards),
        "files": len(version.shards),
        "splits": {name: split["records"] for name, split in manifest["splits"].items()},
        "settings": manifest["settings"],
        "tfds_problem": tfds_problem(manifest),
        "classes": class_counts(manifest),
        "features": dict(sorted(features.items())),
        "samples": [_sample(record) for record in itertools.islice(records, samples)],
    }


def class_counts(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    """Each class in order of id, with its name if it has one, and its records in each split."""
    names = class_names(manifest)
    splits = {name: split["classes"] for name, split in manifest["splits"].items()}
    ids = sorted({*names, *ids_in_use(manifest)})
    return [
        {
            "id": label,
            "name": names.get(label),
            "records": {split: splits[split].get(str(label), 0) for split in splits},
        }
        for label in ids
    ]


def inspect_files(paths: list[str], samples: int) -> dict[str, Any]:
    seen: dict[str, _Seen] = {}
    labels: Counter[int] = Counter()
    first: list[Parsed] = []
    records, label = 0, None
    for features in itertools.chain.from_iterable(map(examples, paths)):
        records += 1
        if len(first) < max(samples, 1):
            first.append(features)
            label = label or guess_label(features)
        for name, (kind, values) in features.items():
            seen.setdefault(name, _Seen()).add(kind, values)
        if label in features and features[str(label)][0] == "int64" and len(labels) <= _MAX_CLASSES:
            labels.update(features[str(label)][1])
    shapes = {name: found for name in seen if (found := _shapes(name, seen[name], first[0]))}
    counted = sorted(labels.items()) if len(labels) <= _MAX_CLASSES else []
    return {
        "records": records,
        "bytes": sum(stat.size for path in paths if (stat := storage.at(path).stat(path))),
        "files": len(paths),
        "compression": sorted({compression_of(storage.at(path).read(path, 0, 12)) for path in paths}),
        "classes": [{"id": label, "name": None, "records": {"all": count}} for label, count in counted],
        "features": {
            name: _feature(seen[name].kinds, seen[name].lengths, seen[name].records == records, _note(seen[name]))
            for name in sorted(seen)
        },
        "feature_lists": feature_list_names(next(itertools.chain.from_iterable(map(payloads, paths)), b"")),
        "likely_shapes": shapes,
        "feature_spec": _feature_spec(seen, records),
        "samples": [_sample(features) for features in first[:samples]],
    }


def _note(seen: _Seen) -> str:
    if not seen.sizes:
        return ""
    size = " to ".join(f"{size:,}" for size in dict.fromkeys(seen.sizes)) + " bytes"
    return ", ".join([*sorted(seen.formats), size])


def _shapes(name: str, seen: _Seen, first: Parsed) -> list[str]:
    if seen.formats or name not in first:
        return []
    kind, values = first[name]
    sides, bounds = declared_sides(first), seen.sizes or seen.lengths
    if bounds[0] != bounds[1] and not sides[0]:
        return []
    return [
        f"{'x'.join(map(str, shape))} {dtype}" for shape, dtype in likely_shapes(kind, size_of(kind, values), sides)
    ]


def _feature_spec(seen: dict[str, _Seen], records: int) -> str:
    lines = []
    for name, found in sorted(seen.items()):
        if len(found.kinds) > 1:
            lines.append(f"    # {name!r} has several types, so no spec can parse it")
            continue
        kind = next(iter(found.kinds), BYTES)
        (least, most), is_always = found.lengths, found.records == records
        if least == most == 1:
            default = "" if is_always else f", default_value={ {BYTES: b'', FLOAT: 0.0}.get(kind, 0)!r}"
            lines.append(f"    {name!r}: tf.io.FixedLenFeature([], {_TF_TYPES[kind]}{default}),")
        elif least == most > 0 and is_always:
            lines.append(f"    {name!r}: tf.io.FixedLenFeature([{most}], {_TF_TYPES[kind]}),")
        else:
            lines.append(f"    {name!r}: tf.io.VarLenFeature({_TF_TYPES[kind]}),")
    return "\n".join(["{", *lines, "}"])
