"""Samples to serialised Examples, for any sink."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton, TaggedOutput

from beam_pipeline.errors import UsageError
from beam_pipeline.model.sample import Reject, Sample
from beam_pipeline.model.spec import Spec
from beam_pipeline.steps.loose import LooseEncoder, loose_plan, survey_samples
from beam_pipeline.steps.plan import Plan
from beam_pipeline.steps.survey import Survey
from beam_pipeline.transforms.batching import MergeAll


class _Encode(beam.DoFn):
    def start_bundle(self) -> None:
        self._encoder: LooseEncoder | None = None

    def process(self, samples: list[Sample], plan: Plan) -> Iterator[Any]:
        self._encoder = self._encoder or LooseEncoder(plan)
        for outcome in self._encoder.encode(samples):
            yield TaggedOutput("rejects", outcome) if isinstance(outcome, Reject) else outcome

    def finish_bundle(self) -> None:
        if self._encoder:
            self._encoder.close()


class EncodeExamples(beam.PTransform):
    """Turn `Sample`s into `examples` (bytes, as a dataset's records would be) and `rejects` (`Reject`s).

    The result unpacks as that pair, and has them as attributes. Order, shards and the reject limit are up to you.
    """

    def __init__(self, spec: Spec | None = None) -> None:
        super().__init__()
        self._spec = spec or Spec()
        if self._spec.split is not None:
            raise UsageError("EncodeExamples gives one stream, so it cannot split; filter on `sample.split` instead")

    def expand(self, samples: Any) -> Any:
        batches = samples | beam.BatchElements(64, 64).with_output_types(Any)
        plan = (
            batches
            | beam.Map(survey_samples, self._spec)
            | beam.CombineGlobally(MergeAll(Survey))
            | beam.Map(loose_plan, self._spec).with_output_types(Any)
        )
        spread = batches | beam.Reshuffle()
        encoded = spread | beam.ParDo(_Encode(), AsSingleton(plan)).with_outputs("rejects", main="examples")
        encoded.examples.element_type = bytes
        return encoded
