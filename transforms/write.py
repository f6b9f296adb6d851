"""Decode, encode and write each shard in one place, so that pixels never cross a shuffle."""

from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.pvalue import AsSingleton
from apache_beam.transforms.window import GlobalWindows

from beam_pipeline import storage
from beam_pipeline.images.capacity import usable_cores
from beam_pipeline.steps.plan import Plan
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.shared import Shared
from beam_pipeline.steps.supply import RecordSupply
from beam_pipeline.steps.write import ShardMaker, WriteRecord, Written
from beam_pipeline.transforms.common import Apply, Step, StepFn
from beam_pipeline.transforms.shuffle import Grouped, unpack

_DECODERS_PER_LANE = 4  # about what one thread can hash and write for
_supplies = Shared[RecordSupply]()


class _Lanes:
    """With several decoders, several shards are written at once. With one, as on a cluster, each has its turn."""

    def __init__(self, run: Run, plan: Plan, write_record: WriteRecord) -> None:
        run.check_worker()
        workers = run.workers or (usable_cores() if run.is_in_launcher else 1)  # a cluster has a worker for each core
        self._run, self._supply = run, _supplies.take(run, lambda: RecordSupply(plan, workers))
        self._maker = ShardMaker(run, plan, self._supply, write_record)
        self._is_closed = False
        self._count = min(self._supply.workers, max(2, self._supply.workers // _DECODERS_PER_LANE))
        self._threads = ThreadPoolExecutor(self._count, "shardwright-shard")
        self._running: set[Future[Written]] = set()

    def add(self, shard: Grouped) -> list[Written]:
        """Start a shard, and return those that finish until a lane is free."""
        name, _ = shard
        self._running.add(self._threads.submit(self._maker.make, name, unpack(shard)))
        return self.finished(leave_running=self._count - 1)

    def finished(self, leave_running: int = 0) -> list[Written]:
        results = []
        try:
            while len(self._running) > leave_running:
                done, self._running = wait(self._running, return_when=FIRST_COMPLETED)
                results += [future.result() for future in done]
        except BaseException:
            self.close(has_failed=True)
            raise
        return results

    def close(self, has_failed: bool = False) -> None:
        if self._is_closed:
            return
        self._is_closed, has_failed = True, has_failed or bool(self._running)
        if has_failed and _supplies.is_alone(self._supply):
            self._supply.stop()
        self._threads.shutdown()
        _supplies.give_back(self._run, self._supply, has_failed)


class _WriteFn(StepFn):
    def __init__(self, sink: beam.io.filebasedsink.FileBasedSink, run: Run) -> None:
        self._sink, self._run = sink, run
        self._lanes: _Lanes | None = None

    def process(self, shard: Grouped, plan: Plan) -> list[Written]:
        self._lanes = self._lanes or _Lanes(self._run, plan, self._sink.write_record)
        return self._lanes.add(shard)

    def finish_bundle(self) -> Iterator[object]:
        last = self._lanes.finished() if self._lanes else []
        self.teardown()
        yield from map(GlobalWindows.windowed_value, last)

    def teardown(self) -> None:
        if self._lanes:
            self._lanes.close()
            self._lanes = None


class WriteShards(Step, beam.io.WriteToTFRecord):
    """Writes through WriteToTFRecord's sink, but to shards that are already grouped.

    The stock `expand` shuffles the payloads, and deals them out from a random start.
    """

    def __init__(self, run: Run) -> None:
        super().__init__(storage.join(run.out, "shard"), compression_type=CompressionTypes.UNCOMPRESSED)
        self._run = run

    def expand(self, inputs: tuple[PCollection[Grouped], PCollection[Plan]]) -> PCollection[Written]:
        shards, plan = inputs
        return shards | "Write" >> Apply(_WriteFn(self._sink, self._run), AsSingleton(plan))
