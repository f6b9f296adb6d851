"""Which fields a split's records have. Writers make a layout from the plan, and readers from the manifest."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from beam_pipeline.model.fields.annotation_info import AnnotationInfo
from beam_pipeline.model.fields.base import Declared, Field, StoredImage
from beam_pipeline.model.fields.column import ColumnField, ColumnInfo, KeyField
from beam_pipeline.model.fields.image import ImageField, ImageInfo
from beam_pipeline.model.fields.label import LabelField, LabelInfo
from beam_pipeline.model.fields.objects import IdentityField, MaskField, ObjectsField
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.labels import Label


@dataclass(frozen=True, kw_only=True)
class Layout:
    roles: dict[str, str]  # the name of each feature that the schema gives
    encoding: str
    image_info: ImageInfo | None
    label_info: LabelInfo | None
    classes: Sequence[str]
    label_offset: int
    columns: Mapping[str, ColumnInfo]
    stored_names: dict[str, str]  # of the columns
    annotations: AnnotationInfo | None = None
    fills_masks: bool = False  # with objects, so that its class ids shape the records

    @functools.cached_property
    def fields(self) -> list[Field]:
        """A new kind of field is one more line here."""
        columns = [ColumnField(column, self.stored_names[column], info) for column, info in self.columns.items()]
        key = KeyField(self.roles["filename"]) if "filename" in self.roles else None
        objects = ObjectsField(self.roles, self.annotations) if self.annotations and self.has_objects else None
        mask = MaskField(self.roles) if "class_mask" in self.roles else None
        identity = IdentityField(self.roles) if "source_id" in self.roles else None
        return [one for one in (*columns, self._image_field, self._label_field, key, objects, mask, identity) if one]

    @property
    def has_objects(self) -> bool:
        return "object_labels" in self.roles

    @functools.cached_property
    def _image_field(self) -> ImageField | None:
        if self.image_info is None:
            return None
        return ImageField(self.roles, self.encoding, self.image_info)

    @functools.cached_property
    def _label_field(self) -> LabelField | None:
        if self.label_info is None:
            return None
        return LabelField(self.roles, self.label_info, self.classes, self.label_offset)

    @property
    def image(self) -> StoredImage | None:
        return self._image_field.stored if self._image_field else None

    @property
    def label_name(self) -> str | None:
        return self.roles.get("label")

    def features(self) -> list[Declared]:
        return [declared for field in self.fields for declared in field.features()]

    def fingerprint(self, labels: Iterable[Label]) -> str:
        """Of all that turns rows with these labels into bytes, besides the rows and their images."""
        stored = []
        if field := self._label_field:
            stored = [(field.stored_values(label), field.class_texts(label)) for label in labels if label is not None]
        kinds = {column: info.type for column, info in self.columns.items()}
        annotations = [msgspec.to_builtins(self.annotations)] if self.has_objects or self.fills_masks else []
        label_kind = self.label_info and self.label_info.kind
        return fingerprint(self.roles, self.stored_names, kinds, label_kind, stored, *annotations)
