"""The steps of a build up to its plan, as plain functions. They need no Beam and open no image."""

import os

from beam_pipeline import Spec
from beam_pipeline.model.sample import Listed
from beam_pipeline.steps.admit.check import Checker
from beam_pipeline.steps.curate.notes import checked_notes
from beam_pipeline.steps.curate.relabel import Relabeller
from beam_pipeline.steps.curate.select import Selector
from beam_pipeline.steps.match.baseline import Baseline, begin
from beam_pipeline.steps.plan.plan import make_plan
from beam_pipeline.steps.plan.survey import Survey
from beam_pipeline.steps.run import Run
from beam_pipeline.transforms.curate import with_corrections


def _curated(samples, run, baseline):
    run, corrections = with_corrections(run)
    relabelled = Relabeller(run, corrections).relabel(Listed(samples))
    selector = Selector(run.spec, corrections)
    stages = [relabelled, selector.select(relabelled.listed)]
    if run.spec.max_per_class:
        caps = dict(selector.cap([lowest]) for _, lowest in selector.lowest_by_class(stages[-1].listed))
        stages.append(selector.within_caps(stages[-1].listed, caps))
    return stages[-1].listed.samples, checked_notes(baseline, [stage.notes for stage in stages], corrections, run)


def _surveyed(samples, run, baseline):
    survey = Survey()
    if run.spec.curates:
        samples, survey.curation = _curated(samples, run, baseline)
    rows, problems = Checker(run.spec).check(samples)
    assert not problems
    survey.add_rows(rows, run.spec.recipes(), run.spec.shuffle)
    return rows, survey


def rows_of(samples, **settings):
    """By key, curated and with their splits."""
    rows, _ = _surveyed(samples, Run(out="", spec=Spec(**settings)), Baseline(None))
    return {row.key: row for row in rows.each()}


def plan_of(samples, out="out", renumber_classes=False, known_ids=(), **settings):
    """For the next version of the dataset in `out`, which need not exist."""
    options = {"renumber_classes": renumber_classes, "known_ids": dict(known_ids)}
    run = Run(out=os.path.abspath(out), spec=Spec(**settings), dry_run=True, **options)
    _, survey = _surveyed(samples, run, baseline := begin(run))
    return make_plan(baseline, [survey], run)
