"""Boxes, keypoints and masks, and the features by which detectors' readers know an image."""

import hashlib
import itertools
from collections.abc import Mapping, Sequence

from beam_pipeline.errors import BadRecord
from beam_pipeline.model.annotation import FLAGS, Corners
from beam_pipeline.model.features import BYTES, FLOAT, INT64, Feature, Record, Value
from beam_pipeline.model.fields.annotation_info import AnnotationInfo
from beam_pipeline.model.fields.base import Declared, Extent, Field
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.formats import file_header
from beam_pipeline.model.objects import FittedObject, StoredAnnotations
from beam_pipeline.model.recipe import Encoded
from beam_pipeline.model.rows import Row

_KINDS = {
    **dict.fromkeys(("boxes", *Corners._fields, "area", "keypoint_x", "keypoint_y"), FLOAT),
    **dict.fromkeys(("object_labels", *FLAGS, "keypoint_visibility", "keypoint_num"), INT64),
    **dict.fromkeys(("object_texts", "object_masks", "keypoint_text"), BYTES),
}
_FOR_EACH_KEYPOINT = ("keypoint_x", "keypoint_y", "keypoint_visibility", "keypoint_text")
_FROM_0_TO_1 = ("boxes", *Corners._fields, "keypoint_x", "keypoint_y")
_ANY_LENGTH = Extent(is_list=True, length=None)


def _stored(image: Encoded) -> StoredAnnotations:
    return image.annotations or StoredAnnotations([], [])


def _check_mask(data: bytes, record: Record, roles: Mapping[str, str]) -> None:
    header, size = file_header(data), (record[roles["height"]].first, record[roles["width"]].first)
    if header is None or header.format != "PNG" or data[24:26] != b"\x08\x00":  # its depth and colour type
        raise BadRecord("a mask is no 8-bit grey PNG")
    if (header.height, header.width) != size:
        raise BadRecord(f"a mask is {header.height}x{header.width}, but its image is {size[0]}x{size[1]}")


class ObjectsField(Field):
    def __init__(self, roles: Mapping[str, str], info: AnnotationInfo) -> None:
        super().__init__({role: Declared(roles[role], _KINDS[role], _ANY_LENGTH) for role in _KINDS if role in roles})
        self._roles = roles
        self._names, self._keypoints = info.class_ids().names, info.keypoints
        self._stored_ids = stored_ids(roles, info)

    def encode(self, row: Row, image: Encoded) -> Record:
        stored = _stored(image)
        return {one.name: Feature(one.kind, self._values(role, stored)) for role, one in self.declared.items()}

    def _values(self, role: str, stored: StoredAnnotations) -> Sequence[Value]:
        if role == "object_masks":
            return stored.masks
        return [value for fitted in stored.objects for value in self._values_of(role, fitted)]

    def _values_of(self, role: str, fitted: FittedObject) -> Sequence[Value]:
        box = fitted.box
        match role:
            case "xmin" | "ymin" | "xmax" | "ymax":
                return (getattr(box, role),)
            case "boxes":
                return box.ymin, box.xmin, box.ymax, box.xmax
            case "object_labels":
                return (self._stored_ids[fitted.class_id],)
            case "object_texts":
                return (self._names[fitted.class_id],)
            case "area":
                return (fitted.area,)
            case "keypoint_x" | "keypoint_y" | "keypoint_visibility":
                return [getattr(point, role.removeprefix("keypoint_")) for point in fitted.keypoints]
            case "keypoint_text":
                return self._keypoints
            case "keypoint_num":
                return (sum(point.visibility > 0 for point in fitted.keypoints),)
        return (dict(fitted.source.flags).get(role, 0),)

    def _values_per_object(self, role: str) -> int:
        if role in _FOR_EACH_KEYPOINT:
            return len(self._keypoints)
        if role == "boxes":
            return len(Corners._fields)
        return 1

    def check(self, record: Record) -> None:
        super().check(record)
        values = {role: record.get(one.name, Feature(None, ())).values for role, one in self.declared.items()}
        count = len(values["object_labels"])
        for role, found in values.items():
            if len(found) != count * self._values_per_object(role):
                raise BadRecord(f"{self._roles[role]!r} has {len(found)} values, but there are {count} objects")
            if role in _FROM_0_TO_1 and not all(0 <= value <= 1 for value in found):
                raise BadRecord(f"{self._roles[role]!r} has a value outside 0 to 1")
        if any(box.xmin > box.xmax or box.ymin > box.ymax for box in stored_boxes(record, self._roles)):
            raise BadRecord("a box's corners are reversed")
        if unknown := set(values["object_labels"]) - set(self._stored_ids.values()):
            raise BadRecord(f"an object has the class {min(unknown)}, which the manifest lacks")
        for mask in values.get("object_masks", ()):
            _check_mask(mask, record, self._roles)


def stored_ids(roles: Mapping[str, str], info: AnnotationInfo) -> dict[int, int]:
    """TFDS counts from 0, without gaps."""
    return {one.id: place if "boxes" in roles else one.id for place, one in enumerate(info.classes)}


def stored_boxes(record: Record, roles: Mapping[str, str]) -> list[Corners]:
    def values(role: str) -> Sequence[float]:
        return record[roles[role]].values if roles[role] in record else ()

    if "boxes" not in roles:
        return list(itertools.starmap(Corners, zip(*map(values, Corners._fields), strict=False)))
    numbers = iter(values("boxes"))
    return [Corners(xmin, ymin, xmax, ymax) for ymin, xmin, ymax, xmax in zip(*[numbers] * 4, strict=False)]


class MaskField(Field):
    def __init__(self, roles: Mapping[str, str]) -> None:
        super().__init__({role: Declared(roles[role], BYTES) for role in ("class_mask", "mask_format")})
        self._roles = roles

    def encode(self, row: Row, image: Encoded) -> Record:
        mask, mask_format = self.declared.values()
        return {mask.name: Feature(BYTES, _stored(image).masks), mask_format.name: Feature(BYTES, ["png"])}

    def check(self, record: Record) -> None:
        super().check(record)
        _check_mask(record[self._roles["class_mask"]].first, record, self._roles)


class IdentityField(Field):
    def __init__(self, roles: Mapping[str, str]) -> None:
        super().__init__({role: Declared(roles[role], BYTES) for role in ("source_id", "sha256")})

    def encode(self, row: Row, image: Encoded) -> Record:
        """Model Garden's evaluation parses the id as an int64."""
        number = row.annotation.source_id if row.annotation else None
        if number is None:
            number = int(fingerprint(row.key)[:13], 16)  # a double holds it exactly too
        source_id, sha256 = self.declared.values()
        digest = hashlib.sha256(image.data).hexdigest()
        return {source_id.name: Feature(BYTES, [str(number)]), sha256.name: Feature(BYTES, [digest])}
