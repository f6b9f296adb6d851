"""Serialise a row and its image as an Example."""

from collections.abc import Hashable

from beam_pipeline.model.fields.base import Field
from beam_pipeline.model.fields.label import LabelField
from beam_pipeline.model.layout import Layout
from beam_pipeline.model.recipe import Encoded
from beam_pipeline.model.rows import Row
from beam_pipeline.tfrecord.example import around_entries, example, map_entry

_TEMPLATES_AT_MOST = 32_768


class ExampleWriter:
    """Features go in order of name. The image goes last, so that a rebuild can copy it without parsing."""

    def __init__(self, layout: Layout) -> None:
        self._shared = [field for field in layout.fields if field.is_shared]
        self._own = [field for field in layout.fields if not field.is_shared]
        self._shares_label = any(isinstance(field, LabelField) for field in self._shared)
        self._places = {name: place for place, name in enumerate(sorted(one.name for one in layout.features()))}
        self._templates: dict[Hashable, list[bytes]] = {}
        self._image = layout.image and (layout.image.name, layout.image.kind)

    def prefix(self, row: Row, image: Encoded) -> bytes:
        """The payload up to its image."""
        likeness = row.label if self._shares_label else None, image.shape, image.format
        if (template := self._templates.get(likeness)) is None:
            template = self._filled([b""] * len(self._places), self._shared, row, image)
            if len(self._templates) < _TEMPLATES_AT_MOST:
                self._templates[likeness] = template
        entries = b"".join(self._filled(template.copy(), self._own, row, image))
        if not self._image:
            return example(entries)
        before, after = around_entries(len(entries), *self._image, len(image.data))
        return before + entries + after

    def _filled(self, entries: list[bytes], fields: list[Field], row: Row, image: Encoded) -> list[bytes]:
        for field in fields:
            for name, feature in field.encode(row, image).items():
                entries[self._places[name]] = map_entry(name, feature)
        return entries
