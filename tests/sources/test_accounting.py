"""Every file of a folder is an image, is read, is known not to matter, or stops the build."""

import json

import numpy as np
import pytest

from beam_pipeline import DataError
from tests.annotated.scenes import SCENES, as_voc, as_yolo, coco_document, put_json, voc_text
from tests.helpers import answered, build, encoded, offered, pack, pixels, put, put_image, question, readers, samples
from tests.memory_bucket import MemoryBucket


def pets():
    put_image("d/cat/1.png", 1), put_image("d/dog/2.png", 2)


def put_mask(path, high=1):
    put(path, encoded(np.tri(16, 20, dtype=np.uint8)[..., None] * np.uint8(high)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("notes.txt", "Taken in the garden.\nAsk Ann for more.\n"),
        ("LICENSE", "1. Use it.\n"),
        ("cat/.DS_Store", "x"),
        ("classes.txt", "cat\ndog\n"),
        ("species.csv", "folder,latin,count\ncat,Felis,1\ndog,Canis,1\n"),
        ("split.py", "x = 1"),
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
    assert [one.key for one in samples("d", ignore=["old", "d"])] == ["cat/1.png", "dog/2.png"]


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


def test_the_dataset_answers_a_question_but_not_a_new_one():
    pets(), put("d/one.mat", b"MATLAB 5.0")
    build("d", ignore="one.mat")
    assert not build("d").changed
    put("d/two.mat", b"MATLAB 5.0")
    with pytest.raises(DataError, match=r"two\.mat"):
        build("d")


@pytest.mark.parametrize("added", ["cat/1_mask.png", "cat/val/3.png", "test/3.png"])
def test_neither_the_dataset_nor_a_pinned_description_answers_what_was_never_asked(added, cli):
    pets(), build("d"), put("pinned.toml", cli("describe", "d").out)
    put_mask(f"d/{added}")
    assert cli("rebuild", "out").status == 2
    assert cli("build", "--config", "pinned.toml", "-o", "out").status == 1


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


def test_a_split_column_that_was_blank_counts_once_it_is_filled():
    pets(), build(put("l.csv", "path,label,split\nd/cat/1.png,0,\nd/dog/2.png,1,\n"))
    put("l.csv", "path,label,split\nd/cat/1.png,0,train\nd/dog/2.png,1,test\n")
    assert build("l.csv").splits == {"test": 1, "train": 1}
