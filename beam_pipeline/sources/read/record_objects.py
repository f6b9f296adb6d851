"""Objects as a detection record holds them, ours or anyone's."""

from collections.abc import Mapping, Sequence
from typing import Any

from beam_pipeline.errors import Rejected
from beam_pipeline.model.annotation import FLAGS, PICTURE, Instance, Keypoint, Outline
from beam_pipeline.model.features import Record
from beam_pipeline.model.fields.objects import stored_boxes, stored_ids
from beam_pipeline.model.formats import file_header
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.layout import Layout
from beam_pipeline.sources.values import cell_text


def has_objects(record: Record, roles: Mapping[str, str]) -> bool:
    return roles["xmin"] in record


def keypoint_names(record: Record, roles: Mapping[str, str]) -> tuple[str, ...]:
    """Each object repeats them, so these are the first one's."""
    texts, boxes = (record[roles[role]].values if roles[role] in record else () for role in ("keypoint_text", "xmin"))
    return tuple(cell_text(text) for text in texts[: len(texts) // len(boxes)]) if boxes else ()


def stored_objects(record: Record, roles: Mapping[str, str], line: int = 0) -> list[Instance]:
    """Coordinates run from 0 to 1; areas stay in stored pixels. Lists that are empty count as absent."""

    def values(role: str) -> Sequence[Any]:
        return record[roles[role]].values if roles.get(role) in record else ()

    boxes = stored_boxes(record, roles)
    lists = {role: values(role) for role in ("object_labels", "object_texts", "area", "object_masks", *FLAGS)}
    if any(len(found) not in (0, len(boxes)) for found in lists.values()):
        raise Rejected("the lists that describe its objects differ in length")
    across, down = values("keypoint_x"), values("keypoint_y")
    points = list(map(Keypoint, across, down, values("keypoint_visibility") or [2] * len(across)))
    each = len(points) // max(1, len(boxes))
    objects = []
    for place, box in enumerate(boxes):
        own = {role: found[place] for role, found in lists.items() if found}
        header = file_header(own["object_masks"]) if "object_masks" in own else None
        objects.append(
            Instance(
                line,
                box,
                own.get("object_texts", b"").decode(errors="replace"),
                own.get("object_labels"),
                own.get("area"),
                tuple((flag, own[flag]) for flag in FLAGS if flag in own),
                header and Outline(PICTURE, (own["object_masks"],), Size(header.width, header.height)),
                tuple(points[place * each : (place + 1) * each]),
            )
        )
    return objects


def objects_of(record: Record, layout: Layout) -> list[Instance] | None:
    """Of a record of ours, with the manifest's ids and names whatever the schema."""
    if not layout.annotations or not layout.has_objects:
        return None
    stored = stored_ids(layout.roles, layout.annotations)
    classes = {stored[one.id]: one for one in layout.annotations.classes}
    objects = [(one, classes[one.number or 0]) for one in stored_objects(record, layout.roles)]
    return [one._replace(number=its.id, name=its.name) for one, its in objects]
