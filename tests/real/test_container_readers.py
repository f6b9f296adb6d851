"""Hugging Face datasets, webdataset, timm and Grain must give what `Records` gives."""

import os
import pickle
import sys
from pathlib import Path

import numpy as np

from beam_pipeline import Records
from beam_pipeline.cli import run
from beam_pipeline.tfrecord.parse import parse_example
from tests.annotated import scenes
from tests.helpers import REPOSITORY, build, labelled_images, put, spawn

OFFLINE = dict.fromkeys(("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK"), "1")


def make_datasets():
    labelled_images(12, folder="photos")
    rows = (f"{n}.png,{'cab'[n % 3]},{n / 2},é{n},{'train' if n < 9 else 'fold1'}\n" for n in range(12))
    put("photos/all.csv", "path,label,weight,note,split\n" + "".join(rows))
    put("photos/tags.csv", "path,tags\n0.png,a|b\n1.png,b\n")
    build("photos/all.csv", "classes", shards=3, split_column="split")
    build("photos/tags.csv", "floats", encoding="float32", label_type="multi")
    scenes.build_annotated(scenes.as_coco(), out="boxes", encoding="jpeg")
    os.rename("data", "coco")
    scenes.build_annotated(scenes.as_masks(), out="masks")


def same(ours, theirs):
    assert len(ours) == len(theirs) > 0
    return all(np.array_equal(np.squeeze(one), np.squeeze(other)) for one, other in zip(ours, theirs, strict=True))


def test_each_reader_gives_the_records():
    """One test, since those libraries take far longer to start than to read."""
    make_datasets()
    for name in ("classes", "floats", "boxes", "masks"):
        for container in ("parquet", "webdataset", "arrayrecord"):
            assert run(["export", name, "-o", f"{name}.{container}", "--format", container]) == 0
    build("photos/all.csv", "newer", shards=3, split_column="split", size=6)
    outcome = spawn(
        Path(__file__).with_name("container_reader.py"),
        sys.executable,
        command=[REPOSITORY / ".venv-torch/bin/python"],
        env=os.environ | OFFLINE | {"HF_HOME": os.path.abspath("hf")},
    )
    assert outcome.status == 0, outcome.err
    found = pickle.loads(Path("found.pickle").read_bytes())
    check_classes(found), check_floats(found), check_boxes(found), check_masks(found)
    assert same(column(Records("newer"), 0), column(found["exported again"], "image"))


def column(rows, name):
    return [row[name] for row in rows]


def check_classes(found):
    assert found["classes.names"] == list(Records("classes").classes.values()) == ["a", "b", "c"]
    assert set(found["classes.parquet"]) == {"train", "fold1"}
    for split, rows in found["classes.parquet"].items():
        images, labels = zip(*Records("classes", split), strict=True)
        assert same(images, column(rows, "image")) and same(labels, column(rows, "label"))
        assert same(images, column(found["timm"][split], 0)) and same(labels, column(found["timm"][split], 1))
    ours, samples = list(Records("classes", as_dict=True)), found["classes.webdataset"]
    assert same(column(ours, "image_raw"), column(samples, "png")) and same(
        column(ours, "label"), column(samples, "cls")
    )
    for rows in (found["classes.parquet"]["train"], column(samples, "json")):
        assert [(row["weight"], row["note"].encode()) for row in rows] == [(one["weight"], one["note"]) for one in ours]
    examples = list(map(parse_example, found["classes.arrayrecord"]))
    assert same(column(ours, "image_raw"), [scenes.picture(one["image_raw"].first) for one in examples])
    assert same(column(ours, "label"), [one["label"].first for one in examples])


def check_floats(found):
    images, labels = zip(*Records("floats", multi_hot=False), strict=True)
    rows, samples = found["floats.parquet"]["train"], found["floats.webdataset"]
    assert same(images, column(rows, "image")) and same(images, column(samples, "npy"))
    assert same(labels, column(rows, "label")) and same(labels, column(column(samples, "json"), "label"))
    assert found["floats.names"] == ["a", "b"]
    stored = [parse_example(one)["image_raw"].first for one in found["floats.arrayrecord"]]
    assert stored == [image.tobytes() for image in images]


def check_boxes(found):
    records, rows, samples = Records("boxes"), found["boxes.parquet"]["train"], found["boxes.webdataset"]
    for (image, target), row, sample in zip(records, rows, samples, strict=True):
        assert same([image, image], [row["image"], sample["jpg"]])
        for objects in (row["objects"], sample["json"]["objects"]):
            corners = [(y, x, y + height, x + width) for x, y, width, height in objects["bbox"]]
            np.testing.assert_allclose(np.reshape(corners, (-1, 4)), target["boxes"], atol=0.01)
            names = [found["boxes.names"][number] for number in objects["category"]]
            assert names == [records.classes[number] for number in target["labels"]]
        for number, mask in enumerate(target["masks"]):
            assert same([mask, mask], [row["objects"]["mask"][number], sample[f"mask{number}.png"][..., 0]])


def check_masks(found):
    masks = column(Records("masks"), 1)
    assert same(masks, column(found["masks.parquet"]["train"], "mask"))
    assert same(masks, [sample["mask.png"][..., 0] for sample in found["masks.webdataset"]])
