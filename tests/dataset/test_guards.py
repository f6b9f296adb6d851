"""What a build refuses to do to a trained model: new ids, new types, lost annotations and leaked groups."""

import shutil
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest

from beam_pipeline import DataError, Question, Sample, Spec, UsageError, WriteDataset
from tests.annotated.scenes import (
    Scene,
    Shape,
    as_coco,
    as_masks,
    as_voc,
    as_yolo,
    build_annotated,
    coco_document,
    put_json,
    stored_boxes,
)
from tests.helpers import build, by_filename, encoded, labelled_images, manifest, put, put_image, put_list, tf_records

REBUILD = "rebuild", "out", "--workers=1"
MANY = [Scene(f"s{n}", (Shape(n % 3, n, 2, 20 + n, 12),)) for n in range(20)]


def table(header, *rows, name="data/list.csv"):
    for row in rows:
        put_image(f"data/{row.partition(',')[0]}", len(row) + ord(row[0]))
    return str(put(name, "\n".join([header, *rows]) + "\n"))


def test_an_edited_class_file_renumbers_only_in_the_build_that_allows_it(cli):
    source = table("path,label", "a.png,cat", "b.png,dog", "c.png,owl")
    build(source, classes=put("classes.txt", "cat\ndog\nowl\n"))
    put("classes.txt", "cat\ndog\nowl\nbee\n")
    assert cli(*REBUILD).status == 0
    put("classes.txt", "cat\nowl\ndog\nbee\n")
    assert "'owl' had the id 2, and would now get 1" in cli(*REBUILD, "--full").err
    assert manifest()["version"] == 2
    put("build.toml", f'sources = "{source}"\nout = "out"\nsize = 8\nclasses = "classes.txt"\nrenumber-classes = true')
    assert cli("build", "--config", "build.toml", "--workers=1", "--json").json["changes"]["relabelled"] == 2
    assert cli("diff", "out", "--json").json["keys"]["relabelled"] == ["b.png", "c.png"]
    put("classes.txt", "dog\nowl\ncat\n")
    assert cli(*REBUILD).status == 1
    assert cli(*REBUILD, "--renumber-classes").status == 0
    assert by_filename()["a.png"]["label"] == [2]
    with pytest.raises(DataError, match="the id 2 meant 'cat', and would now mean 'ant'"):
        build(table("path,label", "a.png,ant", "b.png,dog", "c.png,owl"), classes=["dog", "owl", "ant"])


@pytest.mark.parametrize("schema", ["detection", "tfds"])
def test_the_classes_of_objects_are_not_reordered_unasked(schema):
    given = as_voc() | {"schema": schema}
    build_annotated(given)
    with pytest.raises(DataError, match=r"'blue' had the id .*--renumber-classes"):
        build_annotated(given, classes=["red", "blue", "green"])
    assert build_annotated(given, classes=["red", "blue", "green"], renumber_classes=True).changes["relabelled"] == 2


def test_a_category_with_a_new_id_leaves_no_trace_of_its_old_one():
    given, document = as_coco(), coco_document()
    build_annotated(given)
    old = document["categories"][-1]["id"]
    document["categories"][-1]["id"] = 50
    document["annotations"][-1]["category_id"] = 50
    put_json(document)
    with pytest.raises(DataError, match=f"'blue' had the id {old}, and would now get 50"):
        build_annotated(given, full=True)
    build_annotated(given, renumber_classes=True)
    assert (manifest()["classes"], stored_boxes()["b"][0][0]) == (["red", "green", "blue"], 50)


def test_the_values_of_masks_keep_their_names_and_need_one():
    given = as_masks()
    with pytest.raises(DataError, match="does not name: 3"):
        build_annotated(given, classes=["none", "red", "green"])
    build_annotated(given, classes=["none", "red", "green", "blue"])
    with pytest.raises(DataError, match="'red' had the id 1"):
        build_annotated(given, classes=["none", "pink", "red", "green", "blue"])


