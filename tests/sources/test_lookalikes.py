"""Ordinary input that looks like something else. It is read right, or stopped with the flag that settles it."""

import os
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from beam_pipeline import DataError
from tests.helpers import build, put, put_image, samples


@pytest.fixture(autouse=True)
def _images(_in_own_folder):
    for name in ("a", "b", "c", "cat/a", "dog/a"):
        put_image(f"{name}.png")


def labels(text, **options):
    return [sample.problem or sample.label for sample in samples(put("list.csv", text), **options)]


def table(text, **options):
    return [sample.problem or sample.features for sample in samples(put("t.csv", text), image=False, **options)]


def test_rows_that_start_with_a_hash():
    assert labels("label,path\nx,a.png\n#,b.png\n$,c.png\n##,a.png\n") == ["x", "#", "$", "##"]
    rows = table('text,n,note\nhi,1,x\n"# of cats",2,y\n#metoo,3,\n# a, real, comment\n#padded,,\nho,4,z\n')
    assert [row["text"] for row in rows] == ["hi", "# of cats", "#metoo", "ho"]
    assert [row["colour"] for row in table("colour,r\n#ff0000,255\n#00ff00,0\n")] == ["#ff0000", "#00ff00"]


def test_comments_are_counted(cli):
    put("list.txt", "# note\na.png 0\n#gone.png 1\nb.png 1\n")
    assert "2 comments skipped" in cli("build", "list.txt", "-o", "out", "--dry-run").out


@pytest.mark.parametrize("first", ["a,NA", "a", "a,cat,extra"])
def test_a_faulty_first_row_of_ids_is_a_reject(first):
    reason, *rest = labels(f"{first}\nb,1\nc,0\nb,1\nc,0\nb,1\n")
    assert isinstance(reason, str) and rest == [1, 0, 1, 0, 1]


@pytest.mark.parametrize(
    ("folders", "options", "expected"),
    [
        (["0-10", "11-20"], {}, ["0-10", "11-20"]),
        (["+", "="], {}, ["+", "="]),
        (["+1", "-1"], {}, [1, -1]),
        (["data", "image"], {"label_type": "name"}, ["data", "image"]),
        (["blood test", "freight_train"], {"label_type": "name"}, ["blood test", "freight_train"]),
    ],
)
def test_class_folders_with_odd_names(folders, options, expected):
    for folder in folders:
        put_image(f"d/{folder}/a.png")
    assert [(sample.label, sample.split) for sample in samples("d", **options)] == [(e, "train") for e in expected]


def test_two_folders_for_one_split_may_be_classes():
    put_image("d/freight_train/a.png"), put_image("d/passenger_train/a.png")
    with pytest.raises(DataError, match="the folders are classes"):
        samples("d")


def test_a_blank_never_shifts_the_other_label_columns():
    found = labels("path,p,q\na.png,1.5,2.5\nb.png,,3.5\n", label_column="p,q")
    assert found[0] == (1.5, 2.5) and "would shift" in found[1]
    assert repr(labels("path,p,q\na.png,5,3\n", label_column="p,q", label_type="float")) == "[(5.0, 3.0)]"
    flags = "path,p,q,r\na.png,0.0,1.0,\nb.png,,0.0,1.0\n"
    with pytest.raises(DataError, match="a flag for each class"):
        labels(flags, label_column="p,q,r")
    assert labels(flags, label_column="p,q,r", label_type="multi-hot") == [("q",), ("r",)]
    assert build("list.csv", label_column="q,r", label_type="text").written == 2


def test_a_second_folder_beyond_the_first_rows_is_not_left_unlabelled():
    text = f"{os.path.abspath('cat/a.png')}\n" * 1100 + os.path.abspath("dog/a.png")
    assert labels(text)[-2:] == ["cat", "dog"]


@pytest.mark.parametrize(
    "text",
    [
        "path,patient_id\ncat/a.png,7\ncat/a.png,8\ndog/a.png,7\ndog/a.png,9\n",
        "image,x,y\na.png,3,4\nb.png,5,6\n",
    ],
    ids=["named id", "coordinates"],
)
def test_columns_that_are_probably_no_label(text):
    with pytest.raises(DataError, match="is the label"):
        labels(text)


