"""Parquet as Hugging Face datasets writes it, with the card that names its splits."""

import json
from collections.abc import Collection
from typing import IO, Any

import yaml

from beam_pipeline.model.annotation import FLAGS
from beam_pipeline.model.features import BYTES, FLOAT, INT64
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.ledger import ExportedFile
from beam_pipeline.steps.packing import batches
from beam_pipeline.tools.containers.rows import ExportSchema, PlainRow, ShardRows

_GROUP_ROWS, _GROUP_BYTES = 1000, 16 << 20
_DTYPES = {INT64: "int64", FLOAT: "float32", BYTES: "string"}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_IMAGE = {"_type": "Image"}
_UNLABELLED = -1

_Type = dict[str, Any]  # as Hugging Face spells it


def _value(dtype: str) -> _Type:
    return {"dtype": dtype, "_type": "Value"}


def _list(member: _Type) -> _Type:
    return {"feature": member, "_type": "Sequence"}


def _features(schema: ExportSchema) -> dict[str, _Type]:
    layout, features = schema.layout, dict[str, _Type]()
    classes = {"names": schema.classes, "_type": "ClassLabel"} if schema.classes else _value("int64")
    floats = _list(_value("float32"))
    if image := layout.image:
        features["image"] = _list(_list(floats)) if schema.has_float_pixels else _IMAGE
        if image.encoding == "original" and not image.is_deep_grey:  # grey or palette files may be among them
            features["image"] = {"mode": _MODES[image.decoded_shape[2] or 3], **_IMAGE}
    if "filename" in layout.roles and (schema.has_float_pixels or not image):  # else it is the image's `path`
        features["filename"] = _value("string")
    for name, column in schema.columns.items():
        member = _value("binary" if name in schema.binary else _DTYPES[column.kind])
        member = classes if name == "label" and schema.classes else member
        features[name] = _list(member) if column.extent.is_list else member
    if "class_mask" in layout.roles:
        features["mask"] = _IMAGE
    if layout.has_objects:
        fields = {"bbox": floats, "category": classes, "area": _value("float32")}
        fields |= {flag: _value("int64") for flag in FLAGS if flag in layout.roles}
        fields |= {"mask": _IMAGE} if "object_masks" in layout.roles else {}
        fields |= {"keypoints": _list(floats)} if "keypoint_x" in layout.roles else {}
        features |= {"width": _value("int64"), "height": _value("int64")}
        features["objects"] = {name: _list(member) for name, member in fields.items()}
    return features


def _arrow_type(feature: _Type) -> Any:
    import pyarrow

    match feature.get("_type"):
        case "Value":
            return pyarrow.type_for_alias(feature["dtype"])
        case "ClassLabel":
            return pyarrow.int64()
        case "Image":
            return pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()})
        case "Sequence":
            return pyarrow.list_(_arrow_type(feature["feature"]))
    return pyarrow.struct({name: _arrow_type(member) for name, member in feature.items()})


def _cells(row: PlainRow, schema: ExportSchema) -> PlainRow:
    if schema.has_float_pixels:
        row["image"] = row["image"].tolist()
    elif "image" in row:
        row["image"] = {"bytes": row["image"], "path": row.get("filename")}
    if "mask" in row:
        row["mask"] = {"bytes": row["mask"]}
    if "mask" in row.get("objects", ()):
        row["objects"]["mask"] = [{"bytes": mask} for mask in row["objects"]["mask"]]
    if schema.classes and row.get("label", 0) is None and not schema.columns["label"].extent.is_list:
        row["label"] = _UNLABELLED
    return row


def _size(cell: object) -> int:
    """Roughly, in memory."""
    if isinstance(cell, dict):
        return sum(map(_size, cell.values()))
    if isinstance(cell, list):
        return 32 * len(cell) if cell and isinstance(cell[0], int | float) else sum(map(_size, cell))
    return len(cell) if isinstance(cell, bytes | str) else 32


def write(rows: ShardRows, stem: str, file: IO[bytes]) -> None:
    import pyarrow.parquet

    features = _features(rows.schema)
    arrow_schema = pyarrow.schema(
        {name: _arrow_type(feature) for name, feature in features.items()},
        {"huggingface": json.dumps({"info": {"features": features}})},
    )
    plain = [name for name, feature in features.items() if feature.get("_type") in ("Value", "ClassLabel")]
    with pyarrow.parquet.ParquetWriter(file, arrow_schema, use_dictionary=plain, write_statistics=plain) as writer:
        cells = (_cells(row, rows.schema) for row in rows)
        for group in batches(cells, _size, _GROUP_BYTES, _GROUP_ROWS):
            writer.write_table(pyarrow.Table.from_pylist(group, arrow_schema))


def _split_name(split: str, splits: Collection[str]) -> str:
    """Hugging Face reserves `all`, and loads nothing of a dataset that has such a split."""
    name = split
    while name.lower() == "all" or (name != split and name in splits):
        name += "_"
    return name


def documents(splits: dict[str, list[ExportedFile]]) -> dict[str, bytes]:
    """The card names every file, so that a missing one is an error. Hugging Face refuses empty files and splits."""
    paths = {split: [file.name for file in files if file.records] for split, files in splits.items()}
    config = {
        "config_name": "default",
        # Hugging Face's cache goes by the card, and must not serve an earlier export.
        "description": fingerprint([file.sha256 for files in splits.values() for file in files]),
        "data_files": [{"split": _split_name(split, splits), "path": names} for split, names in paths.items() if names],
    }
    header = yaml.safe_dump({"configs": [config]}, sort_keys=False)
    return {
        "README.md": f"---\n{header}---\n\nExported by shardwright. Read it with `datasets.load_dataset`.\n".encode()
    }
