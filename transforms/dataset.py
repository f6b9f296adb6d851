"""`build` for a pipeline of the user's own."""

import dataclasses
import os

from apache_beam import PCollection

from beam_pipeline import storage
from beam_pipeline.errors import check_choice
from beam_pipeline.model.result import BuildResult
from beam_pipeline.model.sample import Sample
from beam_pipeline.model.spec import Spec
from beam_pipeline.sources.options import LABEL_TYPES
from beam_pipeline.steps.run import DEFAULT_MAX_SHRINK, Run
from beam_pipeline.transforms.common import Step
from beam_pipeline.transforms.graph import BuildDataset
from beam_pipeline.transforms.read import BatchSamples, given_label_type


class WriteDataset(Step):
    """Write `Sample`s as the next version of the dataset in `out`, and yield one `BuildResult`.

    The keyword arguments are those of `build`; `label_type` defaults to that of the `ReadSamples` before it.
    A refusal, such as too many rejects, fails the pipeline.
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
        label_type: str = "auto",
    ) -> None:
        super().__init__()
        check_choice("label_type", label_type, LABEL_TYPES)
        self._run = Run(
            out=storage.absolute(out),
            spec=spec or Spec(),
            full=full,
            checksum=checksum,
            max_shrink=max_shrink,
            keep=keep,
            fail_on_leakage=fail_on_leakage,
            workers=workers,
            label_type=label_type,
            has_archives=True,  # it may have
        )

    def expand(self, samples: PCollection[Sample]) -> PCollection[BuildResult]:
        run = self._run
        if run.label_type == "auto":
            run = dataclasses.replace(run, label_type=given_label_type(samples))
        return samples | BatchSamples() | BuildDataset(run)