def test_lists_of_labels_as_people_print_them():
    assert labels("""path,label\na.png,"('x', 'y')"\nb.png,"('x',)"\nc.png,()\n""") == [("x", "y"), ("x",), ()]
    assert labels("path,label\na.png,['x' 'y z']\n") == [("x", "y z")]
    lists = [put("train.csv", "path,tags\na.png,sea lion|dog\n"), put("val.csv", "path,tags\nb.png,sea lion\n")]
    assert [sample.label for sample in samples(lists)] == [("sea lion", "dog"), ("sea lion",)]


@pytest.mark.parametrize("odd", ["NA", "NaN", "cat # blurry"])
def test_what_is_no_name_becomes_a_class_only_when_told(odd):
    text = "a.png,cat\nb.png,dog\n" * 600 + f"c.png,{odd}\n"
    assert "--label-type name" in labels(text)[-1] and labels(text, label_type="name")[-1] == odd


def test_a_remark_after_a_number():
    assert labels("a.png 7 # blurry\nb.png 3\nc.png 7 #dark\na.png 3\n") == [7, 3, 7, 3]


def test_a_declared_type_leaves_an_unlabelled_list_unlabelled():
    assert labels("path,label\na.png,\n", label_type="int") == labels("a.png\n", label_type="name") == [None]


def test_features_keep_their_spelling_and_their_type():
    assert table("zip\n" + "12345\n" * 1100 + "02134\n")[-2:] == [{"zip": "12345"}, {"zip": "02134"}]
    assert table("phone,note\n020 7946 0001,[deleted by user]\n") == [
        {"phone": "020 7946 0001", "note": "[deleted by user]"}
    ]
    assert [row["w"] for row in table("n,w\n" + "1,\n" * 1100 + "1,NA\n1,0.5\n")[-2:]] == [None, 0.5]
    lists = [put("train.csv", "path,label,age\na.png,0,31\n"), put("val.csv", "path,label,age\nb.png,0,NA\n")]
    assert build(lists).written == 2


def test_parquet_decimals_and_nanoseconds():
    columns = {
        "n": [Decimal(123456789012)],
        "price": [Decimal("2.00")],
        "at": pa.array([10**18 + 1001], "timestamp[ns]"),
    }
    parquet.write_table(pa.table(columns), "t.parquet")
    features = samples("t.parquet", image=False)[0].features
    assert repr(features) == "{'n': 123456789012, 'price': 2.0, 'at': '2001-09-09T01:46:40.000001'}"


@pytest.mark.parametrize("header", ["country,2019,2020", ",0,1"])
def test_a_header_of_numbers(header):
    with pytest.raises(DataError, match="a header or a row"):
        table(f"{header}\nFR,5,9\nDE,7,3\n")
    assert len(table(f"{header}\nFR,5,9\nDE,7,3\n", header=True)) == 2


def test_a_wrong_utf_16_flag():
    with pytest.raises(DataError, match="--list-encoding"):
        labels("a.png 0\n", list_encoding="utf-16")


def test_the_labels_of_an_npz_are_found_by_name():
    images, y = np.zeros((3, 4, 4), np.uint8), np.array([2, 0, 1])
    for arrays in ({"train_images": images, "labels": y}, {"x": images, "y": y, "ids": y + 5, "label_names": y}):
        np.savez("f.npz", **arrays)
        assert [sample.label for sample in samples("f.npz")] == [2, 0, 1]
    for others, advice in (
        ({"labels": y[:2]}, "pair up"),
        ({"ids": y}, "holds the labels"),
        ({"masks": images}, "holds the labels"),
    ):
        np.savez("f.npz", images=images, **others)
        with pytest.raises(DataError, match=advice):
            samples("f.npz:images")
    np.savez("f.npz", images, np.eye(3)[y])
    assert [sample.label for sample in samples("f.npz", label_type="int")] == [2, 0, 1]


def test_a_glob_from_a_folder_with_brackets(monkeypatch):
    put_image("run [1]/d/cat/a.png"), put_image("run [1]/d/dog/a.png")
    monkeypatch.chdir("run [1]")
    assert [sample.key for sample in samples("d/*/*.png")] == ["cat/a.png", "dog/a.png"]
