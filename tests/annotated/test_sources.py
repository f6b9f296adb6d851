"""The forms in which people save annotations, and their right readings."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from beam_pipeline import DataError, Records, UsageError
from beam_pipeline.images.masks import class_mask
from beam_pipeline.model.geometry import Size
from tests.annotated import scenes
from tests.annotated.scenes import (
    SCENES,
    as_coco,
    as_csv,
    as_masks,
    as_voc,
    as_yolo,
    build_annotated,
    by_stem,
    coco_document,
    drawn_boxes,
    picture,
    put_json,
    read_boxes,
    read_samples,
    read_splits,
    stored_boxes,
)
from tests.helpers import answered, build, encoded, offered, pack, put, put_image, question


def left_out():
    lines = Path("out/latest/objects_left_out.jsonl").read_text().splitlines()
    return [(Path(one["source"]).name, one["line"], one["reason"]) for one in map(json.loads, lines)]


@pytest.mark.parametrize("make", [as_coco, as_voc, as_yolo, as_csv, scenes.as_lines])
def test_every_format_gives_the_same_boxes(make):
    assert read_boxes(make()) == drawn_boxes()


def test_a_record_keeps_the_file_and_has_an_id():
    result = build_annotated(as_voc())
    assert stored_boxes() == drawn_boxes()
    assert (result.objects["listed"], result.objects["written"]) == (3, 3)
    record = by_stem()["a"]
    assert record["image/encoded"] == [next(Path("data").rglob("a.png")).read_bytes()]
    assert record["image/format"] == [b"png"] and 0 <= int(record["image/source_id"][0]) < 2**63


def test_coco_in_any_order_and_encoding_with_ids_as_text_gaps_and_an_unused_parent():
    given, document = as_coco(), coco_document()
    for one in document["annotations"]:
        one["category_id"], one["image_id"] = str(one["category_id"] * 10), str(one["image_id"])
    document["categories"] = [{"id": 0, "name": "shapes"}, *({"id": n * 10, "name": f"é{n}"} for n in (1, 2, 3, 9))]
    text = json.dumps(dict(reversed(document.items())), indent=1, ensure_ascii=False)
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        put(given["sources"], text.encode(encoding))
        assert [one.name for one in read_samples(given)[0].annotation.objects] == ["é1", "é2"]
    build_annotated(given)
    assert Records("out").classes == {10: "é1", 20: "é2", 30: "é3", 90: "é9"}
    assert by_stem()["a"]["image/object/class/label"] == [10, 20] and by_stem()["b"]["image/source_id"] == [b"2"]
    assert Path("out/latest/label_map.csv").read_text("utf-8").splitlines()[0] == "10,é1"


BAD_OBJECTS = [
    ({"bbox": [30, 4, 20, 8]}, "far past the edge"),
    ({"bbox": [8, 4, -6, 8]}, "reversed"),
    ({"bbox": [8, 4, 0, 8]}, "no extent"),
    ({"bbox": [1, 2, 3]}, "malformed"),
    ({"category_id": 7}, "not among the categories"),
    ({"image_id": 99}, "no image has the id"),
    ({"segmentation": {"size": [20, 40], "counts": [5, 5]}}, "do not add up"),
    ({"segmentation": {"size": [20, 40], "counts": "55"}}, "do not add up"),
    ({"segmentation": {"size": [2, 2], "counts": [2, 2]}}, "another size"),
]


def test_bad_objects_are_left_out_with_their_places_and_masks_stay_in_step():
    given, document = as_coco(), coco_document()
    first, *others = document["annotations"]
    document["annotations"] = [first | change for change, _ in BAD_OBJECTS] + others
    others[1] |= {"bbox": [-1, 5, 42, 10], "segmentation": [[1, 2, 3, 4], []]}
    put_json(document)
    with pytest.raises(DataError, match=r"9 of 11 objects .*, such as data/instances.json:\d: .*--max-rejects 9"):
        build_annotated(given)
    assert build_annotated(given, max_rejects=9).objects["written"] == 2
    for place, (source, line, reason) in enumerate(sorted(left_out())):
        assert (source, line) == ("instances.json", place + 1) and BAD_OBJECTS[place][1] in reason
    assert len(left_out()) == len(BAD_OBJECTS)
    (mask,) = by_stem()["a"]["image/object/mask"]
    assert np.array_equal(picture(mask), SCENES[0].area_of(SCENES[0].shapes[1]))
    # A small overshoot is clipped, and a polygon of two points is an empty mask.
    assert stored_boxes()["b"] == [(3, 0, 5, 40, 15)] and not picture(by_stem()["b"]["image/object/mask"][0]).any()


def test_a_cut_coco_file_is_named():
    given = as_coco()
    put(given["sources"], Path(given["sources"]).read_bytes()[:-200])
    with pytest.raises(DataError, match=r"instances\.json is cut short"):
        build_annotated(given)


def test_voc_beside_the_images_with_parts_a_zero_size_and_a_stale_name():
    part = "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    for scene in SCENES:
        scene.save(f"data/{scene.name}.png")
        text = scenes.voc_text(scene).replace("<object>", "<object><difficult>1</difficult>" + part)
        put(f"data/{scene.name}.xml", text.replace("<size><width>40", "<filename>c.png</filename><size><width>0"))
    annotation = read_samples({"sources": "data"})[0].annotation
    assert read_boxes({"sources": "data"}) == drawn_boxes() and annotation.stated_size is None
    assert [one.flags for one in annotation.objects] == [(("difficult", 1),)] * 2


def test_voc_splits_and_a_doctype():
    given = as_voc()
    for name, stems in {"train": "a", "val": "b c", "trainval": "a b c"}.items():
        put(f"data/ImageSets/Main/{name}.txt", stems.replace(" ", "\r\n"))
    put("data/Annotations/c.xml", '<!DOCTYPE a [<!ENTITY e "x">]>' + scenes.voc_text(SCENES[2]))
    a, b, c = read_samples(given)
    assert (a.split, b.split) == ("train", "val") and "DOCTYPE" in c.problem


def test_class_folders_with_xml_files_are_a_question():
    for folder, scene in zip(("cat", "dog"), SCENES, strict=False):
        scene.save(f"data/{folder}/{scene.name}.png"), put(f"data/{folder}/{scene.name}.xml", scenes.voc_text(scene))
    assert [one.label for one in answered("data", "the folders are the classes")] == ["cat", "dog"]
    assert read_boxes({"sources": "data"}, schema="detection") == drawn_boxes(SCENES[:2])


def test_yolo_from_another_machine_with_odd_names_and_rows():
    given = as_yolo()
    put("data/data.yaml", "path: D:\\work\\set\ntrain: ../images/train\nnames: [no, 010, x]\ndownload: touch ran\n")
    Path("data/labels/train/c.txt").unlink()
    given["max_rejects"] = 2
    put("data/labels/train/b.txt", "2 0.35 0.5 0.3 0.5\r\n\r\n7 0.5 0.5 0.1 0.1\r\n1 0.5 0.5\r\n")
    assert build_annotated(given, dry_run=True).objects == build_annotated(given).objects
    assert stored_boxes() == drawn_boxes() and Records("out").classes == {1: "no", 2: "010", 3: "x"}
    assert [line for _, line, _ in left_out()] == [3, 4] and not Path("ran").exists()
    shutil.rmtree("data/labels")
    with pytest.raises(DataError, match="no image has a label file"):
        build_annotated(given)


def test_yolo_labels_beside_the_images_below_a_folder_called_images():
    given = as_yolo()
    os.rename("data/labels/train/a.txt", "data/images/train/a.txt")
    put("data/images/train/gone.txt", "0 0.5 0.5 0.1 0.1\n"), put("data/images/train/b.txt", "0 0.5 0.5 0.1 0.1\n")
    put("data/images/train/list.txt", "a.png\nb.png\n")
    build_annotated(given, max_rejects=2)
    assert stored_boxes() == drawn_boxes()
    assert left_out() == [("b.txt", 1, "its image has another label file"), ("gone.txt", 1, "its file has no image")]
    shutil.rmtree("data/labels")
    assert "label files need a data.yaml" in str(question("data/images/train"))


def test_captions_beside_the_images_are_no_yolo_labels():
    given = as_yolo()
    shutil.rmtree("data/labels"), put("data/images/train/a.txt", "a photo of 2 cats")
    with pytest.raises(DataError, match="no image has a label file"):
        build_annotated(given)


def test_open_images_rows_are_grouped_over_the_whole_file():
    as_csv()
    rows = "a,red,0.05,0.2,0.2,0.6,1", "b,blue,0.2,0.5,0.25,0.75,0", "a,green,0.35,0.65,0.1,0.9,0", "c,,,,,,"
    put("data/boxes.csv", "\n".join(["ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf", *rows]))
    put("map.pbtxt", "".join(f"item {{\n id: {n}\n name: '{name}'\n}}\n" for n, name in enumerate(scenes.NAMES, 1)))
    build_annotated({"sources": "data/boxes.csv", "schema": "detection", "classes": "map.pbtxt"})
    assert stored_boxes() == drawn_boxes() and by_stem()["a"]["image/object/group_of"] == [1, 0]


def stored_mask(name="a"):
    data = by_stem()[name]["image/segmentation/class/encoded"][0]
    assert data[24:26] == b"\x08\x00"  # 8-bit grey
    return picture(data)


@pytest.mark.parametrize("mode", ["P", "I;16", "RGB", "1", "colours"])
def test_a_mask_gives_its_indices_however_it_is_saved(mode):
    as_masks(SCENES[:1])
    ids, values = np.array(Image.open("data/masks/a.png")), None
    if mode == "P":
        mask = Image.fromarray(ids).convert("P")
        mask.putpalette([9, 9, 9, 200, 0, 0, 0, 200, 0])
    elif mode == "1":
        mask, ids = Image.fromarray(ids > 0), ids > 0
    elif mode == "colours":
        mask = Image.fromarray(np.array([(0, 0, 0), (255, 0, 0), (0, 128, 0)], np.uint8)[ids])
        values = "#000000=0,#FF0000=1,#008000=2"
    else:
        mask = Image.fromarray(ids).convert(mode)
    assert np.array_equal(class_mask(encoded(mask), Size(40, 20), values), ids)


def test_a_mask_in_the_alpha_channel_is_read_and_faulty_masks_are_rejects():
    given, drawn = as_masks([SCENES[0]._replace(name=name) for name in "abcde"]), np.zeros((20, 40, 4), np.uint8)
    drawn[..., 3] = picture(Path("data/masks/a.png").read_bytes())
    put("data/masks/a.png", encoded(drawn))
    put("data/masks/b.png", encoded(Image.new("RGB", (40, 20), "#102030")))
    Path("data/masks/c.png").unlink()
    put("data/masks/d.png", encoded(drawn[..., 3:], "JPEG"))
    put("data/masks/e.png", encoded(np.zeros((40, 20, 1), np.uint8)))
    colour, missing, lossy, turned = (reject.reason for reject in build_annotated(given, max_rejects=4).rejects)
    assert "#102030" in colour and "--mask-values" in colour and "c.png does not exist" in missing
    assert "JPEG" in lossy and "it is 20x40, and the upright image 40x20" in turned
    assert np.array_equal(stored_mask(), drawn[..., 3])


def test_masks_of_0_and_255_are_decided_for_the_dataset():
    given = as_masks()
    binary = encoded(Image.fromarray(SCENES[1].area_of(SCENES[1].shapes[0]) * 255))
    put("data/masks/b.png", binary)
    build_annotated(given)  # the other masks have classes, so here 255 is "ignore"
    assert stored_mask("b").max() == 255
    put("data/masks/a.png", binary)
    with pytest.raises(DataError, match="--mask-values 0=0,255=1"):
        build_annotated(given)
    build_annotated(given, mask_values="0=0,255=1")
    assert stored_mask("b").max() == 1


def test_masks_from_a_column_and_from_a_pattern():
    as_masks()
    put("data/pairs.csv", "image,mask\n" + "".join(f"images/{name}.png,masks/{name}.png\n" for name in "abc"))
    for name in "abc":
        put(f"gt/{name}_gt.png", Path(f"data/masks/{name}.png").read_bytes())
    for given, pattern in (
        ({"sources": "data/pairs.csv"}, "data/masks/{}.png"),
        ({"sources": "data/images", "masks": "gt/{}_gt.png"}, "gt/{}_gt.png"),
    ):
        found = [os.path.relpath(one.annotation.mask) for one in read_samples(given)]
        assert found == list(map(pattern.format, "abc"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"split": "train=0.5,val=0.5", "stratify": True}, "an annotated one has many"),
        ({"schema": "imagenet"}, "no place for objects"),
        ({"encoding": "raw"}, "holds JPEG or PNG"),
        ({"instance_masks": True}, "a source with polygons"),
        ({"label_offset": 1}, "does not move"),
    ],
)
def test_what_cannot_go_with_objects_says_why(options, words):
    with pytest.raises(UsageError, match=words):
        build_annotated(as_voc(), **options)


def test_a_folder_or_zip_with_cocos_files_in_its_splits():
    for split, some in (("train", SCENES[:2]), ("valid", SCENES[2:])):
        put_json(coco_document(some), f"data/{split}/_annotations.coco.json")
        for scene in some:
            scene.save(f"data/{split}/{scene.name}.png")
    for given in ({"sources": "data"}, {"sources": pack("data", "export.zip")}):
        assert read_splits(given) == {"train": 2, "valid": 1} and read_boxes(given) == drawn_boxes()
    assert [one.annotation for one in read_samples({"sources": "data"}, label_type="none")] == [None] * 3


def test_yolo_by_its_path_and_by_a_list_from_cvat_with_a_split_that_has_no_labels():
    as_yolo()
    SCENES[0].save("images/train/other.png"), SCENES[0].save("data/images/val/d.png")
    put("data/train.txt", "".join(f"data/images/train/{name}.png\n" for name in "abc"))
    put("data/labels/train/c.txt", b"caf\xe9\n")
    for train in ("images/train", "train.txt"):
        assert "in val, no image has a label file" in str(
            question(put("set.yaml", f"path: data\ntrain: {train}\nval: images/val"))
        )
        found = read_boxes({"sources": "set.yaml"}, unannotated="keep")
        assert found == drawn_boxes() | {"c": ["the row is not a class number and coordinates"], "d": []}
    Path("data/data.yaml").unlink()
    assert "label files need a data.yaml" in str(question("data"))


def test_a_box_in_one_cell_an_unknown_class_header_and_an_image_in_two_splits():
    as_csv()
    put("data/boxes.csv", 'image_id,kind,bbox,split\na,red,"[2, 4, 6, 8]",train\na,green,"[14, 2, 12, 16]",test\n')
    assert {"label_column": "kind"} in offered("data/boxes.csv")
    result = build_annotated({"sources": "data/boxes.csv"}, label_column="none")
    assert result.splits == {"test": 1, "train": 1}
    assert stored_boxes()["a"] == [(1, 2, 4, 8, 12)]


def test_masks_for_each_source_and_among_the_images(cli):
    as_masks(SCENES[:1])
    os.rename("data", "first"), as_masks([SCENES[1]._replace(name="a")])
    words = "train=first/images --masks first/masks val=data/images --masks data/masks -o out --workers 1"
    assert cli("build", *words.split()).status == 0
    assert [Records("out", split)[0][1].max() for split in ("train", "val")] == [2, 3]
    os.rename("data/masks/a.png", "data/images/a_mask.png")
    assert [one.key for one in read_samples({"sources": "data/images", "masks": "data/images"})] == ["a.png"]


def test_voc_names_with_spaces():
    given = as_voc([SCENES[0]._replace(name="a 1"), SCENES[1]])
    put("data/ImageSets/Main/val.txt", "a 1\nb -1\n")
    assert read_splits(given) == {"val": 2}


def test_repeated_yolo_rows_give_one_object_and_names_stay_as_they_are():
    names = ["-", "=a", '+"b", c', "@d\te", "f\rg"]
    put_image("d/images/a.png"), put("d/data.yaml", f"train: images\nnames: {json.dumps(names)}\n")
    put("d/labels/a.txt", "0 0.5 0.5 0.2 0.2\n1 0.5 0.5 0.2 0.2\n0 .5 0.50 0.2 0.2\n")
    objects = build("d/data.yaml").objects
    assert (objects["listed"], objects["written"]) == (3, 2)
    assert objects["reasons"] == {"it repeats an earlier row of its file": 1}
    with open("out/latest/label_map.csv", newline="", encoding="utf-8") as file:
        assert [name for _, name in csv.reader(file)] == names
    assert not build("d/data.yaml").changed
    put("out/latest/label_map.csv", "1,'-\n")  # as release 1.1 wrote it
    assert build("d/data.yaml").encoded == 0 and Path("out/latest/label_map.csv").read_text().startswith("1,-\n")
