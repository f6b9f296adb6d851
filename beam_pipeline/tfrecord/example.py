"""Serialise `tf.train.Example`s.

The wire format is written directly: the bytes must never vary with a protobuf release, the order of map entries
included, and an image is then copied once. Features go in order of name, with the image last.
"""

import functools
import math
import numbers
import struct
from collections.abc import Mapping, Sequence
from typing import Any

from beam_pipeline.errors import DataError

INT64, FLOAT, BYTES = "int64", "float", "bytes"
Value = int | float | bytes | str

_FLOAT32_MAX = 3.4028235677973362e38  # the largest double that rounds to a finite float32
_LIST_TAGS = {BYTES: b"\x0a", FLOAT: b"\x12", INT64: b"\x1a"}
_ONE_BYTE = [bytes([number]) for number in range(128)]


def _varint(number: int) -> bytes:
    if number < 128:
        return _ONE_BYTE[number]
    if number < 16384:
        return bytes((number & 127 | 128, number >> 7))
    return bytes((number & 127 | 128,)) + _varint(number >> 7)


@functools.lru_cache(maxsize=4096)
def _entry_head(name: str, kind: str, length: int, is_one_field: bool) -> bytes:
    """All of a map entry that comes before `length` bytes of its list."""
    head = b"\x0a" + _varint(length) if is_one_field else b""
    head = _LIST_TAGS[kind] + _varint(len(head) + length) + head
    key = name.encode()
    head = b"\x0a" + _varint(len(key)) + key + b"\x12" + _varint(len(head) + length) + head
    return b"\x0a" + _varint(len(head) + length) + head


def feature(name: str, kind: str | None, values: Sequence[Any]) -> bytes:
    """One map entry. An empty list of no known kind is a Feature with no list, which parses as any kind."""
    if kind is None:
        key = name.encode()
        entry = b"\x0a" + _varint(len(key)) + key + b"\x12\x00"
        return b"\x0a" + _varint(len(entry)) + entry
    if kind == INT64:
        body = b"".join([_varint(value & 0xFFFF_FFFF_FFFF_FFFF) for value in values])
    elif kind == FLOAT:
        body = struct.pack(f"<{len(values)}f", *values)
    else:
        texts = [value.encode() if isinstance(value, str) else value for value in values]
        body = b"".join([b"\x0a" + _varint(len(text)) + text for text in texts])
    return _entry_head(name, kind, len(body), kind != BYTES and bool(values)) + body


def bytes_feature(name: str, value: bytes) -> bytes:
    return _entry_head(name, BYTES, len(value), True) + value


def example(features: bytes) -> bytes:
    return b"\x0a" + _varint(len(features)) + features


def example_with_image(features: bytes, name: str, kind: str, image: bytes) -> bytes:
    """Add the image as the last bytes of the Example. A FloatList is packed, so its bytes are float32 pixels too."""
    head = _entry_head(name, kind, len(image), True)
    return b"".join((b"\x0a", _varint(len(features) + len(head) + len(image)), features, head, image))


def typed_values(name: str, value: Any) -> tuple[str | None, list[Value]]:
    """A feature's kind and values. Integers among floats are floats; an empty list has no kind."""
    if hasattr(value, "dtype") and hasattr(value, "tolist"):  # NumPy, without importing it
        if value.size == 0:
            return {"f": FLOAT, "i": INT64, "u": INT64, "b": INT64}.get(value.dtype.kind, BYTES), []
        value = value.ravel().tolist()
    values = [_plain(name, item) for item in (value if isinstance(value, list | tuple) else [value])]
    kinds = {INT64 if isinstance(item, int) else FLOAT if isinstance(item, float) else BYTES for item in values}
    if BYTES in kinds and len(kinds) > 1:
        raise DataError(f"feature {name!r} mixes text and numbers; a feature has one type")
    return (FLOAT if FLOAT in kinds else kinds.pop() if kinds else None), values


def _plain(name: str, item: Any) -> Value:
    if hasattr(item, "dtype") and getattr(item, "ndim", None) == 0:
        item = item.item()
    if isinstance(item, bytes | bytearray):
        return bytes(item)
    if isinstance(item, str):
        try:
            item.encode()
        except UnicodeEncodeError:
            raise DataError(f"feature {name!r} holds {item!r}, which is not valid Unicode") from None
        return item
    if isinstance(item, numbers.Integral):
        if not -(2**63) <= int(item) < 2**63:
            raise DataError(f"feature {name!r} holds {item}, which does not fit in an int64; store it as bytes")
        return int(item)
    if isinstance(item, numbers.Real):
        if _FLOAT32_MAX < abs(float(item)) < math.inf:
            raise DataError(f"feature {name!r} holds {item}, which does not fit in a float32")
        return float(item)
    raise DataError(
        f"feature {name!r} holds a {type(item).__name__}; an Example takes integers, floats, text or bytes, "
        "or a flat list of one of them"
    )


def make_example(features: Mapping[str, Any]) -> bytes:
    """Serialise a dict as a `tf.train.Example`, without TensorFlow.

    Integers and booleans become int64, floats become float, and text (as UTF-8) and bytes become bytes; each may
    be single, a list, or a NumPy array, which is flattened. None leaves the feature out.
    """
    present = sorted(name for name, value in features.items() if value is not None)
    return example(b"".join(feature(name, *typed_values(name, features[name])) for name in present))
