"""What a split's records hold, as both readers need to know it."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from beam_pipeline.errors import UsageError
from beam_pipeline.model.fields.base import ZEROS, Declared, StoredImage
from beam_pipeline.model.layout import Layout

_T = TypeVar("_T")


class Column(NamedTuple):
    kind: str
    shape: tuple[int, ...] | None  # None if the length varies
    default: object = None  # None if every record has the feature


class Columns(NamedTuple):
    by_name: dict[str, Column]  # all but the image
    image: StoredImage | None
    label: str | None
    hot_classes: int | None  # the width of a multi-hot label

    def pick(self, features: dict[str, _T], as_dict: bool) -> dict[str, _T] | tuple[_T, _T] | _T:
        """(image, label), or the image alone where there are no labels. A table is always a dict."""
        if as_dict or self.image is None:
            return features
        if self.label is None:
            return features[self.image.name]
        return features[self.image.name], features[self.label]


def _column(feature: Declared, default: object) -> Column:
    extent = feature.extent
    if extent.is_list:
        if extent.length and (extent.always or default is not None):
            return Column(feature.kind, (extent.length,), default)
        return Column(feature.kind, None)
    if extent.always:
        return Column(feature.kind, ())
    if default is None:
        default = feature.filler or ZEROS[feature.kind]
    return Column(feature.kind, (), default)


def columns_of(layout: Layout, defaults: Mapping[str, object] | None, multi_hot: bool) -> Columns:
    defaults, label = defaults or {}, layout.label_info
    columns = {item.name: _column(item, defaults.get(item.name)) for item in layout.features() if not item.image}
    hot_classes = None
    if label and layout.label_name and label.is_list and label.num_classes and multi_hot:
        hot_classes = label.num_classes
        columns[layout.label_name] = Column(columns[layout.label_name].kind, None)
    for name, default in defaults.items():
        if name not in columns:
            raise UsageError(f"defaults names {name!r}, but the features are {', '.join(columns)}")
        given, (length,) = np.array(default).size, columns[name].shape or (1,)
        if columns[name].default is not None and given not in (1, length):
            raise UsageError(f"the default of {name!r} has {given} values, and the feature has {length}")
    return Columns(columns, layout.image, layout.label_name, hot_classes)
