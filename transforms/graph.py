"""The whole build, from samples to a committed version. `steps/` has the logic of each step."""

from apache_beam import PCollection
from apache_beam.pvalue import AsIter

from beam_pipeline.model.result import BuildResult
from beam_pipeline.model.sample import Listed
from beam_pipeline.steps.match.baseline import Baseline, begin
from beam_pipeline.steps.match.match import Matched
from beam_pipeline.steps.plan.plan import Plan, plan_dataset
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.write.report import Written
from beam_pipeline.transforms.admit import Admit
from beam_pipeline.transforms.commit import Commit
from beam_pipeline.transforms.common import Concatenate, Just, Map, Pick, Step
from beam_pipeline.transforms.curate import Curate, with_corrections
from beam_pipeline.transforms.groups import DropShared, SurveyGroups
from beam_pipeline.transforms.match import Match
from beam_pipeline.transforms.metrics import ShowProgress
from beam_pipeline.transforms.place import Place
from beam_pipeline.transforms.shuffle import Spread
from beam_pipeline.transforms.tally import CountWritten
from beam_pipeline.transforms.unpack import AfterUnpacking
from beam_pipeline.transforms.write import WriteShards


class BuildDataset(Step):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run, self._corrections = with_corrections(run)

    def expand(self, samples: PCollection[Listed]) -> PCollection[BuildResult]:
        run = self._run
        baseline: PCollection[Baseline] = samples.pipeline | Just(run) | Map(begin)
        old_shards = baseline | Pick("shards") | Spread()
        curated = []
        if run.spec.curates:
            samples, *curated = (samples, baseline) | Curate(run, self._corrections)
        admitted = samples | Admit(run)
        kept = admitted | DropShared(run) if run.spec.shared_groups == "drop" else admitted
        matched: PCollection[Matched] = (kept, old_shards) | Match(run)
        of_groups = [admitted | SurveyGroups(run)] if run.has_groups else []
        surveys = (matched | Pick("survey"), *curated, *of_groups) | "Surveys" >> Concatenate()
        plan: PCollection[Plan] = baseline | Map(plan_dataset, AsIter(surveys), run)
        if run.has_archives and not run.dry_run:
            plan = plan | AfterUnpacking()
        shards = (matched | Pick("rows"), old_shards, plan) | Place(run)
        written: PCollection[Written] = (shards, plan) | WriteShards(run)
        rejects = (
            matched | "Unreadable" >> Pick("rejects"),
            written | "Undecodable" >> Pick("rejects"),
        ) | Concatenate()
        reports, tallies = written | Pick("report"), (written, old_shards, plan) | CountWritten(run)
        _ = (matched, written) | ShowProgress(run)
        return (plan, baseline, rejects, reports, tallies) | Commit(run)
