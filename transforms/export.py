"""The whole export. `tools/containers/` has the logic; only the names of files are shuffled."""

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsIter

from beam_pipeline.steps.run import Run
from beam_pipeline.tools.containers.tasks import (
    ExportJob,
    FileToCheck,
    ShardToExport,
    check_file,
    export_shard,
    report_staged,
)
from beam_pipeline.transforms.common import Just, Map, Step
from beam_pipeline.transforms.pooled import FlatMapInPool
from beam_pipeline.transforms.shuffle import Spread


class ExportShards(Step):
    def __init__(self, run: Run, job: ExportJob, shards: list[ShardToExport], checks: list[FileToCheck]) -> None:
        super().__init__()
        self._run, self._job, self._shards, self._checks = run, job, shards, checks

    def expand(self, begin: beam.pvalue.PBegin) -> PCollection[None]:
        run = self._run
        files = begin | "Earlier files" >> Just(self._checks) | "Spread files" >> Spread()
        checked = files | FlatMapInPool(run, FileToCheck.is_small, check_file)
        shards = begin | "Shards" >> Just(self._shards) | "Spread shards" >> Spread()
        staged = shards | FlatMapInPool(run, ShardToExport.is_small, export_shard, self._job, link=True)
        return begin | "Run" >> Just(run) | Map(report_staged, AsIter(staged), AsIter(checked))
