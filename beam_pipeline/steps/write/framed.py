"""Write the records of a run of rows through the sink, and note where each lies."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Self

from beam_pipeline import storage
from beam_pipeline.model.entry import Entry
from beam_pipeline.model.rows import Row
from beam_pipeline.steps.write.records import MadeRecord
from beam_pipeline.tfrecord.framing import last_crc
from beam_pipeline.workers.link import Link

WriteRecord = Callable[[object, bytes], None]  # the sink's: it frames a payload, and hands that to a file's `write`

_PIECE_BYTES = 1 << 17  # stays in the CPU's cache until it is hashed and written
_REPORT_SECONDS = 0.1


@dataclass
class Framed:
    entries: list[Entry] = field(default_factory=list)  # one for each row
    size: int = 0
    encoded: int = 0
    repaired: int = 0  # images decoded again because their old record was damaged
    unsteady: list[int] = field(default_factory=list)  # the places of rows whose stamps may not be kept

    def extend(self, following: Self) -> None:
        for entry in following.entries:
            entry.offset += 0 if entry.is_reject else self.size
        self.unsteady += [len(self.entries) + place for place in following.unsteady]
        self.entries += following.entries
        self.size += following.size
        self.encoded += following.encoded
        self.repaired += following.repaired


def write_framed(
    rows: list[Row], records: Iterable[MadeRecord], write_record: WriteRecord, file: storage.Writer, link: Link
) -> Framed:
    done, pending = Framed(), list[bytes | memoryview]()
    collector, entries = SimpleNamespace(write=pending.append), done.entries
    written = reported = 0
    next_report = 0.0
    for row, made in zip(rows, records, strict=True):
        entry = made.entry
        if not entry.reason:
            if made.framed:
                pending.append(made.framed)
            else:
                write_record(collector, made.payload)
            entry.offset, entry.crc = done.size, last_crc(pending[-1])
            done.size += entry.length
        if made.is_decoded:
            done.encoded += 1
            done.repaired += row.old is not None
        if not made.is_steady:
            done.unsteady.append(len(entries))
        entries.append(entry)
        if done.size - written >= _PIECE_BYTES:
            file.write(b"".join(pending))
            pending.clear()
            written = done.size
        if time.monotonic() > next_report:
            link.advance(len(entries) - reported)
            reported, next_report = len(entries), time.monotonic() + _REPORT_SECONDS
    file.write(b"".join(pending))
    link.advance(len(entries) - reported)
    return done
