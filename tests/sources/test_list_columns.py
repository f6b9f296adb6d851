"""What a row means: its label, its split and its further features."""

import pyarrow as pa
import pytest
from pyarrow import parquet

from beam_pipeline import DataError, UsageError
from tests.helpers import offered, put, samples
from tests.sources.small_lists import NAMES, pairs, read, rows

pytestmark = pytest.mark.usefixtures("listed_images")


@pytest.mark.parametrize(
    ("text", "options", "labels"),
    [
        (rows("{p} {l}", labels=["cat", "golden retriever", "cat"]), {}, ["cat", "golden retriever", "cat"]),
        (rows('{p},"{l}"', labels=["tench, Tinca", "x", "x"]), {}, ["tench, Tinca", "x", "x"]),
        (rows("{p} {l}", labels=["0.5", "2", "-1e-2"]), {}, [0.5, 2.0, -0.01]),
        (rows("{p};{l}", labels=["0,5", "2", "1,25"]), {"label_type": "float"}, [0.5, 2.0, 1.25]),
        (rows("{p} {l}", labels=["1 5", "2", "3 4 7"]), {}, [(1, 5), (2,), (3, 4, 7)]),
        (rows("{p},{l}", labels=["1,5", "2", "3,4,7"]), {}, [(1, 5), (2,), (3, 4, 7)]),
        (
            rows("{p},{l}", labels=["cat,dog", "cat", "a,b,c"]),
            {"label_type": "multi"},
            [("cat", "dog"), ("cat",), ("a", "b", "c")],
        ),
        (
            rows("{p},{l}", labels=["sea lion|dog", "dog", ""]),
            {"label_type": "multi"},
            [("sea lion", "dog"), ("dog",), ()],
        ),
        (rows('{p},"{l}"', labels=["['a', 'b']", "[]", "['b']"]), {}, [("a", "b"), (), ("b",)]),
        (rows("{p},{l}", "image,tags\n", ["haze primary", "clear", ""]), {}, [("haze", "primary"), ("clear",), ()]),
        (rows("{p} {l}", labels=["0 1 1", "1 0 0", "0 0 0"]), {}, [(1, 2), (0,), ()]),
        (rows("{p} {l}", "3\nhat tie cap\n", ["-1 1 1", "1 -1 -1", "-1 -1 -1"]), {}, [("tie", "cap"), ("hat",), ()]),
        (rows("{p} {l}", labels=["1 2", "3 4", "5 6"]), {"label_type": "multi"}, [(1, 2), (3, 4), (5, 6)]),
        (rows("{p} {l}", labels=["1 2", "3 4", "5 6"]), {"label_column": 3}, [2, 4, 6]),
        (rows("{p},{l}", "file,text\n", ["007", '"a ""b"", c"', "x"]), {}, [b"007", b'a "b", c', b"x"]),
        (
            rows("{p}\t{l}", labels=['"Hi', "5 o'clock", 'there"']),
            {"label_type": "text"},
            [b'"Hi', b"5 o'clock", b'there"'],
        ),
        (rows("{p} {l}", labels=["a,  b", "1 2", "#c"]), {"label_type": "text"}, [b"a,  b", b"1 2", b"#c"]),
        (rows("{p},{l}", "file,text\n", ['"two\nlines"', "x", "y"]), {}, [b"two\nlines", b"x", b"y"]),
        (rows("{p},{l}", "file,text\n", ["x", "", "y"]), {}, [b"x", b"", b"y"]),
        (rows("{p}\t{l}", labels=['"Hi"', '12" pipe', "x"]), {"label_type": "text"}, [b'"Hi"', b'12" pipe', b"x"]),
        (rows("{p},{l}", labels=['"a, b"', '12" pipe', '"x"']), {"label_type": "text"}, [b"a, b", b'12" pipe', b"x"]),
        (rows("{p};{l}", labels=["1.200", "950", "12.000"]), {"decimal": "comma"}, [1200, 950, 12000]),
        (rows("{p};{l}", labels=["1,200", "950", "2,345"]), {"decimal": "point"}, [1200, 950, 2345]),
        (rows('{p},"{l}"', labels=["1,200", "950", "2,345"]), {"label_type": "int"}, [1200, 950, 2345]),
        (rows("{p},{l}", labels=["1.200", "950", "2.345"]), {}, [1.2, 950.0, 2.345]),
        (rows("{p}"), {}, [None] * 3),
        (rows("{p} {l}"), {"label_type": "name"}, ["0", "1", "1"]),
        (rows("{p} {l}"), {"label_type": "folder"}, ["data"] * 3),
        (rows("{p} {l}", labels=["猫", "狗", "狗"]).encode("gbk"), {"list_encoding": "gbk"}, ["猫", "狗", "狗"]),
    ],
)
def test_labels(text, options, labels):
    assert pairs(text, **options) == list(zip(NAMES, labels, strict=True))


