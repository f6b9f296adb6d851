"""The records of a run of rows, in order: copied from old shards where that is possible, and else decoded."""

import itertools
import traceback
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing

import msgspec
from msgspec import Struct

from beam_pipeline.dataset.spec import Spec
from beam_pipeline.errors import Rejected, ShardwrightError
from beam_pipeline.images.convert import convert_file, convert_pixels
from beam_pipeline.images.preprocessing import preprocessor
from beam_pipeline.inputs.base import Fetched
from beam_pipeline.model.entry import Entry
from beam_pipeline.model.fingerprints import content_id
from beam_pipeline.model.geometry import Shape, Size
from beam_pipeline.model.labels import json_label
from beam_pipeline.model.recipe import Encoded
from beam_pipeline.model.rows import Row, row_identity
from beam_pipeline.model.sample import ObjectReject, Reject, Sample
from beam_pipeline.steps.admit.set_aside import with_whole_cells
from beam_pipeline.steps.packing import batches
from beam_pipeline.steps.plan.plan import Plan
from beam_pipeline.steps.write.annotate import Annotator
from beam_pipeline.steps.write.examples import ExampleWriter
from beam_pipeline.steps.write.reuse import StoredRecord, stored_images
from beam_pipeline.tfrecord.framing import OVERHEAD
from beam_pipeline.workers.link import NO_PLACE, Link
from beam_pipeline.workers.pool import ahead

_BATCH_BYTES = 2 << 20
_BATCH_ROWS, _REMOTE_BATCH_ROWS = 256, 32
_REMOTE_BATCHES = 4  # while one is decoded the others are fetched
_NO_IMAGE = Encoded(b"", Shape(0, 0, 0), "", "", "", Size(0, 0))


class MadeRecord(Struct, gc=False):
    """A record, or a reject if the entry says so. The writer fills in where the record lies."""

    entry: Entry
    payload: bytes = b""
    framed: bytes | memoryview = b""  # an old record that is still right, and can be written as it is
    is_decoded: bool = False
    is_steady: bool = True  # its image was as its stamp says


