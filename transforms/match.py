"""Samples to rows that know their split, their image's version and any old record of it."""

from collections.abc import Iterator

from apache_beam import PCollection
from apache_beam.pvalue import AsIter, AsSingleton

from beam_pipeline.model.sample import Listed
from beam_pipeline.model.spec import Spec
from beam_pipeline.steps import match, remote_files
from beam_pipeline.steps.baseline import OldShard
from beam_pipeline.steps.check import Checker, ClassCuts, Stratum, class_cuts
from beam_pipeline.steps.run import Run
from beam_pipeline.transforms.common import Apply, FlatMap, Just, Map, Step, StepFn
from beam_pipeline.transforms.shuffle import Gather, Packed, Scatter


class _MatchFn(StepFn):
    def __init__(self, run: Run) -> None:
        self._run = run

    def start_bundle(self) -> None:
        self._matcher = match.Matcher(self._run)

    def process(self, bucket: list[match.BucketItem]) -> Iterator[match.Matched]:
        yield self._matcher.match(bucket)

    def finish_bundle(self) -> None:
        self._matcher.close()


class Match(Step):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def expand(self, inputs: tuple[PCollection[Listed], PCollection[OldShard]]) -> PCollection[match.Matched]:
        (samples, old_shards), run = inputs, self._run
        cuts = [AsSingleton(samples | _CutClasses(run.spec))] if run.spec.stratify else []
        scattered = [
            samples | Scatter(match.bucket_samples, run, *cuts),
            old_shards | Scatter(match.bucket_old_records, run),
        ]
        if run.has_remote_images:
            scattered.append(samples | _ListBuckets(run))
        return tuple(scattered) | "Buckets" >> Gather() | "Join" >> Apply(_MatchFn(run))


class _ListBuckets(Step):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def expand(self, samples: PCollection[Listed]) -> PCollection[Packed]:
        drawn = samples | FlatMap(remote_files.cut_paths, self._run)
        cuts = samples.pipeline | Just(None) | Map(remote_files.in_order, AsIter(drawn))
        ranges = samples | Scatter(remote_files.paths_by_range, self._run, AsSingleton(cuts)) | Gather()
        return ranges | Scatter(match.bucket_remote_files, self._run)


class _CutClasses(Step):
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
