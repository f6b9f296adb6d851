"""The values that an Example can hold, and how Python's own map to them."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

from beam_pipeline.errors import DataError

INT64, FLOAT, BYTES = "int64", "float", "bytes"
Value = int | float | bytes | str

_FLOAT32_MAX = 3.4028235677973362e38  # the largest double that rounds to a finite float32
_NUMPY_KINDS = {"f": FLOAT, "i": INT64, "u": INT64, "b": INT64}


class Feature(NamedTuple):
    kind: str | None  # None for an empty list, which parses as any kind
    values: Sequence[Any]  # all of that kind

    @property
    def first(self) -> Any:
        return self.values[0]

    @property
    def blob(self) -> bytes | None:
        """The value, if this is a single string of bytes."""
        if self.kind == BYTES and len(self.values) == 1:
            return bytes(self.first)
        return None

    @property
    def size(self) -> int:
        """The bytes of a single string, or else the number of values."""
        if self.kind == BYTES and len(self.values) == 1:
            return len(self.first)
        return len(self.values)


Record = dict[str, Feature]


def typed_feature(name: str, value: Any) -> Feature:
    """Integers among floats are floats."""
    if hasattr(value, "dtype") and hasattr(value, "tolist"):  # NumPy, without importing it
        if value.size == 0:
            return Feature(_NUMPY_KINDS.get(value.dtype.kind, BYTES), [])
        value = value.ravel().tolist()
    if not isinstance(value, list | tuple):
        value = [value]
    values = [_plain(name, item) for item in value]
    kinds = set(map(_kind_of, values))
    if BYTES in kinds and len(kinds) > 1:
        raise DataError(f"feature {name!r} mixes text and numbers; a feature has one type")
    if FLOAT in kinds:
        return Feature(FLOAT, values)
    return Feature(next(iter(kinds), None), values)


def _kind_of(value: Value) -> str:
    if isinstance(value, int):
        return INT64
    if isinstance(value, float):
        return FLOAT
    return BYTES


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
