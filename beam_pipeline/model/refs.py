"""Where an image's bytes lie, and which version of them is meant."""

import enum
from typing import NamedTuple

from msgspec import Struct

from beam_pipeline.model.geometry import Shape
from beam_pipeline.wording import shape_text

FILE_INPUT = "file"
NO_ROW = -1
BY_CONTENT = -2  # as the row of an image that came as bytes, and is known by them alone
PIXELS_FORMAT = "array of "  # starts the `reading` of bare pixels, which an index keeps as their format


class Form(enum.StrEnum):
    """What a sample's bytes are."""

    ENCODED = "an image file"
    PIXELS = "bare pixels"
    NONE = "no image"


class ArraySpec(NamedTuple):
    """What a header would say, for bytes that have none."""

    dtype: str
    shape: Shape
    reading: str  # all that makes the bytes an image, in words; a rebuild compares it
    bytes: int  # of one image


def pixel_reading(shape: Shape, dtype: object, is_channels_first: bool = False) -> str:
    return f"{PIXELS_FORMAT}{shape_text(shape)} {dtype}{', channels first' * is_channels_first}"


class InnerImage(NamedTuple):
    """An `ImageRef` without its path, as a `Sample` has it. It holds only tuples, so that Beam can group by it."""

    input: str
    row: int
    container: object
    pixels: ArraySpec | None


class ImageRef(Struct, gc=False):
    path: str  # empty for a row of a table
    input: str = FILE_INPUT  # the name of the `Input` that reads it
    row: int = NO_ROW  # within a file that holds many images
    container: object = None  # what that `Input` must know of such a file
    pixels: ArraySpec | None = None
    # The match step fills in the rest.
    size: int = 0
    version: int = 0  # its `Stat.stamp`
    stamp: int = 0  # a hash of its place and its version; 0 if that cannot vouch for its content
    content: str = ""  # a hash of the image's own bytes, if that is known

    @property
    def form(self) -> Form:
        if self.pixels:
            return Form.PIXELS
        return Form.ENCODED if self.path else Form.NONE

    @property
    def reading(self) -> str:
        return self.pixels.reading if self.pixels else ""
