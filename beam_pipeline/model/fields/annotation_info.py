"""The objects or the masks of a dataset, as its manifest describes them."""

from typing import Literal

from msgspec import Struct

from beam_pipeline.model.objects import ClassIds


class ObjectClass(Struct, frozen=True, omit_defaults=True):
    id: int
    name: str
    is_retired: bool = False  # it has left --classes, and is kept so that no other class gets its id


class AnnotationInfo(Struct, frozen=True, kw_only=True):
    kind: Literal["detection", "segmentation"]
    classes: tuple[ObjectClass, ...] = ()  # in the order in which they came, which the tfds schema numbers from 0
    shift: int = 0  # added to the sources' own ids
    are_classes_given: bool = False
    flags: tuple[str, ...] = ()
    keypoints: tuple[str, ...] = ()  # their names
    has_object_masks: bool = False

    def class_ids(self) -> ClassIds:
        names = {one.id: one.name for one in self.classes if not one.is_retired}
        by_name = {name: number for number, name in reversed(names.items())}
        return ClassIds(names, by_name, self.shift, self.are_classes_given)


class AnnotationCounts(Struct, kw_only=True):
    """Classes go by their ids, as text."""

    listed: int = 0  # objects, as are the next two
    written: int = 0
    left_out: int = 0
    box_sides: dict[str, int] = {}  # objects, by the root of their area up to a power of two
    pixels: dict[str, int] = {}  # of class masks
