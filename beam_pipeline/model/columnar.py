"""Pickle a list of structs a column at a time, which is about a fifth quicker than one struct after another."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

_WORTH_IT = 12  # items


class _Call:
    """Unpickles as what the function returns."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self._call


def by_columns(items: Sequence[Any]) -> object:
    """A value to pickle in place of `items`. It unpickles as an equal sequence."""
    if len(items) < _WORTH_IT or isinstance(items[0], str | int | dict):
        return items
    kinds = set(map(type, items))
    if len(kinds) > 1:
        return _by_kind(items, list(kinds)) if any(map(_is_flat_struct, kinds)) else items
    (kind,) = kinds
    if kind is tuple and set(map(len, items)) == {1}:  # such as a row's slots
        return _Call(_singles, by_columns([only for (only,) in items]))
    if _is_flat_struct(kind) and len(set(map(id, items))) * 2 > len(items):  # pickle writes a shared one only once
        return _Call(_structs, kind, list(map(by_columns, zip(*map(astuple, items), strict=True))))
    return items


def _is_flat_struct(kind: type) -> bool:
    """`gc=False` marks the structs that come in millions. They hold no cycles, and take their fields by position."""
    return issubclass(kind, Struct) and not kind.__struct_config__.gc


def _by_kind(items: Sequence[Any], kinds: list[type]) -> object:
    groups = [by_columns([item for item in items if type(item) is kind]) for kind in kinds]
    return _Call(_merged, bytes(map(kinds.index, map(type, items))), groups)


def _merged(order: bytes, groups: list[Sequence[object]]) -> list[object]:
    rests = list(map(iter, groups))
    return [next(rests[group]) for group in order]


def _singles(members: Sequence[object]) -> list[tuple[object]]:
    return list(zip(members))


def _structs(kind: type, columns: list[Sequence[object]]) -> list[object]:
    return list(map(kind, *columns))
