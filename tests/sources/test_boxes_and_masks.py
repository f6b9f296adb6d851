"""What settles the reading of Darknet's files, of rows with objects and of masks, and what is asked."""

import json

import pytest
from PIL import Image

from beam_pipeline import DataError
from tests.helpers import answered, encoded, offered, put, put_image, question, samples

ROW = "1 0.5 0.5 0.5 0.5\n"


@pytest.fixture(autouse=True)
def _images(_in_own_folder):
    for seed, name in enumerate("ab"):
        put_image(f"data/obj/{name}.png", seed, width=100, height=100)


def objects(found):
    return [one.problem or (one.name, *one.box) for sample in found for one in sample.annotation.objects]


def test_a_list_of_images_that_have_label_files_is_asked_about():
    put("data/obj/a.txt", ROW), put("data/obj.names", "cat\ndog\n")
    put("data/valid.txt", "data/obj/a.png\ndata/obj/b.png\n")
    found = answered("data/valid.txt", "for a detector", schema="standard")
    assert objects(found) == [("dog", 0.25, 0.25, 0.75, 0.75)] and [one.split for one in found] == ["valid"] * 2
    assert [one._replace(source="") for one in samples("data")] == [one._replace(source="") for one in found]


def test_a_validation_list_that_is_the_training_list_is_no_split():
    put("data/obj/a.txt", ROW), put("data/obj.names", "cat\ndog\n"), put("data/train.txt", "data/obj/a.png")
    put("data/obj.data", "classes= 2\ntrain  = data/train.txt\nvalid  = data/train.txt\nnames = data/obj.names")
    assert [one.split for one in samples("data/obj.data")] == ["train"]


def test_a_faulty_label_file_beside_its_image_is_reported():
    put("data/obj/a.txt", ROW), put("data/obj/b.txt", ROW.replace(".", ",")), put("data/obj/classes.txt", "cat\ndog")
    assert objects(samples("data"))[1] == "the row is not a class number and coordinates"


def test_label_files_without_a_class_list_are_asked_about():
    put("data/obj/a.txt", ROW)
    assert answered("data", "YOLO")[0].annotation.objects[0].number == 2


@pytest.mark.parametrize(
    ("names", "words"), [("dog\ncat", "number the classes differently"), ("cat\n\ndog", ":2: a blank")]
)
def test_a_class_list_in_doubt_stops_the_build(names, words):
    put("data/obj/a.txt", ROW), put("data/obj/classes.txt", "cat\ndog"), put("data/obj.names", names)
    with pytest.raises(DataError, match=words):
        samples("data")


def test_box_lines_are_settled_by_the_sizes_of_the_images():
    put("data/classes.txt", "cat\ndog")
    put("data/boxes.txt", "obj/a.png 60,60,90,90,1 70,10,95,30,2\n")
    assert objects(samples("data/boxes.txt")) == [
        ("dog", 60, 60, 90, 90),
        "its class 2 is out of range: the 2 names count from 0",
    ]
    put("data/boxes.txt", "obj/a.png 10,10,30,30,1 20,20,40,40,0\n")
    assert {"box_format": "xywh"} in offered("data/boxes.txt", schema="detection")


def test_a_class_number_before_the_box_is_offered():
    put("data/boxes.csv", "obj/a.png,1,60,60,90,90\nobj/b.png,2,50,70,95,80\n")
    assert objects(answered("data/boxes.csv", "a class, and then a box")) == [
        ("", 60, 60, 90, 90),
        ("", 50, 70, 95, 80),
    ]


def test_a_first_number_that_recurs_is_not_taken_for_a_corner():
    put("data/boxes.csv", "obj/a.png,1,60,70,90,90\nobj/b.png,1,50,70,95,80\n")
    assert len(objects(answered("data/boxes.csv", "a class, and then a box", schema="detection"))) == 2


def metadata(*cells):
    rows = ({"file_name": f"{name}.png", "objects": one} for name, one in zip("ab", cells, strict=False))
    return put("data/obj/metadata.jsonl", "\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize(
    ("box", "more", "corners"),
    [
        ([60, 60, 90, 90], {}, (60, 60, 90, 90)),
        ([60, 60, 20, 20], {}, (60, 60, 80, 80)),
        ([10, 10, 30, 30], {"area": [400]}, (10, 10, 30, 30)),
        ([10, 10, 30, 30], {"area": [900]}, (10, 10, 40, 40)),
    ],
)
def test_evidence_settles_what_a_box_of_objects_is(box, more, corners):
    assert objects(samples(metadata({"bbox": [box], "categories": ["cat"], **more}))) == [("cat", *corners)]


def test_without_evidence_it_is_asked_and_uneven_lists_are_rejects():
    source = metadata({"bbox": [[10, 10, 30, 30]], "category": [0]}, {"bbox": [[5, 5, 9, 9]], "category": []})
    assert [one["box_format"] for one in offered(source)] == ["xywh", "xyxy"]
    assert "not lists of one length" in samples(source, box_format="xywh")[1].problem


def put_masks(pattern, mode="L"):
    for name in "ab":
        put(pattern.format(name), encoded(Image.new(mode, (100, 100), 1)))


def test_previews_and_instance_maps_are_not_offered_as_masks():
    for kind in ("color", "instanceIds", "labelIds", "labelTrainIds"):
        put_masks(f"data/gtFine/{{}}_gtFine_{kind}.png")
    wanted = [f"data/gtFine/{{}}_gtFine_{kind}.png" for kind in ("labelIds", "labelTrainIds")]
    assert [one.sources[0]["masks"] for one in question("data").choices if "segmenter" in one.reading] == wanted
    assert offered("data/obj", masks="data/gtFine") == [{"masks": one} for one in wanted]


def test_a_pattern_replaces_a_folder_and_an_ending():
    for city in ("ulm", "jena"):
        put_image(f"set/leftImg8bit/{city}/a_leftImg8bit.png")
        put_masks(f"set/gtFine/{city}/{{}}_gtFine_labelIds.png"), put_masks(f"set/gtFine/{city}/{{}}_gtFine_color.png")
    found = [one.annotation.mask.rpartition("/set/")[2] for one in samples("set", masks="set/gtFine")]
    assert found == [f"gtFine/{city}/a_gtFine_labelIds.png" for city in ("jena", "ulm")]


def test_the_colours_of_the_full_ade20k_are_not_taken_for_classes():
    put_image("ade/ADE_val_00000001.jpg"), put_masks("ade/ADE_val_00000001_seg.png", "RGB")
    with pytest.raises(DataError, match="150-class release"):
        samples("ade", masks="ade")
