"""Where a list can be read in several ways, the build asks, and offers each."""

import io
import os
import pickle
import zipfile

import numpy as np
import pytest

from beam_pipeline import DataError, Records, UsageError
from tests.helpers import build, offered, put, put_image, samples


@pytest.fixture(autouse=True)
def _images(_in_own_folder):
    for number, name in enumerate(("a", "b", "p1/a", "p2/a")):
        put_image(f"{name}.png", number)


@pytest.mark.parametrize(
    ("text", "answer", "first"),
    [
        ("a.png 0042\nb.png 7\n", {"label_type": "text"}, {"label": b"0042"}),
        (
            "image,other\na.png,p1/a.png\nb.png,p2/a.png\n",
            {"path_column": "other", "label_type": "none"},
            {"key": "p1/a.png"},
        ),
        (
            "a.png,red fox\nb.png,red cat\na.png,old fox\nb.png,old cat\n",
            {"label_type": "multi"},
            {"label": ("red", "fox")},
        ),
        ("a.png salt,pepper\n" + "b.png sugar\n" * 99, {"label_type": "name"}, {"label": "salt,pepper"}),
        ("a.png salt,pepper\nb.png sugar\n", {"label_type": "multi"}, {"label": ("salt", "pepper")}),
        ("path,y,Usage\na.png,0,Training\nb.png,1,PublicTest\n", {"split_column": "Usage"}, {"split": "training"}),
        (
            "path,y,is_valid\na.png,0,True\nb.png,1,False\n",
            {"split_column": "is_valid:False=train,True=val"},
            {"split": "val"},
        ),
        (
            "path,partition\na.png,2\nb.png,0\nb.png,1\n",
            {"split_column": "partition:0=train,1=val,2=test"},
            {"split": "test"},
        ),
        ("path;y;n\na.png;0;1.200\nb.png;1;1.350\n", {"decimal": "comma"}, {"features": {"n": 1200}}),
        ("path,y,lat\na.png,0,37.774929\n", {"feature": {"lat": "bytes"}}, {"features": {"lat": "37.774929"}}),
        ("path,label\na.png,1700000000.25\n", {"label_type": "text"}, {"label": b"1700000000.25"}),
        ("path,label\na.png,2 0 1\nb.png,0 0 3\n", {"label_type": "float"}, {"label": (2.0, 0.0, 1.0)}),
        ("path,label,class\na.png,0,x\nb.png,1,x\n", {"label_column": "class"}, {"label": "x"}),
        ("path,width\na.png,20\nb.png,20\n", {"label_type": "none"}, {"features": {"width": 20}}),
        ("".join(f"a.png word{number % 30}\n" for number in range(40)), {"label_type": "text"}, {"label": b"word0"}),
        (
            "a.png 1 2 9 8 0\nb.png 1 2 9 8 1 3 4 7 8 2\n",
            {"box_format": "xyxy"},
            {"label": None},
        ),
        ("a.png café\n".encode("cp1252"), {"list_encoding": "cp1252"}, {"label": "café"}),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_question_and_one_of_its_answers(text, answer, first):
    assert answer in offered(put("list.csv", text))
    assert samples("list.csv", **answer)[0]._asdict().items() >= first.items()


def test_the_command_line_shows_the_evidence_and_commands_that_work(cli):
    put("my list.csv", "path,age,dx,sex\na.png,31,nevus,m\nb.png,45,melanoma,f\na.png,52,nevus,f\n")
    asked = cli("build", "my list.csv", "-o", "out", "--size", 8, "--no-shuffle", "--json")
    assert asked.status == 2 and not os.path.exists("out") and "age: 3 values (31, 45, 52)" in asked.err
    assert "shardwright build 'my list.csv' -o out --size 8 --no-shuffle --label-column dx\n" in asked.err
    for choice in asked.json["choices"]:
        assert cli("describe", *choice["command"][2:]).status == 0
    assert len(asked.json["choices"]) == 4


def test_a_choice_allows_for_the_rows_that_it_would_reject(cli):
    put("l.csv", "path,dx,sex\na.png,nevus,m\nb.png,,f\na.png,mole,f\n")
    choice = cli("build", "l.csv", "-o", "out", "--json").json["choices"][0]
    assert "1 of 3 tried rows" in choice["reading"] and cli(*choice["command"][1:], "--json").json["rejected"] == 1


def test_an_answer_for_one_of_several_sources_leaves_the_others_alone(cli):
    put_image("one/twin.png"), put_image("two/twin.png", 1), put("p.txt", "a.png 0\n"), put("q.txt", "twin.png 1\n")
    first, second = cli("build", "p.txt", "q.txt", "-o", "out", "--json").json["choices"]
    assert second["command"][2:4] == ["p.txt", '{path = "q.txt", root = "two"}']
    described = cli("describe", *first["command"][2:], "--json").json["sources"]
    assert [os.path.relpath(source["images"]["root"]) for source in described] == [".", "one"]


def test_the_commands_for_a_config_file_name_it(cli):
    put("l.txt", "a.png 007\n"), put("b.toml", 'sources = "l.txt"\nout = "out"\n')
    command = cli("build", "--config", "b.toml", "--json").json["choices"][0]["command"]
    assert command == ["shardwright", "build", "--config", "b.toml", "--label-type", "int"]


@pytest.mark.parametrize(
    ("cells", "stored"),
    [
        ("1700000000.25 3.5", ["1700000000.25", "3.5"]),
        ("1700000001.0 3.0", [1700000001, 3]),
        ("0.1 70000.5", [0.1, 70000.5]),
    ],
)
def test_a_number_that_a_float32_would_change_keeps_its_value(cells, stored):
    put("l.csv", "path,label,at\n" + "".join(f"a.png,0,{cell}\n" for cell in cells.split()))
    put("l.jsonl", "".join(f'{{"path": "a.png", "label": 0, "at": {cell}}}\n' for cell in cells.split()))
    assert [[one.features["at"] for one in samples(name)] for name in ("l.csv", "l.jsonl")] == [stored] * 2


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("w;n\n0,25;1.200\n1,25;1.350\n", {}, [1200, 1350]),
        ("w;n\n0.25;1,200\n1.25;1,350\n", {}, [1200, 1350]),
        ("w;n\n0,25;1,200\n1,25;1,350\n", {}, [1.2, 1.35]),
        ("w;n\n1;1.234,5\n2;7\n", {}, [1234.5, 7]),
        ('w,n\n1,"1,234.5"\n2,"1,350,000"\n', {}, [1234.5, 1350000]),
        ("w;n\n1;1\u202f200\n2;950\n", {}, [1200, 950]),
        ("w,n\n1,1.200\n2,1.350\n", {}, [1.2, 1.35]),
        ("w;n\n1;1.200\n2;1.350\n", {"feature": {"n": "int64"}}, [1200, 1350]),
        ('w,n\n1,"1,200"\n2,950\n', {"feature": {"n": "int64"}}, [1200, 950]),
    ],
)
def test_thousands(text, options, expected):
    assert [sample.features["n"] for sample in samples(put("t.csv", text), image=False, **options)] == expected


