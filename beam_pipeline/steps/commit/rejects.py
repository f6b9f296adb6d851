"""Sort and serialise the rejects in blocks of lines, so that the commit only has to join them."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from beam_pipeline import storage
from beam_pipeline.dataset.portable import without_home
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.result import SHOWN_REJECTS
from beam_pipeline.model.sample import ObjectReject, Reject
from beam_pipeline.wording import gist_of

_BLOCK_LINES = 100_000
_SORTED_AT_MOST = 100_000  # for the fingerprint


@dataclass
class RejectBlock:
    first: list[Reject]
    count: int
    lines: bytes  # of rejects.jsonl
    hash_sum: int
    object_reasons: Counter[str]  # empty for a block of rows


def by_block(rejects: list[Reject]) -> Iterator[tuple[Hashable, Reject]]:
    for reject in rejects:
        # Objects may have a small file each, so theirs go by folder.
        source = storage.parent(reject.source) if isinstance(reject, ObjectReject) else reject.source
        yield (type(reject).__name__, source, reject.line // _BLOCK_LINES), reject


def _identity(reject: Reject) -> tuple[str, str]:
    """Neither sorting the list nor moving the folder changes it, so neither makes a new version."""
    return storage.base_name(reject.path), re.sub(r"(?<!\S)/\S*/", "", reject.reason)


def block_of_rejects(rejects: list[Reject]) -> RejectBlock:
    in_order = sorted(rejects)
    lines = "".join(json.dumps(reject._asdict()) + "\n" for reject in in_order).encode()
    hashes = (int(fingerprint(_identity(reject)), 16) for reject in rejects)
    reasons = Counter(gist_of(reject.reason) for reject in rejects if isinstance(reject, ObjectReject))
    return RejectBlock(in_order[:SHOWN_REJECTS], len(rejects), lines, sum(hashes), reasons)


class AllRejects:
    """In order of source and line."""

    def __init__(self, blocks: Iterable[RejectBlock]) -> None:
        self._blocks = sorted(blocks, key=lambda block: block.first)
        self.count = sum(block.count for block in self._blocks)
        self.first = list(itertools.islice((one for block in self._blocks for one in block.first), SHOWN_REJECTS))

    def object_reasons(self) -> dict[str, int]:
        reasons = sum((block.object_reasons for block in self._blocks), Counter[str]())
        return dict(sorted(reasons.items(), key=lambda item: (-item[1], item)))

    def file(self, home: str = "") -> bytes:
        lines = b"".join(block.lines for block in self._blocks).decode()
        return without_home(lines, json.dumps(home)[1:-1]).encode()

    def fingerprint(self) -> str:
        if self.count > _SORTED_AT_MOST:
            return fingerprint(sum(block.hash_sum for block in self._blocks))
        return fingerprint(sorted(_identity(Reject(**json.loads(line))) for line in self.file().splitlines()))
