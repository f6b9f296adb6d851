"""Publish the version, and clear up."""

from apache_beam import PCollection
from apache_beam.pvalue import AsIter, AsSingleton

from beam_pipeline.model.result import BuildResult
from beam_pipeline.model.sample import Reject
from beam_pipeline.steps.baseline import Baseline
from beam_pipeline.steps.commit import commit, finish
from beam_pipeline.steps.plan import Plan
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.tally import Tally
from beam_pipeline.steps.write import ShardReport
from beam_pipeline.transforms.common import Map, Step
from beam_pipeline.transforms.shuffle import Spread

_Inputs = tuple[
    PCollection[Plan], PCollection[Baseline], PCollection[list[Reject]], PCollection[ShardReport], PCollection[Tally]
]


class Commit(Step):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def expand(self, inputs: _Inputs) -> PCollection[BuildResult]:
        plan, baseline, rejects, reports, tallies = inputs
        gathered = AsSingleton(baseline), AsIter(rejects), AsIter(reports), AsIter(tallies)
        committed = plan | Map(commit, self._run, *gathered) | Map(_alone)
        # The shuffle keeps a retry of the clearing up from repeating a commit whose files are gone.
        return committed | "Checkpoint" >> Spread() | Map(finish, self._run)


def _alone(result: BuildResult) -> list[BuildResult]:
    return [result]
