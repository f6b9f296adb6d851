import csv
import json
import os
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
from PIL import Image

from beam_pipeline import Sample, Spec, WriteDataset
from tests.helpers import build, encoded, labelled_images, pixels, put_list, samples, shard_hashes, shard_paths


def listed(folder="back"):
    with open(f"{folder}/labels.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ([3, 1, 2], {"split": "train=0.5,val=0.5"}),
        (["10", "a, b", "9"], {"label_type": "name", "channels": 1, "label_offset": 1}),
        (["x|y", "y", "z|x"], {"channels": 4, "label_type": "multi"}),
        (["007", "5'' \"disk\"", "x"], {"label_type": "text"}),
        ([0.5, 2, -1.25], {}),
    ],
)
def test_raw_records_survive_the_round_trip_exactly(cli, labels, options):
    put_list((name, labels[label]) for name, label in labelled_images(9))
    build(**options)
    done = cli("export", "out", "-o", "back", "--json").json
    assert cli("build", *done["lists"], "-o", "again", "--workers", "1", *done["build_flags"]).status == 0
    assert shard_hashes("again") == shard_hashes()


@pytest.mark.parametrize("encoding", ["float32", "png"])
def test_pixels_come_out_right(cli, encoding):
    labelled_images(3)
    build(size="native", encoding=encoding, shuffle=False)
    cli("export", "out", "-o", "back", "--limit", "2"), cli("export", "out", "-o", "jpegs", "--format", "jpeg")
    assert [row["path"] for row in listed()] == ["0.png", "1.png"]
    assert np.array_equal(Image.open("back/1.png"), pixels(1)) and Image.open("jpegs/2.jpg").format == "JPEG"
    assert cli("export", "out", "-o", "back").status == 2


def test_no_name_escapes_the_folder_or_overwrites_another(cli):
    labelled_images(1)
    keys = [
        "../../up.png",
        "/etc/x.png",
        "a.png",
        "A.jpg",
        "a.png/b.png",
        "..",
        "labels.csv/x",
        "C:\\w\\x",
        "é" * 300,
        "\0\n",
        "#x",
    ]
    with beam.Pipeline("FnApiRunner") as p:
        given = [Sample(key, os.path.abspath("data/0.png"), "../label") for key in keys]
        _ = p | beam.Create(given) | WriteDataset("out", Spec(size=4), workers=1)
    assert cli("export", "out", "-o", "deep/er/back").status == 0
    written = [path for path in Path("deep").rglob("*.png") if path.is_file()]
    assert len({str(path).lower() for path in written}) == len(keys)
    assert all(path.is_relative_to("deep/er/back") for path in written)
    assert {Path(one.path) for one in samples("deep/er/back/labels.csv")} == {path.absolute() for path in written}


def test_foreign_records(cli, foreign):
    image = pixels(0, 12, 12)
    cases = {
        "file": ({"image/encoded": encoded(image)}, ()),
        "sized": ({"raw": image.tobytes(), "height": 12, "width": 12}, ()),
        "bare": ({"raw": image.tobytes()}, ("--shape", "12x12x3")),
        "centred": ({"raw": (image / 255 - 0.5).astype("f4").tobytes()}, ("--shape", "12x12")),
        "int32": ({"raw": image.astype("i4").tobytes()}, ("--shape", "12x12x3")),
        "planes": ({"raw": image.transpose(2, 0, 1).tobytes()}, ("--shape", "3x12x12")),
        "masked": ({"image/encoded": encoded(image), "image/mask": encoded(pixels(1, 99, 99))}, ()),
        "listed": ({"raw": (image * 1.0).ravel().tolist()}, ("--shape", "12x12x3")),
    }
    for name, (record, flags) in cases.items():
        assert (
            cli("export", foreign(f"{name}_val.tfrecord", [record | {"train/label": 7}]), "-o", name, *flags).status
            == 0
        )
        (row,) = listed(name)
        assert (row["label"], row["split"]) == ("7", "val") and np.array_equal(
            Image.open(f"{name}/{row['path']}"), image
        )
    outcome = cli("export", "bare_val.tfrecord", "-o", "back")
    assert outcome.status == 2 and "perhaps 12x12x3" in outcome.err
    assert cli("export", "file_val.tfrecord", "-o", "back", "--split", "test").status == 2
    grey = foreign("grey", [{"raw": bytes(12 * 12 * 4), "height": 12, "width": 12}])
    assert "12x12x4 (uint8) or 12x12x1 (float32)" in cli("export", grey, "-o", "back").err


