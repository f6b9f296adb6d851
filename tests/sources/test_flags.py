"""A reading flag takes effect, or the build stops."""

import numpy as np
import pytest

from beam_pipeline import Question, UsageError
from tests.annotated.scenes import as_coco, as_csv, as_masks, as_voc, as_yolo
from tests.helpers import REPOSITORY, build, encoded, labelled_images, pack, pixels, put, put_image, readers
from tests.sources.test_packed import put_records


def folder():
    put_image("f/cat/a.png"), put_image("f/dog/b.png", 1)
    return {"sources": "f"}


def array():
    np.savez("a.npz", x_train=np.zeros((4, 8, 8), np.uint8), y_train=np.arange(4), coarse=np.arange(4))
    return {"sources": "a.npz"}


def dataset():
    return {"sources": REPOSITORY / "tests/fixtures/format-1/out"}


def records():
    return {"sources": put_records("a.tfrecord", [{"image_raw": encoded(pixels(1)), "label": 1}])}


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
def test_a_flag_that_no_source_heeds_stops_the_build(make, option):
    with pytest.raises(Question, match=f"--{option.replace('_', '-')} has no effect") as asked:
        build(**make(), **{option: "coarse"})
    assert asked.value.choices[0].options == {option: None} and "coarse" not in asked.value.choices[0].command


@pytest.mark.parametrize(("make", "given"), [(folder, "multi"), (array, "folder"), (records, "text"), (as_coco, "int")])
def test_a_label_type_that_a_source_cannot_have(make, given):
    source = make()["sources"]
    with pytest.raises(Question, match="--label-type has no effect"):
        readers(source, label_type=given)
    with pytest.raises(UsageError, match=r"the label_type of .* has no effect"):
        readers([{"path": source, "label_type": given}])


def test_the_dataset_does_not_answer_for_such_a_flag():
    build(**folder())
    with pytest.raises(Question, match="no effect"):
        build("f", box_units="pixels")


def test_one_source_that_heeds_it_is_enough():
    labelled_images(3), folder()
    assert readers(["test=f", "data/list.txt"], path_column=1, label_column=2, label_type="name")


def test_files_beside_the_images_have_columns():
    put_image("m/a.png"), put_image("m/b.png", 1), put("m/metadata.csv", "file_name,x,y\na.png,p,q\nb.png,r,s\n")
    put_image("w/a.png"), put("w/a.json", '{"y": "q"}')
    assert readers("m", label_column="y") and readers(pack("w", "w.tar"), label_column="y")


def test_flags_that_annotations_and_records_heed():
    assert readers(as_yolo()["sources"], root="data")
    assert readers(as_coco()["sources"], root="data/images")
    assert readers(records()["sources"], path_column="image_raw", label_column="label", split_column="none")
    as_masks(), put("data/pairs.csv", "image,truth\nimages/a.png,masks/a.png\n")
    assert readers("data/pairs.csv", mask_column="truth", path_column="image", root="data")
