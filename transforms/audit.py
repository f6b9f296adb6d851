"""The whole audit. `steps/audit/` has the logic of each step; only hashes and records' numbers are shuffled."""

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsIter

from beam_pipeline.steps.audit.conclude import conclude
from beam_pipeline.steps.audit.measure import RecordSpan, measure, spans
from beam_pipeline.steps.audit.near import by_band, by_record, nearest, search_band
from beam_pipeline.steps.packing import Group
from beam_pipeline.steps.run import Run
from beam_pipeline.transforms.common import FlatMap, Just, Map, Pick, Step
from beam_pipeline.transforms.pooled import FlatMapInPool
from beam_pipeline.transforms.shuffle import Gather, Groups, Spread


class AuditVersion(Step):
    def __init__(self, run: Run, version_path: str, records: int) -> None:
        super().__init__()
        self._run, self._version_path, self._records = run, version_path, records

    def expand(self, begin: beam.pvalue.PBegin) -> PCollection[None]:
        run = self._run
        to_read = begin | "Version" >> Just(self._version_path) | Map(spans) | Spread()
        measured = to_read | FlatMapInPool(run, RecordSpan.is_small, measure, link=True)
        bands = measured | Pick("hashed") | FlatMap(by_band, self._records) | Groups()
        found = bands | FlatMapInPool(run, Group.is_small, search_band)
        copies = found | FlatMap(by_record) | Gather() | Map(nearest)
        return begin | "Run" >> Just(run) | Map(conclude, AsIter(copies), AsIter(measured | Pick("totals")))
