"""All that later steps need of a shard. It holds no pixels, and nothing for each record that they must unpack."""

from dataclasses import dataclass

import msgspec

from beam_pipeline.dataset.manifest import Shard
from beam_pipeline.model.sample import Reject
from beam_pipeline.steps.commit.tally import Tally
from beam_pipeline.steps.packing import Packed


@dataclass
class ShardReport:
    shard: Shard
    folder: str  # where its files are until the commit
    kept_from: str | None = None  # its name in the current version, if it is unchanged
    encoded: int = 0
    repaired: int = 0  # images decoded again because their old record was damaged
    worker: str = ""  # of Beam's

    @property
    def is_kept(self) -> bool:
        return self.kept_from is not None

    @property
    def files_now(self) -> list[str]:
        """The names of its files in `folder`."""
        return list(msgspec.structs.replace(self.shard, name=self.kept_from or self.shard.name).files)


@dataclass
class Written:
    report: ShardReport
    rejects: list[Reject]
    tally: Tally
    copies: list[Packed]  # its records' contents, on their way to meet those of the other shards
    differences: list[Packed]  # from the current version's shard that it succeeds
