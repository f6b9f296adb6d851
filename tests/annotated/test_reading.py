"""The readers and the tools, on objects and masks."""

import base64
import contextlib
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils

from beam_pipeline import Records, load, make_example
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.errors import BadRecord
from beam_pipeline.tfrecord.parse import parse_example
from beam_pipeline.tools.overlay import class_colour
from tests.annotated.scenes import SCENES, as_coco, as_masks, build_annotated, by_stem, picture, stored_boxes
from tests.helpers import REPOSITORY, encoded, pixels, shard_paths, tf_payloads


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", True)


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    """Of the usual scenes, in their order."""
    folder = tmp_path_factory.mktemp("datasets")
    for name, make in (("objects", as_coco), ("masks", as_masks)):
        with contextlib.chdir(tmp_path_factory.mktemp(name)):
            build_annotated(make(), out=folder / name, shuffle=False)
    return folder


@pytest.fixture
def objects(datasets):
    shutil.copytree(datasets / "objects", "out", symlinks=True)


def test_both_readers_give_boxes_as_y_x_y_x_in_pixels(objects):
    (image, found), *_ = records = list(Records("out"))
    assert image.shape == (20, 40, 3) and np.allclose(found["boxes"], [[4, 2, 12, 8], [2, 14, 18, 26]])
    assert found["labels"].tolist() == [1, 2] and np.allclose(found["keypoints"], [[[8, 5, 2]], [[10, 20, 2]]])
    assert np.array_equal(found["masks"], [SCENES[0].area_of(shape) for shape in SCENES[0].shapes])
    for (image, found), (same_image, same) in zip(records, load("out").as_numpy_iterator(), strict=True):
        assert np.array_equal(image, same_image) and found.keys() == same.keys()
        assert all(found[name].shape == same[name].shape and np.allclose(found[name], same[name]) for name in found)


def test_batches_are_padded_with_objects_of_class_minus_1(objects):
    images, found = next(load("out", batch_size=3).as_numpy_iterator())
    assert (images.shape, found["masks"].shape) == ((3, 20, 40, 3), (3, 2, 20, 40))
    assert found["labels"].tolist() == [[1, 2], [3, -1], [-1, -1]] and (found["boxes"][2] == -1).all()


def test_both_readers_give_masks_and_pad_them_as_ignored():
    build_annotated(as_masks([SCENES[0], SCENES[1]._replace(width=30)]), shuffle=False)
    _, masks = next(load("out", batch_size=2).as_numpy_iterator())
    assert np.array_equal(masks[0], Records("out")[0][1]) and (masks[1, :, 30:] == 255).all()
    assert np.array_equal(masks[0, ..., 0], picture(Path("data/masks/a.png").read_bytes()))


def test_tfds_reads_objects():
    build_annotated(as_coco(), instance_masks=False, schema="tfds", shuffle=False)
    builder = tfds.builder_from_directory("out/latest")
    first, _, empty = (one["objects"] for one in tfds.as_numpy(builder.as_dataset(split="train")))
    assert np.allclose(first["bbox"][0], [0.2, 0.05, 0.6, 0.2]) and empty["bbox"].shape == (0, 4)
    assert [builder.info.features["objects"]["label"].names[label] for label in first["label"]] == ["red", "green"]


@pytest.mark.parametrize("name", ["objects", "masks"])
def test_tfds_reads_the_two_schemas_too(datasets, name):
    assert len(list(tfds.builder_from_directory(datasets / name / "latest").as_dataset(split="train"))) == 3


@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        ("image/object/class/label", [1], "but there are 1 objects"),
        ("image/object/bbox/xmax", [0.5, 1.5], "outside 0 to 1"),
        ("image/object/bbox/xmax", [0.0, 0.9], "reversed"),
        ("image/object/class/label", [1, 9], "the class 9"),
        ("image/object/mask", [encoded(pixels(0, 5, 5, 1))] * 2, "a mask is 5x5"),
        ("image/object/mask", [encoded(pixels(0, 40, 20))] * 2, "no 8-bit grey"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_verify_checks_objects(cli, objects, name, values, words):
    assert cli("verify", "out").status == 0
    record = parse_example(make_example(by_stem()["a"] | {name: values}))
    with pytest.raises(BadRecord, match=words):
        for field in open_version("out").layout_of("train").fields:
            field.check(record)


@pytest.mark.parametrize("make", [as_coco, as_masks])
def test_export_gives_what_build_takes_back(cli, make):
    build_annotated(make(), size=16, fit="pad")
    command = cli("export", "out", "-o", "back").out.partition("Build: shardwright ")[2]
    assert cli(*shlex.split(command), "--workers", 1).status == 0
    after = by_stem("OUT")
    for stem, record in by_stem().items():
        for name in record.keys() - {"image/filename", "image/source_id"}:
            assert after[stem][name] == pytest.approx(record[name], abs=1e-3), name


def test_inspect_export_and_build_take_other_peoples_detection_records(cli, objects):
    shutil.copy(shard_paths()[0], "theirs.record")
    assert [cli("inspect", target, "--json").json["objects"] for target in ("out", "theirs.record")] == [3, 3]
    (listed,) = cli("export", "theirs.record", "-o", "back", "--json").json["lists"]
    for source, out in ((listed, "exported"), ("theirs.record", "direct")):
        build_annotated({"sources": source}, out=out)
        assert sorted(stored_boxes(out).values()) == sorted(stored_boxes().values())


def test_the_report_draws_from_the_stored_records(cli):
    build_annotated(as_coco(SCENES[:1]), size=20, fit="crop", encoding="png")
    shutil.rmtree("data")
    cli("report", "out")
    page = Path("report.html").read_text()
    drawn = picture(base64.b64decode(re.search(r'base64,([^"]+)', page)[1])).astype(int)
    left_edge = drawn[200, 80]  # of the box from 4 to 16 of 20
    assert np.abs(left_edge - class_colour(2)).max() < 70 and drawn[200, 60].max() < 30
    assert "1 × it lies outside the crop" in page and "Box sizes" in page


def test_the_report_gives_pixel_shares(cli, datasets):
    cli("report", datasets / "masks")
    assert re.findall(r'"n">([\d.]+)%', Path("report.html").read_text()) == ["85", "2", "8", "5"]


@pytest.mark.parametrize("name", ["objects", "masks"])
def test_datasets_of_format_2_open_whole_and_give_the_same_records_again(cli, datasets, name):
    """Release 1.1.0 wrote these from the drawn scenes. They are never written again."""
    shutil.copytree(REPOSITORY / "tests/fixtures/format-2" / name, "kept", symlinks=True)
    assert cli("verify", "kept").status == cli("report", "kept").status == 0
    assert len(tf_payloads(shard_paths("kept"))) == 3
    old, new = (sorted(Records(one), key=lambda record: record[0].tobytes()) for one in ("kept", datasets / name))
    np.testing.assert_equal(old, new)
