"""Every file of a folder is an image, is read, is known not to matter, or stops the build."""

import json
import os

import numpy as np
import pytest

from beam_pipeline import DataError, UsageError
from tests.annotated.scenes import SCENES, as_voc, as_yolo, coco_document, put_json, voc_text
from tests.helpers import answered, build, encoded, offered, pack, pixels, put, put_image, question, readers, samples
from tests.memory_bucket import MemoryBucket
from tests.sources.test_packed import put_records


def pets():
    put_image("d/cat/1.png", 1), put_image("d/dog/2.png", 2)


def put_mask(path, high=1):
    put(path, encoded(np.tri(16, 20, dtype=np.uint8)[..., None] * np.uint8(high)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("notes.txt", "Taken in the garden.\nAsk Ann for more.\n"),
        ("SOURCE.txt", "We took 40 photos in May, at 640 by 480 pixels.\nOnly 9 of them show a dog, and are small.\n"),
        ("LICENSE", "1. Use it.\n"),
        ("cat/.DS_Store", "x"),
        ("classes.txt", "cat\ndog\n"),
        ("species.csv", "folder,latin,count\ncat,Felis,1\ndog,Canis,1\n"),
        ("split.py", "x = 1"),
        ("meta.json", '{"created": "2020"}'),
    ],
)
def test_files_that_do_not_matter(name, text):
    pets(), put(f"d/{name}", text)
    assert [one.label for one in samples("d")] == ["cat", "dog"]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("truth.mat", b"MATLAB 5.0"),
        ("boxes.txt", "7 1 2\n8 3 4\n"),
        ("cat/1.json", '{"v9": [[1]]}'),
        ("cat/3.dcm", b"\0\1"),
    ],
)
@pytest.mark.parametrize("is_packed", [False, True])
def test_files_that_stop_the_build_until_they_are_ignored(name, data, is_packed):
    pets(), put(f"d/{name}", data)
    source = pack("d", "d.zip") if is_packed else "d"
    assert {"ignore": [name]} in offered(source)
    assert len(samples(source, ignore=name)) == 2


def test_a_glob_to_ignore_starts_below_the_source():
    pets(), put_image("d/cat/old/3.png"), put_image("d/old/4.png")
    assert [one.key for one in samples("d", ignore="old")] == ["cat/1.png", "dog/2.png"]
    with pytest.raises(UsageError, match="--ignore d matches no file"):
        readers("d", ignore=["old", "d"])


def test_the_reader_stops_at_a_file_that_the_description_does_not_know():
    pets()
    (source,) = readers("d")
    put("d/labels.csv", "cat/1.png,ox\n")
    with pytest.raises(DataError, match=r"labels\.csv may hold labels.*--ignore labels\.csv"):
        list(source.read())


@pytest.mark.parametrize("name", ["labels.json", "zz/export.txt"])
def test_coco_under_any_name_also_in_a_long_listing_of_a_bucket(monkeypatch, name):
    scenes = [SCENES[1]._replace(name=f"{number:04d}") for number in range(1200)]
    files = [(f"gs://b/d/{scene.name}.png", b"") for scene in scenes]
    MemoryBucket().stand_in(monkeypatch).fill(
        [*files, (f"gs://b/d/{name}", json.dumps(coco_document(scenes)).encode())]
    )
    assert sum(len(one.annotation.objects) for one in samples("gs://b/d")) == 1200


@pytest.mark.parametrize(
    ("images", "xml"), [("pictures", "annots"), ("", "xml"), ("{}/img", "{}/ann"), ("img/{}", "ann/{}")]
)
def test_voc_in_folders_of_any_name(images, xml):
    for scene, split in zip(SCENES, ("train", "val", "val"), strict=True):
        scene.save(f"d/{images.format(split)}/{scene.name}.png")
        put(f"d/{xml.format(split)}/{scene.name}.xml", voc_text(scene))
    found = [(len(one.annotation.objects), one.split) for one in samples("d")]
    held_out = "val" if "{}" in images else "train"
    assert found == [(2, "train"), (1, held_out), (0, held_out)]


def test_images_that_no_annotation_names():
    as_voc(), put_image("data/JPEGImages/more.png")
    assert [len(answered("data", reading)) for reading in ("left out", "kept")] == [3, 4]
    put_json(coco_document(), "c/coco.json"), put_image("c/test/x.png")
    for scene in SCENES:
        scene.save(f"c/{scene.name}.png")
    assert len(answered("c", "left out")) == 3


