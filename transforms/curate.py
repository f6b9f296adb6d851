"""Change labels and leave rows out, as the user's curating flags say."""

import dataclasses
from collections.abc import Iterable

from apache_beam import PCollection
from apache_beam.pvalue import AsIter, AsSingleton

from beam_pipeline import storage
from beam_pipeline.model.curation import Corrections
from beam_pipeline.model.sample import Listed
from beam_pipeline.sources.curation_files import read_corrections
from beam_pipeline.steps.curate.notes import CurationNotes, checked_notes
from beam_pipeline.steps.curate.relabel import Relabeller
from beam_pipeline.steps.curate.select import Caps, Selector
from beam_pipeline.steps.match.baseline import Baseline
from beam_pipeline.steps.plan.survey import Survey
from beam_pipeline.steps.run import Run
from beam_pipeline.transforms.common import Concatenate, Just, Map, Pick, Step
from beam_pipeline.transforms.match import CutClasses
from beam_pipeline.transforms.shuffle import Gather, Scatter


def with_corrections(run: Run) -> tuple[Run, Corrections]:
    """They are read as the graph is built, so that workers need not see their file."""
    if run.spec.corrections is None:
        return run, Corrections()
    corrections = read_corrections(storage.absolute(run.spec.corrections), run.list_encoding)
    return dataclasses.replace(run, corrections=corrections.fingerprint), corrections


class Curate(Step):
    """Gives the samples that stay, and one survey of what was done. A name that matched nothing fails here."""

    def __init__(self, run: Run, corrections: Corrections) -> None:
        super().__init__()
        self._run, self._corrections = run, corrections

    def expand(
        self, inputs: tuple[PCollection[Listed], PCollection[Baseline]]
    ) -> tuple[PCollection[Listed], PCollection[Survey]]:
        samples, baseline = inputs
        run, corrections, begin = self._run, self._corrections, samples.pipeline
        selector = Selector(run.spec, corrections)
        stages = [samples | Map(Relabeller(run, corrections).relabel)]
        samples = stages[-1] | "Relabelled" >> Pick("listed")
        cuts = [AsSingleton(samples | CutClasses(run.spec))] if run.spec.stratify else []
        stages.append(samples | Map(selector.select, *cuts))
        samples = stages[-1] | "Selected" >> Pick("listed")
        if run.spec.max_per_class:
            each = samples | Scatter(selector.lowest_by_class) | Gather() | Map(selector.cap)
            caps = begin | "Caps" >> Just(None) | Map(_all_caps, AsIter(each))
            stages.append(samples | Map(selector.within_caps, AsSingleton(caps)))
            samples = stages[-1] | "Capped" >> Pick("listed")
        notes = tuple(stage | f"Notes{number}" >> Pick("notes") for number, stage in enumerate(stages)) | Concatenate()
        return samples, baseline | Map(checked_notes, AsIter(notes), corrections, run) | Map(_survey)


def _all_caps(_: None, each: Iterable[tuple[object, str]]) -> Caps:
    return dict(each)


def _survey(notes: CurationNotes) -> Survey:
    return Survey(curation=notes)
