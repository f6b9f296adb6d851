"""Make sense of records whose layout nobody has declared."""

import math
import re
from typing import NamedTuple

from beam_pipeline.model.features import BYTES, FLOAT, INT64, Feature, Record
from beam_pipeline.model.geometry import Shape
from beam_pipeline.wording import shape_text

_SIDE_WORDS = (("height", "rows"), ("width", "cols", "columns"), ("depth", "channel", "channels"))
_SMALLEST_SIDE = 8
_MASK = re.compile("mask|segment|annotation|label|name|path|text|caption", re.I)
_FILE_NAME = re.compile(r"name|path|file|ur[il]|(^|[\W_])(id|key)s?$", re.I)
# The types that pixels may have in each kind of feature, and how many of its bytes or values one takes.
_PIXEL_TYPES: dict[str | None, dict[str, int]] = {
    BYTES: {"uint8": 1, "float32": 4, "float64": 8},
    FLOAT: {"float32": 1},
    INT64: {"int64": 1},
}


class Sides(NamedTuple):
    """An image's shape, as far as it is known."""

    height: int | None = None
    width: int | None = None
    channels: int | None = None


class Guess(NamedTuple):
    shape: Shape
    dtype: str

    def __str__(self) -> str:
        return f"{shape_text(self.shape)} {self.dtype}"


def _last_word(name: str) -> str:
    *_, last = re.split(r"[/_]", name.lower())
    return last


def declared_sides(record: Record) -> Sides:
    numbers = {
        _last_word(name): int(feature.first)
        for name, feature in record.items()
        if feature.kind == INT64 and len(feature.values) == 1 and not name.startswith("source/")
    }
    return Sides(*(next((numbers[word] for word in words if word in numbers), None) for words in _SIDE_WORDS))


def likely_shapes(feature: Feature, sides: Sides) -> list[Guess]:
    """Shapes and types of pixels that would fill a feature; squares, unless the sides are known."""
    guesses = []
    for dtype, size in _PIXEL_TYPES.get(feature.kind, {}).items():
        for channels in (sides.channels,) if sides.channels else (3, 1, 4):
            side = math.isqrt(feature.size // size // max(channels, 1))
            shape = Shape(side, side, channels)
            if sides.height and sides.width:
                shape = Shape(sides.height, sides.width, channels)
            if math.prod(shape) * size == feature.size and min(shape) > 0 and (sides.height or side >= _SMALLEST_SIDE):
                guesses.append(Guess(shape, dtype))
    return guesses


def guess_image(record: Record) -> str | None:
    """The largest feature, but one named like a mask or a text only if no other could be an image."""

    def likelihood(name: str) -> tuple[bool, int]:
        size = record[name].size
        return size >= _SMALLEST_SIDE**2 and not _MASK.search(name), size

    possible = (name for name in sorted(record) if record[name].size > 1 and not names_files(name, record[name]))
    return max(possible, key=likelihood, default=None)


def names_files(name: str, feature: Feature) -> bool:
    """Whether a feature holds names of files, whose length may fit some shape by chance."""
    if feature.kind != BYTES or not feature.values:
        return False
    text = feature.first[:4096].decode(errors="replace")
    is_text = text.isprintable() and "\ufffd" not in text
    return is_text and bool(_FILE_NAME.search(name) or re.search(r"\.[A-Za-z]\w{1,3}\Z", text))


def is_serialised_tensor(value: bytes) -> bool:
    """As `tf.io.serialize_tensor` starts one: a type, then a shape."""
    return re.match(rb"\x08[\x01-\x17]\x12.\x12", value, re.S) is not None


def label_names(record: Record) -> list[str]:
    """The features that are named like a label, the likeliest first."""
    names = [name for name in record if _last_word(name) in ("label", "labels", "class", "target", "y")]
    return sorted(names, key=lambda name: ("/object/" in name, len(name), name))


def guess_label(record: Record) -> str | None:
    return next(iter(label_names(record)), None)
