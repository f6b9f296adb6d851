"""How the values that pass between steps are turned into bytes."""

import copy
import pickle
from typing import Any

import apache_beam as beam
import zstandard

from beam_pipeline.model.columnar import by_columns
from beam_pipeline.steps.match import Matched
from beam_pipeline.steps.write import Written


def frozen(value: object) -> bytes:
    """The local runner holds every row in memory. Rows are much alike, so they shrink to a fraction."""
    return zstandard.compress(pickle.dumps(_quick_to_pickle(value), pickle.HIGHEST_PROTOCOL), 1)


def _quick_to_pickle(value: object) -> object:
    if isinstance(value, list):
        return by_columns(value)
    if isinstance(value, Matched | Written):
        value = copy.copy(value)
        vars(value).update({name: by_columns(part) for name, part in vars(value).items() if isinstance(part, list)})
    return value


def thawed(data: bytes) -> Any:
    return pickle.loads(zstandard.decompress(data))


class StepValue:
    """The element type of a collection of our own batches and summaries."""


class _StepCoder(beam.coders.Coder):
    def encode(self, value: object) -> bytes:
        return frozen(value)

    def decode(self, encoded: bytes) -> object:
        return thawed(encoded)

    def estimate_size(self, value: object) -> int:
        """Beam asks this for its statistics, and by default would encode a third of all batches only to answer."""
        return 1


beam.coders.registry.register_coder(StepValue, _StepCoder)
