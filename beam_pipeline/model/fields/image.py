"""The image, and the features that describe it."""

import math
from collections.abc import Mapping

from msgspec import Struct

from beam_pipeline.errors import BadRecord
from beam_pipeline.model.features import BYTES, INT64, Feature, Record
from beam_pipeline.model.fields.base import Declared, Field, StoredImage
from beam_pipeline.model.formats import file_header
from beam_pipeline.model.recipe import Encoded
from beam_pipeline.model.rows import Row
from beam_pipeline.wording import shape_text

_SIDES = ("height", "width", "channels")
_DESCRIPTIONS = {"height": INT64, "width": INT64, "channels": INT64, "format": BYTES, "colorspace": BYTES}
_COLORSPACES = {1: "GRAY", 3: "RGB", 4: "RGBA"}


class ImageInfo(Struct, frozen=True):
    """The images of a dataset, as its manifest describes them."""

    shape: tuple[int | None, int | None, int | None] = (None, None, None)  # None where a side varies
    formats: tuple[str, ...] = ()
    is_deep_grey: bool = False  # all are 16-bit grey PNGs, and are read as uint16


class ImageField(Field):
    """The image's own bytes are not among the encoded features: they go last in the Example, copied once."""

    is_shared = True

    def __init__(self, roles: Mapping[str, str], encoding: str, info: ImageInfo) -> None:
        self.stored = StoredImage(
            roles["image"], encoding, info.shape, tuple(map(roles.get, _SIDES)), info.is_deep_grey
        )
        super().__init__({role: Declared(roles[role], kind) for role, kind in _DESCRIPTIONS.items() if role in roles})
        self._is_lower_case = "source_id" in roles or "class_mask" in roles  # as those schemas' readers have it

    def features(self) -> list[Declared]:
        return [Declared(self.stored.name, self.stored.kind, image=self.stored), *super().features()]

    def encode(self, row: Row, image: Encoded) -> Record:
        name = image.format.lower() if self._is_lower_case else image.format
        values = image.shape._asdict() | {"format": name, "colorspace": _COLORSPACES[image.shape.channels]}
        return {declared.name: Feature(declared.kind, [values[role]]) for role, declared in self.declared.items()}

    def check(self, record: Record) -> None:
        super().check(record)
        feature = record.get(self.stored.name)
        if feature is None or feature.kind != self.stored.kind or (feature.kind == BYTES and len(feature.values) != 1):
            raise BadRecord(f"feature {self.stored.name!r} holds no image")
        shape = self._stated_shape(record)
        if self.stored.is_file:
            self._check_file(feature.first, shape)
            return
        expected = math.prod(side or 0 for side in shape)
        if self.stored.encoding == "float32":
            expected *= 4
        if feature.size != expected:
            raise BadRecord(f"the image has {feature.size:,} bytes or values, and its shape needs {expected:,}")

    def _stated_shape(self, record: Record) -> list[int | None]:
        """By the manifest and by the record's own features, which must agree."""
        shape = []
        for role, side, name in zip(_SIDES, self.stored.shape, self.stored.sides, strict=True):
            stated = record[name].first if name else side
            if side not in (None, stated):
                raise BadRecord(f"the {role} is {stated}, and the manifest says {side}")
            shape.append(stated)
        return shape

    def _check_file(self, data: bytes, shape: list[int | None]) -> None:
        header = file_header(data)
        if header is None or self.stored.encoding not in ("original", header.format.lower()):
            raise BadRecord(f"the image is not stored as {self.stored.encoding}")
        found = header.height, header.width, header.channels
        if any(side and actual and side != actual for side, actual in zip(shape, found, strict=True)):
            raise BadRecord(f"the image is {shape_text(found)}, but should be {shape_text(shape)}")
