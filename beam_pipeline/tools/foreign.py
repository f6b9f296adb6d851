"""Make sense of records whose layout nobody has declared."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from beam_pipeline.errors import DataError
from beam_pipeline.readers.records import payloads
from beam_pipeline.tfrecord.example import BYTES, FLOAT
from beam_pipeline.tfrecord.parse import Parsed, parse_example

Shape = tuple[int, int, int]

_SIDES = (("height", "rows"), ("width", "cols", "columns"), ("depth", "channel", "channels"))
_SMALLEST_SIDE = 8
_MASK = re.compile("mask|segment|annotation|label|name|path|text|caption", re.I)


def examples(path: str) -> Iterator[Parsed]:
    for number, payload in enumerate(payloads(path)):
        if (features := parse_example(payload)) is None:
            raise DataError(f"{path}: record {number} is not a tf.train.Example")
        yield features


def _last_word(name: str) -> str:
    return re.split(r"[/_]", name.lower())[-1]


def declared_sides(features: Parsed) -> list[int | None]:
    """Height, width and channels, as far as a record has features for them."""
    numbers = {
        _last_word(name): int(values[0])
        for name, (kind, values) in features.items()
        if kind == "int64" and len(values) == 1 and not name.startswith("source/")
    }
    return [next((numbers[word] for word in words if word in numbers), None) for words in _SIDES]


def likely_shapes(kind: str | None, length: int, sides: list[int | None]) -> list[tuple[Shape, str]]:
    """Shapes and types of pixels that would fill `length` bytes or values; squares, unless the sides are known."""
    height, width, channels = sides
    types = {"uint8": 1, "float32": 4, "float64": 8} if kind == BYTES else {"float32" if kind == FLOAT else "int64": 1}
    shapes = []
    for dtype, size in types.items():
        for depth in (channels,) if channels else (3, 1, 4):
            side = math.isqrt(length // size // depth) if depth > 0 else 0
            shape = (height, width, depth) if height and width else (side, side, depth)
            if math.prod(shape) * size == length and min(shape) > 0 and (height or side >= _SMALLEST_SIDE):
                shapes.append((shape, dtype))
    return shapes


def size_of(kind: str | None, values: Sequence[Any]) -> int:
    return len(values[0]) if kind == BYTES and len(values) == 1 else len(values)


def guess_image(features: Parsed) -> str | None:
    """The largest feature, but one named like a mask or a text only if no other could be an image."""
    sizes = {name: size_of(*features[name]) for name in sorted(features)}
    return max(sizes, key=lambda n: (sizes[n] >= _SMALLEST_SIDE**2 and not _MASK.search(n), sizes[n]), default=None)


def is_serialised_tensor(value: bytes) -> bool:
    """As `tf.io.serialize_tensor` starts one: a type, then a shape."""
    return re.match(rb"\x08[\x01-\x17]\x12.\x12", value, re.S) is not None


def guess_label(features: Parsed) -> str | None:
    names = [name for name in features if _last_word(name) in ("label", "labels", "class", "target", "y")]
    return min(names, key=lambda name: ("/object/" in name, len(name), name), default=None)
