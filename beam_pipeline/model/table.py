"""A batch of many like things, kept as NumPy columns."""

import dataclasses
import itertools
import sys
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
    column = np.empty(count, object)
    column.fill(value)
    return column


def integers(values: Iterable[int]) -> Integers:
    return np.fromiter(values, np.int64)


def flags(values: Iterable[object]) -> Flags:
    return np.fromiter(map(bool, values), bool)


def places_by_number(numbers: NDArray[np.integer]) -> Iterator[tuple[int, Places]]:
    order = np.argsort(numbers, kind="stable")
    distinct, starts = np.unique(numbers[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)  # an empty array splits into one piece


def places_by_value(values: list[_Key]) -> dict[_Key, Places]:
    if values and values.count(values[0]) == len(values):
        return {values[0]: np.arange(len(values))}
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
        return _restored, (type(self), len(self), list(map(_stored, self.columns)))


def _stored(column: NDArray[Any]) -> tuple[str, Any]:
    data = column.tobytes()
    if not column.dtype.hasobject:
        return column.dtype.str, data
    # Most columns hold one object throughout. These bytes are the objects' addresses.
    is_constant = data == data[: column.itemsize] * len(column)
    return "O", column[:1].tolist() if is_constant else column.tolist()


def _restored(kind: type[Table], count: int, stored: list[tuple[str, Any]]) -> Table:
    def column(dtype: str, data: Any) -> NDArray[Any]:
        if dtype != "O":
            return np.frombuffer(data, dtype)
        if len(data) != 1:
            return np.fromiter(data, object, count)
        (value,) = data
        return repeated(sys.intern(value) if type(value) is str else value, count)  # so that joined tables share it

    return kind(*itertools.starmap(column, stored))