def test_a_label_in_several_columns_asks_for_its_decimal_mark():
    text = rows("{p};{l};{l}", labels=["1,200", "2,345", "950"])
    assert {"decimal": "comma"} in offered(put("data/list.txt", text), label_type="float")
    assert pairs(text, label_type="float", decimal="comma")[0] == ("a.jpg", (1.2, 1.2))


def test_binary_labels_are_stored_as_they_are():
    parquet.write_table(pa.table({"path": ["a.jpg"], "text": [b"caf\xe9"]}), "data/list.parquet")
    assert samples("data/list.parquet")[0].label == b"caf\xe9"


def test_the_folder_is_the_label_of_a_single_column_unless_it_is_generic():
    for name in ("pie/1.jpg", "tart/2.jpg", "images/3.jpg"):
        put(f"data/{name}", b"")
    assert pairs("path\npie/1\ntart/2\n") == [("pie/1.jpg", "pie"), ("tart/2.jpg", "tart")]
    assert pairs("images/3.jpg\n") == [("images/3.jpg", None)]


def test_split_columns():
    for text in (
        "train,a.jpg,0\nTEST,d.jpg,1\n",
        "a.jpg 0 train\nd.jpg 1 test\n",
        "set,file,y\ntrain,a.jpg,0\ntest,d.jpg,1\n",
    ):
        assert [(sample.split, sample.label) for sample in read(text)] == [("train", 0), ("test", 1)]
    assert [sample.split for sample in read("path,label,fold\na.jpg,0,f1\n", split_column="fold")] == ["f1"]
    assert "cannot name a split" in read("path,label,split\na.jpg,0,../up\n")[0].problem


def test_a_source_goes_to_the_split_in_its_name():
    expected = {"val.txt": "val", "my_test-2.csv": "test", "contest.txt": "train", "train_val.txt": "train"}
    assert {name: read("a.jpg 0\n", name)[0].split for name in expected} == expected
    assert samples("extra=data/val.txt")[0].split == "extra"
    assert [sample.split for sample in samples("data/*[l2].*")] == ["test", "train", "val"]
    with pytest.raises(UsageError, match="cannot name a split"):
        samples("a-b=data/val.txt")


def test_further_columns_become_features():
    text = 'path,label,age,zip,note,box\na.jpg,0,31,01234,hi,"[1, 2.5]"\nd.jpg,1,NA,99999,,[]\n'
    assert [sample.features for sample in read(text)] == [
        {"age": 31, "zip": "01234", "note": "hi", "box": [1, 2.5]},
        {"age": None, "zip": "99999", "note": None, "box": []},
    ]
    declared = read(text, feature={"age": "float", "zip": "int64", "note": "skip", "box": "bytes"})
    assert declared[0].features == {"age": 31.0, "zip": 1234, "box": "[1, 2.5]"}
    assert "--feature age=bytes" in read("path,label,age\n" + "a.jpg,0,1\n" * 9 + "a.jpg,0,old\n")[9].problem
    with pytest.raises(UsageError, match="no list has such a column"):
        read(text, feature={"aeg": "float"})


def test_lists_that_disagree_on_the_kind_of_label_are_refused():
    with pytest.raises(DataError, match=r"int labels .* name labels"):
        samples([put("data/one.txt", "a.jpg 0\n"), put("data/two.txt", "a.jpg cat\n")])
