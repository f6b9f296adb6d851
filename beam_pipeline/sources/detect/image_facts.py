"""A quick look at an image, as evidence of what it is."""

import io
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.images.opening import strict_pillow

_MAX_PIXELS = 30_000_000  # of an image that is looked at
_MAX_BYTES = 128 << 20
_MAX_COLOURS = 64


class ImageFacts(NamedTuple):
    size: tuple[int, int]
    is_turned: bool  # by its EXIF orientation
    is_lossy: bool
    is_colour: bool
    values: frozenset[int | str] | None  # grey levels, indices or colours, if they are few
    thumbnail: bytes


def facts_of_file(path: str) -> ImageFacts | None:
    """None for a file that the build will reject, or that is too large to look at."""
    store = storage.at(path)
    try:
        return facts_of_bytes(store.read(path)) if (stat := store.stat(path)) and stat.size <= _MAX_BYTES else None
    except (OSError, ValueError, EOFError, Rejected):
        return None


def facts_of_bytes(data: bytes) -> ImageFacts | None:
    try:
        with strict_pillow, Image.open(io.BytesIO(data)) as image:
            size, is_turned = image.size, image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            if image.width * image.height > _MAX_PIXELS:
                return None
            image.draft(None, (64, 64))
            is_colour = image.mode in ("RGB", "RGBA", "CMYK", "YCbCr")
            thumbnail = image.convert("L").resize((8, 8), Image.Resampling.BOX).tobytes()
            return ImageFacts(size, is_turned, image.format == "JPEG", is_colour, _values(image), thumbnail)
    except (OSError, ValueError, SyntaxError, EOFError, Warning, Rejected, Image.DecompressionBombError):
        return None


def _values(image: Image.Image) -> frozenset[int | str] | None:
    if len(image.getbands()) == 1:
        levels = np.unique(np.asarray(image)).astype(int).tolist()
        return frozenset(levels) if len(levels) <= _MAX_COLOURS else None
    if (counted := image.convert("RGB").getcolors(_MAX_COLOURS)) is None:
        return None
    colours = [bytes(colour) for _, colour in counted]  # type: ignore[arg-type]
    are_grey = all(len(set(colour)) == 1 for colour in colours)
    return frozenset(colour[0] if are_grey else "#" + colour.hex() for colour in colours)
