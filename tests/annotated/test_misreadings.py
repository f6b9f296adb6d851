"""Annotated sources in which a reading that seems to work would lose or misplace something."""

import contextlib
import shutil
from pathlib import Path

import pytest

from beam_pipeline import DataError, Records, UsageError, make_example
from tests.annotated.scenes import (
    SCENES,
    as_coco,
    as_csv,
    as_masks,
    as_voc,
    build_annotated,
    coco_document,
    drawn_boxes,
    put_json,
    read_boxes,
    read_samples,
    read_splits,
    stored_boxes,
    voc_text,
)
from tests.helpers import build, encoded, offered, pack, pixels, put, question, tf_records

BOXES = "filename,class,xmin,ymin,xmax,ymax,{}\na.png,cat,2,2,12,10,{}\nb.png,cat,2,2,12,10,{}\n"


def rows_of(source):
    """What their records follow from."""
    found = read_samples({"sources": source})
    return [(one.split, one.key, one.annotation.source_id, one.annotation.objects) for one in found]


@pytest.mark.parametrize("folders", [["train", "valid"], ["."]])
def test_a_zipped_coco_folder_keeps_its_annotations(folders):
    as_coco()
    for folder in folders:
        shutil.copytree("data/images", f"top/project/{folder}", dirs_exist_ok=True)
        put_json(coco_document(), f"top/project/{folder}/_annotations.coco.json")
    zipped = rows_of(pack("top", "project.zip"))
    assert zipped == rows_of("top/project") and sum(len(objects) for *_, objects in zipped) == 3 * len(folders)


@pytest.mark.parametrize(
    ("cells", "options", "splits"),
    [
        (("subset", "train", "Test"), {}, {"train": 1, "test": 1}),
        (("fold", "f0", "f1"), {"split_column": "fold"}, {"f0": 1, "f1": 1}),
        (("split", "train", "test"), {"split_column": "none"}, {"train": 2}),
    ],
)
def test_a_table_of_boxes_finds_its_splits_as_a_list_does(cells, options, splits):
    given = as_csv()
    put(given["sources"], BOXES.format(*cells))
    assert read_splits(given, **options) == splits


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("True", "False"), ("TRUE", ""), ("yes", "no"), ("1.0", "-1")])
def test_flags_in_any_spelling(yes, no):
    given = as_csv()
    put(given["sources"], BOXES.format("iscrowd", yes, no))
    assert [dict(one.annotation.objects[0].flags)["is_crowd"] for one in read_samples(given)] == [1, 0]


def test_a_table_of_boxes_refuses_a_second_list_of_labels():
    given = as_csv()
    put("more.csv", "filename,label\na.png,x\nb.png,y\nc.png,x\n")
    with pytest.raises(UsageError, match="--labels"):
        build_annotated(given, labels=["more.csv"])


@pytest.mark.parametrize(("file", "split"), [("valid", "valid"), ("validation", "validation"), ("testing", "test")])
def test_voc_splits_in_any_usual_spelling(file, split):
    given = as_voc()
    put("data/ImageSets/Main/train.txt", "a\n"), put(f"data/ImageSets/Main/{file}.txt", "b\n")
    assert read_splits(given) == {"train": 1, split: 1}


def test_voc_trainval_does_not_repeat_valid_in_train():
    given = as_voc()
    put("data/ImageSets/Main/trainval.txt", "a\nb\nc\n"), put("data/ImageSets/Main/valid.txt", "b\n")
    assert read_splits(given) == {"train": 2, "valid": 1}


@pytest.fixture(scope="module")
def turned_folder(tmp_path_factory):
    """Its files ask to be turned, and its boxes were drawn on the unturned pixels."""
    with contextlib.chdir(folder := tmp_path_factory.mktemp("turned")):
        build_annotated(as_csv([scene._replace(orientation=3) for scene in SCENES]), out="first", exif=False)
    return folder


@pytest.fixture
def turned_dataset(turned_folder):
    shutil.copytree(turned_folder, ".", symlinks=True, dirs_exist_ok=True)


def assert_as_first():
    assert sorted(stored_boxes().values()) == sorted(stored_boxes("first").values())
    pictures = [sorted(image.tobytes() for image, _ in Records(out)) for out in ("out", "first")]
    assert pictures[0] == pictures[1]


@pytest.mark.parametrize("source", ["first", "first/latest/train-*"])
def test_the_images_of_detection_records_are_not_turned_away_from_their_boxes(source, turned_dataset):
    build_annotated({"sources": source})
    assert_as_first()


