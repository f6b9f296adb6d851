"""The records of a shard that `lacks_facts`, as the migration marks those of formats 1 and 2.

Only the source image can tell its facts, and whether all of it was stored, so this is done as a rebuild hashes it.
"""

import msgspec

from beam_pipeline.errors import Rejected
from beam_pipeline.images import bands
from beam_pipeline.images.convert import convert_file, convert_pixels
from beam_pipeline.model.entry import Entry
from beam_pipeline.model.recipe import Recipe
from beam_pipeline.model.refs import ArraySpec

_PNG_DEPTH = slice(24, 25)


def may_be_unusual(entry: Entry) -> bool:
    return entry.source_format in ("TIFF", "PNG", "PPM") or "int16" in entry.reading or entry.channels == 4


def upgraded(entry: Entry, data: bytes, array_spec: ArraySpec | None, recipe: Recipe) -> Entry | None:
    """With the facts of its image, or None if its pixels would now be others. An ordinary image is not decoded."""
    try:
        if array_spec:
            return msgspec.structs.replace(entry, facts=convert_pixels(data, array_spec, recipe).facts)
        header = bands.header_of(data)
        if header.needs_own_decoder(recipe) or (header.is_deep_grey and recipe.keeps_deep_grey):
            return None
        is_deep_png = entry.source_format == "PNG" and data[_PNG_DEPTH] == b"\x10"
        has_own_alpha = entry.channels == 4 and recipe.channels is None
        if is_deep_png or has_own_alpha or header._replace(tiff=None) != bands.Header():
            now = convert_file(data, recipe)
            return msgspec.structs.replace(entry, facts=now.facts) if len(now.data) == entry.image_length else None
    except Rejected:
        return None
    return entry
