"""The first step of a build: set aside images that samples hold, and apply --limit."""

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsSingleton

from beam_pipeline.model.sample import Listed
from beam_pipeline.steps.admit import subset
from beam_pipeline.steps.admit.set_aside import set_images_aside
from beam_pipeline.transforms.common import Map, RunStep


class Admit(RunStep):
    def expand(self, samples: PCollection[Listed]) -> PCollection[Listed]:
        count, share = self._run.spec.kept_rows()
        if share:
            samples = samples | Map(subset.within_limit, subset.cut_of_share(float(share)))
        samples = samples | Map(set_images_aside, self._run)
        if not count:
            return samples
        lowest = samples | Map(subset.lowest_hashes, count) | beam.CombineGlobally(subset.lowest_of, count)
        return samples | Map(subset.within_limit, AsSingleton(lowest))
