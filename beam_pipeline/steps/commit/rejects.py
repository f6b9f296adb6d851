"""Sort and serialise the rejects in blocks of lines, so that the commit only has to join them."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from beam_pipeline import storage
from beam_pipeline.dataset.documents import from_json
from beam_pipeline.dataset.portable import without_home
from beam_pipeline.model.result import SHOWN_REJECTS
from beam_pipeline.model.sample import ObjectReject, Reject
from beam_pipeline.wording import gist_of

_BLOCK_LINES = 100_000
_FOLDERS = re.compile(r"""(?<![^\s'"])~?/\S*/""")  # of an absolute path in a message


@dataclass
class RejectBlock:
    first: list[Reject]
    count: int
    lines: bytes  # of rejects.jsonl
    object_reasons: Counter[str]  # empty for a block of rows


@dataclass
class _RejectLine:
    path: str
    reason: str


def by_block(rejects: list[Reject]) -> Iterator[tuple[Hashable, Reject]]:
    for reject in rejects:
        # Objects may have a small file each, so theirs go by folder.
        source = storage.parent(reject.source) if isinstance(reject, ObjectReject) else reject.source
        yield (type(reject).__name__, source, reject.line // _BLOCK_LINES), reject


def block_of_rejects(rejects: list[Reject]) -> RejectBlock:
    in_order = sorted(rejects)
    lines = "".join(json.dumps(reject._asdict()) + "\n" for reject in in_order).encode()
    reasons = Counter(gist_of(reject.reason) for reject in rejects if isinstance(reject, ObjectReject))
    return RejectBlock(in_order[:SHOWN_REJECTS], len(rejects), lines, reasons)


class AllRejects:
    """In order of source and line."""

    def __init__(self, blocks: Iterable[RejectBlock]) -> None:
        self._blocks = sorted(blocks, key=lambda block: block.first)
        self.count = sum(block.count for block in self._blocks)
        self.first = list(itertools.islice((one for block in self._blocks for one in block.first), SHOWN_REJECTS))

    def object_reasons(self) -> dict[str, int]:
        reasons = sum((block.object_reasons for block in self._blocks), Counter[str]())
        return dict(sorted(reasons.items(), key=lambda item: (-item[1], item)))

    def file(self, home: str) -> bytes:
        lines = b"".join(block.lines for block in self._blocks).decode()
        return without_home(lines, json.dumps(home)[1:-1]).encode()


def are_same_rejects(old_file: bytes, new_file: bytes) -> bool:
    """Neither sorting the list nor moving the folder changes them, so neither makes a new version."""
    try:
        return old_file == new_file or _identities(old_file) == _identities(new_file)
    except ValueError:  # the old one is damaged
        return False


def _identities(file: bytes) -> Counter[tuple[str, str]]:
    rejects = (from_json(line, _RejectLine) for line in file.splitlines())
    return Counter((storage.base_name(reject.path), _FOLDERS.sub("", reject.reason)) for reject in rejects)
