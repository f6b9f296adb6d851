"""Record layouts: which feature holds what."""

from collections.abc import Mapping

from beam_pipeline.errors import UsageError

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
        name = template.replace("SPLIT", split)
        names[role] = rename[template].replace("SPLIT", split) if template in rename else rename.get(name, name)
    for role, name in names.items():
        if not name or any(other != role and names[other] == name for other in names):
            raise UsageError(f"--rename leaves two features called {name!r}; give each its own name")
    return names
