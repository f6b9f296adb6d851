"""Put a row's objects or its mask on its stored image."""

import warnings
from typing import NamedTuple

import numpy as np

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.images import masks, outlines
from beam_pipeline.inputs.table import Inputs
from beam_pipeline.model.annotation import IGNORED, IGNORED_REGION, Annotation
from beam_pipeline.model.entry import AnnotationSummary
from beam_pipeline.model.fingerprints import content_id
from beam_pipeline.model.geometry import Geometry
from beam_pipeline.model.layout import Layout
from beam_pipeline.model.objects import FittedObjects, LeftOut, StoredAnnotations, fit_objects
from beam_pipeline.model.recipe import Encoded, Recipe
from beam_pipeline.model.refs import ImageRef
from beam_pipeline.model.rows import Row
from beam_pipeline.tfrecord.parse import parse_example

# pycocotools' arrays lack an argument that NumPy 2 asks for.
warnings.filterwarnings("ignore", category=DeprecationWarning, module="pycocotools")

_NO_OUTLINE = "it has no polygon or mask to fill"


class Annotated(NamedTuple):
    stored: StoredAnnotations
    summary: AnnotationSummary


class Annotator:
    def __init__(self, layout: Layout, recipe: Recipe, inputs: Inputs) -> None:
        assert layout.annotations
        self._info, self._recipe, self._inputs = layout.annotations, recipe, inputs
        self._classes, self._fills_masks = layout.annotations.class_ids(), layout.fills_masks
        self._mask_feature = layout.roles.get("object_masks") or layout.roles.get("class_mask")

    def annotate(self, row: Row, image: Encoded) -> Annotated:
        geometry, annotation = self._recipe.geometry(image.source_size), row.annotation or Annotation()
        old_masks = [] if self._fills_masks else self._old_masks(row, image)
        if row.mask and annotation.is_class_mask:
            if old_masks and row.old and row.old.annotations:
                return Annotated(StoredAnnotations([], old_masks), row.old.annotations)
            recipe = self._recipe
            mask = masks.class_mask(self._read(row.mask), geometry.upright, recipe.mask_values, recipe.page)
            return _class_mask(masks.with_new_ids(mask, annotation.new_ids), geometry, [])
        annotation = outlines.completed(annotation, geometry.upright, self._read(row.mask) if row.mask else None)
        if self._fills_masks:
            return self._filled(annotation, geometry)
        fitted = self._fit(annotation, geometry)
        made = []
        if self._info.has_object_masks:
            made = old_masks
            # With other classes, other objects may have been kept.
            if not made or not row.old or row.old.annotations != _summary(fitted):
                name = storage.base_name(annotation.source)
                shapes = (
                    masks.object_mask(one.source, geometry.upright, annotation.is_relative, name) for one in fitted.kept
                )
                made = [masks.as_png(masks.fitted(shape, geometry, border=0)) for shape in shapes]
        return Annotated(StoredAnnotations(fitted.kept, made), _summary(fitted))

    def _read(self, mask: ImageRef) -> bytes:
        read = next(self._inputs.read([mask]))
        if read.reject_reason:
            raise Rejected(f"the mask cannot be read: {read.reject_reason}")
        if content_id(read.data) != mask.content:
            raise DataError(f"{mask.path} changed while the build was reading it; run the build again")
        return read.data

    def _fit(self, annotation: Annotation, geometry: Geometry) -> FittedObjects:
        return fit_objects(annotation, geometry, self._classes, len(self._info.keypoints))

    def _filled(self, annotation: Annotation, geometry: Geometry) -> Annotated:
        """Later objects lie over earlier ones."""
        objects = (
            one if one.outline or one.problem else one._replace(problem=_NO_OUTLINE) for one in annotation.objects
        )
        fitted, upright = self._fit(annotation._replace(objects=tuple(objects)), geometry), geometry.upright
        mask = np.full((upright.height, upright.width), IGNORED if annotation.has_segments else 0, np.uint8)
        kept, left_out = iter(fitted.kept), {one.place for one in fitted.left_out}
        for place, one in enumerate(annotation.objects):
            if place not in left_out or one.problem == IGNORED_REGION:
                shape = masks.object_mask(one, upright, annotation.is_relative, storage.base_name(annotation.source))
                mask[shape.view(bool)] = IGNORED if place in left_out else next(kept).class_id
        return _class_mask(mask, geometry, fitted.left_out)

    def _old_masks(self, row: Row, image: Encoded) -> list[bytes]:
        """Those of the old record, if the annotations are the same."""
        if not (self._mask_feature and image.payload and row.has_old_extras):
            return []
        feature = (parse_example(image.payload) or {}).get(self._mask_feature)
        return list(feature.values) if feature else []


def _class_mask(mask: masks.Mask, geometry: Geometry, left_out: list[LeftOut]) -> Annotated:
    areas = masks.class_areas(masks.fitted(mask, geometry._replace(stored=geometry.scaled), IGNORED))
    stored = masks.as_png(masks.fitted(mask, geometry, IGNORED))
    return Annotated(StoredAnnotations([], [stored]), AnnotationSummary(list(areas), list(areas.values()), left_out))


def _summary(fitted: FittedObjects) -> AnnotationSummary:
    kept = fitted.kept
    return AnnotationSummary([one.class_id for one in kept], [round(one.area) for one in kept], fitted.left_out)
