"""Builds from more than one list: splits, options of each, and labels in a second list."""

import contextlib
import json

import pytest

from beam_pipeline import DataError, UsageError
from tests.helpers import answered, build, by_filename, put, put_image, question, samples


@pytest.fixture(autouse=True)
def _images(_in_own_folder):
    for number, name in enumerate(("a", "b", "c", "one/x", "two/x")):
        put_image(f"{name}.png", number)


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("devImages.txt", "dev"),
        ("val2017.txt", "val"),
        ("testlist01.txt", "test"),
        ("Testing.txt", "test"),
        ("valid/labels/l.txt", "valid"),
    ],
)
def test_a_held_out_list_in_any_spelling(name, split):
    lists = [put("trainImages.txt", "a.png 0\n"), put(name, "b.png 0\n")]
    assert [sample.split for sample in samples(lists)] == ["train", split]
    assert samples(name)[0].split == split  # alone


def test_a_folder_called_test_is_a_split_beside_another_and_else_a_question():
    put("test/one.txt", "a.png 0\n")
    assert [choice.sources for choice in question("test/one.txt").choices] == [
        ["test=test/one.txt"],
        ["train=test/one.txt"],
    ]
    with contextlib.chdir("test"):
        assert samples("one.txt", root="..")[0].split == "train"
    put("train/one.txt", "a.png 0\n")
    assert samples("test/one.txt")[0].split == "test"


@pytest.mark.parametrize("options", [{}, {"label_column": "grade"}, {"label_column": 4}])
def test_a_competition(options):
    put_image("train_images/t0.png", 7), put_image("train_images/t1.png", 8), put_image("test_images/u0.png", 9)
    put("train.csv", "image_name,age,site,grade\nt0,40,arm,0\nt1,55,leg,1\n")
    put("test.csv", "image_name,age,site\nu0,30,leg\n")
    found = [(s.key, s.split, s.label, s.features) for s in samples(["train.csv", "test.csv"], **options)]
    assert found[1:] == [
        ("t1.png", "train", 1, {"age": 55, "site": "leg"}),
        ("u0.png", "test", None, {"age": 30, "site": "leg"}),
    ]


def test_a_test_lists_one_column_is_not_taken_for_its_label():
    lists = [put("train.csv", "path,age,label\na.png,40,0\n"), put("test.csv", "path,age\nb.png,30\n")]
    assert [sample.label for sample in samples(lists)] == [0, None]
    with pytest.raises(UsageError, match="no such column"):
        samples(lists, label_column="lable")


def test_each_source_has_its_own_options_in_python_a_config_and_a_rebuild(cli):
    put("p.csv", "path,u,v\nx.png,1,2\n"), put("q.csv", "path,u,v\nx.png,3,4\n")
    sources = [
        {"path": "p.csv", "root": "one", "label_column": "u"},
        {"path": "q.csv", "split": "val", "root": "two", "label_column": "v"},
    ]
    build(sources)
    assert [by_filename(split=split)["x.png"]["label"] for split in ("train", "val")] == [[1], [4]]
    tables = ["[[sources]]\n" + "".join(f'{key} = "{value}"\n' for key, value in one.items()) for one in sources]
    put("b.toml", 'out = "out"\nsize = 8\n' + "".join(tables))
    assert not cli("build", "--config", "b.toml", "--json", "--workers", 1).json["changed"]
    assert not cli("rebuild", "out", "--json", "--workers", 1).json["changed"]
    with pytest.raises(UsageError, match="cannot have its own 'size'"):
        build([{"path": "p.csv", "size": 4}])


def test_a_repeated_root_pairs_with_the_sources(cli):
    put("train.txt", "x.png 0\n"), put("val.txt", "x.png 0\n")
    roots = ["--root", "one", "--root", "two", "-o", "out", "--size", 8, "--workers", 1]
    assert cli("build", "train.txt", "val.txt", *roots).status == 0
    assert by_filename(split="train")["x.png"] != by_filename(split="val")["x.png"]
    refused = cli("build", "train.txt", *roots)
    assert refused.status == 2 and "2 times for 1 source" in refused.err


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("1 a.png\n2 b.png\n3 c.png\n", "3 dog\n1 sea lion\n2 cat\n9 unused\n"),
        ("id,file\n1,a.png\n2,b.png\n3,c.png\n", "kind,id\ncat,2\ndog,3\nsea lion,1\n"),
        ("a.png\nb.png\nc.png\n", "c,dog\nb,cat\na,sea lion\n"),
        (
            "a\nb\nc\n",
            json.dumps(
                [{"image": f"x/{i}.jpg", "y": y} for i, y in zip("abc", ["sea lion", "cat", "dog"], strict=True)]
            ),
        ),
    ],
)
def test_labels_are_joined_on_their_id(first, second):
    found = samples(put("first", first), labels=put("second", second))
    assert [(s.key, s.label, s.features) for s in found] == [
        ("a.png", "sea lion", None),
        ("b.png", "cat", None),
        ("c.png", "dog", None),
    ]


def test_a_missing_or_doubled_label_is_a_reject():
    put("first", "1 a.png\n2 b.png\n3 c.png\n4 a.png\n5 b.png\n")
    found = samples("first", labels=put("second", "1 7\n2 7\n2 8\n4 9\n5 9\n"))
    assert "second:3 gives the id '2' a second" in found[1].problem and "no readable row" in found[2].problem
    with pytest.raises(DataError, match="no column of ids in common"):
        samples("first", labels=put("second", "x 7\ny 8\n"))
    assert answered("one", "second names the images", labels=put("second", "x.png 7\n"))[0].label == 7


def test_row_numbers_are_no_ids():
    put("first", ",file\n0,a.png\n1,b.png\n"), put("second", ",file,label\n0,b.png,dog\n1,a.png,cat\n")
    assert [sample.label for sample in samples("first", labels="second")] == ["cat", "dog"]
    put_image("1.png"), put_image("2.png")
    with pytest.raises(DataError, match="the same name for the id"):
        samples(put("first", "1 2.png\n2 1.png\n"), labels=put("second", "1 cat\n2 dog\n"))


def test_a_column_that_the_validation_list_lacks_is_no_label():
    lists = [put("train.csv", "file,breed,part\na.png,pug,1\n"), put("val.csv", "file,breed\nb.png,pug\n")]
    with pytest.raises(DataError, match="could be the label"):
        samples(lists)
