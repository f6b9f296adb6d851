"""What labelling tools export gives the records that its COCO form gives."""

import contextlib
import csv
import random
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from beam_pipeline.images.masks import object_mask
from beam_pipeline.images.outlines import completed
from beam_pipeline.model.annotation import Corners
from beam_pipeline.model.geometry import Size
from beam_pipeline.sources.read.exports.labelled import ExportFormat, Labelled
from beam_pipeline.sources.read.exports.shapes import object_of, rectangle
from beam_pipeline.sources.read.exports.table import FORMATS
from tests.annotated.exports import as_cvat, as_kitti, as_label_studio, as_labelme, as_panoptic, as_run_lengths, as_via
from tests.annotated.scenes import (
    NAMES,
    SCENES,
    Shape,
    as_coco,
    build_annotated,
    by_stem,
    drawn_boxes,
    mask_of,
    objects_of,
    read_boxes,
    read_samples,
    stored_boxes,
)
from tests.annotated.test_geometry import random_scenes
from tests.helpers import pack, put, shard_hashes

TOOLS = {
    **{f"labelme {kind}": partial(as_labelme, kind=kind) for kind in ("polygon", "rectangle", "mask")},
    "labelme with its images": partial(as_labelme, holds_images=True),
    **{f"cvat {kind}": partial(as_cvat, kind=kind) for kind in ("box", "rotated", "polygon", "mask")},
    **{f"label studio {kind}": partial(as_label_studio, kind=kind) for kind in ("rectangle", "polygon", "brush")},
    "label studio min": partial(as_label_studio, is_minimal=True),
    **{f"via {kind}": partial(as_via, kind=kind) for kind in ("first", "export", "project", "csv")},
    "kitti": as_kitti,
    "run lengths": as_run_lengths,
    "run lengths with the class in the id": partial(as_run_lengths, is_joined=True),
    "panoptic": as_panoptic,
}
each_tool = pytest.mark.parametrize(
    "make", [as_labelme, as_cvat, as_label_studio, as_via, as_kitti, as_run_lengths, as_panoptic]
)
A, B, C = SCENES


@pytest.mark.parametrize("kind", TOOLS)
def test_each_export_gives_the_drawn_objects(kind):
    drawn = [*random_scenes(random.Random(kind), 1 if kind == "panoptic" else 3), C]
    found = {Path(one.key).stem: one.annotation for one in read_samples(TOOLS[kind](drawn))}
    assert len(found) == len(drawn)
    for scene in drawn:
        annotation, size = found[scene.name], Size(scene.width, scene.height)
        objects = completed(annotation, size, Path(annotation.mask).read_bytes() if annotation.mask else None).objects
        assert annotation.stated_size in (None, size)
        for one, shape in zip(objects, scene.shapes, strict=True):
            assert (one.name, one.box) == (NAMES[shape.channel], pytest.approx(shape.corners))
            assert np.array_equal(object_mask(one, size, annotation.is_relative, ""), scene.area_of(shape))


SINGLE_SHAPES = [*random_scenes(random.Random(0), 1), C]
CROPPED = {"encoding": "png", "fit": "crop", "size": (50, 70)}


@pytest.fixture(scope="module")
def coco_records(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("coco")):
        build_annotated(as_coco(SINGLE_SHAPES), **CROPPED)
        return by_stem()


@pytest.mark.parametrize("kind", ["labelme with its images", "label studio brush", "run lengths", "panoptic"])
def test_an_export_gives_the_records_of_its_coco_form(kind, coco_records):
    build_annotated(TOOLS[kind](SINGLE_SHAPES), **CROPPED)
    ours = by_stem()
    assert ours.keys() == coco_records.keys()
    for name, record in coco_records.items():
        for feature in ("encoded", "width", "height", "object/class/label", "object/class/text", "object/mask"):
            assert ours[name][f"image/{feature}"] == record[f"image/{feature}"], (name, feature)
        for feature in ("bbox/xmin", "bbox/xmax", "bbox/ymin", "bbox/ymax", "area"):
            assert ours[name][f"image/object/{feature}"] == pytest.approx(record[f"image/object/{feature}"], 1e-5, 1e-6)


@pytest.mark.parametrize("make", [as_cvat, as_panoptic])
def test_in_a_zip_it_fills_a_mask_and_a_rebuild_decodes_nothing(make, cli):
    make()
    build_annotated({"sources": pack("data", "export.zip")}, schema="segmentation")
    for scene in SCENES:
        wanted = sum(((one.channel + 1) * scene.area_of(one) for one in scene.shapes), np.zeros((20, 40), int))
        assert np.array_equal(mask_of(scene.name), np.where(wanted, wanted, 255 * (make is as_panoptic)))
    before = shard_hashes()
    assert cli("rebuild", "out", "--json").json["encoded"] == 0 and shard_hashes() == before


@pytest.mark.parametrize("make", [as_labelme, as_run_lengths, as_panoptic])
def test_an_edited_object_changes_its_record_and_decodes_no_image(make, cli):
    build_annotated(make(), size=(20, 40))
    edited = (A, B._replace(shapes=(Shape(2, 9, 5, 20, 15),)), C)
    make(edited)
    B.save(next(path for path in Path("data").rglob("b.png") if "panoptic" not in path.parts))
    assert cli("rebuild", "out", "--json").json["encoded"] == 0
    assert [box[0] for box in stored_boxes()["b"]] == [3]
    assert by_stem()["b"]["image/object/bbox/xmin"] == pytest.approx([9 / 40])


@each_tool
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_and_zips_it(make, encoding):
    given = make()
    before = objects_of(**given)
    for path in Path("data").rglob("*.*"):
        if path.suffix != ".png":
            path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert objects_of(**given | {"sources": pack("data", "export.zip")}) == before and len(before["a"]) == 2


@pytest.mark.parametrize("ending", ["", ".dots"], ids=["one file", "a file for each image"])
def test_a_new_format_is_a_signature_a_reader_and_a_line_in_the_table(ending, monkeypatch):
    def read(path, rules):
        for line, text in enumerate(Path(path).read_text().splitlines()[1:], 2):
            image, name, *corners = text.split()
            yield Labelled(image, line, (object_of(line, name, rectangle, Corners(*map(float, corners))),))

    monkeypatch.setitem(FORMATS, "dots", ExportFormat("Dots", lambda _, start: start.startswith("DOTS"), read, ending))
    B.save("data/images/b.png"), put("data/notes/b.dots", "DOTS\nb.png blue 8 5 20 15")
    assert read_boxes({"sources": "data"}) == drawn_boxes([B])


@pytest.mark.parametrize("make", [as_run_lengths, partial(as_via, kind="csv")])
def test_a_table_as_a_spreadsheet_saves_it(make):
    given = make()
    before, path = objects_of(**given), next(Path("data").glob("*.csv"))
    header, *rows = csv.reader(path.read_text().splitlines())
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=";", quoting=csv.QUOTE_ALL).writerows([["Masks"], map(str.upper, header), *rows])
    assert [one._replace(line=0) for one in objects_of(**given)["a"]] == [one._replace(line=0) for one in before["a"]]
