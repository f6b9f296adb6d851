"""The objects or the mask of a record, in NumPy, as a trainer takes them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.images.masks import from_png
from beam_pipeline.model.annotation import FLAGS
from beam_pipeline.model.features import Record
from beam_pipeline.model.fields.objects import stored_boxes
from beam_pipeline.model.layout import Layout


def targets(record: Record, layout: Layout, height: int, width: int) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """Boxes are ymin, xmin, ymax and xmax, and keypoints y, x and visibility, in the stored image's pixels."""
    roles = layout.roles
    if not layout.has_objects:
        return from_png(record[roles["class_mask"]].first)[..., None]

    def values(role: str, dtype: type) -> NDArray[Any]:
        return np.array(record[roles[role]].values, dtype)

    boxes = np.array([(box.ymin, box.xmin, box.ymax, box.xmax) for box in stored_boxes(record, roles)], np.float32)
    found = {
        "boxes": boxes.reshape(-1, 4) * np.array([height, width] * 2, np.float32),
        "labels": values("object_labels", np.int64),
        "area": values("area", np.float32),
        **{flag: values(flag, np.int64) for flag in FLAGS if flag in roles},
    }
    if "object_masks" in roles:
        masks = [from_png(mask) for mask in record[roles["object_masks"]].values]
        found["masks"] = np.array(masks, np.uint8).reshape(-1, height, width)
    if layout.annotations and "keypoint_x" in roles:
        columns = [values(f"keypoint_{name}", np.float32) for name in ("y", "x", "visibility")]
        points = np.stack(columns, axis=-1) * np.array([height, width, 1], np.float32)
        found["keypoints"] = points.reshape(-1, len(layout.annotations.keypoints), 3)
    return found