def test_annotations_of_two_kinds():
    as_voc(), put_json(coco_document(SCENES[:2]), "data/coco.json")
    assert len(answered("data", "Pascal VOC")) == 3 and len(answered("data", "COCO")) == 2


def test_every_key_of_yolo_that_names_images_counts():
    as_yolo(), SCENES[0].save("data/images/more/d.png"), put("data/labels/more/d.txt", "0 0.5 0.5 0.1 0.1\n")
    put("data/data.yaml", "train: images/train\nvalidation: images/more\ntest: ../gone\nnames: [a, b, c]\n")
    assert offered("data/data.yaml") == [{"ignore": ["gone"]}]
    assert [one.split for one in samples("data", ignore="gone")] == ["train"] * 3 + ["validation"]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}.jpg", "{}_mask.png"),
        ("{}.jpg", "{}.seg.png"),
        ("{}.jpg", "{}.png"),
        ("{}_sat.jpg", "{}_truth.png"),
        ("frames/{}.png", "drawn/{}.png"),
        ("val/images/{}.jpg", "val/masks/{}_gt.png"),
    ],
)
def test_masks_are_neither_photos_nor_a_class(image, mask):
    for number in range(3):
        put_image("d/" + image.format(number), number), put_mask("d/" + mask.format(number), 255)
    found = answered("d", "255 is the foreground")
    assert [one.annotation.mask.rpartition("/d/")[2] for one in found] == list(map(mask.format, range(3)))
    assert {one.split for one in found} == {"val" if "val" in image else "train"}
    assert len(answered("d", "left out")) == 3 and len(samples("d", paired_images=True)) == 6


def test_previews_are_no_class():
    for number in range(3):
        put_image(f"d/large/{number}.png", number, width=80, height=64), put_image(f"d/small/{number}.png", number)
    assert {"ignore": ["small"]} in offered("d")


@pytest.mark.parametrize("classes", [("cat", "dog"), ("with_mask", "no_mask"), ("mask", "bare")])
def test_numbered_photos_in_class_folders_are_no_pairs(classes):
    for number in range(6):
        put(f"d/{classes[number % 2]}/{number // 2}.png", encoded(pixels(number)))
    assert {one.label for one in samples("d")} == set(classes)


def test_split_folders_below_the_classes():
    put_image("d/cat/train/1.png"), put_image("d/cat/val/2.png"), put_image("d/dog/train/3.png")
    found = answered("d", "names the split")
    assert [(one.label, one.split) for one in found] == [("cat", "train"), ("cat", "val"), ("dog", "train")]


def test_listed_rows_under_val_never_go_to_train_unasked():
    put_image("train/a.png"), put_image("val/b.png", 1)
    both = "train/a.png 0\nval/b.png 1\n"
    assert [one.split for one in samples(put("all.txt", both))] == ["train", "val"]
    assert "lie in val" in str(question(put("train.txt", both)))
    assert [one.split for one in samples("train=train.txt")] == ["train", "train"]
    (source,) = readers(put("some.txt", "train/a.png 0\n"))
    put("some.txt", both)
    assert "lies in val/" in list(source.listed_images())[1].problem


def test_neither_the_dataset_nor_a_pinned_description_answers_what_was_never_asked(cli):
    pets(), build("d"), put("pinned.toml", cli("describe", "d").out)
    for added in ("d/cat/1_mask.png", "d/cat/val/3.png", "d/test/3.png"):
        put_mask(added)
        assert cli("rebuild", "out").status == 2, added
        assert cli("build", "--config", "pinned.toml", "-o", "out", "--workers", 1).status == 1, added
        os.remove(added)


@pytest.mark.parametrize("name", ["license_plates.txt", "train_classes.csv"])
def test_a_list_is_not_passed_over_for_its_name(name):
    put_image("d/im0.png"), put_image("d/im1.png", 1), put(f"d/{name}", '"im0","a"\n"im1","b"\n')
    assert [one.label for one in samples("d")] == ["a", "b"]


def test_keypoints_of_other_images_are_not_joined():
    as_voc()
    boxes = coco_document(SCENES[:1])
    boxes["categories"] = [{"id": one["id"], "name": one["name"]} for one in boxes["categories"]]
    files = put_json(boxes, "data/one.json"), put_json(coco_document(SCENES[1:2]), "data/two.json")
    assert [one.key for one in samples(files)] == ["a.png", "b.png"]


