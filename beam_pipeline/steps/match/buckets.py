"""Send rows, old records and the listings of remote files to the buckets in which they meet."""

from collections.abc import Iterator

from beam_pipeline import storage
from beam_pipeline.model.rows import Rows
from beam_pipeline.model.sample import Listed, PassedOver, Reject, objects_of_rejected
from beam_pipeline.steps.admit.check import Checker, ClassCuts
from beam_pipeline.steps.admit.set_aside import set_cells_aside
from beam_pipeline.steps.match.baseline import OldShard
from beam_pipeline.steps.match.names import buckets_of, names_of
from beam_pipeline.steps.match.old_records import old_records
from beam_pipeline.steps.match.remote_files import remote_files
from beam_pipeline.steps.packing import Packed, pack_items, pack_table
from beam_pipeline.steps.run import Run

_ROWS_HELD = 20_000


class RowBuckets:
    """Checks samples, and holds their rows until each bucket's share is worth packing."""

    def __init__(self, run: Run) -> None:
        self._run, self._checker = run, Checker(run.spec, run.source_partitions)
        self._rows: list[Rows] = []
        self._others: list[tuple[int, Reject | PassedOver]] = []

    def add(self, listed: Listed, class_cuts: ClassCuts | None = None) -> list[Packed]:
        rows, problems = self._checker.check(listed.samples, class_cuts)
        set_cells_aside(rows, self._run)
        self._rows.append(rows)
        rejects: list[Reject] = list(listed.strays)
        for place, problem in problems.items():
            sample = listed.samples[place]
            rejects.append(Reject(sample.source, sample.line, sample.path, problem))
            rejects += objects_of_rejected(sample.annotation, sample.path)
        self._others += ((reject.line % self._run.buckets, reject) for reject in rejects)
        if any(listed.passed_over):
            self._others.append((0, listed.passed_over))
        return self.flush() if sum(map(len, self._rows)) + len(self._others) >= _ROWS_HELD else []

    def flush(self) -> list[Packed]:
        rows, others = Rows.joined(self._rows), self._others
        self._rows, self._others = [], []
        return [*pack_table(rows, buckets_of(names_of(rows), self._run.buckets)), *pack_items(others)]


def bucket_old_records(old: OldShard, run: Run) -> list[Packed]:
    records = old_records(old, run)
    return list(pack_table(records, buckets_of(records.name.tolist(), run.buckets)))


def bucket_remote_files(paths: list[str], run: Run) -> Iterator[tuple[int, object]]:
    files = list(remote_files(paths))
    buckets = buckets_of((storage.base_name(file.path) for file in files), run.buckets)
    return zip(buckets.tolist(), files, strict=True)
