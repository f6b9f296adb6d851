"""Objects and masks from a user's own code, masks that objects fill, and groups of annotated images."""

import io

import apache_beam as beam
import numpy as np
import pytest
from PIL import Image

from beam_pipeline import DataError, Object, ReadSamples, Sample, Spec, UsageError, WriteDataset
from tests.annotated import scenes
from tests.annotated.scenes import NAMES, SCENES, Scene, Shape
from tests.helpers import build, encoded, manifest, put, samples, shard_hashes, tf_records

MASK = "image/segmentation/class/encoded"


def write(given, out="out", **settings):
    with beam.Pipeline("FnApiRunner") as p:
        source = beam.Create(given) if isinstance(given, list) else given
        _ = p | source | WriteDataset(out, Spec(**settings), workers=1)


def by_name(out="out", without=()):
    records = ({name: values for name, values in one.items() if name not in without} for one in tf_records(out))
    return {record["image/filename"][0].decode(): record for record in records}


def masks(out="out"):
    return {name: np.asarray(Image.open(io.BytesIO(record[MASK][0]))) for name, record in by_name(out).items()}


def class_mask(scene, ids=(1, 2, 3)):
    return sum((ids[one.channel] * scene.area_of(one) for one in scene.shapes), np.zeros((20, 40), np.uint8))


COPIES = [SCENES[0]._replace(name=name) for name in "abcd"]


def own(fields):
    return [
        Sample(f"{scene.name}.png", f"data/images/{scene.name}.png", **one)
        for scene, one in zip(COPIES, fields, strict=True)
    ]


def test_own_objects_give_the_records_of_their_coco_form():
    build(out="coco", size=None, **scenes.as_coco([*COPIES[:3], COPIES[3]._replace(shapes=())]))
    shapes, in_fractions = SCENES[0].shapes, lambda one: np.reshape(one.polygon, (-1, 2)) / (40, 20)
    forms = (
        [Object(NAMES[one.channel], polygons=[one.polygon]) for one in shapes],
        [{"label": one.channel + 1, "mask": SCENES[0].area_of(one)} for one in shapes],
        [Object(NAMES[one.channel], None, [in_fractions(one)], is_relative=True) for one in shapes],
        [],
    )
    write(own({"objects": one} for one in forms), schema="detection", instance_masks=True, classes=NAMES)
    ours, theirs = by_name(without=["image/source_id"]), by_name("coco")
    assert len(ours["a.png"]["image/object/mask"]) == 2
    assert ours == {name: {feature: record[feature] for feature in ours[name]} for name, record in theirs.items()}


def test_own_masks_are_stored_and_an_edit_is_seen():
    scenes.as_coco(COPIES)
    for ids in ((1, 2, 3), (1, 7, 3)):
        mask = class_mask(SCENES[0], ids)
        forms = mask, Image.fromarray(mask), encoded(mask), put(f"{mask.sum()}.png", encoded(mask))
        write(own({"mask": one} for one in forms), schema="segmentation")
        assert np.array_equal(list(masks().values()), [mask] * 4)


def test_objects_that_were_read_can_be_filtered_and_keep_the_rest():
    source = scenes.as_coco()["sources"]
    write(ReadSamples(source), schema="detection", classes=NAMES)
    without_red = beam.Map(lambda one: one._replace(objects=[it for it in one.objects if it.label != "red"]))
    write(ReadSamples(source) | without_red, "filtered", schema="detection")
    whole, filtered = by_name()["a.png"], by_name("filtered")["a.png"]
    assert filtered["image/object/class/text"] == [b"green"] and filtered["image/object/class/label"] == [2]
    assert filtered["image/object/keypoint/x"] == whole["image/object/keypoint/x"][1:] != []
    assert whole["image/object/bbox/xmin"] == pytest.approx([2 / 40, 14 / 40])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"objects": [Object("a")]}, "no box, polygons or mask"),
        ({"objects": [{"name": "a", "box": [0, 0, 1, 1]}]}, "not as `Object` describes"),
        ({"objects": [Object("a", [0, 0, 1, 1]), Object("a", [0, 0, 1, 1], is_relative=True)]}, "in one way"),
        ({"mask": np.zeros((20, 40))}, "2D array of class ids"),
        ({"mask": "m.png", "objects": []}, "both objects and a mask"),
    ],
)
def test_what_is_no_object_or_mask_is_refused(given, message):
    with pytest.raises(UsageError, match=message):
        write([Sample("a", "a.png", **given)], schema="detection")


def test_objects_fill_a_class_mask_which_follows_their_ids():
    source = scenes.as_coco(kind="mixed")["sources"]
    assert build(source, schema="segmentation", size=None).objects["written"] == 3
    assert [one["name"] for one in manifest()["annotations"]["classes"]] == ["background", *NAMES]
    assert all(np.array_equal(masks()[f"{scene.name}.png"], class_mask(scene)) for scene in SCENES)
    assert not build(source, schema="segmentation", size=None).changed
    classes = ["sky", *reversed(NAMES)]
    assert build(source, schema="segmentation", size=None, classes=classes, renumber_classes=True).encoded == 0
    assert all(np.array_equal(masks()[f"{scene.name}.png"], class_mask(scene, (3, 2, 1))) for scene in SCENES)
    with pytest.raises(UsageError, match="put a name for that before 'red'"):
        build(source, "other", schema="segmentation", classes=NAMES)


def test_an_object_that_cannot_fill_a_mask_is_a_reject():
    scenes.as_coco()
    del (document := scenes.coco_document())["annotations"][1]["segmentation"]
    with pytest.raises(DataError, match=r"1 of 3 objects was rejected.*instances\.json:2: it has no polygon"):
        build(scenes.put_json(document), schema="segmentation")


FRAMES = [
    Scene(f"clip{clip}_{frame}", (Shape(0, 1, 1, 9 + frame, 9 + clip),)) for clip in range(8) for frame in range(3)
]


@pytest.mark.parametrize("save", [scenes.as_coco, scenes.as_voc, scenes.as_csv])
def test_a_pattern_on_the_key_gives_the_groups(save):
    found = samples(save(FRAMES)["sources"], split_by=r"key:(clip[0-6])_")
    assert [one.group for one in found[:21]] == [scene.name[:5] for scene in FRAMES[:21]]
    assert ["finds no group in the key 'clip7_" in one.problem for one in found[21:]] == [True] * 3


def test_an_attribute_of_the_image_keeps_the_frames_of_a_clip_in_one_split():
    scenes.as_coco(FRAMES)
    document = scenes.coco_document(FRAMES)
    for image in document["images"]:
        image["video"] = image["file_name"][:5]
    build(scenes.put_json(document), split="a=0.5,b=0.5", split_by="video")
    found = {(split, one["image/filename"][0][:5]) for split in "ab" for one in tf_records("out", split)}
    assert len(found) == 8 and {split for split, _ in found} == {"a", "b"}
    build(scenes.put_json(document), "by-key", split="a=0.5,b=0.5", split_by="key:clip.")
    assert shard_hashes() == shard_hashes("by-key")
