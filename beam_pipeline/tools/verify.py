"""Check every byte of a dataset, or of foreign files."""

import hashlib
import io
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import IO, Any

from msgspec import Struct

from beam_pipeline import storage
from beam_pipeline.dataset.index import read_offsets
from beam_pipeline.dataset.manifest import Shard
from beam_pipeline.dataset.names import MANIFEST, REJECTS, split_of_shard
from beam_pipeline.dataset.versions import Version
from beam_pipeline.errors import BadRecord, DataError, StorageError
from beam_pipeline.model.features import BYTES, Record
from beam_pipeline.model.formats import file_header, image_format
from beam_pipeline.tfrecord.files import DAMAGED, open_records
from beam_pipeline.tfrecord.foreign import declared_sides, guess_image, is_serialised_tensor, likely_shapes
from beam_pipeline.tfrecord.framing import OVERHEAD, Frame, RecordError, decompressed, frames
from beam_pipeline.tfrecord.parse import parse_example

_FAULTS_PER_FILE = 100
_NOTES_PER_FILE = 3
_THREADS = 4  # hashing and reading leave the GIL, parsing does not

_MISSING, _OTHER_HASH = "the file is missing", "the file's SHA-256 differs from the manifest's"


class Fault(Struct):
    file: str
    record: int | None
    offset: int | None
    problem: str


class Verdict(Struct):
    """The fields are the keys of `verify --json`."""

    ok: bool
    files: int
    records: int
    fault_count: int
    faults: list[Fault]
    notes: list[Fault]  # guesses about other tools' records, which never make `ok` false


@dataclass
class _FileReport:
    path: str
    records: int = 0
    fault_count: int = 0
    faults: list[Fault] = field(default_factory=list)
    notes: list[Fault] = field(default_factory=list)
    kinds: dict[tuple[str, str], tuple[int, int]] = field(default_factory=dict)  # the first record and offset of each

    def add_fault(self, problem: str, record: int | None = None, offset: int | None = None, file: str = "") -> None:
        self.fault_count += 1
        if len(self.faults) < _FAULTS_PER_FILE or record is None:
            self.faults.append(Fault(file or self.path, record, offset, problem))


