"""Images that came with their samples, and large cells, wait in the work folder, so that they cross no shuffle."""

import uuid

import msgspec
import numpy as np
from PIL import Image

from beam_pipeline import storage
from beam_pipeline.errors import Rejected, UsageError
from beam_pipeline.inputs.held import HELD_INPUT, Held
from beam_pipeline.model.features import BYTES
from beam_pipeline.model.fingerprints import content_id
from beam_pipeline.model.geometry import Shape
from beam_pipeline.model.own_annotations import IN_MEMORY
from beam_pipeline.model.recipe import CHANNELS
from beam_pipeline.model.refs import BY_CONTENT, ArraySpec, InnerImage, pixel_reading
from beam_pipeline.model.rows import Cell, Row, Rows, SetAside
from beam_pipeline.model.sample import Listed, Sample
from beam_pipeline.steps.run import Run
from beam_pipeline.storage.archives import SPOOL

_LARGE = 2048  # bytes


def _spool_path(run: Run) -> str:
    """A new one for each attempt."""
    return storage.join(run.work, SPOOL + uuid.uuid4().hex)


def set_images_aside(listed: Listed, run: Run) -> Listed:
    # The check refuses what is no sample.
    holders = [
        place
        for place, sample in enumerate(listed.samples)
        if isinstance(sample, Sample) and (sample.image is not None or sample.mask is not None)
    ]
    if not holders:
        return listed
    samples, path, spool = list(listed.samples), _spool_path(run), bytearray()

    def held(data: bytes, array_spec: ArraySpec | None = None) -> InnerImage:
        content, size = content_id(data), len(data)
        place = Held(content, size, path, len(spool)) if run.out else Held(content, size, data=data)
        spool.extend(data)
        return InnerImage(HELD_INPUT, BY_CONTENT, place, array_spec)

    for place in holders:
        given = samples[place]
        sample = given._replace(image=None, mask=None)
        if given.mask is not None and given.annotation:
            sample = sample._replace(annotation=given.annotation._replace(mask_member=held(given.mask)))
        if given.image is not None:
            sample = sample._replace(path=given.path or IN_MEMORY)
            try:
                sample = sample._replace(array_row=held(*_as_bytes(given.image)))
            except Rejected as reason:
                sample = sample._replace(problem=sample.problem or str(reason))
        samples[place] = sample
    if run.out and not run.dry_run:
        with storage.at(path).create(path) as file:
            file.write(memoryview(spool))
    return listed._replace(samples=samples)


def _as_bytes(image: object) -> tuple[bytes, ArraySpec | None]:
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image), None
    if isinstance(image, Image.Image) and image.mode not in ("L", "RGB", "RGBA", "I;16", "I", "F"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "biuf":
        raise UsageError(f"a Sample's image must be bytes, a NumPy array or a Pillow image, not {type(image).__name__}")
    sides = (*pixels.shape, 1) if pixels.ndim == 2 else pixels.shape
    if len(sides) != 3 or sides[-1] not in CHANNELS or not pixels.size:
        raise Rejected(f"the image has the shape {pixels.shape}, not height, width and 1, 3 or 4 channels")
    shape = Shape(*sides)
    return pixels.tobytes(), ArraySpec(pixels.dtype.str, shape, pixel_reading(shape, pixels.dtype), pixels.nbytes)


def set_cells_aside(rows: Rows, run: Run) -> None:
    large = [
        cell
        for cells in filter(None, rows.cells.tolist())
        for cell in cells.values()
        if cell.kind == BYTES and cell.size > _LARGE
    ]
    if not large or not run.out:
        return
    path, pieces, offset = _spool_path(run), [], 0
    for cell in large:
        pieces.append(piece := msgspec.msgpack.encode(cell.values))
        cell.set_aside, cell.values = SetAside(path, offset, len(piece), cell.size), [b""] * len(cell.values)
        offset += len(piece)
    if not run.dry_run:
        storage.at(path).write(path, b"".join(pieces))


def with_whole_cells(row: Row) -> Row:
    if not row.cells or not any(cell.set_aside for cell in row.cells.values()):
        return row
    return msgspec.structs.replace(row, cells={name: _fetched(cell) for name, cell in row.cells.items()})


def _fetched(cell: Cell) -> Cell:
    if not (place := cell.set_aside):
        return cell
    values = msgspec.msgpack.decode(storage.at(place.path).read(place.path, place.offset, place.length))
    return Cell(cell.kind, values, cell.is_list)
