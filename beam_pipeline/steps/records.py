"""Put a row and its image together as one Example."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from beam_pipeline.errors import UsageError
from beam_pipeline.model.recipe import Encoded
from beam_pipeline.model.schemas import SCHEMAS, feature_names
from beam_pipeline.model.spec import Spec
from beam_pipeline.steps.check import Row, fingerprint, label_kind
from beam_pipeline.tfrecord import example
from beam_pipeline.tfrecord.example import BYTES, FLOAT, INT64

LABEL_TYPES = {"int": INT64, "name": INT64, "float": FLOAT, "text": BYTES}
_COLORSPACES = {1: "GRAY", 3: "RGB", 4: "RGBA"}
_CACHED = 4096


class Layout(NamedTuple):
    """What all records of a dataset share."""

    spec: Spec
    has_images: bool
    label_kind: str | None
    classes: list[str]
    feature_kinds: dict[str, str | None]

    def roles(self, split: str) -> dict[str, str]:
        """The schema's features that these records have."""
        names = feature_names(self.spec.schema, self.spec.rename, split)
        wanted = set(names) if self.has_images else {"label"}
        if self.label_kind not in ("int", "name"):
            wanted -= {"class_text"} if self.label_kind else {"class_text", "label"}
        return {role: name for role, name in names.items() if role in wanted}


def column_names(layout: Layout, columns: Iterable[str]) -> dict[str, str]:
    """The stored name of each further feature. One that the schema also has, such as `width`, gets a prefix."""
    rename, roles = layout.spec.rename, layout.roles("train")
    own = {*roles.values(), *(SCHEMAS[layout.spec.schema][role] for role in roles)}
    stored: dict[str, str] = {}
    for column in columns:
        name = f"source/{column}" if column in own else column
        name = rename.get(name, name)
        if not name or name in roles.values() or name in stored.values():
            raise UsageError(f"two features would be called {name!r}; give one another name with --rename")
        stored[column] = name
    return stored


class RecordBuilder:
    def __init__(self, layout: Layout, split: str) -> None:
        self._layout = layout
        self._names = layout.roles(split)
        self._columns = column_names(layout, layout.feature_kinds)
        self._offset = layout.spec.label_offset
        self._ids = {name: number + self._offset for number, name in enumerate(layout.classes)}
        self._image_kind = FLOAT if layout.spec.stored_encoding == "float-list" else BYTES
        self._cache: dict[tuple[Any, ...], tuple[bytes, bytes]] = {}

    def fingerprint(self, labels: Iterable[Any]) -> str:
        """Covers all that turns rows with these labels into bytes, besides the rows and their images."""
        stored = [(self._label_values(label), self._class_texts(label)) for label in labels if label is not None]
        return fingerprint(self._names, self._columns, self._layout.feature_kinds, self._layout.label_kind, stored)

    def build(self, row: Row, image: Encoded | None) -> bytes:
        if row.features or image is None:
            features = self._shared(row.label, image) | self._own(row)
            fields = b"".join([features[name] for name in sorted(features)])
        else:  # rows mostly differ in nothing but their filename
            key = (row.label, image[1:5])
            before, after = self._cache.get(key) or self._around_filename(key, row.label, image)
            name = self._names.get("filename")
            fields = before + example.bytes_feature(name, row.key.encode()) + after if name else before + after
        if image is None:
            return example.example(fields)
        return example.example_with_image(fields, self._names["image"], self._image_kind, image.data)

    def _around_filename(self, key: tuple[Any, ...], label: Any, image: Encoded) -> tuple[bytes, bytes]:
        if len(self._cache) >= _CACHED:
            self._cache.clear()
        features, filename = sorted(self._shared(label, image).items()), self._names.get("filename", "")
        before = b"".join([data for name, data in features if name < filename])
        self._cache[key] = before, b"".join([data for name, data in features if name > filename])
        return self._cache[key]

    def _shared(self, label: Any, image: Encoded | None) -> dict[str, bytes]:
        values: dict[str, tuple[str, list[Any]]] = {}
        if image:
            values = {role: (INT64, [getattr(image, role)]) for role in ("height", "width", "channels")}
            values |= {"format": (BYTES, [image.format]), "colorspace": (BYTES, [_COLORSPACES[image.channels]])}
        if label is not None:
            values["label"] = (
                LABEL_TYPES[self._layout.label_kind or label_kind(label) or "int"],
                self._label_values(label),
            )
            values["class_text"] = BYTES, self._class_texts(label)
        return {name: example.feature(name, *values[role]) for role, name in self._names.items() if role in values}

    def _own(self, row: Row) -> dict[str, bytes]:
        own = {
            self._columns[column]: example.feature(self._columns[column], self._layout.feature_kinds[column], values)
            for column, (_, values, _) in (row.features or {}).items()
        }
        if name := self._names.get("filename"):
            own[name] = example.bytes_feature(name, row.key.encode())
        return own

    def _label_values(self, label: Any) -> list[Any]:
        members = label if isinstance(label, tuple) else (label,)
        if self._layout.label_kind == "name":
            return [self._ids[member] for member in members]
        return [member if isinstance(member, bytes) else member + self._offset for member in members]

    def _class_texts(self, label: Any) -> list[str]:
        if "class_text" not in self._names:
            return []
        classes, shift = self._layout.classes, min(self._offset, 0)
        return [
            classes[member + shift] if isinstance(member, int) and 0 <= member + shift < len(classes) else str(member)
            for member in (label if isinstance(label, tuple) else (label,))
        ]
