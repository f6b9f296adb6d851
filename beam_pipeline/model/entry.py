"""What an index keeps of each record, so that a rebuild need not read it."""

from msgspec import Struct, field, msgpack

from beam_pipeline.model.labels import JsonLabel
from beam_pipeline.model.objects import LeftOut
from beam_pipeline.model.refs import PIXELS_FORMAT, Form


class AnnotationSummary(Struct, gc=False):
    """What an annotated record holds."""

    classes: list[int] = []  # the id of each object, or of each class in the mask
    areas: list[int] = []  # of each of those, in stored pixels
    left_out: list[LeftOut] = []


class PixelFacts(Struct, frozen=True, gc=False, omit_defaults=True):
    """What a decoder noted of an unusual image. Whether that stops the build is decided for the whole dataset."""

    peak: int = 0  # its highest value, if 65535 was taken for white
    bands: int = 0  # all that it has, if some were left out unasked
    pages: int = 0  # likewise
    is_deep_grey: bool = False  # it is stored as a 16-bit grey PNG
    is_transparent: bool = False  # in part, and it has kept its own channels


class Entry(Struct, gc=False, array_like=True):
    """A record or, if it has a reason, a rejected image. The fields are the index's columns.

    Columns are read by name, so a new one needs only a default.
    """

    key: str
    path: str
    row: int
    size: int
    stamp: int  # 0 in an index. For a reject among the stamps, as in `ImageRef`
    content: str
    label: JsonLabel
    extras: str  # a fingerprint of the further features
    offset: int = 0
    length: int = 0  # the payload and its framing
    crc: int = 0  # the record's last four bytes
    image_length: int = 0  # the image is the end of the payload
    height: int = 0
    width: int = 0
    channels: int = 0
    format: str = ""
    source_format: str = ""
    source_width: int = 0
    source_height: int = 0
    reason: str = ""
    annotations: AnnotationSummary | None = field(default=None, name="marks")
    facts: PixelFacts | None = None

    @property
    def is_reject(self) -> bool:
        return bool(self.reason)

    @property
    def end(self) -> int:
        return self.offset + self.length

    @property
    def reading(self) -> str:
        """As in `ImageRef`."""
        return self.source_format if self.source_format.startswith(PIXELS_FORMAT) else ""

    @property
    def form(self) -> Form:
        if self.source_format.startswith(PIXELS_FORMAT):
            return Form.PIXELS
        if self.path:
            return Form.ENCODED
        return Form.NONE


# An old entry travels with its row as bytes, since only the step that writes the shard looks into it.
packed_entry = msgpack.Encoder().encode
NO_ENTRY = packed_entry(None)
_ENTRIES = msgpack.Decoder(list[Entry | None])
_ARRAY_32 = b"\xdd"  # MessagePack's mark for a list, before its length


def unpacked_entries(packed: list[bytes]) -> list[Entry | None]:
    return _ENTRIES.decode(b"".join([_ARRAY_32, len(packed).to_bytes(4), *packed]))
