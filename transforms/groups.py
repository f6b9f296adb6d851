"""Keep each group, such as a patient, in one split."""

from collections.abc import Iterator

from apache_beam import PCollection

from beam_pipeline.dataset.spec import Spec
from beam_pipeline.model.sample import Listed
from beam_pipeline.steps.admit import groups
from beam_pipeline.steps.packing import thawed
from beam_pipeline.steps.plan.survey import Survey
from beam_pipeline.transforms.common import Concatenate, FlatMap, Map, RunStep
from beam_pipeline.transforms.shuffle import Grouped, Scatter, Shuffle


class SurveyGroups(RunStep):
    def expand(self, samples: PCollection[Listed]) -> PCollection[Survey]:
        return samples | Scatter(groups.members_by_group, self._run) | Shuffle() | Map(_survey, self._run.spec)


class DropShared(RunStep):
    def expand(self, samples: PCollection[Listed]) -> PCollection[Listed]:
        buckets = samples | Scatter(groups.samples_by_group, self._run) | Shuffle()
        return (samples | Map(groups.without_groups), buckets | FlatMap(_drop, self._run.spec)) | Concatenate()


def _survey(bucket: Grouped, spec: Spec) -> Survey:
    return Survey(shared=groups.shared_groups(map(thawed, bucket[1]), spec))


def _drop(bucket: Grouped, spec: Spec) -> Iterator[Listed]:
    """One group may have most of the rows, so the bucket is read twice and never held."""
    fixed = groups.fixed_splits(map(thawed, bucket[1]))
    return (groups.without_shared(thawed(batch), fixed, spec) for batch in bucket[1])