def test_a_feature_changes_its_type_only_if_that_is_declared():
    rows = ["a.png,0,3", "b.png,1,4"]
    build(table("path,label,age", *rows))
    source = table("path,label,age", *rows, "c.png,1,4.5")
    with pytest.raises(DataError, match=r"one int64 value and would now be one float .*csv:4.*--feature age=float$"):
        build(source)
    build(source, feature={"age": "float"})
    build(table("path,label,age", *rows, "c.png,1,5"))
    assert [type(record["age"][0]) for record in tf_records()] == [float] * 3


@pytest.mark.parametrize(("old", "new"), [("3", "[3, 4]"), ("[1, 2]", "[1, 2, 3]")])
def test_a_feature_keeps_its_shape(old, new):
    labelled_images(3)
    lines = [f'{{"path": "{n}.png", "label": 0, "at": {value}}}\n' for n, value in enumerate([old, old, new])]
    build(put("data/l.jsonl", "".join(lines[:2])))
    with pytest.raises(DataError, match="--feature at=int64-list"):
        build(put("data/l.jsonl", "".join(lines)))
    assert build("data/l.jsonl", feature={"at": "int64-list"}).written == 3


def test_a_feature_of_records_can_be_declared_too():
    build(table("path,label,age", "a.png,0,3", "b.png,1,4"), "inner", encoding="png")
    build("inner")
    build(table("path,label,age", "a.png,0,3", "b.png,1,4.5"), "inner", encoding="png", feature={"age": "float"})
    with pytest.raises(DataError, match="--feature age=float"):
        build("inner")
    with pytest.raises(UsageError, match="converts only"):
        build("inner", feature={"age": "bytes"})
    assert build("inner", feature={"age": "float"}).changed


def write(*samples, **options):
    with beam.Pipeline("FnApiRunner") as pipeline:
        _ = pipeline | beam.Create(samples) | WriteDataset("out", Spec(size=8), workers=1, **options)


@pytest.mark.parametrize(("label", "label_type"), [(0.5, "float"), ((0, 1), "multi")])
def test_one_row_does_not_change_the_labels_type(label, label_type):
    old, new = Sample("a", str(put_image("a.png")), 1), Sample("b", str(put_image("b.png", 1)), label)
    write(old)
    with pytest.raises(DataError, match=f"with --label-type {label_type}"):
        write(old, new)
    write(old, new, label_type=label_type)
    assert manifest()["counts"]["written"] == 2


def no_annotations():
    put_json(coco_document(MANY) | {"annotations": []})


def one_label_file():
    for path in sorted(Path("data/labels/train").iterdir())[1:]:
        path.unlink()


def blank_masks():
    for path in sorted(Path("data/masks").iterdir())[1:]:
        put(path, encoded(np.zeros((20, 40), np.uint8)))


@pytest.mark.parametrize(
    ("make", "lose", "words"),
    [
        (as_coco, no_annotations, "20 objects to 0"),
        (as_yolo, one_label_file, "20 objects to 1"),
        (as_masks, blank_masks, "20 labelled regions of masks to 1"),
    ],
)
def test_lost_annotations_are_not_published(make, lose, words):
    given = make(MANY) | {"instance_masks": False}
    build_annotated(given)
    if make is as_masks:  # a dry run opens none, and must not take them for lost
        assert not build_annotated(given, dry_run=True).warnings
    lose()
    with pytest.raises(DataError, match=f"shrink from {words}"):
        build_annotated(given)


@pytest.mark.parametrize("label_type", ["multi", "text"])
def test_emptied_labels_are_not_published(label_type):
    build(table("path,label", "a.png,x", "b.png,y", "c.png,x"), label_type=label_type)
    with pytest.raises(DataError, match="shrink from 3 labels to 1"):
        build(table("path,label", "a.png,x", "b.png,", "c.png,"), label_type=label_type)
    assert build("data/list.csv", label_type="none").changed


