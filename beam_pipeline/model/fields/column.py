"""The fields that are one plain feature: a further column, and the sample's key."""

from beam_pipeline.model.features import BYTES, Feature, Record
from beam_pipeline.model.fields.base import ZEROS, Declared, Extent
from beam_pipeline.model.recipe import Encoded
from beam_pipeline.model.rows import Row


class ColumnInfo(Extent, frozen=True, kw_only=True):
    """A further column of a dataset, as its manifest describes it."""

    type: str | None  # None if it holds only empty lists

    def __post_init__(self) -> None:
        if self.type not in (None, *ZEROS):
            raise ValueError(f"`type` cannot be {self.type!r}")


class _OneFeature:
    is_shared = False

    def __init__(self, declared: Declared) -> None:
        self._declared = declared

    def features(self) -> list[Declared]:
        return [self._declared]

    def check(self, record: Record) -> None:
        self._declared.check(record)


class ColumnField(_OneFeature):
    def __init__(self, column: str, name: str, info: ColumnInfo) -> None:
        super().__init__(Declared(name, info.type or BYTES, info))
        self._column, self._kind = column, info.type

    def encode(self, row: Row, image: Encoded) -> Record:
        if row.cells and (cell := row.cells.get(self._column)):
            return {self._declared.name: Feature(self._kind, cell.values)}
        return {}


class KeyField(_OneFeature):
    def __init__(self, name: str) -> None:
        super().__init__(Declared(name, BYTES))

    def encode(self, row: Row, image: Encoded) -> Record:
        return {self._declared.name: Feature(BYTES, (row.key,))}
