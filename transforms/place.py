"""Rows to their shards."""

from collections.abc import Iterator

from apache_beam import PCollection
from apache_beam.pvalue import AsSingleton

from beam_pipeline.steps.match.baseline import OldShard
from beam_pipeline.steps.packing import Group, Packed, is_small, pack
from beam_pipeline.steps.plan.plan import Plan
from beam_pipeline.steps.write import place
from beam_pipeline.transforms.common import FlatMap, RunStep
from beam_pipeline.transforms.pooled import FlatMapInPool
from beam_pipeline.transforms.shuffle import Groups, Scatter


class Place(RunStep):
    """Gives the rows of each shard, and the old shards that it succeeds, under its name."""

    def expand(self, inputs: tuple[PCollection[bytes], PCollection[OldShard], PCollection[Plan]]) -> PCollection[Group]:
        (rows, old_shards, plan), run = inputs, self._run
        if run.spec.shuffle:
            placed = rows | FlatMapInPool(run, is_small, place.by_hash, AsSingleton(plan))
        else:
            blocks = rows | FlatMapInPool(run, is_small, place.by_block) | "Blocks" >> Groups()
            placed = blocks | FlatMapInPool(run, Group.is_small, place.by_rank, AsSingleton(plan))
        predecessors = old_shards | Scatter(place.by_successor, AsSingleton(plan))
        return (placed, predecessors, plan | FlatMap(_every_shard)) | "Shards" >> Groups()


def _every_shard(plan: Plan) -> Iterator[Packed]:
    """A shard that no row falls into is written all the same, so that the numbering has no gaps."""
    return (pack(name, []) for name in plan.sharding.names())
