"""One element type for every shuffle, and the way that items get into it and out again."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.transforms.window import GlobalWindows

from beam_pipeline.transforms.coding import frozen, thawed
from beam_pipeline.transforms.common import FlatMap, Map, Step, StepFn, declared

Packed = tuple[str, bytes]  # a key, and a frozen list of the items that go to it
Grouped = tuple[str, Iterable[bytes]]

_T = TypeVar("_T")
_ITEMS_HELD = 20_000


def pack(key: Hashable, items: list[_T]) -> Packed:
    """A shuffle costs a tenth as much for batches as for single items."""
    return str(key), frozen(items)


def unpack(group: Grouped) -> list[Any]:
    _, batches = group
    return [item for batch in batches for item in thawed(batch)]


class _ScatterFn(StepFn):
    def __init__(self, keyed_items: Callable[..., Iterable[tuple[Hashable, object]]]) -> None:
        self._keyed_items = keyed_items

    def start_bundle(self) -> None:
        self._batches: dict[Hashable, list[object]] = defaultdict(list)
        self._held = 0

    def process(self, element: object, *context: object) -> Iterator[Packed]:
        for key, item in self._keyed_items(element, *context):
            self._batches[key].append(item)
            self._held += 1
            if self._held >= _ITEMS_HELD:
                yield from self._flush()

    def finish_bundle(self) -> Iterator[object]:
        yield from map(GlobalWindows.windowed_value, self._flush())

    def _flush(self) -> list[Packed]:
        packed = [pack(key, items) for key, items in self._batches.items()]
        self.start_bundle()
        return packed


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
            scattered = declared(scattered | beam.Flatten(), Packed)
        return declared(scattered | beam.GroupByKey(), Grouped)


class Gather(Step):
    """Shuffle, and give all the items of each key as one list."""

    def expand(self, scattered: PCollection[Packed] | tuple[PCollection[Packed], ...]) -> PCollection[list[Any]]:
        return scattered | Shuffle() | Map(unpack)


def _dealt(members: list[_T]) -> Iterator[tuple[int, _T]]:
    """From a random start, or the first members of all lists would meet on one worker."""
    return enumerate(members, secrets.randbits(48))


class Spread(Step):
    """Deal out the members of a list, so that workers can take them one by one."""

    def expand(self, lists: PCollection[list[_T]]) -> PCollection[_T]:
        return lists | Scatter(_dealt) | Shuffle() | FlatMap(unpack)
