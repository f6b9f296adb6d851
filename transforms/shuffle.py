"""One element type for every shuffle, and the way that items get into it and out again."""

import secrets
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.transforms.window import GlobalWindows

from beam_pipeline.steps.packing import Group, Packed, pack_items
from beam_pipeline.transforms.common import FlatMap, Map, Step, StepFn, declared

Grouped = tuple[str, Iterable[bytes]]

_T = TypeVar("_T")
_ITEMS_HELD = 20_000


def _as_group(grouped: Grouped) -> Group:
    key, batches = grouped
    return Group(key, list(batches))


def _items(grouped: Grouped) -> list[Any]:
    return _as_group(grouped).items()


class _ScatterFn(StepFn):
    def __init__(self, keyed_items: Callable[..., Iterable[tuple[Hashable, object]]]) -> None:
        self._keyed_items = keyed_items

    def start_bundle(self) -> None:
        self._held: list[tuple[Hashable, object]] = []

    def process(self, element: object, *context: object) -> Iterator[Packed]:
        for keyed in self._keyed_items(element, *context):
            self._held.append(keyed)
            if len(self._held) >= _ITEMS_HELD:
                yield from self._flush()

    def finish_bundle(self) -> Iterator[object]:
        yield from map(GlobalWindows.windowed_value, self._flush())

    def _flush(self) -> list[Packed]:
        held, self._held = self._held, []
        return pack_items(held)


class Scatter(Step):
    """Map each element to (key, item) pairs, and pack the items of each key together."""

    def __init__(self, keyed_items: Callable[..., Iterable[tuple[Hashable, object]]], *context: object) -> None:
        super().__init__(keyed_items.__name__)
        self._pack = beam.ParDo(_ScatterFn(keyed_items), *context)

    def expand(self, elements: PCollection[Any]) -> PCollection[Packed]:
        return declared(elements | self._pack, Packed)


class Shuffle(Step):
    """Bring together the items of each key, from one scattered collection or several."""

    def expand(self, scattered: PCollection[Packed] | tuple[PCollection[Packed], ...]) -> PCollection[Grouped]:
        if isinstance(scattered, tuple):
            scattered = tuple(declared(part, Packed) for part in scattered) | beam.Flatten()
        return declared(declared(scattered, Packed) | beam.GroupByKey(), Grouped)


class Groups(Step):
    """Shuffle, and give what each key got without unpacking it."""

    def expand(self, scattered: PCollection[Packed] | tuple[PCollection[Packed], ...]) -> PCollection[Group]:
        return scattered | Shuffle() | Map(_as_group)


class Gather(Step):
    """Shuffle, and give all the items of each key as one list."""

    def expand(self, scattered: PCollection[Packed] | tuple[PCollection[Packed], ...]) -> PCollection[list[Any]]:
        return scattered | Shuffle() | Map(_items)


def _dealt(members: list[_T]) -> Iterator[tuple[int, _T]]:
    """From a random start, or the first members of all lists would meet on one worker."""
    return enumerate(members, secrets.randbits(48))


class Spread(Step):
    """Deal out the members of a list, so that workers can take them one by one."""

    def expand(self, lists: PCollection[list[_T]]) -> PCollection[_T]:
        return lists | Scatter(_dealt) | Shuffle() | FlatMap(_items)
