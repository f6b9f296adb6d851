"""How the values that pass between steps are turned into bytes."""

import apache_beam as beam

from beam_pipeline.steps.packing import frozen, thawed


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
