"""Everything that decides an image's stored bytes, and what comes of it."""

from typing import NamedTuple

CHANNELS = (3, 1, 4)
FITS = ("stretch", "crop", "pad", "inside")
FILTERS = ("bicubic", "bilinear", "lanczos", "box", "nearest")
ENCODINGS = ("raw", "float32", "float-list", "jpeg", "png", "original")
FLOAT_ENCODINGS = ("float32", "float-list")
FILE_ENCODINGS = ("jpeg", "png", "original")

MAX_PIXELS = 300_000_000
SMALL_IMAGE = 16_000_000  # pixels that a decoder may hold without asking
MAX_FILE_BYTES = 1 << 30

Colour = tuple[int, int, int]


class Recipe(NamedTuple):
    size: tuple[int, int] | None  # width and height; None keeps the image's own
    fit: str
    filter: str
    channels: int | None  # None keeps the image's own
    encoding: str
    quality: int
    background: Colour
    pad_color: Colour
    exif: bool
    icc: str
    value_range: tuple[float, float] | None

    @property
    def only_copies(self) -> bool:
        """Whether uint8 pixels are stored just as they come."""
        return self.encoding == "raw" and self.size is None and self.channels is None and self.value_range is None


class Encoded(NamedTuple):
    data: bytes
    height: int
    width: int
    channels: int
    format: str  # of `data`: RAW, FLOAT32, JPEG or PNG
    content: str  # identifies the source's bytes
    source_format: str
    source_width: int
    source_height: int
