"""Public sets with boxes and masks. The figures are those of each set's SOURCE.txt."""

import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO

from beam_pipeline import DataError, Records
from tests.annotated.scenes import boxes_of, build_annotated, by_stem, picture
from tests.helpers import REPOSITORY, SHARED, shard_paths, spawn

SETS = SHARED / "annotated"
INSTANCES, KEYPOINTS = (SETS / f"coco/annotations/{name}_val2017.json" for name in ("instances", "person_keypoints"))


def built(source, **options):
    return build_annotated({"sources": source}, **options)


def values(name, records):
    return [value for record in records.values() for value in record[f"image/object/{name}"]]


def pixel_counts(record):
    return dict(Counter(picture(record["image/segmentation/class/encoded"][0]).ravel().tolist()))


def read_by_model_garden(kind):
    script, python = Path(__file__).with_name("garden_reader.py"), REPOSITORY / ".venv-garden/bin/python"
    outcome = spawn(script, kind, shard_paths()[0], "read.pickle", command=[python])
    assert outcome.status == 0, outcome.err
    return pickle.loads(Path("read.pickle").read_bytes())


def test_coco_as_model_garden_reads_it_equals_pycocotools():
    assert built(INSTANCES, instance_masks=True).splits == {"val": 8}
    judge, records, areas = COCO(INSTANCES), read_by_model_garden("detection"), {}
    for record in records:
        wanted = judge.imgToAnns[int(record["source_id"])]
        assert record["groundtruth_classes"].tolist() == [one["category_id"] for one in wanted]
        assert record["groundtruth_is_crowd"].tolist() == [bool(one["iscrowd"]) for one in wanted]
        sides = [record["height"], record["width"]] * 2
        for place, one in enumerate(wanted):
            x, y, width, height = one["bbox"]
            assert np.allclose(record["groundtruth_boxes"][place] * sides, [y, x, y + height, x + width], atol=0.02)
            assert np.array_equal(record["groundtruth_instance_masks"][place], judge.annToMask(one))
            assert record["groundtruth_area"][place] == pytest.approx(one["area"])
            areas[one["id"]] = record["groundtruth_instance_masks"][place].sum()
    assert (len(records), len(areas), areas[82445], areas[900100087038]) == (8, 119, 1482, 6125)
    classes = Records("out", "val").classes
    assert (len(classes), max(classes), classes[44]) == (80, 90, "bottle")


def test_cocos_two_files_join():
    assert built([INSTANCES, KEYPOINTS]).objects["written"] == 119
    records = by_stem()
    assert (sum(values("keypoint/num", records)), sum(values("is_crowd", records))) == (288, 4)
    record = records["000000397133"]
    place = 17 * [box[1:3] for box in boxes_of(record)].index((388.66, 69.92))
    x, y, name = (record[f"image/object/keypoint/{part}"][place] for part in ("x", "y", "text"))
    assert (round(x * 640), round(y * 427), name) == (433, 94, b"nose")


def test_voc():
    assert built(SETS / "voc2007").splits == {"test": 10, "train": 10}
    records = by_stem()
    counts = {b"chair": 5, b"car": 3, b"horse": 2, b"person": 10, b"bicycle": 4, b"cat": 2, b"dog": 1}
    assert Counter(values("class/text", records)) == counts and sum(values("difficult", records)) == 3
    assert boxes_of(records["000005"])[0][1:] == (263, 211, 324, 339)
    assert built(SETS / "voc2012-masks", out="later").objects["written"] == 3
    assert boxes_of(by_stem("later")["2011_003353"])[0][2] == 45.7


def test_voc_masks_as_model_garden_reads_them():
    built(SETS / "voc2012-masks", schema="segmentation")
    wanted = {0: 72224, 9: 78930, 12: 27632, 255: 8714}
    (labels,) = read_by_model_garden("segmentation")
    assert pixel_counts(by_stem()["2007_000063"]) == wanted == Counter(labels["masks"].astype(int).ravel().tolist())


def test_yolo():
    result = built(SETS / "yolo/data.yaml", max_rejects=3)
    assert result.splits == {"train": 9, "val": 3} and result.objects["listed"] == 60
    assert result.objects["reasons"] == {"its file has no image": 3}
    records = by_stem()
    assert records["000000000009"]["image/object/class/label"][0] == 46 and not boxes_of(records["000000000250"])
    assert records["000000000009"]["image/object/bbox/ymin"][0] == pytest.approx(0.688771 - 0.5955 / 2)


def test_yolo_polygons_agree_with_their_class_masks():
    assert (
        built(SETS / "yolo-polygons/data.yaml", instance_masks=True, ignore="images/val2017").objects["written"] == 13
    )
    record = by_stem()["000000000025"]
    giraffes = np.any([picture(mask) for mask in record["image/object/mask"]], axis=0)
    built(SETS / "yolo-polygons/images/train2017", out="masks", masks=SETS / "yolo-polygons/masks/train2017")
    masked = by_stem("masks")["000000000025"]
    assert pixel_counts(masked) == {0: 23849, 25: 22486, 184: 199664, 187: 14529, 193: 12112}
    wanted = picture(masked["image/segmentation/class/encoded"][0]) == 25
    assert (
        record["image/object/class/label"] == [25, 25] and (giraffes & wanted).sum() > 0.85 * (giraffes | wanted).sum()
    )


def test_raccoons(cli):
    folder = SETS / "csv-raccoon"
    classes = folder / "training/object-detection.pbtxt"
    result = built(sorted(folder.glob("data/*.csv")), schema="detection", classes=classes)
    assert result.splits == {"test": 4, "train": 11} and result.objects["written"] == 17
    assert boxes_of(by_stem()["raccoon-51"]) == [(1, 315, 105, 772, 540)]
    found = cli("inspect", folder / "data/test.record", "--json").json
    assert (found["records"], found["objects"]) == (40, 44)


def test_binary_masks():
    source, masks = SETS / "masks-binary/image", SETS / "masks-binary/label"
    with pytest.raises(DataError, match="--mask-values"):
        built(source, masks=masks)
    built(source, masks=masks, mask_values="0=0,255=1")
    assert pixel_counts(by_stem()["0"]) == {0: 57492, 1: 204652}
