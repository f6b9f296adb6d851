"""Count what was written, and what changed."""

from collections.abc import Iterable

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsSingleton

from beam_pipeline.steps.commit import tally
from beam_pipeline.steps.commit.tally import Tally
from beam_pipeline.steps.match.baseline import OldShard
from beam_pipeline.steps.packing import Group
from beam_pipeline.steps.plan.plan import Plan
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.write.report import Written
from beam_pipeline.transforms.common import Concatenate, Each, Pick, Step, Unhinted
from beam_pipeline.transforms.pooled import FlatMapInPool
from beam_pipeline.transforms.shuffle import Groups


class CountWritten(Step):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def expand(
        self, inputs: tuple[PCollection[Written], PCollection[OldShard], PCollection[Plan]]
    ) -> PCollection[Tally]:
        (written, old_shards, plan), run = inputs, self._run
        copies = written | Each("copies") | "Copies" >> Groups()
        vanished = old_shards | FlatMapInPool(
            run, OldShard.is_small, tally.vanished_records, AsSingleton(plan), run.buckets
        )
        differences = (written | Each("differences"), vanished) | "Differences" >> Groups()
        tallies = (
            written | Pick("tally"),
            copies | FlatMapInPool(run, Group.is_small, tally.tally_duplicates),
            differences | FlatMapInPool(run, Group.is_small, tally.tally_changes),
        )
        return tallies | Concatenate() | beam.CombineGlobally(_AddUp()).without_defaults()


class _AddUp(Unhinted, beam.CombineFn):
    def create_accumulator(self) -> Tally:
        return Tally()

    def add_input(self, total: Tally, part: Tally) -> Tally:
        total.merge(part)
        return total

    def merge_accumulators(self, parts: Iterable[Tally]) -> Tally:
        return Tally.of(parts)

    def extract_output(self, total: Tally) -> Tally:
        return total
