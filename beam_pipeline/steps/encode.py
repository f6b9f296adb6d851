"""Rows to Examples and their index entries. This is the work of the decoders, and all the work done for one record."""

import traceback
from collections.abc import Hashable, Iterator, Sequence

import msgspec
from msgspec import Struct

from beam_pipeline.errors import Rejected, ShardwrightError
from beam_pipeline.images.convert import convert_file, convert_pixels
from beam_pipeline.images.own_step import own_step
from beam_pipeline.images.worker import Room
from beam_pipeline.inputs.base import Fetched
from beam_pipeline.inputs.table import Inputs
from beam_pipeline.model.entry import Entry
from beam_pipeline.model.fields.base import Field
from beam_pipeline.model.fingerprints import content_id
from beam_pipeline.model.layout import Layout
from beam_pipeline.model.recipe import Encoded, Recipe
from beam_pipeline.model.rows import Row, Slot
from beam_pipeline.model.sample import Sample
from beam_pipeline.steps.draw import Drawer
from beam_pipeline.steps.parking import with_whole_cells
from beam_pipeline.tfrecord.example import before_image, example, map_entry
from beam_pipeline.tfrecord.framing import OVERHEAD

_MAX_BATCH_OUTPUT = 16 << 20
_SHARED_AT_MOST = 4096


class RowTask(Struct, gc=False):
    row: Row
    fetched: list[Fetched] | None = None  # for each slot, if the decoder is not to read them itself


class Made(Struct, gc=False):
    """A record, or a reject if the entry says so. The writer fills in where the record lies."""

    entry: Entry
    payload: bytes = b""
    is_decoded: bool = False
    framed: bytes | memoryview = b""  # an old record that is still right, and can be written as it is
    is_steady: bool = True  # its image was as its stamp says


class _FieldWriter:
    """Serialises one field, and remembers the result where many rows share it."""

    def __init__(self, field: Field) -> None:
        self._field = field
        self._shared: dict[Hashable, dict[str, bytes]] = {}

    def entries(self, row: Row, images: Sequence[Encoded]) -> dict[str, bytes]:
        key = self._field.sharing(row, images)
        if key is not None and (entries := self._shared.get(key)) is not None:
            return entries
        entries = {name: map_entry(name, feature) for name, feature in self._field.encode(row, images).items()}
        if key is not None and len(self._shared) < _SHARED_AT_MOST:
            self._shared[key] = entries
        return entries


class _ExampleWriter:
    """Features go in order of name. The image goes last, so that a rebuild can copy it without parsing."""

    def __init__(self, layout: Layout) -> None:
        self._fields = [_FieldWriter(field) for field in layout.fields]
        self._image = layout.image

    def head(self, row: Row, images: Sequence[Encoded]) -> bytes:
        """The payload up to its image."""
        entries: dict[str, bytes] = {}
        for field in self._fields:
            entries.update(field.entries(row, images))
        features = b"".join([entries[name] for name in sorted(entries)])
        if self._image is None:
            return example(features)
        return before_image(features, self._image.name, self._image.kind, len(images[0].data))


class Encoder:
    def __init__(self, layouts: dict[str, Layout], recipe: Recipe) -> None:
        self._layouts, self._recipe = layouts, recipe
        self._writers = {split: _ExampleWriter(layout) for split, layout in layouts.items()}
        self.inputs = Inputs()
        self._drawers = {split: Drawer(one, recipe, self.inputs) for split, one in layouts.items() if one.annotations}

    def __reduce__(self) -> tuple[object, ...]:
        """A decoder opens inputs of its own."""
        return Encoder, (self._layouts, self._recipe)

    def name_of(self, task: RowTask) -> str:
        return task.row.path

    def run(self, tasks: list[RowTask], room: Room) -> list[Made]:
        reads = self.inputs.read([slot for task in tasks if task.fetched is None for slot in task.row.slots])
        results, held = [], 0
        with room.turn:
            for task in tasks:
                made = self._decoded(task.row, task.fetched or _next_few(reads, len(task.row.slots)), room)
                results.append(made)
                held += len(made.payload)
                if held > _MAX_BATCH_OUTPUT:
                    break
        return results

    def _decoded(self, row: Row, reads: list[Fetched], room: Room) -> Made:
        try:
            made = self.record(
                row, [self._image(row, slot, read, room) for slot, read in zip(row.slots, reads, strict=True)]
            )
            made.is_decoded = bool(row.slots)
        except Rejected as reason:
            made = self.rejected(row, str(reason))
            made.entry.content = "".join(content_id(read.data) for read in reads if not read.reject_reason)
        except ShardwrightError:
            raise
        except Exception as error:
            raise _not_the_images_fault(row, error) from error
        made.is_steady = all(read.is_steady for read in reads)
        return made

    def _image(self, row: Row, slot: Slot, read: Fetched, room: Room) -> Encoded:
        if read.reject_reason:
            raise Rejected(read.reject_reason)
        step = None
        if self._recipe.preprocess:
            step = own_step(self._recipe.preprocess, _sample_of(row), must_keep_size=bool(row.annotation))
        if slot.ref.pixels:
            return convert_pixels(read.data, slot.ref.pixels, self._recipe, step)
        return convert_file(read.data, self._recipe, room.admit, step)

    def record(self, row: Row, images: Sequence[Encoded]) -> Made:
        """From images that were decoded just now, or copied from an old record."""
        row = with_whole_cells(row) if row.cells else row
        entry = row.entry()
        if self._drawers:
            drawn, entry.marks = self._drawers[row.split].draw(row, images[0])
            images = [msgspec.structs.replace(images[0], drawn=drawn)]
        head = self._writers[row.split].head(row, images)
        if not images:
            entry.length = len(head) + OVERHEAD
            return Made(entry, head)
        image = images[0]
        entry.content, entry.image_length, entry.format = image.content, len(image.data), image.format
        entry.height, entry.width, entry.channels = image.shape
        entry.source_format, entry.facts = image.source_format, image.facts
        entry.source_width, entry.source_height = image.source_size
        entry.length = len(head) + entry.image_length + OVERHEAD
        if len(image.framed) == entry.length and image.payload.startswith(head):
            if row.mask and row.image.old:  # its mask's file may differ, but that makes no other record
                entry.extras = row.image.old.entry.extras
            return Made(entry, image.payload, framed=image.framed)
        return Made(entry, head + image.data)

    def rejected(self, row: Row, reason: str) -> Made:
        entry = row.entry()
        entry.label, entry.reason = None, reason
        entry.extras = row.identity() if row.annotation else ""
        return Made(entry)


def _sample_of(row: Row) -> Sample:
    """Without its line, which may change while the row does not."""
    cells = with_whole_cells(row).cells
    features = {name: list(cell.values) if cell.is_list else cell.values[0] for name, cell in cells.items()}
    return Sample(row.key, row.path, row.label, row.split, features)


def _next_few(reads: Iterator[Fetched], count: int) -> list[Fetched]:
    return [next(reads) for _ in range(count)]


def _not_the_images_fault(row: Row, cause: Exception) -> ShardwrightError:
    advice = "this is a fault in shardwright or its libraries, not in the image; --verbose shows where"
    if isinstance(cause, MemoryError):
        advice = "memory ran out; lower --workers"
    error = ShardwrightError(f"cannot convert {row.path} ({type(cause).__name__}: {cause}): {advice}")
    error.add_note("".join(traceback.format_exception(cause)))  # a cause does not survive the way from a decoder
    return error
