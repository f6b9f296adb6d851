"""Give each row its shard, and its place in the shard."""

from collections.abc import Iterator

import numpy as np

from beam_pipeline.dataset.spec import Spec
from beam_pipeline.model import placement
from beam_pipeline.model.partitions import Partition
from beam_pipeline.model.rows import Rows
from beam_pipeline.model.table import Integers, Places, places_by_number
from beam_pipeline.steps.match.baseline import OldShard
from beam_pipeline.steps.packing import Group, Packed, pack, thawed
from beam_pipeline.steps.plan.plan import Plan
from beam_pipeline.steps.plan.survey import blocks_of


def by_hash(frozen_rows: bytes, plan: Plan) -> list[Packed]:
    """Each row under the name of its shard."""
    rows: Rows = thawed(frozen_rows)
    packed: list[Packed] = []
    for partition, places in rows.partitions().items():
        numbers = placement.shards_of_hashes(rows.order[places], plan.sharding.spans[partition].shards)
        packed += _by_shard(rows, places, partition, numbers, plan)
    return packed


def by_block(frozen_rows: bytes) -> list[Packed]:
    rows: Rows = thawed(frozen_rows)
    return [pack(block, [rows.take(places)]) for block, places in blocks_of(rows).items()]


def by_rank(of_block: Group, plan: Plan) -> list[Packed]:
    """Without a shuffle."""
    rows = in_order(Rows.joined(of_block.items()), plan.spec)
    (block,) = blocks_of(rows.take(slice(1)))
    span, places = plan.sharding.spans[block.partition], np.arange(len(rows))
    numbers = placement.shards_of_ranks(plan.sharding.first_ranks[block] + places, span.rows, span.shards)
    return list(_by_shard(rows, places, block.partition, numbers, plan))


def _by_shard(rows: Rows, places: Places, partition: Partition, numbers: Integers, plan: Plan) -> Iterator[Packed]:
    """The rows at these places are of one partition, and `numbers` count its shards."""
    first = plan.sharding.spans[partition].first
    for number, some in places_by_number(numbers):
        yield pack(plan.sharding.name(partition.split, first + number), [rows.take(places[some])])


def by_successor(old: OldShard, plan: Plan) -> Iterator[tuple[str, OldShard]]:
    """An old shard goes to the one that may keep it."""
    if name := plan.sharding.successor(old.shard):
        yield name, old


def in_order(rows: Rows, spec: Spec) -> Rows:
    """Equal keys are ordered by label, then features, then resolved path: never by the order of the rows."""
    leading = [rows.order] if spec.shuffle else [rows.source_number, rows.line]
    order = np.lexsort(leading[::-1])
    if np.all([column[order[1:]] == column[order[:-1]] for column in leading], axis=0).any():
        labels = map(ascii, rows.label.tolist())
        keys = zip(
            *(one.tolist() for one in leading), rows.key, labels, rows.extras, rows.path, rows.content, strict=True
        )
        order = np.array(sorted(range(len(rows)), key=list(keys).__getitem__))
    return rows.take(order)
