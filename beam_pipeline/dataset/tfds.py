"""The metadata with which `tfds.builder_from_directory` opens a version."""

from typing import Any

from beam_pipeline.dataset.manifest import to_json
from beam_pipeline.steps.records import LABEL_TYPES

_CLASSES = {
    "featuresDict": "features_dict.FeaturesDict",
    "tensor": "tensor_feature.Tensor",
    "image": "image_feature.Image",
    "classLabel": "class_label_feature.ClassLabel",
    "sequence": "sequence_feature.Sequence",
}
_DTYPES = {"int64": "int64", "float": "float32", "bytes": "string"}
_MAX_CLASSES = 1_000_000


def _filled(manifest: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {name: split for name, split in manifest["splits"].items() if split["records"]}


def tfds_problem(manifest: dict[str, Any]) -> str | None:
    """Why TFDS cannot read a version, if it cannot."""
    splits, image = _filled(manifest), manifest["image"]
    if manifest["settings"]["compression"] != "none":
        return "it does not read gzip"
    if image and None in image["shape"] and image["formats"][0] in ("RAW", "FLOAT32"):
        return "it does not read bare pixels of varying shape"
    if len({str(split["features"]) for split in splits.values()}) > 1:
        return "it needs the same feature names in every split"
    if "all" in map(str.lower, splits):
        return "it reserves the split name 'all'"
    columns = {**manifest["features"], **({"the label": manifest["label"]} if manifest["label"] else {})}
    sparse = [name for name, column in columns.items() if not column["always"] and not column["is_list"]]
    return f"it has no defaults, and some records lack {sparse[0]}" if sparse else None


def _feature(kind: str, **fields: Any) -> dict[str, Any]:
    return {"pythonClassName": f"tensorflow_datasets.core.features.{_CLASSES[kind]}", kind: fields}


def _shape(*sides: int | None) -> dict[str, Any]:
    return {"dimensions": [str(-1 if side is None else side) for side in sides]}


def _tensor(dtype: str, *sides: int | None, encoding: str = "none") -> dict[str, Any]:
    return _feature("tensor", shape=_shape(*sides), dtype=dtype, encoding=encoding)


def _column(single: dict[str, Any], column: dict[str, Any]) -> dict[str, Any]:
    return _feature("sequence", feature=single, length="-1") if column["is_list"] else single


def _image(manifest: dict[str, Any]) -> dict[str, Any]:
    (height, width, channels), encoding = manifest["image"]["shape"], manifest["settings"]["encoding"]
    if encoding in ("raw", "float32", "float-list"):
        stored = "none" if encoding == "float-list" else "bytes"
        return _tensor("uint8" if encoding == "raw" else "float32", height, width, channels, encoding=stored)
    return _feature("image", shape=_shape(height, width, channels or 3), dtype="uint8")


def _class_names(manifest: dict[str, Any]) -> list[str] | None:
    """One name per id, if TFDS's file of one name per line can hold them."""
    label, classes = manifest["label"], manifest["classes"]
    names = [f"unused_{number}" for number in range(label["first_id"])] + classes
    is_fit = len(set(names)) == label["num_classes"] and all(name.strip().splitlines() == [name] for name in names)
    return names if classes and is_fit else None


def tfds_files(manifest: dict[str, Any]) -> dict[str, bytes]:
    if tfds_problem(manifest):
        return {}
    splits, label = _filled(manifest), manifest["label"]
    roles = next(iter(splits.values()))["features"]
    files: dict[str, bytes] = {}
    features = {
        name: _column(_tensor(_DTYPES[column["type"] or "bytes"]), column)
        for name, column in manifest["features"].items()
    }
    for role, name in roles.items():
        if role == "image":
            features[name] = _image(manifest)
        elif role == "label":
            has_classes = 0 < (label["num_classes"] or 0) <= _MAX_CLASSES
            plain = _tensor(_DTYPES[LABEL_TYPES[label["kind"]]])
            features[name] = _column(
                _feature("classLabel", numClasses=str(label["num_classes"])) if has_classes else plain, label
            )
            file = f"{name.replace('/', '.')}.labels.txt"
            if has_classes and not file.startswith(".") and (names := _class_names(manifest)):
                files[file] = "".join(f"{name}\n" for name in names).encode()
        else:
            single = _tensor("int64" if role in ("height", "width", "channels") else "string")
            features[name] = _column(single, label) if role == "class_text" else single
    info: dict[str, Any] = {"name": "shardwright", "version": "1.0.0", "fileFormat": "tfrecord", "splits": []}
    for split in splits:
        shards = [shard for shard in manifest["shards"] if shard["split"] == split]
        info["splits"].append(
            {
                "name": split,
                "shardLengths": [str(shard["records"]) for shard in shards],
                "numBytes": str(sum(shard["bytes"] for shard in shards)),
                "filepathTemplate": "{SPLIT}-{SHARD_X_OF_Y}.{FILEFORMAT}",
            }
        )
    if "image" in roles and "label" in roles:
        info["supervisedKeys"] = {"tuple": {"items": [{"featureKey": roles[role]} for role in ("image", "label")]}}
    return {
        "dataset_info.json": to_json(info),
        "features.json": to_json(_feature("featuresDict", features=features)),
        **files,
    }
