"""Large cells wait in the work folder, so that they cross no shuffle."""

import uuid

import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset.workspace import SPOOL
from beam_pipeline.model.features import BYTES
from beam_pipeline.model.rows import Cell, Parked, Row
from beam_pipeline.steps.run import Run

_LARGE = 2048  # bytes


def park_cells(rows: list[Row], run: Run) -> None:
    large = [cell for row in rows for cell in row.cells.values() if cell.kind == BYTES and cell.size > _LARGE]
    if not large or not run.out:
        return
    path, pieces, offset = storage.join(run.work, SPOOL + uuid.uuid4().hex), [], 0
    for cell in large:
        pieces.append(piece := msgspec.msgpack.encode(cell.values))
        cell.parked, cell.values = Parked(path, offset, len(piece), cell.size), [b""] * len(cell.values)
        offset += len(piece)
    if not run.dry_run:
        storage.at(path).write(path, b"".join(pieces))


def with_whole_cells(row: Row) -> Row:
    if not any(cell.parked for cell in row.cells.values()):
        return row
    return msgspec.structs.replace(row, cells={name: _fetched(cell) for name, cell in row.cells.items()})


def _fetched(cell: Cell) -> Cell:
    if not (place := cell.parked):
        return cell
    values = msgspec.msgpack.decode(storage.at(place.path).read(place.path, place.offset, place.length))
    return Cell(cell.kind, values, cell.is_list)