def test_repeated_class_names_need_integer_labels():
    result = build(put("list.txt", "a.png 2\nb.png 0\n"), classes=["crane", "heron", "crane"])
    assert "'crane' more than once" in str(result.warnings)
    assert sorted(int(label) for _, label in Records("out")) == [0, 2]
    with pytest.raises(UsageError, match="twice"):
        build(put("list.txt", "a.png crane\n"), "named", classes=["crane", "heron", "crane"])


def test_the_remedy_for_a_blank_cell_turns_tfds_on():
    put("list.csv", "path,label,age\na.png,0,31\nb.png,1,\n")
    assert "--feature age=int64-list" in build("list.csv").tfds_problem
    assert build("list.csv", feature={"age": "int64-list"}).tfds_problem is None


PIXELS = np.random.default_rng(0).integers(0, 256, (4, 2, 3, 3))


def put_pixels(images, header="", mark=","):
    rows = (f"{label},{mark.join(map(str, image.ravel()))}\n" for label, image in enumerate(images))
    return put("l.csv", header + "".join(rows))


@pytest.mark.parametrize(
    ("header", "mark"),
    [("emotion,pixels\n", " "), ("label," + ",".join(f"p{n}" for n in range(18)) + "\n", ","), ("", ",")],
    ids=["one column", "a column each", "no header"],
)
def test_pixels_in_a_list(header, mark):
    found = samples(put_pixels(PIXELS, header, mark), shape="2x3x3")
    assert [sample.label for sample in found] == [0, 1, 2, 3]
    assert np.array_equal([sample.image for sample in found], PIXELS)


def test_a_rebuild_sees_an_edited_pixel():
    build(put_pixels(PIXELS), shape="2x3x3", size=None, shuffle=False)
    assert np.array_equal([image for image, _ in Records("out")], PIXELS)
    edited = PIXELS.copy()
    edited[1, 0, 0, 0] ^= 1
    edited[2, 0, 0, 0] = 300
    again = build(put_pixels(edited), shape="2x3x3", size=None, shuffle=False, max_rejects=1)
    assert (again.encoded, again.reused) == (1, 2) and "0 to 255" in again.rejects[0].reason


def _workbook():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "what"),
    [
        (_workbook(), "a spreadsheet"),
        *((pickle.dumps({"data": b"x" * 999}, protocol), "a pickle") for protocol in (0, 1, 2, 5)),
        (b"\x89HDF\r\n\x1a\n" + bytes(99), "HDF5"),
        (bytes(range(256)), "binary file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_named(data, what):
    with pytest.raises(DataError, match=what) as caught:
        samples(put("thing", data))
    assert len(str(caught.value)) < 200 and "\\x" not in str(caught.value)
