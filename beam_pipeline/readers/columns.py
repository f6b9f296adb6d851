"""What a split's records hold, as both readers need to know it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from beam_pipeline.errors import UsageError, check_choice
from beam_pipeline.steps.records import LABEL_TYPES
from beam_pipeline.tfrecord.example import BYTES, FLOAT, INT64

SCALES = (None, "none", "unit", "centered", "standardize")
_ZEROS = {INT64: 0, FLOAT: 0.0, BYTES: b""}


class Column(NamedTuple):
    kind: str
    shape: tuple[int, ...] | None  # None if the length varies
    default: Any = None  # None if every record has the feature


class Columns(NamedTuple):
    columns: dict[str, Column]  # all but the image
    roles: dict[str, str]
    encoding: str
    image_shape: tuple[int | None, ...]
    hot_classes: int | None  # the width of a multi-hot label

    def pick(self, features: dict[str, Any], as_dict: bool) -> Any:
        """(image, label), or the image alone where there are no labels. A table is always a dict."""
        if as_dict or "image" not in self.roles:
            return features
        image = features[self.roles["image"]]
        return (image, features[self.roles["label"]]) if "label" in self.roles else image


def check_scale(scale: str | None) -> None:
    check_choice("scale", scale, SCALES)


def _column(kind: str, described: dict[str, Any], default: Any, zero: Any) -> Column:
    if described["is_list"]:
        is_fixed = described["length"] and (described["always"] or default is not None)
        return Column(kind, (described["length"],) if is_fixed else None, default if is_fixed else None)
    return Column(kind, (), None if described["always"] else zero if default is None else default)


def columns_of(
    manifest: dict[str, Any], split: str, defaults: Mapping[str, Any] | None, scale: str | None, multi_hot: bool = True
) -> Columns:
    check_scale(scale)
    defaults, roles, label = defaults or {}, manifest["splits"][split]["features"], manifest["label"]
    columns = {}
    for name, described in manifest["features"].items():
        kind = described["type"] or BYTES
        columns[name] = _column(kind, described, defaults.get(name), _ZEROS[kind])
    hot_classes = label["num_classes"] if label and label["is_list"] and multi_hot else None
    for role, name in roles.items():
        if role == "label":
            kind = LABEL_TYPES[label["kind"]]
            column = _column(kind, label, defaults.get(name), -1 if kind == INT64 else _ZEROS[kind])
            columns[name] = Column(kind, None) if hot_classes else column
        elif role == "class_text":
            columns[name] = _column(BYTES, label, None, b"")
        elif role != "image":
            columns[name] = Column(INT64 if role in ("height", "width", "channels") else BYTES, ())
    if unknown := sorted(defaults.keys() - columns.keys()):
        raise UsageError(f"defaults names {unknown[0]!r}, but the features are {', '.join(columns)}")
    for name, default in defaults.items():
        length = (columns[name].shape or (1,))[0]
        if columns[name].default is not None and np.size(default) not in (1, length):
            raise UsageError(f"the default of {name!r} has {np.size(default)} values, and the feature has {length}")
    shape = tuple((manifest["image"] or {}).get("shape", ()))
    encoding = manifest["settings"]["encoding"]
    if shape and encoding in ("jpeg", "png", "original"):
        shape = (*shape[:2], shape[2] or 3)  # grey files among colour ones are decoded to colour
    return Columns(columns, roles, encoding, shape, hot_classes)
