"""A stored class id keeps its meaning from version to version, unless --renumber-classes allows a change."""

import functools
import itertools

import numpy as np
import pytest

from beam_pipeline import DataError, Records, Sample, UsageError
from beam_pipeline.model.annotation import Annotation, Corners, Instance
from tests.annotated import scenes
from tests.helpers import build, encoded, labelled_images, put, put_image, put_list, readers, samples, tf_records
from tests.transforms.planning import plan_of


def test_another_label_offset_stops_the_build():
    labelled_images(1)
    build()
    with pytest.raises(DataError, match=r"--label-offset was 0 and is now 1.*--renumber-classes"):
        plan_of(samples("data/list.txt"), label_offset=1)
    assert plan_of(samples("data/list.txt"), label_offset=1, renumber_classes=True).label.first_id == 1


def test_mask_values_may_come_and_go_but_get_no_other_id():
    put_image("images/a.png", width=3, height=1), put("masks/a.png", encoded(np.uint8([[0, 1, 2]])))
    plan = functools.partial(plan_of, samples("images", masks="masks"), schema="segmentation")
    build("images", masks="masks")
    with pytest.raises(DataError, match="value 1 had the id 1, and would now get 2"):
        plan(mask_values="0=0,1=2,2=1")
    build("images", masks="masks", mask_values="0=0,1=2,2=1", renumber_classes=True)
    with pytest.raises(DataError, match="keep 1=2 in --mask-values"):
        plan()
    with pytest.raises(DataError, match="value 0 had the id 0, and would now get none"):
        plan(mask_values="#000000=0,#010101=1,#020202=2")
    assert plan(mask_values="0=0,1=2,255=1,9=3").rows == {"train": 1}


def test_a_label_that_has_left_the_class_list_keeps_its_id():
    put_image("data/a.png"), put_list([("a.png", "ant")])
    build(classes=["ant", "bee"]), build(classes=["ant"])
    with pytest.raises(DataError, match="the id 1 meant 'bee', and would now mean 'cat'"):
        plan_of([Sample("a", "a", "ant")], classes=["ant", "cat"])
    assert plan_of([Sample("a", "a", "ant")], classes=["ant"], renumber_classes=True).classes == ["ant"]


def test_an_object_class_that_has_left_the_class_list_keeps_its_id_and_takes_no_objects():
    source = scenes.as_coco()["sources"]
    build(source, classes=scenes.NAMES)
    result = build(source, classes=["red", "green"], max_rejects=1, max_shrink="100%")
    assert (result.objects["written"], result.objects["left_out"]) == (2, 1)
    with pytest.raises(DataError, match="the id 3 meant 'blue', and would now mean 'pink'"):
        plan_of(samples(source), schema="detection", classes=["red", "green", "pink"])


@pytest.mark.parametrize("objects", [2, 3], ids=["unused", "in use"])
def test_a_category_id_gets_another_name_only_if_that_is_accepted(objects):
    source, document = scenes.as_coco()["sources"], scenes.coco_document()
    scenes.put_json(document | {"annotations": document["annotations"][:objects]})
    build(source)
    document["categories"][2]["name"] = "pink"
    scenes.put_json(document)
    plan = functools.partial(plan_of, samples(source), schema="detection")
    with pytest.raises(DataError, match=r"the id 3 meant 'blue', and would now mean 'pink'.*add any new class"):
        plan()
    assert plan(renumber_classes=True).annotations.class_ids().names[3] == "pink"


def with_skeletons(*skeletons, path="data/instances.json"):
    scenes.as_coco()
    document = scenes.coco_document()
    for category, names in zip(document["categories"], itertools.cycle(skeletons)):
        category["keypoints"] = names
    return scenes.put_json(document, path)


def test_keypoints_have_names_only_if_all_classes_share_them():
    assert readers(with_skeletons(["eye"], ["eye", "ear"]))[0].keypoint_names == ("eye", "ear")
    assert readers(with_skeletons(["paw"], ["eye", "ear"]))[0].keypoint_names == ("0", "1")


