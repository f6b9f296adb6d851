"""Record layouts: which feature holds what."""

from collections import Counter
from collections.abc import Mapping

from beam_pipeline.errors import UsageError
from beam_pipeline.model.labels import CLASS_KINDS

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
    "tfds": {"image": "image", "label": "label"},
}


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


def roles_in_use(has_images: bool, label_kind: str | None) -> set[str]:
    roles = {"label"}
    if has_images:
        roles = {role for schema in SCHEMAS.values() for role in schema}
    if label_kind not in CLASS_KINDS:
        roles.discard("class_text")
    if label_kind is None:
        roles.discard("label")
    return roles
