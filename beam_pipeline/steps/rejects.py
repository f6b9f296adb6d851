"""Sort and serialise the rejects in blocks of lines, so that the commit only has to join them."""

import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from beam_pipeline import storage
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.result import SHOWN_REJECTS
from beam_pipeline.model.sample import Reject

_BLOCK_LINES = 100_000
_SORTED_AT_MOST = 100_000  # for the fingerprint


@dataclass
class RejectBlock:
    first: list[Reject]
    count: int
    lines: bytes  # of rejects.jsonl
    hash_sum: int


def by_block(rejects: list[Reject]) -> Iterator[tuple[tuple[str, int], Reject]]:
    return (((reject.source, reject.line // _BLOCK_LINES), reject) for reject in rejects)


def _identity(reject: Reject) -> tuple[str, str]:
    """Neither sorting the list nor moving the folder changes it, so neither makes a new version."""
    return storage.base_name(reject.path), reject.reason


def block_of_rejects(rejects: list[Reject]) -> RejectBlock:
    in_order = sorted(rejects)
    lines = "".join(json.dumps(reject._asdict()) + "\n" for reject in in_order).encode()
    hashes = (int(fingerprint(_identity(reject)), 16) for reject in rejects)
    return RejectBlock(in_order[:SHOWN_REJECTS], len(rejects), lines, sum(hashes))


class AllRejects:
    """In order of source and line."""

    def __init__(self, blocks: Iterable[RejectBlock]) -> None:
        self._blocks = sorted(blocks, key=lambda block: block.first)
        self.count = sum(block.count for block in self._blocks)
        self.first = list(itertools.islice((one for block in self._blocks for one in block.first), SHOWN_REJECTS))

    def file(self) -> bytes:
        return b"".join(block.lines for block in self._blocks)

    def fingerprint(self) -> str:
        if self.count > _SORTED_AT_MOST:
            return fingerprint(sum(block.hash_sum for block in self._blocks))
        return fingerprint(sorted(_identity(Reject(**json.loads(line))) for line in self.file().splitlines()))
