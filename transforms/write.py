"""Decode, encode and write each shard in one process, so that pixels cross neither a shuffle nor a socket."""

import functools
import pickle
import sys
import threading
from typing import Any

import apache_beam as beam
import cloudpickle
from apache_beam import PCollection
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.pvalue import AsSingleton

from beam_pipeline import storage
from beam_pipeline.steps.packing import Group
from beam_pipeline.steps.plan.plan import Plan
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.write.dispatch import write_shard
from beam_pipeline.steps.write.report import Written
from beam_pipeline.steps.write.shard import ShardMaker
from beam_pipeline.transforms.common import Apply, Step
from beam_pipeline.transforms.pooled import Action, PooledFn
from beam_pipeline.workers.pool import Crew, Pool

_registering = threading.Lock()


class _SinksCode:
    """Unpickles as the sink's own code for writing a record, in a process that need not import Beam to run it."""

    def __init__(self, sink: beam.io.filebasedsink.FileBasedSink) -> None:
        self._function = type(sink).write_encoded_record

    def __reduce__(self) -> tuple[object, ...]:
        module = sys.modules[self._function.__module__]
        with _registering:
            cloudpickle.register_pickle_by_value(module)
            try:  # the method uses nothing of its instance
                return pickle.loads, (cloudpickle.dumps(functools.partial(self._function, None)),)
            finally:
                cloudpickle.unregister_pickle_by_value(module)

    def __call__(self, file: object, payload: bytes) -> None:
        self._function(None, file, payload)


class _WriteFn(PooledFn):
    def __init__(self, sink: beam.io.filebasedsink.FileBasedSink, run: Run) -> None:
        super().__init__(run)
        self._sink = sink

    def action(self, pool: Pool, *context: Any) -> Action:
        run, (plan,) = self.run, context
        run.check_worker()
        crew: Crew[Any, Any] = Crew(pool, ShardMaker(run, plan, _SinksCode(self._sink), pool.size))
        has_nothing_to_decode = run.dry_run or not plan.counts.to_decode
        return lambda group: [write_shard(group, crew, run.spec, has_nothing_to_decode and group.is_small())]


class WriteShards(Step, beam.io.WriteToTFRecord):
    """Writes through WriteToTFRecord's sink, but to shards that are already grouped.

    The stock `expand` shuffles the payloads, and deals them out from a random start.
    """

    def __init__(self, run: Run) -> None:
        super().__init__(storage.join(run.out, "shard"), compression_type=CompressionTypes.UNCOMPRESSED)
        self._run = run

    def expand(self, inputs: tuple[PCollection[Group], PCollection[Plan]]) -> PCollection[Written]:
        shards, plan = inputs
        return shards | "Write" >> Apply(_WriteFn(self._sink, self._run), AsSingleton(plan))