@pytest.mark.parametrize("names", [("high/{}.png", "low/{}.png"), ("HR/{}.png", "LR/{}x2.png")])
def test_a_darker_version_of_each_photo_is_no_class(names):
    for number in range(4):
        photo = pixels(number, height=8, width=8).repeat(4, 0).repeat(4, 1)
        put(f"d/{names[0].format(number)}", encoded(photo)), put(f"d/{names[1].format(number)}", encoded(photo // 4))
    assert {"paired_images": True} in offered("d")


def test_voc_files_without_an_ending():
    put_image("d/Images/pug/1.jpg"), put("d/Annotation/pug/1", voc_text(SCENES[0]))
    assert [len(one.annotation.objects) for one in samples("d")] == [len(SCENES[0].shapes)]


def test_a_file_of_partitions_holds_no_labels():
    put_image("a.png"), put_image("b.png", 1), put_image("c.png", 2)
    put("list_eval_partition.txt", "a.png 0\nb.png 1\nc.png 2\n")
    rows = answered("list_eval_partition.txt", "0=train, 1=val")
    assert [(one.split, one.label) for one in rows] == [("train", None), ("val", None), ("test", None)]


def test_a_remark_is_no_header():
    put_image("a.png"), put_image("b.png", 1)
    assert len(offered(put("l.txt", "#ID: 1:37 Class ids\na 1 1 1\nb 7 2 5\n"))) > 2


def test_a_class_with_a_box_is_no_class_name():
    put_image("a.png"), put_image("b.png", 1)
    assert {"label_type": "text"} in offered(put("l.csv", "image,answer\na.png,cat 5 6 30 40\nb.png,ox 1 2 3 4\n"))


def test_a_box_that_passes_the_edge_gives_the_others_no_new_meaning():
    put_image("a.png", height=48, width=64)
    rows = "image,class,x,y,width,height\na.png,cat,20,20,10,10\na.png,cat,30,20,10,10\n"
    assert readers(put("l.csv", rows))[0].description.box_format == "xywh"
    assert {"box_format": "xywh"} in offered(put("l.csv", rows + "a.png,cat,58,40,12,14\n"))


def test_exports_in_different_splits_keep_their_image_ids():
    put_image("a.png"), put_image("b.png", 1)
    for name in "ab":
        images, categories = [{"id": 1, "file_name": f"{name}.png"}], [{"id": 1, "name": "cat"}]
        put_json({"images": images, "annotations": [], "categories": categories}, f"{name}.json")
    assert [one.description.id_salt for one in readers(["train=a.json", "val=b.json"])] == ["", ""]
    assert readers(["train=a.json", "train=b.json"])[1].description.id_salt


def detection_records(path, ids):
    image = {"image/encoded": encoded(pixels(1)), "image/object/class/text": "cat"}
    box = {f"image/object/bbox/{side}": 0.2 if "min" in side else 0.6 for side in ("xmin", "ymin", "xmax", "ymax")}
    return put_records(path, [image | box | {"image/source_id": str(number)} for number in ids])


def test_ids_that_clash_far_into_large_record_files_are_made_distinct():
    first = detection_records("a.tfrecord", range(300))
    second = detection_records("b.tfrecord", range(300, 600))
    assert [one.annotation.source_id for one in samples([first, second])] == list(range(600))
    detection_records(second, [*range(300, 600), 299])
    with second.open("ab") as file:
        file.write(put_records("large", [{"image/encoded": bytes(33 << 20)}]).read_bytes())
    ids = [one.annotation.source_id for one in samples([first, second]) if not one.problem]
    assert len(set(ids)) == len(ids) == 601


def test_an_image_in_both_trainval_and_test_is_lost_to_neither():
    as_voc()
    put("data/ImageSets/Main/trainval.txt", SCENES[0].name), put("data/ImageSets/Main/test.txt", SCENES[0].name)
    assert sorted(one.split for one in samples("data")) == ["test", "train"]


@pytest.mark.parametrize("name", ["metadata.jsonl", "annotations.xml", "labels.csv"])
def test_an_empty_file_of_labels_is_asked_about(name):
    put_image("photos/a.png"), put(f"photos/{name}", "")
    assert question("photos").evidence == [f"{name}: it is empty, as after an export that was cut short"]