def test_a_keypoint_keeps_its_place_among_sources_and_versions():
    other = with_skeletons(["right", "left"], path="data/val.json")
    source = with_skeletons(["left", "right"])
    with pytest.raises(DataError, match=r"has the keypoint 'left' where .*val\.json has 'right'"):
        readers([source, other])
    build(source)
    with pytest.raises(DataError, match="the keypoint 'right' would take the place of 'left'"):
        build(with_skeletons(["right", "left"]))


def with_objects(*classes):
    """A sample for each pair of an id and a name, as from records that declare no classes."""
    objects = [Instance(1, Corners(0, 0, 1, 1), name, number) for number, name in classes]
    return [Sample(f"{n}", f"{n}", annotation=Annotation("a", (one,))) for n, one in enumerate(objects)]


@pytest.mark.parametrize(
    ("classes", "declared", "message"),
    [
        ([(1, "dog"), (1, "emu")], {}, "the class id 1 is both 'dog' and 'emu'"),
        ([(1, "dog")], {1: "emu"}, "the class id 1 is both 'emu' and 'dog'"),
        ([(0, ""), (1, ""), (1, "dog")], {}, "bare class numbers from 0"),
    ],
)
def test_objects_must_share_one_numbering(classes, declared, message):
    with pytest.raises(DataError, match=message):
        plan_of(with_objects(*classes), schema="detection", known_ids=declared)


def test_a_class_list_numbers_objects_whose_ids_clash():
    plan = plan_of(with_objects((1, "dog"), (1, "emu")), schema="detection", classes=["emu", "dog"])
    assert plan.annotations.class_ids().by_name == {"emu": 1, "dog": 2}


def test_two_sources_cannot_give_one_name_two_ids():
    source, document = scenes.as_coco()["sources"], scenes.coco_document()
    other = scenes.put_json(document | {"categories": [{"id": 7, "name": "red"}], "annotations": []}, "data/val.json")
    with pytest.raises(DataError, match=r"the class 'red' has the id 7 in .*val\.json, but 1 in an earlier source"):
        readers([source, other])


def test_the_list_beside_lines_of_boxes_names_their_numbers_under_any_class_list():
    put_image("data/a.png"), put("data/_classes.txt", "dog\ncat\n")
    source = put("data/boxes.txt", "a.png 1,1,9,9,0 2,2,8,8,0\n")
    for classes, class_id in ((["dog", "cat"], 1), (["cat", "dog"], 2)):
        build(source, classes=classes, box_format="xyxy", renumber_classes=True)
        (record,) = tf_records()
        assert (record["image/object/class/text"][0], record["image/object/class/label"][0]) == (b"dog", class_id)


def test_a_question_that_no_answer_settles_says_why():
    for folder, names in (("a", "dog\ncat\n"), ("b", "cat\ndog\n")):
        put_image(f"{folder}/a.png"), put(f"{folder}/_classes.txt", names)
        put(f"{folder}/boxes.txt", "a.png 1,1,5,5,0 2,2,6,6,1\n")
    with pytest.raises(DataError, match="then the class id 1 is 'cat' in"):
        readers(["a/boxes.txt", "b/boxes.txt"])


def test_two_spellings_of_the_validation_split_are_pointed_out():
    plan = plan_of([Sample("a", "a", 0, split="val"), Sample("b", "b", 0, split="valid")])
    assert any("val and valid are separate splits" in warning for warning in plan.warnings)


def test_a_filled_mask_gets_no_second_background():
    source = scenes.as_coco()["sources"]
    with pytest.raises(UsageError, match="'background' would get an id beside the background's 0"):
        build(source, schema="segmentation", class_map="red=background")
    build(source, schema="segmentation", class_map="red=")
    assert Records("out").classes == {0: "background", 2: "green", 3: "blue"}
