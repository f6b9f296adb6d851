"""Put a row's objects or its mask on its stored image."""

import warnings
from typing import NamedTuple

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.images import masks
from beam_pipeline.inputs.base import Fetched
from beam_pipeline.inputs.table import Inputs
from beam_pipeline.model.annotation import IGNORED, Annotation
from beam_pipeline.model.entry import Marks
from beam_pipeline.model.fingerprints import content_id
from beam_pipeline.model.geometry import Geometry, Size
from beam_pipeline.model.layout import Layout
from beam_pipeline.model.objects import Drawn, Placement, place_objects
from beam_pipeline.model.recipe import Encoded, Recipe
from beam_pipeline.model.rows import Row
from beam_pipeline.tfrecord.parse import parse_example

# pycocotools' arrays lack an argument that NumPy 2 asks for.
warnings.filterwarnings("ignore", category=DeprecationWarning, module="pycocotools")


class Drawing(NamedTuple):
    drawn: Drawn
    marks: Marks


class Drawer:
    def __init__(self, layout: Layout, recipe: Recipe, inputs: Inputs) -> None:
        assert layout.annotations
        self._info, self._recipe, self._inputs = layout.annotations, recipe, inputs
        self._classes = layout.annotations.class_ids()
        self._mask_feature = layout.roles.get("object_masks") or layout.roles.get("class_mask")

    def draw(self, row: Row, image: Encoded) -> Drawing:
        geometry, old_masks = self._recipe.geometry(image.source_size), self._old_masks(row, image)
        if row.mask:
            if old_masks and row.old and row.old.marks:
                return Drawing(Drawn([], old_masks), row.old.marks)
            read = next(self._inputs.read([row.mask]))
            if not read.reject_reason and content_id(read.data) != row.mask.content:
                raise DataError(f"{row.mask.path} changed while the build was reading it; run the build again")
            return self._class_mask(read, geometry)
        annotation = row.annotation or Annotation()
        placement = self._place(annotation, image.source_size)
        made = []
        if self._info.has_object_masks:
            made = old_masks
            # With other classes, other objects may have been kept.
            if not made or not row.old or row.old.marks != _marks(placement):
                name = storage.base_name(annotation.source)
                shapes = (
                    masks.object_mask(one.source, geometry.upright, annotation.is_relative, name)
                    for one in placement.kept
                )
                made = [masks.as_png(masks.fitted(shape, geometry, border=0)) for shape in shapes]
        return Drawing(Drawn(placement.kept, made), _marks(placement))

    def _place(self, annotation: Annotation, upright: Size) -> Placement:
        return place_objects(annotation, self._recipe.geometry(upright), self._classes, len(self._info.keypoints))

    def _old_masks(self, row: Row, image: Encoded) -> list[bytes]:
        """Those of the old record, if the annotations are the same."""
        if not (self._mask_feature and image.payload and row.has_old_extras):
            return []
        feature = (parse_example(image.payload) or {}).get(self._mask_feature)
        return list(feature.values) if feature else []

    def _class_mask(self, read: Fetched, geometry: Geometry) -> Drawing:
        if read.reject_reason:
            raise Rejected(f"the mask cannot be read: {read.reject_reason}")
        mask = masks.class_mask(read.data, geometry.upright, self._recipe.mask_values, self._recipe.page)
        areas = masks.class_areas(masks.fitted(mask, geometry._replace(stored=geometry.scaled), IGNORED))
        stored = masks.as_png(masks.fitted(mask, geometry, IGNORED))
        return Drawing(Drawn([], [stored]), Marks(list(areas), list(areas.values())))


def _marks(placement: Placement) -> Marks:
    kept = placement.kept
    return Marks([one.class_id for one in kept], [round(one.area) for one in kept], placement.left_out)
