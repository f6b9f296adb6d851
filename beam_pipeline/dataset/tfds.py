"""The metadata with which `tfds.builder_from_directory` opens a version."""

import shlex
from collections.abc import Sequence

from beam_pipeline.dataset.documents import to_json
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.model.annotation import FLAGS
from beam_pipeline.model.fields.base import Declared, Extent, StoredImage
from beam_pipeline.model.layout import Layout

_Json = dict[str, object]

_CLASSES = {
    "featuresDict": "features_dict.FeaturesDict",
    "tensor": "tensor_feature.Tensor",
    "image": "image_feature.Image",
    "classLabel": "class_label_feature.ClassLabel",
    "boundingBox": "bounding_boxes.BBoxFeature",
    "sequence": "sequence_feature.Sequence",
}
_DTYPES = {"int64": "int64", "float": "float32", "bytes": "string"}
# For each encoding of bare pixels, TFDS's names of their type and of how they are stored.
_BARE_PIXELS = {"raw": ("uint8", "bytes"), "float32": ("float32", "bytes"), "float-list": ("float32", "none")}
_MAX_CLASSES = 1_000_000


def _filled_splits(manifest: Manifest) -> list[str]:
    return [name for name, split in manifest.splits.items() if split.records]


def tfds_problem(manifest: Manifest) -> str | None:
    """Why TFDS cannot read a version, in words for the user. None if it can."""
    splits = _filled_splits(manifest)
    if manifest.storing.compression != "none":
        return "it does not read gzip"
    if manifest.image and None in manifest.image.shape and manifest.storing.encoding in _BARE_PIXELS:
        return "it does not read bare pixels of varying shape"
    if len({str(manifest.splits[split].features) for split in splits}) != 1:
        return "it needs the same feature names in every split"
    if "all" in map(str.lower, splits):
        return "it reserves the split name 'all'"
    extents: dict[str, Extent | None] = {**manifest.features, "the label": manifest.label}
    for name, extent in extents.items():
        if extent and not extent.always and not extent.is_list:
            return f"some records lack {name}, which TFDS does not allow; {_remedy(manifest, name)}"
    return None


def _remedy(manifest: Manifest, name: str) -> str:
    if name not in manifest.features:
        return "build the unlabelled rows into a dataset of their own"
    flag = f"--feature {shlex.quote(name.removeprefix('source/'))}"
    return f"fill the blank cells, or use {flag}=skip or {flag}={manifest.features[name].type or 'bytes'}-list"


def _connector(kind: str, **fields: object) -> _Json:
    return {"pythonClassName": f"tensorflow_datasets.core.features.{_CLASSES[kind]}", kind: fields}


def _shape(sides: tuple[int | None, ...]) -> _Json:
    return {"dimensions": [str(side or -1) for side in sides]}


def _scalar(dtype: str) -> _Json:
    return _connector("tensor", shape=_shape(()), dtype=dtype, encoding="none")


def _image(image: StoredImage) -> _Json:
    if image.is_file:
        return _connector("image", shape=_shape(image.decoded_shape), dtype="uint16" if image.is_deep_grey else "uint8")
    dtype, encoding = _BARE_PIXELS[image.encoding]
    return _connector("tensor", shape=_shape(image.shape), dtype=dtype, encoding=encoding)


def _described(feature: Declared) -> _Json:
    if feature.image:
        return _image(feature.image)
    if 0 < (feature.num_classes or 0) <= _MAX_CLASSES:
        single = _connector("classLabel", numClasses=str(feature.num_classes))
    else:
        single = _scalar(_DTYPES[feature.kind])
    if feature.extent.is_list:
        return _connector("sequence", feature=single, length="-1")
    return single


def _fit_lines(names: Sequence[str]) -> bool:
    return all(name.strip().splitlines() == [name] for name in names)


def _names_file(layout: Layout) -> dict[str, bytes]:
    """One name per id, if TFDS's file of one name per line can hold them."""
    if "boxes" in layout.roles and _fit_lines(layout.classes) and len(set(layout.classes)) == len(layout.classes):
        return {"objects-label.labels.txt": "".join(f"{name}\n" for name in layout.classes).encode()}
    label, file = layout.label_info, f"{layout.label_name}.labels.txt".replace("/", ".")
    if not label or not layout.classes or file.startswith(".") or (label.num_classes or 0) > _MAX_CLASSES:
        return {}
    names = [*(f"unused_{number}" for number in range(label.first_id)), *layout.classes]
    if len(set(names)) != label.num_classes or not _fit_lines(names):
        return {}
    return {file: "".join(f"{name}\n" for name in names).encode()}


def _split_info(manifest: Manifest, split: str) -> _Json:
    shards = [shard for shard in manifest.shards if shard.split == split]
    return {
        "name": split,
        "shardLengths": [str(shard.records) for shard in shards],
        "numBytes": str(sum(shard.bytes for shard in shards)),
        "filepathTemplate": "{SPLIT}-{SHARD_X_OF_Y}.{FILEFORMAT}",
    }


def _with_nested_objects(features: dict[str, _Json], layout: Layout) -> dict[str, _Json]:
    """As in TFDS's own detection sets."""
    inner = {}
    for one in layout.features():
        if one.name.startswith("objects/"):
            name = one.name.removeprefix("objects/")
            inner[name] = _scalar("bool" if name in FLAGS else _DTYPES[one.kind])
    inner["bbox"] = _connector("boundingBox", shape=_shape((4,)), dtype="float32")
    inner["label"] = _connector("classLabel", numClasses=str(len(layout.classes)))
    objects = _connector("sequence", feature=_connector("featuresDict", features=inner), length="-1")
    return {name: one for name, one in features.items() if not name.startswith("objects/")} | {"objects": objects}


def tfds_files(manifest: Manifest) -> dict[str, bytes]:
    if tfds_problem(manifest):
        return {}
    splits = _filled_splits(manifest)
    layout = manifest.layout(min(splits))  # all are alike
    info: _Json = {"name": "shardwright", "version": "1.0.0", "fileFormat": "tfrecord"}
    info["splits"] = [_split_info(manifest, split) for split in splits]
    if layout.image and layout.label_name:
        items = [{"featureKey": name} for name in (layout.image.name, layout.label_name)]
        info["supervisedKeys"] = {"tuple": {"items": items}}
    features = {feature.name: _described(feature) for feature in layout.features()}
    if layout.annotations and layout.roles.get("boxes") == "objects/bbox":
        features = _with_nested_objects(features, layout)
    return {
        "dataset_info.json": to_json(info),
        "features.json": to_json(_connector("featuresDict", features=features)),
        **_names_file(layout),
    }
