"""A shard that holds much of a build's work is written in parts, so that few shards keep all cores busy."""

import itertools
import math
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from beam_pipeline import storage
from beam_pipeline.errors import StorageError
from beam_pipeline.model.refs import Form
from beam_pipeline.model.rows import Rows
from beam_pipeline.steps.plan.plan import Plan
from beam_pipeline.steps.write.framed import Framed

_PARTS_FOR_A_PROCESS = 2  # so that they all end at about the same time
_UNEVEN = 0.2  # shards differ a little in size, and that is no reason for one more part
_FEWEST_IMAGES = 8  # in a part
_COPIES_FOR_A_DECODE = 8  # a part's records are copied once more, and that many copies take as long as one decoding


class ShardPart(NamedTuple):
    start: int
    stop: int
    path: str  # on this machine

    @property
    def places(self) -> slice:
        return slice(self.start, self.stop)

    @contextmanager
    def create(self) -> Iterator[storage.Writer]:
        """It is not synced, since no other build will read it."""
        try:
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            with open(self.path, "wb") as file:
                yield file
        except OSError as error:
            raise StorageError(f"cannot write {self.path}: {error.strerror}") from error
        except BaseException:  # it may have been begun after the others were deleted
            self.delete()
            raise

    def delete(self) -> None:
        with suppress(OSError):
            os.unlink(self.path)


def join_parts(parts: dict[ShardPart, Framed], shard: storage.Writer) -> Framed:
    whole = Framed()
    for part, framed in parts.items():
        with storage.at(part.path).open(part.path) as file:
            shutil.copyfileobj(file, shard, 1 << 18)
        part.delete()
        whole.extend(framed)
    return whole


def divided(rows: Rows, plan: Plan, processes: int, folder: str) -> list[ShardPart]:
    """No parts if one process should write it all. Else each has about the same number of images to decode."""
    new = np.flatnonzero(rows.needs_decoding())
    only_copies = plan.form is Form.PIXELS and plan.spec.recipe(plan.form).only_copies
    if processes == 1 or only_copies or len(new) * _COPIES_FOR_A_DECODE <= len(rows):
        return []
    worth = _PARTS_FOR_A_PROCESS * processes * len(new) / plan.counts.to_decode
    count = min(math.ceil(worth - _UNEVEN), len(new) // _FEWEST_IMAGES)
    if count < 2:
        return []
    cuts = [0, *new[np.arange(1, count) * len(new) // count].tolist(), len(rows)]
    start = os.path.join(tempfile.gettempdir() if storage.is_remote(folder) else folder, f"part-{uuid.uuid4().hex}")
    return [ShardPart(first, stop, f"{start}-{first}") for first, stop in itertools.pairwise(cuts)]
