"""Make one shard: keep an old one that is still right, or write it from old records and newly decoded images."""

import gzip
import hashlib
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import NamedTuple

from beam_pipeline import storage
from beam_pipeline.dataset.index import Entry, index_files, listed_label
from beam_pipeline.dataset.manifest import Shard, shard_files, shard_name, to_json
from beam_pipeline.dataset.workspace import FINISHED
from beam_pipeline.images.pool import DecoderPool
from beam_pipeline.images.tasks import Outcome, Task
from beam_pipeline.inputs.array_files import RowReader
from beam_pipeline.model import placement
from beam_pipeline.model.recipe import Encoded
from beam_pipeline.model.sample import Reject
from beam_pipeline.steps import progress
from beam_pipeline.steps.baseline import Baseline, OldShard
from beam_pipeline.steps.check import Row, fingerprint
from beam_pipeline.steps.plan import Plan
from beam_pipeline.steps.records import RecordBuilder
from beam_pipeline.steps.reuse import stored_images
from beam_pipeline.steps.run import Run
from beam_pipeline.tfrecord.framing import OVERHEAD

Written = list[tuple[Row, Entry]]
_PIECE_BYTES = 1 << 20


class ShardReport(NamedTuple):
    shard: Shard
    folder: str  # where its files are until the commit
    is_kept: bool  # unchanged from the current version
    encoded: int
    repaired: int  # images decoded again because their old record was damaged


def in_order(rows: list[Row], run: Run) -> list[Row]:
    """Equal keys are ordered by label, then features, then resolved path: never by the order of the rows."""
    if not run.spec.shuffle:
        return sorted(rows, key=lambda row: (row.source_number, row.line, row.key, ascii(row.label), row.extras))
    places = {row.key: placement.order_hash(row.key, run.spec.seed) for row in rows}
    if len(set(places.values())) == len(rows):
        return sorted(rows, key=lambda row: places[row.key])
    return sorted(rows, key=lambda row: (places[row.key], row.key, ascii(row.label), row.extras, row.path))


def image_task(row: Row, arrays: RowReader) -> Task:
    if not row.array_row:
        return Task(row.path, row.size, row.stamp)
    array = row.array_row[0]
    pixels = arrays.read(*row.array_row), array.dtype, array.image_shape, array.reading
    return Task(row.path, row.size, row.stamp, pixels)


class _Counter:
    """Passes the sink's writes on, noting what the index needs."""

    def __init__(self, file: storage.Writer) -> None:
        self._write = file.write
        self.size = 0
        self.last = b""

    def write(self, data: bytes) -> None:
        self._write(data)
        self.size += len(data)
        self.last = data


class _Digest:
    """Hashes and writes in large pieces: each call gives up the GIL, and getting it back is slow."""

    def __init__(self, file: storage.Writer) -> None:
        self._file = file
        self._pending: list[bytes] = []
        self._flushed = self.size = 0
        self.sha256 = hashlib.sha256()

    def write(self, data: bytes) -> int:
        self._pending.append(data)
        self.size += len(data)
        if self.size - self._flushed >= _PIECE_BYTES or len(data) >= _PIECE_BYTES // 8:
            self.flush()
        return len(data)

    def flush(self) -> None:
        piece = b"".join(self._pending)
        self.sha256.update(piece)
        self._file.write(piece)
        self._pending, self._flushed = [], self.size


