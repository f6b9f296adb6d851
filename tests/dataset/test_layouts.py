"""The layouts that people's training code reads, parsed with plain TensorFlow."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from beam_pipeline import DataError, Spec, UsageError
from beam_pipeline.steps.plan.classes import lookalike_warnings
from tests.helpers import (
    build,
    by_filename,
    labelled_images,
    manifest,
    pixels,
    psnr,
    put,
    put_image,
    put_list,
    shard_paths,
    tf_payloads,
    tf_records,
)

INT, TEXT = tf.io.FixedLenFeature([], tf.int64), tf.io.FixedLenFeature([], tf.string)


def parsed(spec, split="train"):
    records = tf_payloads(shard_paths(split=split))
    assert set(tf_records(split=split)[0]) >= set(spec)
    return [{name: value.numpy() for name, value in tf.io.parse_single_example(r, spec).items()} for r in records]


def resized(seed, side):
    return Image.fromarray(pixels(seed)).resize((side, side))


def test_img_raw_with_its_shape():
    rows = labelled_images(4)
    build(size=28, schema="img_raw", shuffle=False)
    for seed, record in enumerate(parsed({"img_raw": TEXT, "label": INT, "height": INT, "width": INT, "channel": INT})):
        assert (record["height"], record["width"], record["channel"], record["label"]) == (28, 28, 3, rows[seed][1])
        assert psnr(tf.reshape(tf.io.decode_raw(record["img_raw"], tf.uint8), [28, 28, 3]), resized(seed, 28)) > 50


def test_image_raw_from_class_folders():
    put_image("data/dog/a.png", 1), put_image("data/cat/b.png", 0)
    build("data", size="32x32", shuffle=False)
    for seed, record in enumerate(parsed({"image_raw": TEXT, "height": INT, "width": INT, "depth": INT, "label": INT})):
        assert (record["height"], record["width"], record["depth"], record["label"]) == (32, 32, 3, seed)
        assert psnr(np.frombuffer(record["image_raw"], np.uint8).reshape(32, 32, 3), resized(seed, 32)) > 50


def test_prefixed_float32():
    labelled_images(12, classes=12)
    build(size=224, schema="prefixed", encoding="float32", split="train=0.6,val=0.4")
    for split in ("train", "val"):
        for record in parsed({f"{split}/image": TEXT, f"{split}/label": INT}, split):
            image = tf.reshape(tf.io.decode_raw(record[f"{split}/image"], tf.float32), [224, 224, 3]).numpy()
            assert image.min() >= 0 and image.max() <= 1
            assert psnr(image * 255, resized(record[f"{split}/label"], 224)) > 50


def test_an_image_as_file_bytes_and_as_a_float_list():
    labelled_images(1)
    build(size=None, encoding="original")
    assert parsed({"image_raw": TEXT})[0]["image_raw"] == Path("data/0.png").read_bytes()
    build(size="native", encoding="float-list")
    image = parsed({"image_raw": tf.io.FixedLenFeature([16, 20, 3], tf.float32)})[0]["image_raw"]
    assert np.array_equal(image, pixels(0) / np.float32(255))


def test_classic_imagenet_keys():
    put_image("data/n01/a.png"), put_image("data/n02/b.png")
    build("data", size="12x10", schema="imagenet", label_offset=1, shuffle=False)
    record = tf_records()[1]
    image = Image.open(io.BytesIO(record.pop("image/encoded")[0]))
    assert (image.format, image.size) == ("JPEG", (12, 10))
    assert {name.removeprefix("image/"): values[0] for name, values in record.items()} == {
        **{"format": b"JPEG", "height": 10, "width": 12, "channels": 3, "colorspace": b"RGB"},
        **{"filename": b"n02/b.png", "class/label": 2, "class/text": b"n02"},
    }


def test_a_table_gets_only_its_own_columns():
    put("t.csv", 'name,age,score,visits,label\nAda,36,1,"[1, 2]",yes\n"B, b",,2.5,[],no\n')
    build("t.csv", image=False, shuffle=False)
    assert tf_records() == [
        {"name": [b"Ada"], "age": [36], "score": [1.0], "visits": [1, 2], "label": [b"yes"]},
        {"name": [b"B, b"], "score": [2.5], "visits": [], "label": [b"no"]},
    ]
    spec = {"age": tf.io.FixedLenFeature([], tf.int64, -1), "score": tf.io.FixedLenFeature([], tf.float32)}
    assert parsed(spec) == [{"age": 36, "score": 1.0}, {"age": -1, "score": 2.5}]
    assert not build("t.csv", image=False, shuffle=False).changed
    build("t.csv", image=False, shuffle=False, label_column="label")
    assert [record["label"] for record in tf_records()] == [[1], [0]]


def test_types_are_decided_over_all_rows_and_a_conflict_is_named():
    rows = '{"x": 1}\n' * 1500
    build(put("t.jsonl", rows + '{"x": 0.5, "late": {"y": "z"}}\n'), image=False)
    assert {type(record["x"][0]) for record in tf_records()} == {float}
    assert manifest()["features"]["late/y"]["always"] is False
    with pytest.raises(
        DataError, match=r"'x' is an integer at .*t.jsonl:1 and text at .*t.jsonl:1501.*--feature x=bytes"
    ):
        build(put("t.jsonl", rows + '{"x": "a"}\n'), image=False)
    assert build("t.jsonl", image=False, feature={"x": "bytes"}).written == 1501


def test_rename_and_a_column_that_the_schema_also_has():
    labelled_images(1)
    put("data/list.txt", "path,label,width,note\n0.png,4,640,hi\n")
    result = build(rename={"image_raw": "pixels", "note": "memo"})
    (record,) = tf_records()
    assert (record["width"], record["source/width"], record["memo"], len(record["pixels"][0])) == (
        [8],
        [640],
        [b"hi"],
        192,
    )
    assert "source/width" in result.warnings[0]
    for rename in ({"nothing": "x"}, {"note": "label"}, {"height": "width"}):
        with pytest.raises(UsageError, match="--rename"):
            build(rename=rename)


def test_class_ids():
    labelled_images(3)
    build([put_list([("0.png", "dog"), ("1.png", "cat")]), put_list([("2.png", "ant")], "data/val.txt")])
    assert {name: record["label"][0] for name, record in by_filename().items()} == {"0.png": 2, "1.png": 1, "2.png": 0}
    result = build(out="given", classes=put("classes.txt", "owl\ndog\n"), max_rejects=1)
    assert tf_records("given")[0]["label"] == [1] and "'cat' is not in --classes" in result.rejects[0].reason
    build(put_list([("0.png", 1), ("1.png", 2)]), "from1", classes=["a", "b"], label_offset=-1, schema="imagenet")
    assert {(r["image/class/label"][0], r["image/class/text"][0]) for r in tf_records("from1")} == {
        (0, b"a"),
        (1, b"b"),
    }
    build(put_list([("0.png", -1), ("1.png", 2**40)]), "as_given")
    assert {record["label"][0] for record in tf_records("as_given")} == {-1, 2**40}


def test_multi_hot_columns_keep_their_order_as_ids():
    labelled_images(2)
    build(put("data/list.txt", "file,zebra,unused,ant\n0.png,1,0,1\n1.png,0,0,0\n"), shuffle=False)
    assert [record["label"] for record in tf_records()] == [[0, 2], []]
    assert manifest()["classes"] == ["zebra", "unused", "ant"]


def test_gzip_holds_the_same_records_and_the_same_offsets():
    labelled_images(9)
    build(out="plain", shards=2), build(shards=2, compression="gzip")
    assert shard_paths()[0].name == "train-00000-of-00002.tfrecord.gz"
    assert tf_records() == tf_records("plain")
    index = "latest/index/train-00001-of-00002.idx"
    assert Path("out", index).read_text() == Path("plain", index).read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": "jpeg", "channels": 4}, "JPEG cannot hold four channels"),
        ({"encoding": "original", "size": 32}, "drop --size"),
        ({"schema": "prefixed", "fit": "inside"}, "--schema prefixed stores no height and width"),
        ({"schema": "tfds", "encoding": "raw", "size": "native"}, "--schema tfds stores no height and width"),
        ({"size": "native", "fit": "crop"}, "--fit crop needs a --size"),
        ({"size": "0"}, "--size 0 must be N"),
        ({"size": "99999x99999"}, "over the limit of 300 megapixels"),
        ({"split": "train=0.5,val=0.2"}, "shares that add up to 1"),
        ({"split": "a=0.5,a=0.5"}, "shares that add up to 1"),
        ({"stratify": True}, "--stratify needs --split"),
        ({"split_by": 1}, "--split-by needs --split"),
        ({"max_rejects": "-1"}, "must be a count or a percentage"),
        ({"max_rejects": "200%"}, "from 0% to 100%"),
        ({"background": "blurple"}, "--background blurple must be a colour"),
        ({"shards": 0}, "--shards must be a whole number"),
        ({"workers": 0}, "--workers must be a whole number"),
        ({"wait": False}, "--no-wait needs a runner"),
    ],
    ids=str,
)
def test_what_cannot_work_is_a_usage_error_before_anything_is_written(options, message):
    labelled_images(1)
    with pytest.raises(UsageError, match=message):
        build(**options)
    assert not Path("out").exists()


def test_a_datasets_own_spec_builds_it_again():
    labelled_images(9)
    build(
        fit="pad", pad_color="teal", encoding="jpeg", quality=80, split="train=0.7,val=0.3", value_range="0,9", seed=4
    )
    assert not build(spec=Spec.of("out")).changed


def test_class_names_that_look_alike_get_a_warning():
    for other, is_alike in {"Cat": True, "cat.": True, "ｃａｔ": True, "cats": False}.items():
        assert bool(lookalike_warnings({"cat", other, "A", "a"})) == is_alike, other
    put_list((name, ["cat", "Cat"][label]) for name, label in labelled_images(2, classes=2))
    assert "look alike" in build().warnings[0]


def test_a_column_named_like_another_splits_label_does_not_overwrite_it(cli):
    labelled_images(2)
    put("data/list.txt", "path,label,split,val/label\n0.png,1,train,70\n1.png,2,val,80\n")
    build(schema="prefixed")
    (record,) = tf_records(split="val")
    assert (record["val/label"], record["source/val/label"]) == ([2], [80])
    # The manifest as the release wrote it, when the column did overwrite the label.
    put("out/v000001/manifest.json", json.dumps(manifest()).replace("source/val/label", "val/label"))
    assert "two features are called 'val/label'" in cli("verify", "out").out
