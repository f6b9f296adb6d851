"""Samples to rows that know their split, their file's version and any old record of theirs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton, TaggedOutput

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.model import placement
from beam_pipeline.model.sample import Reject, Sample
from beam_pipeline.sources.source import PassedOver
from beam_pipeline.steps.baseline import Baseline, OldShard, old_entries
from beam_pipeline.steps.check import RowMaker, pack, sample_reject, unpack
from beam_pipeline.steps.match import Matcher, bucket_of, identity
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.survey import Survey
from beam_pipeline.transforms.batching import BatchingFn, scatter

# Each row in the join starts with one of these.
_LISTED, _LISTING, _OLD, _REJECT = range(4)


class _KeySamples(BatchingFn):
    """Also notes which remote folders hold the images, and between which names."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def start_bundle(self) -> None:
        super().start_bundle()
        self._maker = RowMaker(self._run.spec)
        self._folders: dict[str, tuple[str, str]] = {}

    def process(self, sample: Sample, class_cuts: Any = None) -> list[Any] | None:
        try:
            fields = self._maker.make(sample, class_cuts)
        except Rejected as reason:
            self.batches[bucket_of(str(sample.line))].append((_REJECT, tuple(sample_reject(sample, reason))))
            return self.flush_if_full(1)
        key, path, array_row = sample.key, sample.path, sample.array_row
        name = identity(key, path, array_row[1] if array_row else -1, self._run.checksum)
        self.batches[bucket_of(name)].append((_LISTED, fields))
        if not array_row and not self._run.checksum and storage.is_remote(path):
            folder, _, file = path.rpartition("/")
            first, last = self._folders.get(folder, (file, file))
            self._folders[folder] = min(first, file), max(last, file)
        return self.flush_if_full(1)

    def flush(self) -> list[Any]:
        folders, self._folders = self._folders, {}
        return super().flush() + [TaggedOutput("folders", item) for item in folders.items()]


def _listing(group: tuple[str, Iterable[tuple[str, str]]]) -> Iterator[tuple[int, Any]]:
    folder, names = group[0], [name for pair in group[1] for name in pair]
    for name, stat in storage.at(folder).files_between(folder, min(names), max(names)):
        yield bucket_of(f"{folder}/{name}"), (_LISTING, (f"{folder}/{name}", stat[:2]))


def _old_records(group: tuple[int, Iterable[OldShard]], run: Run) -> Iterator[tuple[int, Any]]:
    for old in old_entries(group[0], next(iter(group[1])), run):
        yield bucket_of(identity(old[1][0], old[1][1], old[1][2], run.checksum)), (_OLD, old)


def _numbered_shards(baseline: Baseline) -> Iterator[tuple[int, OldShard]]:
    return enumerate(baseline.shards)


class _Match(beam.DoFn):
    def __init__(self, run: Run) -> None:
        self._run = run

    def start_bundle(self) -> None:
        self._matcher = Matcher(self._run)

    def process(self, bucket: tuple[int, Iterable[bytes]]) -> Iterator[Any]:
        parts: tuple[list[Any], ...] = ([], [], [], [])
        for kind, row in unpack(bucket[1]):
            parts[kind].append(row)
        rows, rejects, survey = self._matcher.match(parts[_LISTED], dict(parts[_LISTING]), parts[_OLD])
        survey.counts["listed"] += len(parts[_REJECT])
        yield pack([tuple(row) for row in rows])
        yield TaggedOutput("surveys", survey)
        if rejects := rejects + [Reject._make(fields) for fields in parts[_REJECT]]:
            yield TaggedOutput("rejects", rejects)

    def finish_bundle(self) -> None:
        self._matcher.close()


class _Strata(BatchingFn):
    def __init__(self, run: Run) -> None:
        self._maker = RowMaker(run.spec)

    def process(self, sample: Sample) -> list[Any] | None:
        if stratum := self._maker.stratum(sample):
            self.batches[ascii(stratum[0])].append(stratum)
        return self.flush_if_full(1)


def _class_cuts(group: tuple[str, Iterable[bytes]], run: Run) -> tuple[Any, Any]:
    strata = unpack(group[1])
    return strata[0][0], placement.exact_cuts((place for _, place in strata), run.spec.shares())


def count_passed_over(others: PassedOver) -> Survey:
    return Survey(Counter(passed_over=others.files, comments=others.comments))


class MatchSamples(beam.PTransform):
    """Gives `rows` (packed), `surveys` and `rejects` (in lists)."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def expand(self, inputs: Any) -> Any:
        run, samples = self._run, inputs["samples"]
        context = []
        if run.spec.stratify:
            strata = samples | "HashByClass" >> beam.ParDo(_Strata(run)).with_output_types(tuple[str, bytes])
            cuts = strata | "GroupClasses" >> beam.GroupByKey() | "Cut" >> beam.Map(_class_cuts, run)
            context.append(AsSingleton(cuts | beam.combiners.ToDict()))
        keyed = samples | "KeySamples" >> beam.ParDo(_KeySamples(run), *context).with_outputs("folders", main="rows")
        keyed.rows.element_type = beam.typehints.Tuple[int, bytes]
        keyed.folders.element_type = beam.typehints.Tuple[str, Any]
        listings = keyed.folders | "GroupFolders" >> beam.GroupByKey() | "List" >> scatter(_listing, key_type=int)
        olds = (
            inputs["baseline"]
            | "OldShards" >> beam.FlatMap(_numbered_shards).with_output_types(tuple[int, Any])
            | "SpreadOldShards" >> beam.GroupByKey()
            | "ReadIndexes" >> scatter(_old_records, run, key_type=int)
        )
        buckets = (keyed.rows, listings, olds) | beam.Flatten() | "GroupBuckets" >> beam.GroupByKey()
        return buckets | "Match" >> beam.ParDo(_Match(run)).with_outputs("surveys", "rejects", main="rows")
