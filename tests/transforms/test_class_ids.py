"""A stored class id keeps its meaning from version to version, unless --renumber-classes allows a change."""

import functools

import numpy as np
import pytest

from beam_pipeline import DataError, Sample
from tests.annotated import scenes
from tests.helpers import build, encoded, labelled_images, put, put_image, put_list, samples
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


def test_a_category_id_cannot_come_back_under_another_name():
    source, document = scenes.as_coco()["sources"], scenes.coco_document()
    build(source)
    document["categories"][0]["name"] = "scarlet"  # a class with objects may be renamed
    scenes.put_json(document | {name: document[name][:2] for name in ("categories", "annotations")})
    build(source)
    document["categories"][2]["name"] = "pink"
    with pytest.raises(DataError, match="the id 3 meant 'blue', and would now mean 'pink'"):
        plan_of(samples(scenes.put_json(document)), schema="detection")