@pytest.mark.parametrize("source", ["first", "first/latest/train-*"])
def test_nor_are_they_by_the_command_that_export_prints(source, cli, turned_dataset):
    exported = cli("export", source, "-o", "files", "--json").json
    assert cli("build", *exported["lists"], *exported["build_flags"], "-o", "out", "--workers", 1).status == 0
    assert_as_first()


def test_records_beside_other_sources_ask_for_no_exif(turned_dataset):
    assert offered(["first", "data/boxes.csv"]) == [{"exif": False}]


def test_a_mask_that_is_carried_as_a_feature_stops_a_build_that_resizes():
    build_annotated(as_masks(), out="first")
    with pytest.raises(UsageError, match="--feature image/segmentation/class/encoded=skip"):
        build("first/latest/train-*")
    assert build("first/latest/train-*", feature={"image/segmentation/class/encoded": "skip"}).written == 3


def test_object_classes_that_look_alike_warn():
    given = as_csv()
    put(given["sources"], BOXES.format("note", "", "").replace("cat", "Cat", 1))
    assert "look alike" in "".join(build_annotated(given, classes=None).warnings)


def test_spaces_around_a_coco_name_are_no_part_of_it():
    given, document = as_coco(), coco_document()
    for category in document["categories"]:
        category["name"] = f" {category['name']} "
    put_json(document)
    assert [one.name for one in read_samples(given)[0].annotation.objects] == ["red", "green"]


def test_images_of_one_name_never_share_a_mask():
    given = as_masks()
    shutil.copytree("data/images", "nested/day")
    assert len(read_samples(given, sources="nested")) == 3
    shutil.copytree("data/images", "nested/night")
    with pytest.raises(DataError, match=r"day/a\.png and night/a\.png would get the same mask"):
        build_annotated(given, sources="nested")


def test_a_record_whose_size_is_that_of_its_image_turned_is_a_reject():
    import tensorflow as tf

    box = {
        f"image/object/bbox/{side}": [at] for side, at in {"xmin": 0.1, "ymin": 0.1, "xmax": 0.4, "ymax": 0.9}.items()
    }
    with tf.io.TFRecordWriter("theirs.tfrecord") as file:
        for stored, stated in [((40, 20), (40, 20)), ((20, 20), (20, 20)), ((40, 20), (20, 40))]:
            sides = dict(zip(["image/width", "image/height"], stated, strict=True))
            image = {"image/encoded": encoded(pixels(0, *stored)), "image/object/class/text": ["cat"]}
            file.write(make_example({**image, **sides, **box}))
    result = build_annotated({"sources": "theirs.tfrecord"}, max_rejects="100%")
    assert (result.written, result.rejected) == (2, 1)


def labelled_beside(folder):
    for scene in SCENES:
        scene.save(f"{folder}/{scene.name}.png"), put(f"{folder}/{scene.name}.xml", voc_text(scene))


@pytest.mark.parametrize("archive", ["a.zip", "a.tar"])
def test_xml_beside_the_images_in_an_archives_one_top_folder(archive):
    labelled_beside("d/photos")
    assert rows_of(pack("d", archive)) == rows_of("d/photos") and read_boxes({"sources": archive}) == drawn_boxes()


def test_xml_in_class_folders_is_a_question_in_a_tar_with_cls_files():
    labelled_beside("d/cat"), labelled_beside("d/dog")
    for image in Path("d").rglob("*.png"):
        image.with_suffix(".cls").write_text("1")
    assert "both class folders and Pascal VOC" in str(question(pack("d", "a.tar")))


@pytest.mark.parametrize("source", ["d", "d/VOCdevkit", "a.tar"])
def test_a_voc_year_is_found_in_its_devkit(source):
    as_voc()
    shutil.copytree("data", "d/VOCdevkit/VOC2012"), pack("d", "a.tar")
    assert rows_of(source) == rows_of("data") != []


def test_several_voc_years_are_all_read():
    as_voc()
    shutil.copytree("data", "d/VOCdevkit/VOC2007"), shutil.copytree("data", "d/VOCdevkit/VOC2012"), pack("d", "a.tar")
    assert len(rows_of("d")) == len(rows_of("d/VOCdevkit")) == 6
    assert build_annotated({"sources": "a.tar"}).objects["written"] == 6
    assert len({record["image/source_id"][0] for record in tf_records()}) == 6
