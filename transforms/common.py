"""Small transforms that apply the plain functions of `steps/`."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.typehints import decorators, native_type_compatibility

_T = TypeVar("_T")


class Unhinted:
    def default_type_hints(self) -> object:
        """Annotations here are for readers and mypy. From them Beam would make schemas of our values, or warn."""
        return decorators.IOTypeHints.empty()


class Step(Unhinted, beam.PTransform):
    pass


class StepFn(Unhinted, beam.DoFn):
    def infer_output_type(self, _: object) -> object:
        return beam.typehints.Any


class _MapFn(StepFn):
    def __init__(self, function: Callable[..., Iterable[object]]) -> None:
        self._function = function

    def process(self, element: object, *context: object) -> Iterable[object]:
        return self._function(element, *context)


class FlatMap(Step):
    """Beam's own, for a plain function that keeps its annotations to itself. `context` may hold side inputs."""

    def __init__(self, function: Callable[..., Iterable[object]], *context: object) -> None:
        super().__init__(function.__name__)
        self._apply = beam.ParDo(_MapFn(function), *context)

    def expand(self, elements: PCollection[Any]) -> PCollection[Any]:
        return elements | self._apply


class Map(FlatMap):
    def __init__(self, function: Callable[..., object], *context: object) -> None:
        super().__init__(lambda *arguments: [function(*arguments)], *context)
        self.label = function.__name__


class Pick(Map):
    """One attribute of each element."""

    def __init__(self, name: str) -> None:
        super().__init__(lambda element: getattr(element, name))
        self.label = f"Pick({name})"


class Just(Step):
    """A collection of one value."""

    def __init__(self, value: object) -> None:
        super().__init__()
        self._value = value

    def expand(self, begin: beam.pvalue.PBegin) -> PCollection[Any]:
        return begin | beam.Impulse() | Map(lambda _, value: value, self._value)


class Nothing(Step):
    """An empty collection."""

    def expand(self, begin: beam.pvalue.PBegin) -> PCollection[Any]:
        return begin | Just([]) | FlatMap(iter)


def declared(collection: PCollection[_T], element: object) -> PCollection[_T]:
    """Fix a collection's coder. `with_output_types` is ignored when type checks are off, as they are in `build`."""
    collection.element_type = native_type_compatibility.convert_to_beam_type(element)
    return collection


class Concatenate(Step):
    """Flatten collections of Python objects. Flink needs them all to have the same coder."""

    def expand(self, parts: tuple[PCollection[_T], ...]) -> PCollection[_T]:
        return declared(tuple(declared(part, Any) for part in parts) | beam.Flatten(), Any)
