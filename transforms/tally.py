"""Count what was written, and what changed."""

from collections.abc import Iterable

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsSingleton

from beam_pipeline.dataset.diff import Difference
from beam_pipeline.steps import tally
from beam_pipeline.steps.baseline import OldShard
from beam_pipeline.steps.plan import Plan
from beam_pipeline.steps.tally import Tally
from beam_pipeline.steps.write import Written
from beam_pipeline.transforms.common import Concatenate, Map, Pick, Step, Unhinted
from beam_pipeline.transforms.shuffle import Gather, Scatter


class CountChanges(Step):
    def expand(self, differences: tuple[PCollection[list[Difference]], ...]) -> PCollection[Tally]:
        scattered = (part | f"Part{n}" >> Scatter(tally.bucket_differences) for n, part in enumerate(differences))
        return tuple(scattered) | Gather() | Map(tally.tally_changes)


class CountWritten(Step):
    def expand(
        self, inputs: tuple[PCollection[Written], PCollection[OldShard], PCollection[Plan]]
    ) -> PCollection[Tally]:
        written, old_shards, plan = inputs
        contents = written | Map(tally.tally_shard)
        duplicates = written | Scatter(tally.bucket_copies) | Gather() | Map(tally.tally_duplicates)
        vanished = old_shards | Map(tally.vanished_records, AsSingleton(plan))
        changes = (written | Pick("differences"), vanished) | CountChanges()
        return (contents, duplicates, changes) | Concatenate() | beam.CombineGlobally(_AddUp()).without_defaults()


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
