"""The expected readings are those of the README beside the lists."""

import re
import shutil

import pytest

from tests.helpers import SHARED, offered, put, samples

CELEBA = "Arched_Eyebrows Attractive Brown_Hair Heavy_Makeup High_Cheekbones Mouth_Slightly_Open No_Beard Pointy_Nose"
CELEBA += " Smiling Straight_Hair Wearing_Earrings Wearing_Lipstick Young"


@pytest.mark.parametrize(
    ("number", "rows", "key", "label"),
    [
        ("01", 200, "train/330.jpg", 0),
        ("02", 200, "ILSVRC2012_val_00000001.JPEG", 65),
        ("03", 200, "val/n01440764/ILSVRC2012_val_00000293.JPEG", 0),
        ("04", 200, "datasets/train/n01532829/n0153282900000005.jpg", 0),
        ("08", 200, "data/nuswide_81/images/8228_2275882321_a4bf6754ba_m.jpg", (2, 7, 8, 12, 13, 34, 49, 55, 75)),
        ("09", 199, "train_0.jpg", ("haze", "primary")),
        ("11", 199, "1.png", "frog"),
        ("14", 198, "000001.jpg", tuple(CELEBA.split())),
        ("15", 199, "apple_pie/1005649.jpg", "apple_pie"),
        ("18", 200, "Abyssinian_100.jpg", 1),
    ],
)
def test_each_list_is_read_as_it_is(number, rows, key, label):
    source = shutil.copyfile(next(SHARED.glob(f"lists/{number}_*")), "list.txt")
    for line in open(source).read().replace("\\", "/").splitlines()[-rows:]:  # noqa: SIM115
        name = re.split(r"[\s,;]", line)[number == "04"]
        put(name if "." in name[-5:] else name + key[-4:], b"")
    if number == "18":  # its class, species and breed could each be the label
        assert {"label_column": "column_2"} in offered(source)
    found = samples(source, label_column=2 if number == "18" else None)
    assert (len(found), [sample.problem for sample in found if sample.problem]) == (rows, [])
    assert (found[0].key, found[0].label) == (key, label)
    assert list((found[0].features or {}).values()) == ([1, 1] if number == "18" else [])


@pytest.mark.parametrize(
    ("name", "options", "rows"),
    [
        ("photos", {}, 200),
        ("annotated/coco", {}, 8),
        ("annotated/voc2007", {}, 20),
        ("annotated/csv-raccoon", {"ignore": "data/test.record"}, 15),
    ],
)
def test_a_folder_is_read_whole_beside_its_credits(name, options, rows):
    found = samples(SHARED / name, **options)
    assert len(found) == rows and all(sample.label is not None or sample.annotation for sample in found)
