"""Samples to serialised Examples, for any sink. These are a build's own steps, without shards, versions or reuse."""

from collections.abc import Iterator

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsIter, AsSingleton, DoOutputsTuple, TaggedOutput

from beam_pipeline.dataset.spec import Spec
from beam_pipeline.errors import UsageError
from beam_pipeline.model.sample import Sample
from beam_pipeline.steps.match.baseline import Baseline
from beam_pipeline.steps.match.match import Matched
from beam_pipeline.steps.packing import thawed
from beam_pipeline.steps.plan.plan import Plan, make_plan
from beam_pipeline.steps.pools import pool_of
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.write.records import RecordMaker, rejects_of
from beam_pipeline.transforms.admit import Admit
from beam_pipeline.transforms.common import Just, Map, Nothing, Pick, Step, StepFn, declared
from beam_pipeline.transforms.match import Match
from beam_pipeline.transforms.read import BatchSamples


class _EncodeFn(StepFn):
    def process(self, matched: Matched, plan: Plan, run: Run) -> Iterator[bytes | TaggedOutput]:
        yield from (TaggedOutput("rejects", reject) for reject in matched.rejects)
        rows = thawed(matched.rows).each()
        with pool_of(run) as pool:
            for row, made in zip(rows, RecordMaker(plan, pool.link).records(rows, crashes={}), strict=True):
                yield from (TaggedOutput("rejects", reject) for reject in rejects_of(row, made.entry))
                if not made.entry.is_reject:
                    yield made.payload


class EncodeExamples(Step):
    """Turn `Sample`s into `examples` (bytes, as a dataset's records would be) and `rejects` (`Reject`s).

    The result unpacks as that pair, and has them as attributes. Order, shards and the reject limit are up to you.
    """

    def __init__(self, spec: Spec | None = None) -> None:
        super().__init__()
        self._run = Run(out="", spec=spec or Spec(), workers=1)
        if self._run.spec.curates:
            raise UsageError("EncodeExamples does not curate; change or filter the samples before it")
        if self._run.spec.split is not None:
            raise UsageError("EncodeExamples gives one stream, so it cannot split; filter on `sample.split` instead")

    def expand(self, samples: PCollection[Sample]) -> DoOutputsTuple:
        matched = (samples | BatchSamples() | Admit(self._run), samples.pipeline | Nothing()) | Match(self._run)
        plan = samples.pipeline | Just(Baseline()) | Map(make_plan, AsIter(matched | Pick("survey")), self._run)
        encoded = matched | beam.ParDo(_EncodeFn(), AsSingleton(plan), self._run).with_outputs(
            "rejects", main="examples"
        )
        declared(encoded.examples, bytes)
        return encoded