@dataclass
class ShardMaker:
    run: Run
    plan: Plan
    baseline: Baseline
    pool: DecoderPool
    arrays: RowReader
    write_record: Callable[[storage.Writer, bytes], None]

    def make(self, split: str, number: int, rows: list[Row]) -> tuple[ShardReport, Written, list[Reject]]:
        name = shard_name(split, number, self.plan.shards[split], self.run.spec.compression)
        builder = RecordBuilder(self.plan.layout, split)
        rows = in_order(rows, self.run)
        if all(row.prior for row in rows) and not self.run.full:
            entries = [(row, Entry._make(row.prior[1])) for row in rows if row.prior]
            written, rejects = _divide(entries)
            if report := self._keep(name, self._fingerprints(builder, written)[self.run.checksum]):
                progress.advance(self.run.id, len(rows))
                return report, written, rejects
        return self._write(name, split, builder, rows)

    def _fingerprints(self, builder: RecordBuilder, written: Written) -> list[str]:
        """Of all that decides the shard and its index, and of all that decides the shard alone."""
        labels = [row.label for row, _ in written]
        recipe = self.run.recipes()[self.plan.holds == "arrays"], self.run.codecs.get("deflate")
        records = _joined_hash([f"{row.key}\0{row.extras}{entry.content}{row.reading}" for row, entry in written])
        by_content = fingerprint(recipe, builder.fingerprint(dict.fromkeys(labels)), labels, records)
        files = _joined_hash([f"{row.path}\0{row.size} {entry.stamp}" for row, entry in written])
        return [fingerprint(by_content, files), by_content]

    def _keep(self, name: str, wanted: str) -> ShardReport | None:
        for old in self.baseline.shards:
            if old.shard.name == name and old.shard.plans[self.run.checksum] == wanted and self._is_sound(old):
                if old.is_published:
                    return ShardReport(old.shard, old.folder, True, 0, 0)
                try:  # its own folder may be swept away before we commit
                    for file in old.shard.files:
                        storage.at(old.folder).copy(storage.join(old.folder, file), storage.join(self.run.work, file))
                except FileNotFoundError:
                    continue
                return self._finish(old.shard, 0, 0)
        return None

    def _is_sound(self, old: OldShard) -> bool:
        """GCS checks its objects itself, so there --checksum need not download them."""
        if old.is_untouched and (not self.run.checksum or storage.is_remote(old.folder)):
            return True
        try:
            for name, expected in zip(old.shard.files, (old.shard.sha256, *old.shard.index_sha256), strict=True):
                digest = hashlib.sha256()
                with storage.at(old.folder).open(storage.join(old.folder, name)) as file:
                    while piece := file.read(1 << 20):
                        digest.update(piece)
                if digest.hexdigest() != expected:
                    return False
        except FileNotFoundError:
            return False
        return True

    def _write(
        self, name: str, split: str, builder: RecordBuilder, rows: list[Row]
    ) -> tuple[ShardReport, Written, list[Reject]]:
        store, work = storage.at(self.run.work), self.run.work
        entries: Written = []
        encoded = repaired = 0
        with ExitStack() as stack:
            stored = _Digest(stack.enter_context(store.create(storage.join(work, name))))
            is_gzip = self.run.spec.compression == "gzip"
            packed = stack.enter_context(gzip.GzipFile("", "wb", 6, stored, mtime=0)) if is_gzip else None
            records = _Counter(packed or stored)
            for row, image, stamp, is_decoded in stack.enter_context(closing(self._images(rows))):
                known = row.key, row.path, row.array_row[1] if row.array_row else -1, row.size, stamp
                if isinstance(image, str):
                    content = row.content if stamp != -1 else ""  # else other bytes than these were rejected
                    entries.append((row, Entry(*known, content, None, "", source_format=row.reading, reason=image)))
                else:
                    offset, payload = records.size, builder.build(row, image)
                    self.write_record(records, payload)
                    place = offset, len(payload) + OVERHEAD, int.from_bytes(records.last[-4:], "little")
                    facts = (len(image.data), *image[1:5], *image[6:], "") if image else (0, 0, 0, 0, "", "", 0, 0, "")
                    given = image.content if image else "", listed_label(row.label), row.extras
                    entries.append((row, Entry._make((*known, *given, *place, *facts))))
                    encoded += is_decoded
                    repaired += is_decoded and row.prior is not None
                progress.advance(self.run.id, 1)
            if packed:
                packed.close()
            stored.flush()
        index = index_files([entry for _, entry in entries])
        for file, data in zip(shard_files(name)[1:], index, strict=True):
            store.write(storage.join(work, file), data)
        written, rejects = _divide(entries)
        shard = Shard(
            name,
            split,
            len(written),
            stored.size,
            stored.sha256.hexdigest(),
            [hashlib.sha256(data).hexdigest() for data in index],
            self.run.recipes(),
            self._fingerprints(builder, written),
        )
        return self._finish(shard, encoded, repaired), written, rejects

    def _finish(self, shard: Shard, encoded: int, repaired: int) -> ShardReport:
        storage.at(self.run.work).write(storage.join(self.run.work, shard.name + FINISHED), to_json(shard._asdict()))
        return ShardReport(shard, self.run.work, False, encoded, repaired)

    def _images(self, rows: list[Row]) -> Generator[tuple[Row, Encoded | str | None, int, bool], None, None]:
        """Yield each row with its image or the reason it has none, its stamp, and whether it was decoded now."""
        if not self.plan.layout.has_images:
            yield from ((row, None, 0, False) for row in rows)
            return
        wanted = [(row.prior[0], Entry._make(row.prior[1])) for row in rows if row.prior and not row.prior[1][-1]]
        with (
            closing(self._decode([row for row in rows if not row.prior])) as fresh,
            closing(stored_images(wanted, self.baseline.shards)) as old,
        ):
            for row in rows:
                if row.prior and (reused := row.prior[1][-1] or next(old)):
                    yield row, reused, row.stamp, False
                else:
                    ((image, is_steady),) = self._decode([row]) if row.prior else (next(fresh),)
                    yield row, image, row.stamp if is_steady else -1, True

    def _decode(self, rows: list[Row]) -> Generator[Outcome, None, None]:
        tasks = (image_task(row, self.arrays) for row in rows)
        return self.pool.map(tasks, self.run.spec.recipe(self.plan.holds == "arrays"))


def _joined_hash(texts: list[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).hexdigest()


def _divide(entries: Written) -> tuple[Written, list[Reject]]:
    rejects = [row.reject(entry.reason) for row, entry in entries if entry.reason]
    return [pair for pair in entries if not pair[1].reason] if rejects else entries, rejects
