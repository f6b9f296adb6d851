"""Give each row its shard, and its place in the shard."""

import functools
from collections.abc import Iterator

from beam_pipeline.model import placement
from beam_pipeline.model.rows import Row
from beam_pipeline.model.spec import Spec
from beam_pipeline.steps.baseline import OldShard
from beam_pipeline.steps.plan import Plan
from beam_pipeline.steps.survey import Block, block_of


def by_hash(rows: list[Row], plan: Plan) -> Iterator[tuple[str, Row]]:
    """Each row under the name of its shard."""
    name_of, seed = functools.cache(plan.sharding.name), plan.spec.seed
    for row in rows:
        span = plan.sharding.span(row.split, row.lot)
        number = span.first
        if span.shards > 1:
            number += placement.shard_of_hash(placement.order_hash(row.key, seed), span.shards)
        yield name_of(row.split, number), row


def by_successor(old: OldShard, plan: Plan) -> Iterator[tuple[str, OldShard]]:
    """An old shard goes to the one that may keep it."""
    if name := plan.sharding.successor(old.shard):
        yield name, old


def by_block(rows: list[Row]) -> Iterator[tuple[Block, Row]]:
    return ((block_of(row), row) for row in rows)


def by_rank(rows: list[Row], plan: Plan) -> Iterator[tuple[str, Row]]:
    """Without a shuffle: `rows` are all those of one block."""
    block = block_of(rows[0])
    span = plan.sharding.span(*block.lot)
    for rank, row in enumerate(in_order(rows, plan.spec), plan.sharding.first_ranks[block]):
        yield plan.sharding.name(row.split, span.first + placement.shard_of_rank(rank, span.rows, span.shards)), row


def in_order(rows: list[Row], spec: Spec) -> list[Row]:
    """Equal keys are ordered by label, then features, then resolved path: never by the order of the rows."""
    if not spec.shuffle:
        return sorted(rows, key=lambda row: (row.source_number, row.line, row.key, ascii(row.label), row.extras))
    hashes = {row.key: placement.order_hash(row.key, spec.seed) for row in rows}
    if len(set(hashes.values())) == len(rows):
        return sorted(rows, key=lambda row: hashes[row.key])
    return sorted(
        rows,
        key=lambda row: (hashes[row.key], row.key, ascii(row.label), row.extras, row.path, row.image.version.content),
    )
