"""The class lists that detectors' trainers read: the Object Detection API's, and Model Garden's."""

import csv
import io
import re
from typing import Any

from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.model.schemas import SCHEMAS


def label_maps(manifest: Manifest) -> dict[str, bytes]:
    if not manifest.annotations or "xmin" not in SCHEMAS.get(manifest.settings["schema"], ()):
        return {}
    names = sorted(manifest.class_names().items())
    items = "".join(f"item {{\n  id: {number}\n  name: {_quoted(name)}\n}}\n" for number, name in names)
    table = io.StringIO()
    for number, name in names:
        quoting: Any = csv.QUOTE_NONNUMERIC if "\r" in name else csv.QUOTE_MINIMAL  # which may leave that one bare
        csv.writer(table, lineterminator="\n", quoting=quoting).writerow((number, name))
    return {"label_map.pbtxt": items.encode(), "label_map.csv": table.getvalue().encode()}


def _quoted(name: str) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", name)
    return '"' + re.sub(r"[\x00-\x1f\x7f]", lambda found: f"\\{ord(found.group()):03o}", escaped) + '"'
