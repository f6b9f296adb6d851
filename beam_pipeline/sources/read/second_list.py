"""Labels in a second list (--labels), joined to the first on an id."""

import posixpath

from beam_pipeline import storage
from beam_pipeline.model.sample import has_image_extension, normal_text
from beam_pipeline.sources.description import SecondList
from beam_pipeline.sources.names import stem_of
from beam_pipeline.sources.read.rows import list_rows, place_of, titles_of
from beam_pipeline.sources.values import RawCell, cell_text


def id_of(cell: RawCell, by_file_name: bool) -> str:
    text = normal_text(cell_text(cell))
    if by_file_name:
        text = posixpath.basename(text.replace("\\", "/"))
    return stem_of(text) if has_image_extension(text) else text


def joined_columns(own: tuple[str, ...], second: SecondList | None) -> tuple[str, ...]:
    """Columns of the second list that have no name, or that of one in the first, are named by their new places."""
    if second is None:
        return own
    theirs = [name for name in second.syntax.columns if name != second.id]
    return titles_of([*own, *("" if name in own or name.startswith("column_") else name for name in theirs)])


def cells_by_id(second: SecondList) -> dict[str, list[RawCell] | str]:
    """Each id's other cells, or why it has none."""
    found: dict[str, list[RawCell] | str] = {}
    name, place = storage.shortened(second.path), place_of(second.id, second.syntax.columns)
    for row in list_rows(second.path, second.syntax):
        if row.cells:
            key = id_of(row.cells.pop(place), second.by_file_name)
            if found.setdefault(key, row.cells) != row.cells:
                found[key] = f"{name}:{row.line} gives the id {key!r} a second, different label; keep one"
    return found
