import shutil
from pathlib import Path

import pytest

from beam_pipeline import DataError, Records
from beam_pipeline.images import masks
from tests.annotated.scenes import (
    SCENES,
    Scene,
    Shape,
    as_coco,
    as_csv,
    as_masks,
    as_voc,
    as_yolo,
    build_annotated,
    by_stem,
    coco_document,
    put_json,
    read_samples,
    stored_boxes,
)
from tests.helpers import pack, put, shard_hashes
from tests.services import upload


def assert_as_fresh(given, **options):
    shutil.rmtree("fresh", ignore_errors=True)
    build_annotated(given, out="fresh", **options)
    assert shard_hashes() == shard_hashes("fresh")


def counted_calls(monkeypatch, name):
    calls, original = [], getattr(masks, name)
    monkeypatch.setattr(masks, name, lambda *given: calls.append(given) or original(*given))
    return calls


def test_an_edited_object_decodes_no_image_and_redraws_only_its_images_masks(monkeypatch, cli):
    given, document = as_coco(), coco_document()
    build_annotated(given, size=16)
    assert not build_annotated(given, size=16).changed
    document["annotations"][2] |= {"bbox": [10, 5, 10, 10], "category_id": 1}
    put_json(document)
    drawn = counted_calls(monkeypatch, "object_mask")
    result = build_annotated(given, size=16)
    assert (result.encoded, result.changes["relabelled"] + result.changes["edited"], len(drawn)) == (0, 1, 1)
    assert stored_boxes()["b"] == [(1, 4, 4, 8, 12)]
    assert_as_fresh(given, size=16)
    del document["annotations"][0]
    put_json(document), build_annotated(given, size=16)
    assert "3 -> 2" in cli("diff", "out").out


def test_an_edited_mask_decodes_only_that_mask(monkeypatch):
    given = as_masks()
    build_annotated(given, size=16)
    put("data/masks/c.png", Path("data/masks/a.png").read_bytes())
    decoded = counted_calls(monkeypatch, "class_mask")
    result = build_annotated(given, size=16)
    assert (result.changed, result.encoded, len(decoded)) == (True, 0, 1)
    assert_as_fresh(given, size=16)


def test_a_reject_that_was_the_annotations_fault_is_mended_with_them():
    given, document = as_coco(), coco_document()
    document["images"][0]["width"] = 41
    put_json(document)
    assert build_annotated(given, max_rejects=1).rejected == 1
    put_json(coco_document())
    assert build_annotated(given).objects["written"] == 3


def test_class_ids_never_move():
    as_voc(SCENES[:1])
    build_annotated({"sources": "data"})
    as_voc()
    assert build_annotated({"sources": "data"}).new_classes == ["blue"]
    assert Records("out").classes == {1: "green", 2: "red", 3: "blue"}
    assert 'id: 3\n  name: "blue"' in Path("out/latest/label_map.pbtxt").read_text()


def test_an_id_of_0_shifts_all_in_a_first_build_and_stops_a_later_one():
    given, document = as_coco(), coco_document()
    document["categories"].append({"id": 0, "name": "zero"})
    put_json(document), build_annotated(given)
    document["annotations"][0]["category_id"] = 0
    put_json(document)
    with pytest.raises(DataError, match="now has the class id 0"):
        build_annotated(given)
    assert "raised by 1" in build_annotated(given, out="new").reasons[0]
    del document["annotations"][0]
    put_json(document), build_annotated(given, out="new")
    assert Records("new").classes == {1: "zero", 2: "red", 3: "green", 4: "blue"}


def test_a_source_that_renumbers_its_classes_stops_the_build():
    given = as_yolo()
    build_annotated(given)
    put("data/data.yaml", "train: images/train\nnames: [green, red, blue]\n")
    with pytest.raises(DataError, match="had the id"):
        build_annotated(given)
    build_annotated(given, classes="out/latest/label_map.pbtxt")
    assert [box[0] for box in stored_boxes()["a"]] == [2, 1]


@pytest.mark.parametrize(("make", "built"), [(as_coco, 0), (as_voc, 1), (as_yolo, 2), (as_csv, None), (as_masks, 0)])
def test_archives_and_buckets_give_the_folders_rows_and_bytes(make, built, bucket):
    """`built` is the one of the three places that is built as well as read."""

    def rows_of(given):
        return [(one.key, one.annotation.objects, Path(one.annotation.mask).name) for one in read_samples(given)]

    given = make([Scene(f"s{n}", (Shape(n % 3, n, 2, 20 + n, 12),)) for n in range(8)])
    upload("data", f"{bucket}/data")
    for number, place in enumerate([pack("data", "a.zip"), pack("data", "a.tar.gz"), f"{bucket}/data"]):
        moved = given | {name: given[name].replace("data", place, 1) for name in ("sources", "masks") if name in given}
        assert rows_of(moved) == rows_of(given), place
        if number == built:
            assert all(build_annotated(moved, split="train=0.5,val=0.5", size=16).splits.values())
            assert_as_fresh(given, split="train=0.5,val=0.5", size=16)


def test_numbered_classes_keep_their_names_when_the_last_object_of_class_0_goes():
    given, header = as_csv(), "filename,class,xmin,ymin,xmax,ymax\n"
    for first in (0, 2):
        put("data/boxes.csv", f"{header}a.png,{first},1,1,5,5\nb.png,1,1,1,5,5\n")
        build_annotated(given)
        assert by_stem()["b"]["image/object/class/text"] == [b"green"]
