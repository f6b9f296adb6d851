"""The file of --classes, and the ids of objects and images."""

import pytest

from beam_pipeline import DataError, make_example
from beam_pipeline.sources.escaping import names_text
from beam_pipeline.sources.read.class_files import read_class_file
from tests.annotated.scenes import SCENES, as_csv, build_annotated, coco_document, put_json
from tests.helpers import encoded, pixels, put, samples, tf_records


def names(text):
    return read_class_file(str(put("classes", text).absolute()), None).names


@pytest.mark.parametrize(
    "text",
    [
        "# the classes\ncat\n#old\ndog\n",
        "class_name\ncat\ndog\n",
        "id,name\n1,dog\n0,cat\n",
        "cat\r\ndog\r\n".encode("utf-16"),
        "item { id: 2 name: 'd' \"og\" keypoints { id: 7 } }  # two\n"
        "item: {\n name: '/m/1'\n display_name: 'c\\141t'\n id: 1 }",
    ],
)
def test_only_classes_are_classes(text):
    assert names(text) == ["cat", "dog"]


@pytest.mark.parametrize("written", [["label", "#1"], ["class", "x"], ["0: a", "1: b"], ["# a", "b"]])
def test_our_own_class_lists_read_back(written):
    assert names(names_text(written)) == written


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item { id: 1 name: 'a' }\nitem { id: 1 name: 'b' }", "the id 1 is both 'a' and 'b'"),
        ("item { id: 1 name: 'a' }\n\nitem { id: x }", "classes:3"),
        ("label\ncat\n", "a header or a class"),
    ],
)
def test_faulty_class_files(text, message):
    with pytest.raises(DataError, match=message):
        names(text)


def test_a_label_map_matches_either_name():
    as_csv(), put("data/boxes.csv", "file,class,xmin,ymin,xmax,ymax\na.png,/m/1,1,1,9,9\nb.png,cat,1,1,9,9\n")
    build_annotated(
        {"sources": "data/boxes.csv"}, classes=put("m.pbtxt", "item { id: 7 name: '/m/1' display_name: 'cat' }")
    )
    assert [record["image/object/class/label"] for record in tf_records()] == [[7], [7]]


def test_losing_every_object_is_never_a_success():
    with pytest.raises(DataError, match="every object was rejected"):
        build_annotated(as_csv(), classes=["Katze"], max_rejects="100%")


def test_a_new_row_does_not_change_the_units_of_the_old_ones():
    as_csv()
    rows = "file,class,xmin,ymin,xmax,ymax\na.png,cat,0.1,0.25,0.5,0.75\n"
    build_annotated({"sources": put("data/boxes.csv", rows)})
    result = build_annotated({"sources": put("data/boxes.csv", rows + "b.png,cat,3,4,340,15\n")}, max_rejects=1)
    assert result.objects["left_out"] == 1 and [0.5] in [record["image/object/bbox/xmax"] for record in tf_records()]


def test_image_ids_are_kept_unless_two_sources_share_them():
    as_csv(), put_json(coco_document(SCENES[:1]), "data/one.json")
    for offset, expected in ((0, 2), (5, 2)):
        second = coco_document(SCENES[1:2])
        second["images"][0]["id"] = second["annotations"][0]["image_id"] = 1 + offset
        ids = [one.annotation.source_id for one in samples(["data/one.json", put_json(second, "data/two.json")])]
        assert len(set(ids)) == expected and (ids == [1, 6]) == bool(offset)


def test_the_first_record_does_not_decide_whether_there_are_objects():
    import tensorflow as tf

    box = {
        f"image/object/bbox/{side}": [at] for side, at in {"xmin": 0.1, "ymin": 0.1, "xmax": 0.4, "ymax": 0.9}.items()
    }
    with tf.io.TFRecordWriter("theirs.tfrecord") as file:
        for objects in ({}, box | {"image/object/class/text": ["cat"]}):
            file.write(make_example({"image/encoded": encoded(pixels(0)), **objects}))
    assert [len(one.annotation.objects) for one in samples("theirs.tfrecord")] == [0, 1]
