"""Read stored images, and keep of each only its hash and its share of the channel statistics."""

import hashlib
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.dataset.index import read_entries
from beam_pipeline.dataset.versions import read_version
from beam_pipeline.errors import DataError
from beam_pipeline.images.colour import Pixels
from beam_pipeline.images.stored import stored_pixels
from beam_pipeline.model.entry import Entry
from beam_pipeline.model.fields.base import StoredImage
from beam_pipeline.model.labels import members_of
from beam_pipeline.model.sample import DEFAULT_SPLIT
from beam_pipeline.model.table import Codes, Integers, Table, integers
from beam_pipeline.steps.audit.hashing import hash_and_blankness
from beam_pipeline.tfrecord.files import parsed, payloads
from beam_pipeline.tfrecord.framing import RecordError
from beam_pipeline.workers.link import Link

TRAINING, UNLABELLED = -1, -1
_SPANS = 32  # at least, so that a few shards keep many cores busy
_FEW_RECORDS = 200
_PIXELS_AT_ONCE = 1 << 16


class RecordSpan(NamedTuple):
    """Consecutive records of one shard."""

    path: str
    entries_path: str
    places: range
    first_record: int  # the number of the shard's first
    split: int  # TRAINING, or any other split's number
    image: StoredImage
    has_captions: bool  # which may well differ between copies

    def is_small(self) -> bool:
        return len(self.places) < _FEW_RECORDS // 4


@dataclass(eq=False)
class Hashed(Table):
    record: Integers
    hash: Codes
    split: Integers
    label: Integers  # equal where labels agree


class PixelSums(NamedTuple):
    pixels: int
    white: int
    values: list[float]  # by channel
    squares: list[float]


class MeasuredTotals(NamedTuple):
    images: int
    blanks: list[int]
    sums: PixelSums | None


class MeasuredSpan(NamedTuple):
    hashed: Hashed
    totals: MeasuredTotals


def spans(version_path: str) -> list[RecordSpan]:
    version, first_record, found = read_version(version_path), 0, []
    manifest = version.manifest
    for shard in version.shards:
        image = manifest.layout(shard.split).image
        assert image is not None
        split = TRAINING if shard.split == DEFAULT_SPLIT else list(manifest.splits).index(shard.split)
        length = max(_FEW_RECORDS, shard.records if shard.is_gzip else manifest.counts.written // _SPANS)
        files = version.file(shard.name), version.file(shard.entries_file)
        for start in range(0, shard.records, length):
            places = range(start, min(start + length, shard.records))
            found.append(RecordSpan(*files, places, first_record, split, image, manifest.label_kind == "text"))
        first_record += shard.records
    return found


def measure(span: RecordSpan, link: Link) -> list[MeasuredSpan]:
    places = span.places
    entries = read_entries(span.entries_path)[places.start : places.stop]
    records = span.first_record + integers(places)
    wants_sums = span.split == TRAINING and span.image.decoded_shape[-1] is not None
    hashes, blanks, sums, count, white = [], [], [], 0, 1
    for place, pixels in enumerate(_images(span, entries, link)):
        image_hash, is_blank = hash_and_blankness(pixels)
        hashes.append(image_hash)
        if is_blank:
            blanks.append(int(records[place]))
        if wants_sums:
            sums.append(_sums(pixels))
            count += math.prod(pixels.shape[:2])
            white = int(np.iinfo(pixels.dtype).max) if pixels.dtype.kind == "u" else 1
    if len(hashes) != len(places):
        raise DataError(f"{span.path} or its index lacks records; see `shardwright verify`")
    labels = integers(UNLABELLED if span.has_captions else _label_code(entry) for entry in entries)
    hashed = Hashed(records, np.array(hashes), np.full(len(records), span.split), labels)
    pixel_sums = PixelSums(count, white, *np.sum(sums, axis=0).tolist()) if sums else None
    link.advance(len(places))
    return [MeasuredSpan(hashed, MeasuredTotals(len(hashes), blanks, pixel_sums))]


def _images(span: RecordSpan, entries: list[Entry], link: Link) -> Iterator[Pixels]:
    image = span.image
    stored = itertools.islice(payloads(span.path, entries[0].offset if entries else 0), len(entries))
    needed = {image.name, *filter(None, image.sides)}
    try:
        for entry, record in zip(entries, parsed(stored, span.path, needed), strict=False):
            with link.admit(entry.height * entry.width):
                yield stored_pixels(record, image)
    except RecordError as error:  # its numbers count from the span's start
        raise DataError(f"{span.path} is damaged ({error.problem}); see `shardwright verify`") from None


def _sums(pixels: Pixels) -> NDArray[np.float64]:
    """Of each channel's values, and of their squares. For 8-bit pixels no sum is rounded."""
    rows = pixels.reshape(-1, pixels.shape[2])
    sums = np.zeros((2, pixels.shape[2]))
    for start in range(0, len(rows), _PIXELS_AT_ONCE):
        planes = rows[start : start + _PIXELS_AT_ONCE].T.astype(np.float64, order="C")
        sums += planes.sum(axis=1), np.einsum("ij,ij->i", planes, planes)
    return sums


def _label_code(entry: Entry) -> int:
    """An annotated image's label is the set of its classes."""
    members = sorted(set(entry.annotations.classes if entry.annotations else members_of(entry.label)))
    if not members:
        return UNLABELLED
    return int.from_bytes(hashlib.blake2b(repr(members).encode(), digest_size=7).digest())
