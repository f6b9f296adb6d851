"""What the audit's job finds. Records are named by their numbers, counted through a version's shards in order."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from msgspec import Struct

from beam_pipeline.model.table import Flags, Integers, Table


class Relation(IntEnum):
    """How a record stands to a near copy of it."""

    TRAINING_LEAK = 0  # just one of the two is in the training split
    HELD_OUT_LEAK = 1  # they are in two other splits
    CONFLICT = 2  # their labels disagree
    DUPLICATE = 3  # the copy comes earlier in the same split


@dataclass(eq=False)
class NearCopies(Table):
    """A record has one row for each relation, however many copies it has."""

    relation: Integers
    record: Integers
    copy: Integers
    distance: Integers  # in bits of the hash
    is_mirrored: Flags

    def nearest(self) -> "NearCopies":
        """Of the rows that several bands gave for one record and relation."""
        ordered = self.take(np.lexsort((self.copy, self.distance, self.record, self.relation)))
        is_first = (np.diff(ordered.record, prepend=-1) != 0) | (np.diff(ordered.relation, prepend=-1) != 0)
        return ordered.take(is_first)


class ChannelStatistics(Struct):
    """Over every pixel of the training split, on a scale from 0 to 1."""

    mean: list[float]
    std: list[float]


class AuditOutcome(Struct):
    """What the job hands to its launcher."""

    images: int = 0
    copies: list[tuple[Relation, int, int, int, bool]] = []  # the rows of `NearCopies`
    blanks: list[int] = []
    channels: ChannelStatistics | None = None
