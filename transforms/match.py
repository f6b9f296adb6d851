"""Samples to rows that know their split, their image's version and any old record of it."""

from collections.abc import Iterator

from apache_beam import PCollection
from apache_beam.pvalue import AsIter, AsSingleton
from apache_beam.transforms.window import GlobalWindows

from beam_pipeline.dataset.spec import Spec
from beam_pipeline.model.sample import Listed
from beam_pipeline.steps.admit.check import Checker, ClassCuts, Stratum, class_cuts
from beam_pipeline.steps.match import buckets, remote_files
from beam_pipeline.steps.match.baseline import OldShard
from beam_pipeline.steps.match.match import Matched, match
from beam_pipeline.steps.packing import Group, Packed
from beam_pipeline.steps.run import Run
from beam_pipeline.transforms.common import Apply, FlatMap, Just, Map, Step, StepFn
from beam_pipeline.transforms.pooled import FlatMapInPool
from beam_pipeline.transforms.shuffle import Gather, Groups, Scatter


class _CheckFn(StepFn):
    def __init__(self, run: Run) -> None:
        self._run = run

    def start_bundle(self) -> None:
        self._buckets = buckets.RowBuckets(self._run)

    def process(self, listed: Listed, cuts: ClassCuts | None = None) -> list[Packed]:
        return self._buckets.add(listed, cuts)

    def finish_bundle(self) -> Iterator[object]:
        yield from map(GlobalWindows.windowed_value, self._buckets.flush())


class Match(Step):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def expand(self, inputs: tuple[PCollection[Listed], PCollection[OldShard]]) -> PCollection[Matched]:
        (samples, old_shards), run = inputs, self._run
        needs_cuts = run.spec.stratify and not run.spec.curates  # curating has given the rows their splits
        cuts = [AsSingleton(samples | CutClasses(run.spec))] if needs_cuts else []
        scattered = [
            samples | "Check" >> Apply(_CheckFn(run), *cuts),
            old_shards | FlatMapInPool(run, OldShard.is_small, buckets.bucket_old_records, run),
        ]
        if run.has_remote_images:
            scattered.append(samples | _ListBuckets(run))
        return tuple(scattered) | "Buckets" >> Groups() | FlatMapInPool(run, Group.is_small, match, run, link=True)


class _ListBuckets(Step):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def expand(self, samples: PCollection[Listed]) -> PCollection[Packed]:
        sampled = samples | FlatMap(remote_files.cut_paths)
        cuts = samples.pipeline | Just(None) | Map(remote_files.in_order, AsIter(sampled))
        ranges = samples | Scatter(remote_files.paths_by_range, AsSingleton(cuts)) | Gather()
        return ranges | Scatter(buckets.bucket_remote_files, self._run)


class CutClasses(Step):
    """For --stratify: where each class is cut, so that its shares are exact."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self._spec = spec

    def expand(self, samples: PCollection[Listed]) -> PCollection[ClassCuts]:
        cuts = samples | Scatter(_by_class, self._spec) | Gather() | Map(class_cuts, self._spec)
        return samples.pipeline | Just(None) | Map(_all_cuts, AsIter(cuts))


def _by_class(listed: Listed, spec: Spec) -> Iterator[tuple[str, Stratum]]:
    return ((ascii(stratum.label), stratum) for stratum in Checker(spec).strata(listed.samples))


def _all_cuts(_: None, parts: list[ClassCuts]) -> ClassCuts:
    return {label: cuts for part in parts for label, cuts in part.items()}
