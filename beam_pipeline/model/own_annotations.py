"""The objects and masks of samples that a user's own code makes or changes."""

import io
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from beam_pipeline.errors import UsageError
from beam_pipeline.model.annotation import PICTURE, Annotation, Corners, Instance, Outline, polygon_object
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.sample import Sample, normal_text

IN_MEMORY = "(in memory)"  # as the path of an image or a mask that came with its sample


class Object(NamedTuple):
    """One object on the upright image. It needs a box, or else polygons or a mask, which then give its box."""

    label: str | int  # the name or the id of its class
    box: Sequence[float] | None = None  # xmin, ymin, xmax, ymax
    polygons: Sequence[Any] = ()  # each as x, y, x, y and so on, or as pairs
    mask: Any = None  # an array of the image's height and width, which is not zero where the object is
    is_crowd: bool | None = None
    is_relative: bool = False  # its numbers run from 0 to 1, and are not pixels
    as_read: Instance | None = None  # private: all that its source said of it


def with_public_annotations(sample: Sample) -> Sample:
    """As `ReadSamples` gives it."""
    if not (annotation := sample.annotation):
        return sample
    if annotation.is_class_mask:
        return sample._replace(mask=annotation.mask)
    objects = [
        Object(_label_of(one), one.box, is_relative=annotation.is_relative, as_read=one) for one in annotation.objects
    ]
    return sample._replace(objects=objects)


def with_own_annotations(sample: Sample) -> Sample:
    """As the steps take it. A mask that is no path stays in `mask` as a file's bytes, to be set aside."""
    if not isinstance(sample, Sample):  # the check refuses it
        return sample
    if sample.objects is None and sample.mask is None:
        return sample
    if sample.objects is not None and sample.mask is not None:
        raise UsageError(f"the Sample {sample.key!r} has both objects and a mask; a dataset holds one or the other")
    before = sample.annotation or Annotation(sample.source)
    if sample.objects is not None:
        return sample._replace(objects=None, annotation=_with_objects(before, sample.objects, sample))
    if not isinstance(sample.mask, str | os.PathLike):
        return sample._replace(mask=_mask_file(sample.mask, sample.key), annotation=Annotation(mask=IN_MEMORY))
    path = os.fspath(sample.mask)
    return sample._replace(mask=None, annotation=before if before.mask == path else Annotation(mask=path))


def _with_objects(annotation: Annotation, given: Iterable[Object | Mapping[str, Any]], sample: Sample) -> Annotation:
    try:
        objects = [Object(**one) if isinstance(one, Mapping) else one for one in given]
        instances = tuple(_instance(one, sample.line) for one in objects)
    except (TypeError, ValueError, AttributeError) as error:
        raise UsageError(
            f"the Sample {sample.key!r} has an object that is not as `Object` describes: {error}"
        ) from None
    if len(units := {one.is_relative for one in objects}) > 1:
        raise UsageError(f"the Sample {sample.key!r} has objects in pixels and relative ones; give all in one way")
    return annotation._replace(objects=instances, is_relative=units.pop() if units else annotation.is_relative)


def _label_of(instance: Instance) -> str | int:
    return instance.name or instance.number or 0


def _instance(given: Object, line: int) -> Instance:
    instance = given.as_read or Instance(line)
    if not given.as_read or given.label != _label_of(instance):
        name, number = (
            (normal_text(given.label), None) if isinstance(given.label, str) else ("", operator.index(given.label))
        )
        if not name and (number is None or number < 0):
            raise ValueError(f"{given.label!r} is no class")
        instance = instance._replace(name=name, number=number)
    if len(given.polygons):
        drawn = polygon_object(line, "", [np.ravel(one).tolist() for one in given.polygons])
        instance = instance._replace(box=drawn.box, outline=drawn.outline, area=None, problem=drawn.problem)
    elif given.mask is not None:
        if given.is_relative:
            raise ValueError("one with a mask is in pixels")
        instance = _with_mask(instance, np.asarray(given.mask) != 0)
    elif given.box is None:
        raise ValueError("it has no box, polygons or mask")
    if given.box is not None and (box := Corners(*map(float, given.box))) != instance.box:
        instance = instance._replace(box=box, area=None)
    if given.is_crowd is None:
        return instance
    return instance._replace(flags=tuple((dict(instance.flags) | {"is_crowd": int(given.is_crowd)}).items()))


def _with_mask(instance: Instance, mask: Any) -> Instance:
    height, width = mask.shape
    picture = Image.fromarray(mask)
    picture.save(file := io.BytesIO(), "PNG")
    outline = Outline(PICTURE, (file.getvalue(),), Size(width, height))
    return instance._replace(box=Corners(*map(float, picture.getbbox() or (0, 0, 0, 0))), outline=outline, area=None)


def _mask_file(mask: Any, key: str) -> bytes:
    if isinstance(mask, bytes):
        return mask
    if not isinstance(mask, Image.Image):
        ids = np.asarray(mask)
        if ids.ndim != 2 or ids.dtype.kind not in "biu" or not ids.size or not 0 <= ids.min() <= ids.max() < 2**16:
            raise UsageError(f"the mask of the Sample {key!r} must be a path, an image or a 2D array of class ids")
        mask = Image.fromarray(ids.astype(np.uint8 if ids.max() < 256 else np.uint16))
    mask.save(file := io.BytesIO(), "PNG" if mask.mode not in ("I", "F") else "TIFF")
    return file.getvalue()
