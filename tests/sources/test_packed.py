"""Tables, records and arrays that hold the images themselves."""

import contextlib
import json
import os
import struct
from pathlib import Path

import apache_beam as beam
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

from beam_pipeline import DataError, Records, Sample, Spec, UsageError, WriteDataset, make_example
from beam_pipeline import build as plain_build
from beam_pipeline.tfrecord.framing import masked_crc
from tests.helpers import build, by_filename, encoded, labelled_images, manifest, pack, pixels, put, shard_hashes


def hugging_face(path, numbers, labels):
    images = [{"bytes": encoded(pixels(number)), "path": f"{number}.png"} for number in numbers]
    names = {"info": {"features": {"label": {"names": ["zebra", "ant"], "_type": "ClassLabel"}}}}
    table = pa.table({"image": images, "label": labels}).replace_schema_metadata({"huggingface": json.dumps(names)})
    parquet.write_table(table, put(path, b""), row_group_size=2)


def put_records(path, records):
    framed = b""
    for payload in map(make_example, records):
        length = struct.pack("<Q", len(payload))
        framed += length + struct.pack("<I", masked_crc(length)) + payload + struct.pack("<I", masked_crc(payload))
    return put(path, framed)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """The shards of `labelled_images(6)`, built from their list."""
    with contextlib.chdir(tmp_path_factory.mktemp("plain")):
        labelled_images(6), build(channels=3)
        return shard_hashes()


def test_parquet_files_build_as_the_loose_images_do():
    labelled_images(6, classes=2)
    hugging_face("hf/train-00000-of-00002.parquet", range(3), [0] * 3)
    hugging_face("hf/train-00001-of-00002.parquet", range(3, 6), [1] * 3)
    build(out="plain", shuffle=False)
    result = build("hf", shuffle=False)
    assert (shard_hashes(), len(result.sources), result.warnings) == (shard_hashes("plain"), 1, [])
    assert manifest()["classes"] == ["zebra", "ant"]
    hugging_face("hf/test-00000-of-00001.parquet", [9], [-1])
    again = build("hf", shuffle=False)
    assert (again.encoded, again.splits) == (1, {"test": 1, "train": 6}) and "label" not in by_filename()["9.png"]


def test_a_binary_column_with_a_gap():
    parquet.write_table(pa.table({"jpg": [encoded(pixels(1)), None, b"junk"], "kind": ["a", "b", "c"]}), "t.parquet")
    result = build("t.parquet", max_rejects=2)
    assert [(reject.line, reject.reason[:12]) for reject in result.rejects] == [
        (2, "row 2 of thi"),
        (3, "not an image"),
    ]
    assert by_filename()["t.parquet#0"]["label"] == [0]


def test_our_own_dataset_is_a_source():
    labelled_images(6)
    rows = "".join(f"{n}.png,c{n % 2},{n},{['train', 'val'][n > 3]}\n" for n in range(6))
    build(put("data/l.csv", "path,label,age,split\n" + rows), "direct", shards=2, classes=["c1", "c0"])
    for encoding in ("raw", "png"):
        build("data/l.csv", encoding, size="native", encoding=encoding, classes=["c1", "c0"])
        build(encoding, f"of-{encoding}", shards=2)
        assert shard_hashes(f"of-{encoding}") == shard_hashes("direct")


def test_other_peoples_records_keep_their_bytes_and_features():
    import tensorflow as tf

    jpeg = encoded(pixels(1), "JPEG")
    with tf.io.TFRecordWriter("val.tfrecord", "GZIP") as file:
        file.write(make_example({"image/encoded": jpeg, "image/height": 16, "image/class/label": 4, "score": [0.5, 1]}))
        file.write(make_example({"image/class/label": 4}))
    result = build("val.tfrecord", size=None, encoding="original", max_rejects=1)
    record = by_filename(split="val")["val.tfrecord#0"]
    assert (record["image_raw"], record["label"], record["score"]) == ([jpeg], [4], [0.5, 1])
    assert "image/height" not in record and "has no 'image/encoded'" in result.rejects[0].reason
    with tf.io.TFRecordWriter("bare.tfrecord") as file:
        file.write(make_example({"img_raw": pixels(2).tobytes(), "label": 1}))
    with pytest.raises(UsageError, match="--shape"):
        build("bare.tfrecord", "bare")
    build("bare.tfrecord", "bare", shape="16x20x3", size=None)
    assert np.array_equal(Records("bare")[0][0], pixels(2))


@pytest.mark.parametrize("labels", [b"\1", b"\7\1"])
def test_cifar(labels):
    image = pixels(3, 32, 32)
    for name in ("data_batch_1", "data_batch_2", "test_batch"):
        put(f"d/cifar/{name}.bin", labels + image.transpose(2, 0, 1).tobytes())
    put("d/cifar/batches.meta.txt", "plane\ncar\n\n"), put("d/cifar/fine_label_names.txt", "plane\ncar\n")
    assert build(pack("d", "cifar.tar.gz"), size=None).splits == {"test": 1, "train": 2}
    record = Records("out", as_dict=True)[0]
    assert np.array_equal(record["image_raw"], image) and (record["label"], Records("out").classes[1]) == (1, "car")
    assert record.get("coarse_label") == (7 if len(labels) == 2 else None)


def test_arrays_in_memory():
    images, labels = np.stack([pixels(number) for number in range(4)]), np.array(["a", "b"] * 2, object)
    plain_build(images, "out", labels=labels, shuffle=False, workers=1)
    assert np.array_equal([image for image, _ in Records("out")], images)
    assert Records("out").class_counts == {0: 2, 1: 2}
    images[1] = 0
    result = plain_build({"train": (images, labels), "test": (images[:1], ["b"])}, "out", shuffle=False, workers=1)
    assert (result.encoded, result.splits) == (2, {"test": 1, "train": 4})
    assert not Path("out/.shardwright-work").exists()


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table])
def test_tables_in_memory(table, plain):
    rows = labelled_images(6)
    build(table({"file": [name for name, _ in rows], "y": [y for _, y in rows]}), root="data", channels=3)
    assert shard_hashes() == plain


def drawn(number):
    forms = [encoded(pixels(number)), pixels(number), Image.fromarray(pixels(number))]
    return Sample(f"{number}.png", label=number // 2, image=forms[number % 3])


def test_a_pipeline_hands_over_images_that_it_made(plain):
    with beam.Pipeline("FnApiRunner") as p:
        _ = p | beam.Create(range(6)) | beam.Map(drawn) | WriteDataset("out", Spec(size=8, channels=3), workers=1)
    assert shard_hashes() == plain and not os.path.exists("out/.shardwright-work")
    with pytest.raises(DataError, match="has the shape"), beam.Pipeline("FnApiRunner") as p:
        _ = p | beam.Create([Sample("k", image=np.zeros((2, 2, 7)))]) | WriteDataset("other")
