"""The label, and the names of its classes where the schema stores them."""

from collections.abc import Mapping, Sequence

from beam_pipeline.model.features import BYTES, INT64, Feature, Record, Value
from beam_pipeline.model.fields.base import Declared, Extent, Field
from beam_pipeline.model.labels import CLASS_KINDS, STORED_KINDS, Label, members_of
from beam_pipeline.model.recipe import Encoded
from beam_pipeline.model.rows import Row

_NO_LABEL = {INT64: -1}  # 0 would pass for a class


class LabelInfo(Extent, frozen=True, kw_only=True):
    """The labels of a dataset, as its manifest describes them."""

    kind: str  # int, name, float or text
    first_id: int = 0  # of the class list
    num_classes: int | None = None  # one more than the highest id, if the labels are classes

    def __post_init__(self) -> None:
        if self.kind not in STORED_KINDS:
            raise ValueError(f"`kind` cannot be {self.kind!r}")


class LabelField(Field):
    def __init__(self, roles: Mapping[str, str], info: LabelInfo, classes: Sequence[str], offset: int) -> None:
        kind = STORED_KINDS[info.kind]
        self._label = Declared(roles["label"], kind, info, _NO_LABEL.get(kind), info.num_classes)
        self._texts = Declared(roles["class_text"], BYTES, info) if "class_text" in roles else None
        super().__init__({"label": self._label} | ({"class_text": self._texts} if self._texts else {}))
        self.is_shared = info.kind in CLASS_KINDS and not info.is_list
        self._classes, self._offset = classes, offset
        self._ids = {name: number for number, name in enumerate(classes, offset)}

    def encode(self, row: Row, image: Encoded) -> Record:
        if row.label is None:
            return {}
        record = {self._label.name: Feature(self._label.kind, self.stored_values(row.label))}
        if self._texts:
            record[self._texts.name] = Feature(BYTES, self.class_texts(row.label))
        return record

    def stored_values(self, label: Label) -> list[Value]:
        return [self._stored(member) for member in members_of(label)]

    def _stored(self, member: Value) -> Value:
        if isinstance(member, str):
            return self._ids[member]
        if isinstance(member, bytes):
            return member
        return member + self._offset

    def class_texts(self, label: Label) -> list[str]:
        if not self._texts:
            return []
        return [self._class_text(member) for member in members_of(label)]

    def _class_text(self, member: Value) -> str:
        if isinstance(member, int):
            place = member + min(self._offset, 0)  # a negative offset says that the labels do not count from 0
            if 0 <= place < len(self._classes):
                return self._classes[place]
        return str(member)
