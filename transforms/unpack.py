"""Unpack each compressed tar that has images to decode, once, into the work folder."""

from collections.abc import Iterable

from apache_beam import PCollection
from apache_beam.pvalue import AsIter

from beam_pipeline.steps.plan.plan import Plan
from beam_pipeline.storage.archives import ArchiveFile
from beam_pipeline.transforms.common import Map, Pick, Step
from beam_pipeline.transforms.shuffle import Spread


class AfterUnpacking(Step):
    """Gives the plan again, when its archives are ready."""

    def expand(self, plan: PCollection[Plan]) -> PCollection[Plan]:
        unpacked = plan | Pick("packed") | Spread() | Map(ArchiveFile.unpack)
        return plan | Map(_same, AsIter(unpacked))


def _same(plan: Plan, _: Iterable[None]) -> Plan:
    return plan
