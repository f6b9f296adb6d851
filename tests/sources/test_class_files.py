"""The file of --classes, and the ids of objects and images."""

import pytest

from beam_pipeline import DataError, make_example
from beam_pipeline.sources.escaping import names_text
from beam_pipeline.sources.read.class_files import read_class_file
from tests.annotated.scenes import SCENES, as_csv, build_annotated, coco_document, put_json
from tests.helpers import build, encoded, pixels, put, put_image, samples, tf_records


def names(text):
    return read_class_file(str(put("classes", text).absolute()), None).names


@pytest.mark.parametrize(
    "text",
    [
        "# the classes\ncat\n#old\ndog\n",
        "class_name\ncat\ndog\n",
        "id,name\n1,dog\n0,cat\n",
        "ClassId,SignName\n0,cat\n1,dog\n",
        '{\n"1": "dog",\n"0": "cat"\n}',
        '["cat", "dog"]',
        '{"dog": 1, "cat": 0}',
        "cat\r\ndog\r\n".encode("utf-16"),
        "item { id: 2 name: 'd' \"og\" keypoints { id: 7 } }  # two\n"
        "item: {\n name: '/m/1'\n display_name: 'c\\141t'\n id: 1 }",
    ],
)
def test_only_classes_are_classes(text):
    assert names(text) == ["cat", "dog"]


@pytest.mark.parametrize(
    "written", [["label", "#1"], ["class", "x"], ["0: a", "1: b"], ["# a", "b"], ["0", "a"], ["a,1", "b,2"]]
)
def test_our_own_class_lists_read_back(written):
    assert names(names_text(written)) == written


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item { id: 1 name: 'a' }\nitem { id: 1 name: 'b' }", "the id 1 is both 'a' and 'b'"),
        ("item { id: 1 name: 'a' }\n\nitem { id: x }", "classes:3"),
        ("label\ncat\n", "a header or a class"),
        ("sep=,\nid,name\n0,cat\n1,dog\n", "this table is no class list"),
        ('// ids\n{\n"0": "cat",\n"1": "dog"\n}', "this table is no class list"),
        ("0\ncat\ndog\n", "a header or a class"),
        ("name,id\ndog,1\ncat,0\n", "classes:1: this table"),
        ("dog,1\ncat,0\n", "this table"),
        ("0,cat\n2,dog\n", "this table"),
        ("id,kind,size\n0,cat,s\n1,dog,m\n", "this table"),
        ('{"0": ["n01", "cat"]}', "neither a list"),
        ("{0: 'cat'}", "not valid JSON"),
    ],
)
def test_faulty_class_files(text, message):
    with pytest.raises(DataError, match=message):
        names(text)


@pytest.mark.parametrize(
    "lines",
    [
        ["n01440764 tench, Tinca tinca", "n01443537 goldfish, Carassius auratus", "n01484850 great white shark"],
        ["0", "1", "A"],
        ["16:9", "4:3", "1,000"],
        ["class 1", "class 2", "class 3"],
        ["[UNK]", "a"],
    ],
)
def test_ordinary_names_stay_as_they_are(lines):
    assert names("\n".join(lines)) == lines


def batch(folder, classes, file="classes.txt"):
    put_image(f"{folder}/{folder}.png"), put(f"{folder}/{file}", classes)
    return str(put(f"{folder}/list.csv", f"image,kind\n{folder}.png,1\n"))


@pytest.mark.parametrize("text", ["1,cat\n2,dog", "item { id: 1 name: 'cat' } item { id: 2 name: 'dog' }"])
def test_a_list_that_counts_from_1_needs_an_offset(text):
    with pytest.raises(DataError, match="--label-offset -1"):
        build(batch("a", text), classes="a/classes.txt")
    build("a/list.csv", classes="a/classes.txt", label_offset=-1)


def test_the_name_of_the_label_column_is_a_doubtful_first_class():
    with pytest.raises(DataError, match=r"'kind'.*header"):
        build(batch("a", "kind\ncat\ndog"), classes="a/classes.txt")


@pytest.mark.parametrize("file", ["classes.txt", "class_names.txt", "labelmap.txt", "obj.names"])
def test_sources_whose_lists_disagree_are_not_merged(file):
    assert len(samples([batch("a", "cat\ndog", file), batch("b", "Cat\ndog\nfox", file)])) == 2
    with pytest.raises(DataError, match=f"the class 0 is 'cat' in a/{file}, but 'dog' in c/"):
        samples(["a/list.csv", batch("c", "dog\ncat", file)], given_classes=("cat", "dog"))


def test_masks_whose_lists_disagree_are_not_merged():
    for week, classes in (("a", "background\ncat"), ("b", "background\ndog")):
        put_image(f"{week}/JPEGImages/{week}.jpg"), put_image(f"{week}/SegmentationClass/{week}.png")
        put(f"{week}/class_names.txt", classes)
    with pytest.raises(DataError, match="the class 1 is 'cat'"):
        samples(["a", "b"])


def test_yolo_batches_with_different_lists_stop():
    for week, classes in (("a", "cat\ndog"), ("b", "dog\ncat")):
        put_image(f"set/images/{week}/{week}.png"), put(f"set/labels/{week}/{week}.txt", "0 0.5 0.5 0.2 0.2")
        put(f"set/labels/{week}/classes.txt", classes)
    with pytest.raises(DataError, match="name each batch"):
        samples("set", schema="detection", given_classes=("cat", "dog", "fox"))
    assert len(samples("set", schema="detection", given_classes=("cat", "dog"))) == 2
    with pytest.raises(DataError, match="gives 'dog' the number 0"):
        samples(str(put("set/data.yaml", "train: images\nnames: [cat, dog]")))
    assert len(samples("set/data.yaml", ignore="labels/b/classes.txt")) == 2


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


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 dog\n0 cat\n", ["cat", "dog"]),
        ("1 star\n2 stars\n", ["1 star", "2 stars"]),
        ("__ignore__\n_background_\ncat\n", ["_background_", "cat"]),
    ],
)
def test_numbers_before_spaces_and_labelmes_first_line(text, expected):
    assert names(text) == expected and names(names_text(text.splitlines())) == text.splitlines()


def test_a_yolo_yaml_is_no_class_list():
    with pytest.raises(DataError, match="classes:2: this is a YOLO set's YAML"):
        names("train: images\nnames: [cat, dog]\n")


@pytest.mark.parametrize("text", ["__background__\ncat\ndog\n", "0,ant\n1,cat\n2,dog\n", "cat\ndog\n"])
def test_a_class_list_that_counts_from_0_does_so_before_any_box_has_the_0(text):
    as_csv(), put("data/boxes.csv", "file,class,xmin,ymin,xmax,ymax\na.png,1,1,1,9,9\n")
    build_annotated({"sources": "data/boxes.csv"}, classes=put("names", text))
    assert [record["image/object/class/text"] for record in tf_records()] == [[b"cat"]]
