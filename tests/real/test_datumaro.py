"""Datumaro writes the formats that it knows, and we read them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.annotated.scenes import NAMES, SCENES, build_annotated, by_stem, drawn_boxes, picture, put_json, stored_boxes
from tests.helpers import REPOSITORY, spawn

DRAWN = dict(zip(("train", "val"), SCENES, strict=False))


@pytest.mark.parametrize(
    ("export_format", "kind"),
    [("cvat", "box"), ("cvat", "polygon"), ("cvat", "mask"), ("kitti_detection", "box"), ("coco_panoptic", "mask")],
)
def test_what_datumaro_writes_gives_the_drawn_objects(export_format, kind):
    scenes = [one._asdict() | {"split": split, "path": f"drawn/{one.name}.png"} for split, one in DRAWN.items()]
    for one in DRAWN.values():
        one.save(f"drawn/{one.name}.png")
    script, python = Path(__file__).with_name("datumaro_writer.py"), REPOSITORY / ".venv-datumaro/bin/python"
    listing = put_json({"names": NAMES, "scenes": scenes}, "scenes.json")
    outcome = spawn(script, listing, export_format, kind, "data", command=[python])
    assert outcome.status == 0, outcome.err
    shutil.rmtree("drawn")
    assert build_annotated({"sources": "data"}, classes=NAMES, instance_masks=True).splits == {"train": 1, "val": 1}
    assert stored_boxes() == drawn_boxes(DRAWN.values())
    for scene in DRAWN.values():
        masks = list(map(picture, by_stem()[scene.name]["image/object/mask"]))
        assert np.array_equal(masks, list(map(scene.area_of, scene.shapes)))
    if kind == "box":
        assert by_stem()["a"]["image/object/occluded"] == [0, 1]
