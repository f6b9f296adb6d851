"""Counters and lineage, for a runner's console. They may count a retry twice, so the commit does not use them."""

from contextlib import suppress

from apache_beam import PCollection
from apache_beam.io.filesystems import FileSystems
from apache_beam.metrics import Metrics

from beam_pipeline.model.sample import ObjectReject
from beam_pipeline.steps.match.match import Matched
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.write.report import Written
from beam_pipeline.transforms.common import Just, Map, RunStep


class ShowProgress(RunStep):
    def expand(self, inputs: tuple[PCollection[Matched], PCollection[Written]]) -> PCollection[None]:
        matched, written = inputs
        _ = matched | Map(_count_rows), written | Map(_count_records)
        return matched.pipeline | Just(self._run) | Map(_report_lineage)


def _count(**counts: int) -> None:
    for name, count in counts.items():
        Metrics.counter("shardwright", name).inc(count)


def _count_rows(matched: Matched) -> None:
    listed = matched.survey.counts.listed
    _count(rows=listed, rejected=listed - matched.survey.partition_rows.total())


def _count_records(written: Written) -> None:
    report, rejected = written.report, sum(not isinstance(reject, ObjectReject) for reject in written.rejects)
    reused = report.shard.records - report.encoded
    _count(decoded=report.encoded, reused=reused, rejected=rejected, bytes=report.shard.bytes)


def _report_lineage(run: Run) -> None:
    for path in run.source_paths:
        with suppress(ValueError):  # Beam has no file system for it, without its own extras
            FileSystems.report_source_lineage(path)
    with suppress(ValueError):
        FileSystems.report_sink_lineage(run.out)
