"""The shard step: decode, encode and write each shard in one place, so that pixels never cross a shuffle."""

from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.pvalue import AsSingleton, TaggedOutput

from beam_pipeline import storage
from beam_pipeline.images.pool import DecoderPool, usable_cores
from beam_pipeline.inputs.array_files import RowReader
from beam_pipeline.model import placement
from beam_pipeline.model.sample import Reject
from beam_pipeline.steps.baseline import Baseline
from beam_pipeline.steps.check import Row, unpack
from beam_pipeline.steps.plan import Plan
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.survey import block_of
from beam_pipeline.steps.tally import Copy, Tally, copies_in, tally_shard
from beam_pipeline.steps.write import ShardMaker, ShardReport, in_order
from beam_pipeline.transforms.batching import BatchingFn, late, scatter

ShardKey = tuple[str, int]
_Made = tuple[ShardReport, Tally, list[Reject], list[Copy]]
_DECODERS_PER_LANE = 4  # about what one thread can hash and write for


def _by_hash(batch: bytes, plan: Plan, run: Run) -> Iterator[tuple[ShardKey, Any]]:
    seed = run.spec.seed
    for row in unpack([batch]):
        key, split = row[0], row[3]
        shards = plan.shards[split]
        yield (split, placement.shard_of_hash(placement.order_hash(key, seed), shards) if shards > 1 else 0), row


def _by_block(batch: bytes) -> Iterator[tuple[tuple[str, int, int], Any]]:
    return ((block_of(Row._make(row)), row) for row in unpack([batch]))


def _by_rank(
    block: tuple[tuple[str, int, int], Iterable[bytes]], plan: Plan, run: Run
) -> Iterator[tuple[ShardKey, Any]]:
    split = block[0][0]
    for rank, row in enumerate(in_order(list(map(Row._make, unpack(block[1]))), run), plan.first_ranks[block[0]]):
        yield (split, placement.shard_of_rank(rank, plan.rows[split], plan.shards[split])), tuple(row)


def _every_shard(plan: Plan) -> Iterator[tuple[ShardKey, bytes]]:
    """A shard that no row falls into is written all the same, so that the numbering has no gaps."""
    return (((split, number), b"") for split, count in plan.shards.items() for number in range(count))


class GroupIntoShards(beam.PTransform):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def expand(self, inputs: Any) -> Any:
        rows, context = inputs["rows"], (AsSingleton(inputs["plan"]), self._run)
        if self._run.spec.shuffle:
            placed = rows | "ByHash" >> scatter(_by_hash, *context, key_type=ShardKey)
        else:
            blocks = (
                rows | "ByBlock" >> scatter(_by_block, key_type=tuple[str, int, int]) | "Blocks" >> beam.GroupByKey()
            )
            placed = blocks | "ByRank" >> scatter(_by_rank, *context, key_type=ShardKey)
        return (placed, inputs["plan"] | beam.FlatMap(_every_shard)) | beam.Flatten() | beam.GroupByKey()


class _WriteShard(BatchingFn):
    """With several decoders it keeps several shards going; with one, as on a cluster, each is done in its turn."""

    def __init__(self, sink: Any, run: Run) -> None:
        self._sink, self._run = sink, run

    def start_bundle(self) -> None:
        super().start_bundle()
        self._running: set[Future[_Made]] = set()
        self._maker: ShardMaker | None = None

    def _start(self, plan: Plan, baseline: Baseline) -> ShardMaker:
        run = self._run
        run.check_worker()
        # A cluster already runs a worker for each core, and rows that are only copied gain nothing from more.
        workers = run.workers or (usable_cores() if run.is_in_launcher else 1)
        if plan.holds == "table" or (plan.holds == "arrays" and run.spec.recipe(for_arrays=True).only_copies):
            workers = 1
        self._lane_count = min(workers, max(2, workers // _DECODERS_PER_LANE))
        self._lanes = ThreadPoolExecutor(self._lane_count, "shardwright-shard")
        pool = DecoderPool(workers, is_remote=plan.counts["remote"] > 0)
        return ShardMaker(run, plan, baseline, pool, RowReader(), self._sink.write_record)

    def process(self, shard: tuple[ShardKey, Iterable[bytes]], plan: Plan, baseline: Baseline) -> list[Any]:
        rows = list(map(Row._make, unpack(filter(None, shard[1]))))
        self._maker = self._maker or self._start(plan, baseline)
        self._running.add(self._lanes.submit(_make, self._maker, *shard[0], rows))
        return self._collect(self._lane_count - 1)

    def finish_bundle(self) -> Iterator[Any]:
        outputs = self._collect(0) + self.flush()
        self.teardown()
        yield from map(late, outputs)

    def _collect(self, leave_running: int) -> list[Any]:
        outputs: list[Any] = []
        try:
            while len(self._running) > leave_running:
                done, self._running = wait(self._running, return_when=FIRST_COMPLETED)
                for report, tally, rejects, copies in (future.result() for future in done):
                    outputs += [TaggedOutput("reports", report), TaggedOutput("tallies", tally)]
                    outputs += [TaggedOutput("rejects", rejects)] if rejects else []
                    for copy in copies:
                        self.batches[copy[0][:2]].append(copy)
                    outputs += self.flush_if_full(len(copies)) or []
        except BaseException:
            self.teardown()
            raise
        return outputs

    def teardown(self) -> None:
        if maker := getattr(self, "_maker", None):
            self._maker = None
            maker.pool.close()
            self._lanes.shutdown()
            maker.arrays.close()


def _make(maker: ShardMaker, split: str, number: int, rows: list[Row]) -> _Made:
    report, written, rejects = maker.make(split, number, rows)
    tally = tally_shard(split, rows, written, maker.plan.layout.label_kind)
    return report, tally, rejects, copies_in(split, report.shard.name, written)


class WriteShards(beam.io.WriteToTFRecord):
    """Writes through WriteToTFRecord's sink, but to shards that are already grouped.

    The stock `expand` shuffles the payloads and deals them out from a random start. Gives `reports`, `tallies`,
    `rejects` and `copies` (packed, by the start of their content id).
    """

    def __init__(self, run: Run) -> None:
        super().__init__(storage.join(run.out, "shard"), compression_type=CompressionTypes.UNCOMPRESSED)
        self._run = run

    def expand(self, inputs: Any) -> Any:
        write = beam.ParDo(
            _WriteShard(self._sink, self._run), AsSingleton(inputs["plan"]), AsSingleton(inputs["baseline"])
        )
        written = inputs["shards"] | "Write" >> write.with_outputs("reports", "tallies", "rejects", main="copies")
        written.copies.element_type = beam.typehints.Tuple[str, bytes]
        return written