class _HashingReader(io.RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._file: Any = file
        self.sha256 = hashlib.sha256()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._file.readinto(buffer)
        self.sha256.update(buffer[:count])
        return count


def verify(target: Version | list[str]) -> Verdict:
    with ThreadPoolExecutor(_THREADS) as threads:
        if isinstance(target, Version):
            checked = [*threads.map(lambda shard: _check_shard(target, shard), target.shards), _check_manifest(target)]
            files = len(target.shards)
        else:
            checked, files = list(threads.map(_check_foreign, target)), len(target)
    first: dict[str, tuple[str, str]] = {}
    for file in checked:
        for (name, kind), (record, offset) in file.kinds.items():
            usual, where = first.setdefault(name, (kind, f"record {record} of {file.path}"))
            if kind != usual:
                file.add_fault(f"feature {name!r} is {kind} here, but {usual} in {where}", record, offset)
    fault_count = sum(file.fault_count for file in checked)
    faults = [fault for file in checked for fault in file.faults]
    notes = [note for file in checked for note in file.notes]
    return Verdict(not fault_count, files, sum(file.records for file in checked), fault_count, faults, notes)


def _scan(checked: _FileReport, stream: IO[bytes]) -> Iterator[tuple[Frame, Record | None]]:
    """Yield each frame and, if it is sound, its features."""
    try:
        for frame in frames(stream, checked.path):
            checked.records += 1
            record = None
            if not frame.is_intact:
                checked.add_fault(DAMAGED, frame.number, frame.offset)
            elif (record := parse_example(frame.payload)) is None:
                checked.add_fault("the record is not a tf.train.Example", frame.number, frame.offset)
            for name, (kind, _) in (record or {}).items():
                if kind and (name, kind) not in checked.kinds:
                    checked.kinds[name, kind] = frame.number, frame.offset
            yield frame, record
    except RecordError as error:
        checked.add_fault(error.problem, error.number, error.offset)


def _check_foreign(path: str) -> _FileReport:
    checked = _FileReport(path)
    with open_records(path) as stream:
        for frame, record in _scan(checked, stream):
            try:
                if record and len(checked.notes) < _NOTES_PER_FILE:
                    _check_foreign_shape(record)
            except BadRecord as problem:
                checked.notes.append(Fault(path, frame.number, frame.offset, str(problem)))
    return checked


def _check_foreign_shape(record: Record) -> None:
    height, width, channels = sides = declared_sides(record)
    if (name := guess_image(record)) is None:
        return
    feature, blob = record[name], record[name].blob
    if not (height and width) or not any(word in name.lower() for word in ("im", "pixel", "raw", "encoded")):
        return
    if blob and image_format(blob):
        if (header := file_header(blob)) and (header.height, header.width) != (height, width):
            raise BadRecord(f"{name} is {header.height}x{header.width}, but the record says {height}x{width}")
        return
    if (blob and is_serialised_tensor(blob)) or (feature.kind == BYTES and len(feature.values) > 1):
        return
    if feature.size % (height * width * (channels or 1)) and not likely_shapes(feature, sides):
        shape = f"{height}x{width}x{channels or 'C'}"
        raise BadRecord(f"{name} has {feature.size:,} bytes or values, which do not make {shape} pixels")


def _check_shard(version: Version, shard: Shard) -> _FileReport:
    path = version.file(shard.name)
    checked = _FileReport(path)
    try:
        with storage.at(path).open(path) as file:
            hashing = _HashingReader(file)
            stored = io.BufferedReader(hashing, 1 << 20)
            _check_records(checked, decompressed(stored, version.manifest.storing.compression), version, shard)
            while stored.read(1 << 20):
                pass
        if hashing.sha256.hexdigest() != shard.sha256:
            checked.add_fault(_OTHER_HASH)
        if checked.records != shard.records:
            checked.add_fault(f"{checked.records:,} records can be read, and the manifest says {shard.records:,}")
    except FileNotFoundError:
        checked.add_fault(_MISSING)
    except (StorageError, OSError) as error:
        checked.add_fault(str(error))
    for name, expected in shard.index_files.items():
        data = storage.at(path).read_if_present(version.file(name))
        if data is None:
            checked.add_fault(_MISSING, file=version.file(name))
        elif hashlib.sha256(data).hexdigest() != expected:
            checked.add_fault(_OTHER_HASH, file=version.file(name))
    return checked


def _check_records(checked: _FileReport, stream: IO[bytes], version: Version, shard: Shard) -> None:
    fields, index = version.manifest.layout(shard.split).fields, version.file(shard.offsets_file)
    try:
        offsets = iter(read_offsets(index))
    except DataError:
        offsets = None  # its hash will say so
    for frame, record in _scan(checked, stream):
        length = len(frame.payload) + OVERHEAD
        if offsets and next(offsets, None) != (frame.offset, length):
            wrong = f"the index does not say {frame.offset} {length} for this record"
            checked.add_fault(wrong, frame.number, frame.offset, index)
            offsets = None
        if record is None:
            continue
        try:
            for part in fields:
                part.check(record)
        except BadRecord as problem:
            checked.add_fault(str(problem), frame.number, frame.offset)


def _check_manifest(version: Version) -> _FileReport:
    checked, manifest = _FileReport(version.file(MANIFEST)), version.manifest
    counts, store = manifest.counts, storage.at(version.path)
    for name, records in manifest.split_sizes.items():
        if records != sum(shard.records for shard in version.shards_of(name)):
            checked.add_fault(f"the shards of {name} do not add up to its {records:,} records")
        for feature, uses in Counter(declared.name for declared in manifest.layout(name).features()).items():
            if uses > 1:
                checked.add_fault(f"in {name}, two features are called {feature!r}, so one has overwritten the other")
    if not counts.listed - counts.rejected == counts.written == sum(shard.records for shard in version.shards):
        checked.add_fault("listed is not written plus rejected")
    rejects = store.read_if_present(version.file(REJECTS))
    if rejects is None or rejects.count(b"\n") != counts.rejected:
        checked.add_fault(f"it should list {counts.rejected:,} rejects", file=version.file(REJECTS))
    known = {shard.name for shard in version.shards}
    for name in store.children(version.path):
        if name not in known and "-" in name and split_of_shard(name) in manifest.splits:
            checked.add_fault(
                "the file is not in the manifest, but a glob of its split would read it", file=version.file(name)
            )
    return checked
