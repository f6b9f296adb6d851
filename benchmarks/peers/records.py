"""Framed records of raw pixels for the pools and the limit. This is quicker than protobuf, to their advantage."""

import functools

import google_crc32c

_BYTES_LIST, _INT64_LIST = b"\n\n\x12", b"\n\x1a\x12"  # the tags from a value out to its Feature


def _nested(tags: bytes, start: bytes, missing: int = 0) -> bytes:
    """Protobuf fields within each other, the innermost first. Their last `missing` bytes are left to follow."""
    for tag in tags:
        length, head = len(start) + missing, [tag]
        while length > 127:
            length, low = divmod(length, 128)
            head.append(128 + low)
        start = bytes([*head, length]) + start
    return start


def _feature(name: bytes, tags: bytes, value: bytes = b"", missing: int = 0) -> bytes:
    return _nested(b"\n", _nested(b"\n", name) + _nested(tags, value, missing), missing)


def _integer(name: bytes, value: int) -> bytes:
    varint = _nested(b"\0", b"", value)[1:]  # a length is written in the same way
    return _feature(name, _INT64_LIST, varint)


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFF_FFFF).to_bytes(4, "little")


@functools.cache
def _around_name(size: int, channels: int, label: int, name_bytes: int) -> tuple[bytes, bytes, bytes]:
    """The features go in order of name, but for the image, which is last."""
    pixel_bytes = size * size * channels
    after = _integer(b"height", size) + _integer(b"label", label) + _integer(b"width", size)
    after += _feature(b"image_raw", _BYTES_LIST, missing=pixel_bytes)
    rest = name_bytes + len(after) + pixel_bytes
    before = _nested(b"\n", _integer(b"depth", channels) + _feature(b"filename", _BYTES_LIST, missing=name_bytes), rest)
    length = (len(before) + rest).to_bytes(8, "little")
    return length + _checksum(length), before, after


def record(name: str, label: int, pixels: bytes, size: int, channels: int) -> bytes:
    text = name.encode()
    frame, before, after = _around_name(size, channels, label, len(text))
    example = b"".join((before, text, after, pixels))
    return b"".join((frame, example, _checksum(example)))
