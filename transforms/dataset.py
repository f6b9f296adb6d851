"""`build` for a pipeline of the user's own."""

import dataclasses
import os
from collections.abc import Mapping

from apache_beam import PCollection

from beam_pipeline import storage
from beam_pipeline.dataset.spec import Spec
from beam_pipeline.model.result import BuildResult
from beam_pipeline.model.sample import Sample
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.steps.run import DEFAULT_MAX_SHRINK, Run
from beam_pipeline.transforms.common import Step
from beam_pipeline.transforms.graph import BuildDataset
from beam_pipeline.transforms.read import BatchSamples, reading_options


class WriteDataset(Step):
    """Write `Sample`s as the next version of the dataset in `out`, and yield one `BuildResult`.

    The keyword arguments are those of `build`; `label_type` and `feature` convert nothing, and default to those of
    the `ReadSamples` before it. A refusal, such as too many rejects, fails the pipeline.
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
        renumber_classes: bool = False,
        workers: int | None = None,
        label_type: str = "auto",
        feature: Mapping[str, str] = {},
    ) -> None:
        super().__init__()
        self._given = ReadOptions(label_type=label_type, feature=feature)
        self._run = Run(
            out=storage.absolute(out),
            spec=spec or Spec(),
            full=full,
            checksum=checksum,
            max_shrink=max_shrink,
            keep=keep,
            fail_on_leakage=fail_on_leakage,
            renumber_classes=renumber_classes,
            workers=workers,
            has_groups=True,
            has_archives=True,  # it may have
        )

    def expand(self, samples: PCollection[Sample]) -> PCollection[BuildResult]:
        given = [self._given, *reading_options(samples)]
        run = dataclasses.replace(
            self._run,
            label_type=next((one.label_type for one in given if one.label_type != "auto"), "auto"),
            feature_types={name: kind for one in reversed(given) for name, kind in one.feature.items()},
        )
        return samples | BatchSamples() | BuildDataset(run)
