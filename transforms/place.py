"""Rows to their shards."""

from collections.abc import Iterator

from apache_beam import PCollection
from apache_beam.pvalue import AsSingleton

from beam_pipeline.model.rows import Row
from beam_pipeline.steps import place
from beam_pipeline.steps.baseline import OldShard
from beam_pipeline.steps.plan import Plan
from beam_pipeline.transforms.common import FlatMap, Step, declared
from beam_pipeline.transforms.shuffle import Gather, Grouped, Packed, Scatter, Shuffle, pack


class Place(Step):
    """Gives the rows of each shard, and the old shards that it succeeds, under its name."""

    def __init__(self, is_shuffled: bool) -> None:
        super().__init__()
        self._is_shuffled = is_shuffled

    def expand(
        self, inputs: tuple[PCollection[list[Row]], PCollection[OldShard], PCollection[Plan]]
    ) -> PCollection[Grouped]:
        rows, old_shards, plan = inputs
        if self._is_shuffled:
            placed = rows | Scatter(place.by_hash, AsSingleton(plan))
        else:
            placed = rows | Scatter(place.by_block) | "Blocks" >> Gather() | Scatter(place.by_rank, AsSingleton(plan))
        forerunners = old_shards | Scatter(place.by_successor, AsSingleton(plan))
        return (placed, forerunners, declared(plan | FlatMap(_every_shard), Packed)) | "Shards" >> Shuffle()


def _every_shard(plan: Plan) -> Iterator[Packed]:
    """A shard that no row falls into is written all the same, so that the numbering has no gaps."""
    return (pack(name, []) for name in plan.sharding.names())
