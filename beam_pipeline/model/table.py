"""A batch of many like things, kept as NumPy columns."""

import dataclasses
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Objects = NDArray[np.object_]
Integers = NDArray[np.int64]
Hashes = NDArray[np.uint64]
Flags = NDArray[np.bool_]
Places = NDArray[np.intp]
Codes = NDArray[np.bytes_]  # short ASCII texts

_DTYPES: dict[object, DTypeLike] = {Objects: object, Integers: np.int64, Hashes: np.uint64, Flags: bool, Codes: "S1"}
_Key = TypeVar("_Key", bound=Hashable)


def objects(values: Iterable[object]) -> Objects:
    """Unlike `np.array`, it never takes a tuple or a text apart."""
    return np.fromiter(values, object)


def repeated(value: object, count: int) -> Objects:
    return objects([value]).repeat(count)


def integers(values: Iterable[int]) -> Integers:
    return np.fromiter(values, np.int64)


def flags(values: Iterable[object]) -> Flags:
    return np.fromiter(map(bool, values), bool)


def places_by_number(numbers: NDArray[np.integer]) -> Iterator[tuple[int, Places]]:
    order = np.argsort(numbers, kind="stable")
    distinct, starts = np.unique(numbers[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)  # an empty array splits into one piece


def places_by_value(values: Iterable[_Key]) -> dict[_Key, Places]:
    numbering: dict[_Key, int] = {}
    numbers = integers([numbering.setdefault(value, len(numbering)) for value in values])
    return dict(zip(numbering, (places for _, places in places_by_number(numbers)), strict=True))


@dataclasses.dataclass(eq=False)
class Table:
    """Each field of a subclass is a column, and all have one length."""

    @property
    def columns(self) -> list[NDArray[Any]]:
        return list(vars(self).values())

    def __len__(self) -> int:
        return len(self.columns[0])

    def take(self, places: Places | Flags | slice) -> Self:
        return type(self)(*[column[places] for column in self.columns])

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        """With no tables, it has no rows."""
        if not tables:
            return cls(*[np.empty(0, _DTYPES[field.type]) for field in dataclasses.fields(cls)])
        return cls(*map(np.concatenate, zip(*(table.columns for table in tables), strict=True)))

    def __reduce__(self) -> tuple[object, ...]:
        """A shuffle cuts tables into many small ones, and NumPy's own pickling has a high price for each array."""
        stored = [(one.dtype.str, one.tolist() if one.dtype.hasobject else one.tobytes()) for one in self.columns]
        return _restored, (type(self), stored)


def _restored(kind: type[Table], stored: list[tuple[str, Any]]) -> Table:
    return kind(*[objects(data) if isinstance(data, list) else np.frombuffer(data, dtype) for dtype, data in stored])
