"""Serialise `tf.train.Example`s.

The wire format is written directly: the bytes must never vary with a protobuf release, the order of map entries
included, and an image is then copied once. Features go in order of name, with the image last.
"""

import functools
import struct
from collections.abc import Mapping
from typing import Any

from beam_pipeline.model.features import BYTES, FLOAT, INT64, Feature, typed_feature

_LIST_TAGS = {BYTES: b"\x0a", FLOAT: b"\x12", INT64: b"\x1a"}
_ONE_BYTE = [bytes([number]) for number in range(128)]


def _varint(number: int) -> bytes:
    if number < 128:
        return _ONE_BYTE[number]
    if number < 16384:
        return bytes((number & 127 | 128, number >> 7))
    return bytes((number & 127 | 128,)) + _varint(number >> 7)


@functools.lru_cache(maxsize=4096)
def _entry_prefix(name: str, kind: str, length: int, is_one_field: bool) -> bytes:
    """All of a map entry that comes before `length` bytes of its list."""
    prefix = b""
    if is_one_field:
        prefix = b"\x0a" + _varint(length)
    prefix = _LIST_TAGS[kind] + _varint(len(prefix) + length) + prefix
    key = name.encode()
    prefix = b"\x0a" + _varint(len(key)) + key + b"\x12" + _varint(len(prefix) + length) + prefix
    return b"\x0a" + _varint(len(prefix) + length) + prefix


def _field(data: bytes | str) -> bytes:
    """Field 1 of a message, holding bytes, text or another message."""
    if isinstance(data, str):
        data = data.encode()
    return b"\x0a" + _varint(len(data)) + data


def map_entry(name: str, feature: Feature) -> bytes:
    """An empty list of no known kind is a Feature with no list, which parses as any kind."""
    kind, values = feature
    if kind is None:
        return _field(_field(name) + b"\x12\x00")
    if kind == BYTES and len(values) == 1:
        data = values[0].encode() if isinstance(values[0], str) else values[0]
        return _entry_prefix(name, kind, len(data), True) + data
    if kind == BYTES:
        body = b"".join(map(_field, values))
    elif kind == INT64:
        body = b"".join([_varint(value & 0xFFFF_FFFF_FFFF_FFFF) for value in values])
    else:
        body = struct.pack(f"<{len(values)}f", *values)
    return _entry_prefix(name, kind, len(body), kind != BYTES and bool(values)) + body


def example(entries: bytes) -> bytes:
    return _field(entries)


@functools.lru_cache(maxsize=4096)
def around_entries(entries: int, name: str, kind: str, image: int) -> tuple[bytes, bytes]:
    """What comes before so many bytes of map entries, and between them and an image of so many bytes.

    A FloatList is packed, so its bytes are float32 pixels too.
    """
    prefix = _entry_prefix(name, kind, image, True)
    return b"\x0a" + _varint(entries + len(prefix) + image), prefix


def make_example(features: Mapping[str, Any]) -> bytes:
    """Serialise a dict as a `tf.train.Example`, without TensorFlow.

    Integers and booleans become int64, floats become float, and text (as UTF-8) and bytes become bytes; each may
    be single, a list, or a NumPy array, which is flattened. None leaves the feature out.
    """
    present = sorted(name for name, value in features.items() if value is not None)
    return example(b"".join(map_entry(name, typed_feature(name, features[name])) for name in present))
