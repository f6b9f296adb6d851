"""The fields that are one plain feature: a further column, and the sample's key."""

from beam_pipeline.model.features import BYTES, Feature, Record
from beam_pipeline.model.fields.base import ZEROS, Declared, Extent, Field
from beam_pipeline.model.recipe import Encoded
from beam_pipeline.model.rows import Row


class ColumnInfo(Extent, frozen=True, kw_only=True):
    """A further column of a dataset, as its manifest describes it."""

    type: str | None  # None if it holds only empty lists

    def __post_init__(self) -> None:
        if self.type not in (None, *ZEROS):
            raise ValueError(f"`type` cannot be {self.type!r}")


class ColumnField(Field):
    def __init__(self, column: str, name: str, info: ColumnInfo) -> None:
        super().__init__({column: Declared(name, info.type or BYTES, info)})
        self._column, self._name, self._kind = column, name, info.type

    def encode(self, row: Row, image: Encoded) -> Record:
        if row.cells and (cell := row.cells.get(self._column)):
            return {self._name: Feature(self._kind, cell.values)}
        return {}


class KeyField(Field):
    def __init__(self, name: str) -> None:
        super().__init__({"filename": Declared(name, BYTES)})
        self._name = name

    def encode(self, row: Row, image: Encoded) -> Record:
        return {self._name: Feature(BYTES, (row.key,))}