def test_a_small_split_is_guarded_by_itself():
    rows = labelled_images(48)
    sources = [put_list(rows[:36], "data/train.txt"), put_list(rows[36:], "data/val.txt")]
    build(sources, label_type="multi")
    put_list(rows[47:], "data/val.txt")
    with pytest.raises(DataError, match="the split val would shrink from 12 records to 1"):
        build(sources, label_type="multi")
    put_list([*((name, "[]") for name, _ in rows[36:47]), rows[47]], "data/val.txt")
    with pytest.raises(DataError, match="the split val would shrink from 12 labels to 1"):
        build(sources, label_type="multi")
    assert build(sources[0], label_type="multi").written == 36


def test_a_file_in_another_splits_folder_has_moved(cli):
    for number, folder in enumerate(["train/cat", "train/dog", "val/cat", "val/dog", "val/dog"]):
        put_image(f"data/{folder}/{number}.png", number)
    build("data")
    shutil.move("data/val/dog/4.png", "data/train/dog")
    changes = build("data").changes
    assert changes == {"added": 0, "removed": 0, "edited": 0, "relabelled": 0, "moved": 1}
    assert cli("diff", "out", "--json").json.items() >= changes.items()


def patients():
    found = {split: tf_records(split=split) for split in manifest()["splits"]}
    return {split: {record["patient"][0].decode() for record in found[split]} for split in found}


def test_a_patient_in_a_fixed_list_stops_the_build_and_each_way_out_works(cli):
    train = table("path,label,patient", *(f"{n}.png,{n % 2},p{n // 2}" for n in range(16)), name="data/train.csv")
    test = table("path,label,patient", "x.png,0,p3", "y.png,1,p99", name="data/test.csv")
    flags = "--size=8", "--split=train=0.5,val=0.5", "--split-by=patient", "--workers=1"
    asked = cli("build", train, test, "-o=out", *flags, "--json")
    assert asked.status == 2
    assert "1 group has rows in several splits: 'p3' (test and " in asked.json["error"]
    drop, keep = (choice["command"][1:] for choice in asked.json["choices"])
    result = cli(*drop, "--json").json
    assert [reject["line"] for reject in result["rejects"]] == [8, 9]
    assert (patients()["test"], sum(map(len, patients().values()))) == ({"p3", "p99"}, 9)
    assert cli(*REBUILD, "--json").json["changed"] is False
    Path("data/0.png").unlink()
    assert "1 of 18 rows was rejected" in cli(*REBUILD).err
    put_image("data/0.png")
    assert "'p3'" in cli(*keep).err
    assert manifest()["counts"]["written"] == 18


def test_no_row_is_dropped_from_a_split_that_a_column_fixes():
    source = table("path,label,patient,split", "a.png,0,p1,train", "b.png,1,p2,val", "c.png,1,p2,test")
    with pytest.raises(Question, match=r"'p2' \(test and val\)") as caught:
        build(source, split="train=0.9,val=0.1", split_by="patient", shared_groups="drop")
    assert [choice.options for choice in caught.value.choices] == [{"shared_groups": "keep"}]
    with pytest.raises(UsageError, match="needs --split-by"):
        build(source, shared_groups="drop")


def test_the_groups_of_own_samples_are_checked():
    path = str(put_image("a.png"))
    with pytest.raises(DataError, match=r"'g' \(test and train\)"):
        write(Sample("a", path, 0, group="g"), Sample("b", path, 0, "test", group="g"))


def test_objects_that_lose_their_masks():
    given, document = as_coco(MANY) | {"instance_masks": True, "size": 16}, coco_document(MANY)
    build_annotated(given)
    for annotation in document["annotations"][1:]:
        annotation["segmentation"] = []
    put_json(document)
    with pytest.raises(DataError, match="from 20 objects with masks to 1"):
        build_annotated(given)
    assert build_annotated(given, max_shrink="100%").version == 2


def test_a_feature_that_vanishes():
    build(table("path,label,age", "a.png,cat,3", "b.png,dog,4"))
    for rows in (("path,label,age", "a.png,cat,", "b.png,dog,"), ("path,label", "a.png,cat", "b.png,dog")):
        with pytest.raises(DataError, match="'age' is in no row"):
            build(table(*rows))
    assert build("data/list.csv", max_shrink="100%").changed