class RecordMaker:
    def __init__(self, plan: Plan, link: Link) -> None:
        self._spec, self._recipe, self._link = plan.spec, plan.spec.recipe(plan.form), link
        self._is_remote = plan.counts.remote > 0
        self._writers = {split: ExampleWriter(layout) for split, layout in plan.layouts.items()}
        annotated = {split: layout for split, layout in plan.layouts.items() if layout.annotations}
        self._annotators = {split: Annotator(layout, self._recipe, link.inputs) for split, layout in annotated.items()}

    def records(self, rows: list[Row], crashes: Mapping[int, str], start: int = 0) -> Generator[MadeRecord, None, None]:
        """The rows have the places from `start` on. At the places of `crashes`, an earlier process died."""
        sound = [row for place, row in enumerate(rows, start) if place not in crashes]
        # These two give their items in the order in which the loop asks for them.
        reads = self._reads([row for row in sound if row.path and not row.old])
        olds = [StoredRecord(row.old_file, row.old) for row in sound if row.old_file and row.old and not row.old.reason]
        with closing(stored_images(olds)) as stored:
            for place, row in enumerate(rows, start):
                if place in crashes:
                    reason = f"it crashed {crashing_code(self._spec)} ({crashes[place]})"
                    yield MadeRecord(_rejected(row, reason), is_steady=False)
                elif not row.path:
                    yield self._made(place, row, _NO_IMAGE)
                elif not row.old:
                    yield self._made(place, row, next(reads))
                elif row.old.reason:
                    yield MadeRecord(_rejected(row, row.old.reason, row.content))
                else:  # a damaged record is made anew
                    yield self._made(place, row, next(stored) or next(self._link.inputs.read([row])))

    def _reads(self, rows: list[Row]) -> Iterator[Fetched]:
        read = self._link.inputs.read
        if self._is_remote:
            fetched = ahead(read, batches(rows, _source_bytes, _BATCH_BYTES, _REMOTE_BATCH_ROWS), _REMOTE_BATCHES)
        else:
            fetched = map(read, batches(rows, _source_bytes, _BATCH_BYTES, _BATCH_ROWS))
        return itertools.chain.from_iterable(fetched)

    def _made(self, place: int, row: Row, source: Encoded | Fetched) -> MadeRecord:
        """From an image that was copied from an old record, or from the bytes that were read just now."""
        self._link.converting[0] = place
        try:
            made = self._record(row, self._converted(row, source) if isinstance(source, Fetched) else source)
        except Rejected as reason:
            made = MadeRecord(_rejected(row, str(reason), _content_of(source)))
        except ShardwrightError:
            raise
        except Exception as error:
            raise _not_the_images_fault(row, error) from error
        self._link.converting[0] = NO_PLACE
        if isinstance(source, Fetched):
            made.is_decoded, made.is_steady = not made.entry.reason, source.is_steady
        return made

    def _converted(self, row: Row, read: Fetched) -> Encoded:
        if read.reject_reason:
            raise Rejected(read.reject_reason)
        step = None
        if self._recipe.preprocess:
            step = preprocessor(self._recipe.preprocess, _sample_of(row), must_keep_size=bool(row.annotation))
        if row.pixels:
            return convert_pixels(read.data, row.pixels, self._recipe, step)
        return convert_file(read.data, self._recipe, self._link.admit, step)

    def _record(self, row: Row, image: Encoded) -> MadeRecord:
        if row.cells:
            row = with_whole_cells(row)
        summary = None
        if self._annotators:
            stored, summary = self._annotators[row.split].annotate(row, image)
            image = msgspec.structs.replace(image, annotations=stored)
        prefix, size = self._writers[row.split].prefix(row, image), len(image.data)
        (height, width, channels), (source_width, source_height) = image.shape, image.source_size
        entry = Entry(
            row.key,
            row.path,
            row.row,
            row.size,
            0,
            image.content,
            json_label(row.label),
            row.extras,
            length=len(prefix) + size + OVERHEAD,
            image_length=size,
            height=height,
            width=width,
            channels=channels,
            format=image.format,
            source_format=image.source_format,
            source_width=source_width,
            source_height=source_height,
            annotations=summary,
            facts=image.facts,
        )
        if len(image.framed) == entry.length and image.payload.startswith(prefix):
            if row.mask and row.old:  # its mask's file may differ, but that makes no other record
                entry.extras = row.old.extras
            return MadeRecord(entry, image.payload, image.framed)
        return MadeRecord(entry, prefix + image.data)


def rejects_of(row: Row, entry: Entry) -> list[Reject]:
    if entry.is_reject:
        return row.rejects(entry.reason)
    if not entry.annotations or not row.annotation:
        return []
    source, objects = row.annotation.source, row.annotation.objects
    return [ObjectReject(source, objects[one.place].line, row.path, one.reason) for one in entry.annotations.left_out]


def crashing_code(spec: Spec) -> str:
    return "the decoder or --preprocess" if spec.preprocess else "the decoder"


def _content_of(source: Encoded | Fetched) -> str:
    if isinstance(source, Encoded):
        return source.content
    return "" if source.reject_reason else content_id(source.data)


def _rejected(row: Row, reason: str, content: str = "") -> Entry:
    entry = row.entry()
    entry.label, entry.reason, entry.content = None, reason, content
    entry.extras = row_identity(row.key, row.label, row.extras, row.split) if row.annotation else ""
    return entry


def _source_bytes(row: Row) -> int:
    return row.pixels.bytes if row.pixels else row.size


def _sample_of(row: Row) -> Sample:
    """Without its line, which may change while the row does not."""
    cells = with_whole_cells(row).cells or {}
    features = {name: list(cell.values) if cell.is_list else cell.values[0] for name, cell in cells.items()}
    return Sample(row.key, row.path, row.label, row.split, features)


def _not_the_images_fault(row: Row, cause: Exception) -> ShardwrightError:
    advice = "this is a fault in shardwright or its libraries, not in the image; --verbose shows where"
    if isinstance(cause, MemoryError):
        advice = "memory ran out; lower --workers"
    error = ShardwrightError(f"cannot convert {row.path} ({type(cause).__name__}: {cause}): {advice}")
    error.add_note("".join(traceback.format_exception(cause)))  # a cause does not survive the way from a decoder
    return error
