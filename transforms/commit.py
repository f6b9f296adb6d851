"""Publish the version, and clear up."""

from collections.abc import Callable
from typing import Any

from apache_beam import PCollection
from apache_beam.pvalue import AsIter, AsSingleton

from beam_pipeline import storage
from beam_pipeline.model.result import BuildResult
from beam_pipeline.model.sample import Reject
from beam_pipeline.steps.commit import clear_up, commit, rejects
from beam_pipeline.steps.commit.tally import Tally
from beam_pipeline.steps.match.baseline import Baseline
from beam_pipeline.steps.plan.plan import Plan
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.write.report import ShardReport
from beam_pipeline.transforms.common import Map, Step
from beam_pipeline.transforms.shuffle import Gather, Scatter, Spread

_Inputs = tuple[
    PCollection[Plan], PCollection[Baseline], PCollection[list[Reject]], PCollection[ShardReport], PCollection[Tally]
]


class Commit(Step):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def expand(self, inputs: _Inputs) -> PCollection[BuildResult]:
        (plan, baseline, rejected, reports, tallies), run = inputs, self._run
        blocks = rejected | Scatter(rejects.by_block) | Gather() | Map(rejects.block_of_rejects)
        prepared = plan | Map(commit.prepare, run, AsSingleton(baseline), *map(AsIter, (blocks, reports, tallies)))
        committed = prepared | "Copy" >> _InBatches(commit.copy_batches, commit.copy_batch, commit.publish, run)
        # The shuffle keeps a retry of the clearing up from repeating a commit whose files are gone.
        committed = committed | Map(_alone) | "Checkpoint" >> Spread()
        return committed | "Clear" >> _InBatches(clear_up.work_batches, clear_up.delete_batch, clear_up.finish, run)


class _InBatches(Step):
    """Divide one value into batches, do each, and go on with the value and the batches' results.

    In a bucket each file is a request, so all workers share the batches. On a disk that would not pay.
    """

    def __init__(
        self, divide: Callable[..., list[Any]], each: Callable[..., object], then: Callable[..., object], run: Run
    ) -> None:
        super().__init__()
        self._divide, self._each, self._then, self._run = divide, each, then, run

    def expand(self, one: PCollection[Any]) -> PCollection[Any]:
        if not storage.is_remote(self._run.out):
            return one | self._then.__name__ >> Map(_in_turn, self._divide, self._each, self._then, self._run)
        results = one | Map(self._divide) | Spread() | Map(self._each)
        return one | Map(self._then, AsIter(results), self._run)


def _in_turn(
    value: object, divide: Callable[..., list[Any]], each: Callable[..., object], then: Callable[..., object], run: Run
) -> object:
    return then(value, list(map(each, divide(value))), run)


def _alone(committed: commit.Committed) -> list[commit.Committed]:
    return [committed]
