"""The schemas: which feature of a record holds what."""

from collections import Counter
from collections.abc import Mapping

from beam_pipeline.errors import UsageError
from beam_pipeline.model.annotation import DETECTION, FLAGS, SEGMENTATION, Corners
from beam_pipeline.model.fields.annotation_info import AnnotationInfo
from beam_pipeline.model.labels import CLASS_KINDS

KEYPOINT_ROLES = ("keypoint_x", "keypoint_y", "keypoint_visibility", "keypoint_text", "keypoint_num")
_DESCRIBED_IMAGE = {
    "image": "image/encoded",
    **{role: f"image/{role}" for role in ("format", "filename", "height", "width")},
}

# Each schema maps a role to its feature's name.
SCHEMAS: dict[str, dict[str, str]] = {
    "standard": {
        "image": "image_raw",
        "height": "height",
        "width": "width",
        "channels": "depth",
        "label": "label",
        "filename": "filename",
    },
    "img_raw": {"image": "img_raw", "height": "height", "width": "width", "channels": "channel", "label": "label"},
    "prefixed": {"image": "SPLIT/image", "label": "SPLIT/label"},
    "imagenet": {
        "image": "image/encoded",
        "format": "image/format",
        "height": "image/height",
        "width": "image/width",
        "channels": "image/channels",
        "colorspace": "image/colorspace",
        "filename": "image/filename",
        "label": "image/class/label",
        "class_text": "image/class/text",
    },
    "tfds": {
        "image": "image",
        "label": "label",
        "boxes": "objects/bbox",
        "object_labels": "objects/label",
        "area": "objects/area",
        **{flag: f"objects/{flag}" for flag in FLAGS},
    },
    DETECTION: {
        **_DESCRIBED_IMAGE,
        "source_id": "image/source_id",
        "sha256": "image/key/sha256",
        **{side: f"image/object/bbox/{side}" for side in Corners._fields},
        "object_labels": "image/object/class/label",
        "object_texts": "image/object/class/text",
        "area": "image/object/area",
        **{flag: f"image/object/{flag}" for flag in FLAGS},
        "object_masks": "image/object/mask",
        **{role: f"image/object/keypoint/{role.removeprefix('keypoint_')}" for role in KEYPOINT_ROLES},
    },
    SEGMENTATION: {
        **_DESCRIBED_IMAGE,
        "channels": "image/channels",
        "class_mask": "image/segmentation/class/encoded",
        "mask_format": "image/segmentation/class/format",
    },
}
_OF_ANNOTATIONS = {*SCHEMAS[DETECTION], *SCHEMAS[SEGMENTATION], "boxes"} - set(SCHEMAS["imagenet"])


def feature_names(schema: str, rename: Mapping[str, str], split: str) -> dict[str, str]:
    """Map each role to its feature's name in one split."""
    names = {}
    for role, template in SCHEMAS[schema].items():
        if template in rename:
            names[role] = rename[template].replace("SPLIT", split)
        else:
            name = template.replace("SPLIT", split)
            names[role] = rename.get(name, name)
    for name, count in Counter(names.values()).items():
        if not name or count > 1:
            raise UsageError(f"--rename leaves two features called {name!r}; give each its own name")
    return names


def roles_in_use(has_images: bool, label_kind: str | None, annotations: AnnotationInfo | None) -> set[str]:
    roles = {"label"}
    if has_images:
        roles = {role for schema in SCHEMAS.values() for role in schema}
    if annotations is None:
        roles -= _OF_ANNOTATIONS
    else:
        roles -= {*FLAGS} - {*annotations.flags}
        if not annotations.keypoints:
            roles -= {*KEYPOINT_ROLES}
        if not annotations.has_object_masks:
            roles.discard("object_masks")
    if label_kind not in CLASS_KINDS:
        roles.discard("class_text")
    if label_kind is None:
        roles.discard("label")
    return roles