def test_the_first_foreign_records_do_not_speak_for_the_rest(cli, foreign):
    image = {"image/encoded": encoded(pixels(0, 2, 2))}
    foreign("test.tfrecord", [image] * 201), foreign("train.tfrecord", [image | {"class": 7}])
    for folder, flags in (("back", ()), ("named", ("--label-feature", "class"))):
        assert cli("export", "*.tfrecord", "-o", folder, *flags).status == 0
        assert [(row["label"], row["split"]) for row in listed(folder)] == [("7", "train")]
    assert "no such feature" in cli("export", "*.tfrecord", "-o", "none", "--label-feature", "y").err

    box = {f"image/object/bbox/{side}": at for side, at in {"xmin": 0.0, "ymin": 0.0, "xmax": 1.0, "ymax": 1.0}.items()}
    cli("export", foreign("boxes", [image] * 201 + [image | box]), "-o", "coco")
    coco = json.loads(Path("coco/train.json").read_text())
    assert (len(coco["images"]), len(coco["annotations"])) == (202, 1)

    foreign("floats", [{"raw": [value] * 4} for value in [0.5] * 200 + [200.0]])
    assert cli("export", "floats", "-o", "whole", "--shape", "2x2x1").status == 0
    assert Image.open(next(Path("whole").rglob("*200.png"))).getpixel((0, 0)) == 200


@pytest.mark.parametrize("peak", [1.02, 4000.0])
def test_foreign_pixels_that_fill_no_usual_range_are_asked_about(cli, foreign, peak):
    words = "export", foreign("floats", [{"raw": [0.0, 0.5, 1.0, peak]}]), "-o", "back", "--shape", "2x2x1"
    outcome = cli(*words)
    assert outcome.status == 2 and f"from 0 to {peak:g}; say what is black and white" in outcome.err
    assert cli(*words, "--value-range", f"0,{peak}").status == 0


@pytest.mark.parametrize("has_labels", [True, False])
def test_unlabelled_rows_come_back_unlabelled(cli, has_labels):
    labelled_images(2, folder="data/cat")
    lists = [put_list([("cat/0.png", "x")], "data/train.txt")] * has_labels
    build([*lists, put_list([("path,label",), ("cat/1.png,",)], "data/test.txt")])
    done = cli("export", "out", "-o", "back", "--json").json
    assert cli("build", *done["lists"], "-o", "again", "--workers", "1", *done["build_flags"]).status == 0
    assert shard_hashes("again") == shard_hashes()


def test_a_shard_that_is_cut_between_two_records_fails(cli, six_images):
    os.truncate(shard_paths()[0], os.path.getsize(shard_paths()[0]) // 2)
    status, _, err = cli("export", "out", "-o", "back")
    assert status == 1 and "holds 3 records, not 6" in err


def test_file_names_are_not_taken_for_pixels(cli, foreign):
    status, _, err = cli(
        "export", foreign("theirs", [{"image": b"x" * 188 + b".jpg", "height": 8, "width": 8}]), "-o", "back"
    )
    assert status == 1 and "holds no image" in err


def test_a_large_export_goes_through_the_pool_and_keeps_every_pixel(cli):
    images = np.random.default_rng(0).integers(0, 256, (2100, 5, 7, 3), np.uint8)
    np.save("images.npy", images)
    build("images.npy", size=None)
    assert cli("export", "out", "-o", "back", "--json").json["exported"] == len(images)
    for number, image in enumerate(images):
        assert np.array_equal(Image.open(f"back/images.npy_{number}.png"), image)
