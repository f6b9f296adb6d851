"""Small transforms that apply the plain functions of `steps/`."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.typehints import decorators, native_type_compatibility

from beam_pipeline.steps.run import Run
from beam_pipeline.storage import options
from beam_pipeline.transforms.coding import StepValue

_T = TypeVar("_T")


class Unhinted:
    def default_type_hints(self) -> object:
        """Hide the annotations from Beam, which would derive coders from them or warn about them."""
        return decorators.IOTypeHints.empty()


class Step(Unhinted, beam.PTransform):
    pass


class RunStep(Step):
    """A step of one build."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run


class StepFn(Unhinted, beam.DoFn):
    def infer_output_type(self, _: object) -> object:
        return beam.typehints.Any

    def __dir__(self) -> list[str]:
        """Beam inspects every listed method for state and timers, again and again: a fifth of a small build's time."""
        return []

    def __getstate__(self) -> tuple[dict[str, object], dict[str, object]]:
        """Every step takes the flags for S3 and the like along to its worker."""
        return self.__dict__, options.current()

    def __setstate__(self, state: tuple[dict[str, object], dict[str, object]]) -> None:
        attributes, flags = state
        self.__dict__.update(attributes)
        options.adopt(flags)


class _FlatMapFn(StepFn):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def process(self, element: object, *context: object) -> Any:
        return self._function(element, *context)


class _MapFn(_FlatMapFn):
    def process(self, element: object, *context: object) -> list[object]:
        return [self._function(element, *context)]


class Apply(beam.ParDo):
    """A ParDo whose output stays among our own steps."""

    def expand(self, elements: PCollection[Any]) -> PCollection[Any]:
        return declared(super().expand(elements), StepValue)

    def infer_output_type(self, _: object) -> object:
        return StepValue


def FlatMap(function: Callable[..., Iterable[object]], *context: object) -> beam.PTransform:
    """Like `beam.FlatMap`, but Beam does not read the function's annotations. `context` may hold side inputs."""
    return function.__name__ >> Apply(_FlatMapFn(function), *context)


def Map(function: Callable[..., object], *context: object) -> beam.PTransform:
    return function.__name__ >> Apply(_MapFn(function), *context)


def Pick(name: str) -> beam.PTransform:
    """One attribute of each element."""
    return f"Pick({name})" >> Apply(_MapFn(getattr), name)


def Each(name: str) -> beam.PTransform:
    """The members of one attribute of each element."""
    return f"Each({name})" >> Apply(_FlatMapFn(getattr), name)


class Just(Step):
    """A collection of one value."""

    def __init__(self, value: object) -> None:
        super().__init__()
        self._value = value

    def expand(self, begin: beam.pvalue.PBegin) -> PCollection[Any]:
        return begin | beam.Impulse() | Map(_value, self._value)


def _value(_: bytes, value: _T) -> _T:
    return value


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
        return declared(tuple(declared(part, StepValue) for part in parts) | beam.Flatten(), StepValue)
