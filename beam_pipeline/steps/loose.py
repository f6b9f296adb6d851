"""Examples outside any dataset: the same records, without shards, versions or reuse."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.images.pool import DecoderPool
from beam_pipeline.images.tasks import MISSING
from beam_pipeline.inputs.array_files import RowReader
from beam_pipeline.model.sample import Reject, Sample
from beam_pipeline.model.spec import Spec
from beam_pipeline.sources.lists.paths import exists
from beam_pipeline.steps.baseline import Baseline
from beam_pipeline.steps.check import Row, RowMaker, sample_reject
from beam_pipeline.steps.plan import Plan, make_plan
from beam_pipeline.steps.records import RecordBuilder
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.survey import Survey
from beam_pipeline.steps.write import image_task


def _checked(samples: list[Sample], spec: Spec) -> tuple[list[Row], list[Reject]]:
    maker, rows, rejects = RowMaker(spec), [], []
    for sample in samples:
        try:
            rows.append(Row(*maker.make(sample)))
        except Rejected as reason:
            rejects.append(sample_reject(sample, reason))
    return rows, rejects


def survey_samples(samples: list[Sample], spec: Spec) -> Survey:
    """As in a dataset, a row whose file is missing adds no class."""
    survey, rows = Survey(), _checked(samples, spec)[0]
    found = storage.in_parallel(rows[0].path if rows else "", _is_there, rows)
    survey.add(list(itertools.compress(rows, found)), spec)
    return survey


def _is_there(row: Row) -> bool:
    return bool(row.array_row or not row.path or exists(row.path))


def loose_plan(survey: Survey, spec: Spec) -> Plan:
    """Class ids and feature types need all samples; having none is no error here."""
    return make_plan(Survey(Counter(listed=1)).merge(survey), Baseline(), Run(out="", spec=spec))


class LooseEncoder:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._builder = functools.cache(functools.partial(RecordBuilder, plan.layout))
        self._pool = DecoderPool(1, is_remote=plan.counts["remote"] > 0)
        self._arrays = RowReader()

    def encode(self, samples: list[Sample]) -> Iterator[bytes | Reject]:
        layout = self._plan.layout
        rows, rejects = _checked(samples, layout.spec)
        yield from rejects
        if not layout.has_images:
            yield from (self._builder(row.split).build(row, None) for row in rows)
            return
        present = []
        for row in rows:
            if row.array_row or storage.is_remote(row.path):
                present.append(row)
            elif stat := storage.at(row.path).stat(row.path):
                present.append(row._replace(size=stat.size))
            else:
                yield row.reject(MISSING)
        tasks = (image_task(row, self._arrays) for row in present)
        outcomes = self._pool.map(tasks, layout.spec.recipe(self._plan.holds == "arrays"))
        for row, (image, _) in zip(present, outcomes, strict=True):
            yield row.reject(image) if isinstance(image, str) else self._builder(row.split).build(row, image)

    def close(self) -> None:
        self._pool.close()
        self._arrays.close()
