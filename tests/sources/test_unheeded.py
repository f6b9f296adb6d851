"""A flag that names a column or a folder either takes effect, or is said to have none."""

import numpy as np
import pytest

from tests.annotated.scenes import as_coco, as_csv, as_masks, as_voc, as_yolo
from tests.helpers import build, doubts, labelled_images, pack, put, put_image


def folder():
    put_image("f/cat/a.png"), put_image("f/dog/b.png", 1)
    return {"sources": "f"}


def array():
    np.savez("a.npz", x_train=np.zeros((4, 8, 8), np.uint8), y_train=np.arange(4), coarse=np.arange(4))
    return {"sources": "a.npz"}


def dataset():
    build(**folder(), out="first")
    return {"sources": "first"}


def records():
    dataset()
    return {"sources": "first/latest/train-*"}


@pytest.mark.parametrize(
    ("make", "option"),
    [
        *((make, "label_column") for make in (folder, array, dataset, as_coco, as_voc, as_yolo, as_masks)),
        *((make, "split_column") for make in (folder, array, dataset, records, as_coco, as_yolo)),
        *((make, "root") for make in (array, dataset, records, as_voc)),
        *((make, "mask_column") for make in (folder, as_csv)),
        (folder, "path_column"),
    ],
)
def test_a_flag_that_no_source_heeds_warns(make, option):
    warnings = build(**make(), **{option: "coarse"}, dry_run=True).warnings
    assert f"--{option.replace('_', '-')} coarse has no effect" in "".join(warnings)


def test_one_source_that_heeds_it_is_enough():
    labelled_images(3), folder()
    assert not doubts(["test=f", "data/list.txt"], path_column=1, label_column=2, label_type="name")


def test_files_beside_the_images_have_columns():
    put_image("m/a.png"), put_image("m/b.png", 1), put("m/metadata.csv", "file_name,x,y\na.png,p,q\nb.png,r,s\n")
    put_image("w/a.png"), put("w/a.json", '{"y": "q"}')
    assert not doubts("m", label_column="y") and not doubts(pack("w", "w.tar"), label_column="y")


def test_flags_that_annotations_and_records_heed():
    assert not doubts(as_yolo()["sources"], root="data")
    assert not doubts(as_coco()["sources"], root="data/images")
    assert not doubts(records()["sources"], path_column="image_raw", label_column="label", split_column="none")
    as_masks(), put("data/pairs.csv", "image,truth\nimages/a.png,masks/a.png\n")
    assert not doubts("data/pairs.csv", mask_column="truth", path_column="image", root="data")
