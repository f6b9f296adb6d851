"""What every kind of field offers."""

from msgspec import Struct

from beam_pipeline.errors import BadRecord
from beam_pipeline.model.features import BYTES, FLOAT, INT64, Record, Value
from beam_pipeline.model.recipe import FILE_ENCODINGS, Encoded
from beam_pipeline.model.rows import Row

ZEROS: dict[str, Value] = {INT64: 0, FLOAT: 0.0, BYTES: b""}


class Extent(Struct, frozen=True, kw_only=True):
    """How many values a feature has, over all records."""

    is_list: bool = False
    length: int | None = 1  # None if it varies
    always: bool = True  # every record has it


class StoredImage(Struct, frozen=True):
    """How to get pixels from a feature."""

    name: str
    encoding: str
    shape: tuple[int | None, ...]  # height, width and channels; None where they vary
    sides: tuple[str | None, ...]  # the features that give those three for each record, where the schema has them
    is_deep_grey: bool = False  # it is read as uint16

    @property
    def kind(self) -> str:
        return FLOAT if self.encoding == "float-list" else BYTES

    @property
    def is_file(self) -> bool:
        return self.encoding in FILE_ENCODINGS

    @property
    def decoded_shape(self) -> tuple[int | None, ...]:
        """Grey files among colour ones are decoded to colour."""
        height, width, channels = self.shape
        if self.is_file:
            return height, width, channels or 3
        return self.shape


class Declared(Struct, frozen=True):
    """One feature, as readers must parse it."""

    name: str
    kind: str
    extent: Extent = Extent()
    filler: Value | None = None  # stands in for a missing value, if zero will not do
    num_classes: int | None = None  # if the values are class ids
    image: StoredImage | None = None  # if the value is an image

    def check(self, record: Record) -> None:
        expected = self.extent.length if self.extent.always or not self.extent.is_list else None
        if self.name not in record:
            if self.extent.always and expected:
                raise BadRecord(f"feature {self.name!r} is missing")
            return
        kind, values = record[self.name]
        if kind not in (None, self.kind):
            raise BadRecord(f"feature {self.name!r} is {kind}, and the manifest says {self.kind}")
        if expected and len(values) != expected:
            raise BadRecord(f"feature {self.name!r} has {len(values)} values, and the manifest says {expected}")


class Field:
    # Its features follow from the row's one class and its image's shape and format, so they are serialised only once.
    is_shared = False

    def __init__(self, declared: dict[str, Declared]) -> None:
        self.declared = declared  # by role

    def features(self) -> list[Declared]:
        """What readers will find."""
        return list(self.declared.values())

    def encode(self, row: Row, image: Encoded) -> Record:
        """The row's features. A row of a table has a blank image."""
        raise NotImplementedError

    def check(self, record: Record) -> None:
        """Raise BadRecord if a stored record is not as declared."""
        for declared in self.declared.values():
            declared.check(record)
