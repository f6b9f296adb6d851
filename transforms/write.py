"""Samples to a committed dataset. Everything happens in the graph, the commit too."""

import os
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.manifest import to_json
from beam_pipeline.model.result import BuildResult
from beam_pipeline.model.sample import Reject
from beam_pipeline.model.spec import Spec
from beam_pipeline.steps import progress
from beam_pipeline.steps.baseline import Baseline, begin
from beam_pipeline.steps.check import unpack
from beam_pipeline.steps.commit import commit, finish
from beam_pipeline.steps.plan import Plan, make_plan
from beam_pipeline.steps.run import DEFAULT_MAX_SHRINK, Run
from beam_pipeline.steps.summarise import Gathered
from beam_pipeline.steps.survey import Survey
from beam_pipeline.steps.tally import Tally, find_duplicates
from beam_pipeline.steps.write import ShardReport
from beam_pipeline.transforms.batching import MergeAll
from beam_pipeline.transforms.match import MatchSamples, count_passed_over
from beam_pipeline.transforms.shards import GroupIntoShards, WriteShards


def _begin(_: bytes, run: Run) -> Baseline:
    run.check_worker()
    return begin(run)


def _plan(baseline: Baseline, surveys: Iterable[Survey], run: Run) -> Plan:
    plan = make_plan(MergeAll(Survey).merge_accumulators(surveys), baseline, run)
    if tracker := progress.tracker_of(run.id):
        tracker.total = sum(plan.rows.values())
    elif run.is_awaited:
        planned = {"rows": sum(plan.rows.values()), "shards": sum(plan.shards.values())}
        storage.at(run.work).write(storage.join(run.work, workspace.PLANNED), to_json(planned))
    return plan


def _duplicates(group: tuple[str, Iterable[bytes]]) -> Tally:
    return find_duplicates(unpack(group[1]))


def _commit(
    plan: Plan,
    run: Run,
    baseline: Baseline,
    unreadable: Iterable[list[Reject]],
    undecodable: Iterable[list[Reject]] = (),
    reports: Iterable[ShardReport] = (),
    tallies: Iterable[Tally] = (),
) -> tuple[int, BuildResult]:
    rejects = sorted(reject for batches in (unreadable, undecodable) for batch in batches for reject in batch)
    tally = MergeAll(Tally).merge_accumulators(tallies)
    return 0, commit(Gathered(run, baseline, plan, rejects, sorted(reports), tally))


def _finish(group: tuple[int, Iterable[BuildResult]], run: Run) -> BuildResult:
    return finish(next(iter(group[1])), run)


class BuildDataset(beam.PTransform):
    """Takes `samples`, and perhaps `passed_over`."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def expand(self, inputs: Any) -> Any:
        run, samples = self._run, inputs["samples"]
        baseline = samples.pipeline | beam.Impulse() | "Begin" >> beam.Map(_begin, run).with_output_types(Any)
        matched: Any = {"samples": samples, "baseline": baseline} | MatchSamples(run)
        surveys = matched.surveys
        if "passed_over" in inputs:
            surveys = (surveys, inputs["passed_over"] | beam.Map(count_passed_over)) | "Surveys" >> beam.Flatten()
        plan = baseline | "Plan" >> beam.Map(_plan, AsIter(surveys), run).with_output_types(Any)
        gathered = [AsSingleton(baseline), AsIter(matched.rejects)]
        if not run.dry_run:
            shards = {"rows": matched.rows, "plan": plan} | GroupIntoShards(run)
            written: Any = {"shards": shards, "plan": plan, "baseline": baseline} | WriteShards(run)
            duplicates = written.copies | "GroupContents" >> beam.GroupByKey() | beam.Map(_duplicates)
            tallies = (written.tallies, duplicates) | "Tallies" >> beam.Flatten()
            tally = tallies | "Tally" >> beam.CombineGlobally(MergeAll(Tally)).without_defaults()
            gathered += [AsIter(written.rejects), AsIter(written.reports), AsIter(tally)]
        committed = plan | "Commit" >> beam.Map(_commit, run, *gathered).with_output_types(tuple[int, Any])
        # The shuffle keeps a retry of the clearing up from repeating a commit whose files are gone.
        return committed | "Checkpoint" >> beam.GroupByKey() | "Finish" >> beam.Map(_finish, run).with_output_types(Any)


class WriteDataset(beam.PTransform):
    """Write `Sample`s as the next version of the dataset in `out`, and yield one `BuildResult`.

    The keyword arguments are those of `build`. A refusal, such as too many rejects, fails the pipeline.
    """

    def __init__(
        self,
        out: str | os.PathLike[str],
        spec: Spec | None = None,
        *,
        full: bool = False,
        checksum: bool = False,
        max_shrink: str = DEFAULT_MAX_SHRINK,
        keep: int | None = None,
        fail_on_leakage: bool = False,
        workers: int | None = None,
    ) -> None:
        super().__init__()
        self._run = Run(
            out=storage.absolute(out),
            spec=spec or Spec(),
            full=full,
            checksum=checksum,
            max_shrink=max_shrink,
            keep=keep,
            fail_on_leakage=fail_on_leakage,
            workers=workers,
        )

    def expand(self, samples: Any) -> Any:
        return {"samples": samples} | BuildDataset(self._run)
