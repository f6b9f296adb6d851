"""Where a reading is in doubt, the build says so and names the cure; the cure ends the warning."""

import io
import pickle
import zipfile

import numpy as np
import pytest

from beam_pipeline import DataError, Records, UsageError
from tests.helpers import build, doubts, put, put_image, samples


@pytest.fixture(autouse=True)
def _images(_in_own_folder):
    for number, name in enumerate(("a", "b", "p1/a", "p2/a")):
        put_image(f"{name}.png", number)


@pytest.mark.parametrize(
    ("text", "warning", "cure"),
    [
        ("a.png 0042\nb.png 7\n", "--label-type text", {"label_type": "text"}),
        ("p1/a.png\np2/a.png\n", "--label-type none", {"label_type": "none"}),
        ("image,other\na.png,p1/a.png\nb.png,p2/a.png\n", "paths of files", {"label_type": "none"}),
        ("a.png,red fox\nb.png,red cat\na.png,old fox\nb.png,old cat\n", "type multi", {"label_type": "multi"}),
        ("path,y,Usage\na.png,0,Training\nb.png,1,PublicTest\n", "--split-column Usage", {"split_column": "Usage"}),
        ("path;y;n\na.png;0;1.200\nb.png;1;1.350\n", "--feature n=int64", {"feature": {"n": "int64"}}),
    ],
)
def test_a_warning_and_its_cure(text, warning, cure):
    assert warning in doubts(put("list.csv", text))
    assert not doubts("list.csv", **cure)


def test_classes_of_one_sample():
    put("list.txt", "".join(f"a.png word{number % 30}\n" for number in range(40)))
    assert "20 of the 30 classes have one sample" in str(build("list.txt").warnings)
    assert "one sample" not in str(build("list.txt", label_type="name").warnings)


def test_the_question_shows_each_candidate_and_suggests_the_likeliest():
    rows = "a.png,31,nevus,m\nb.png,45,melanoma,f\na.png,52,keratosis,f\n"
    with pytest.raises(DataError) as caught:
        samples(put("list.csv", "path,age,dx,sex\n" + rows))
    message = str(caught.value)
    assert "age: 3 values (31, 45, 52)" in message and "--label-column dx," in message and "multi" not in message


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


@pytest.mark.parametrize("form", ["one column", "a column each", "no header"])
def test_pixels_in_a_list(form):
    images = np.random.default_rng(0).integers(0, 256, (4, 2, 3, 3))
    mark, header = ",", ""
    if form == "one column":
        mark, header = " ", "emotion,pixels\n"
    elif form == "a column each":
        header = ",".join(["label", *(f"p{n}" for n in range(18))]) + "\n"

    def write():
        put("l.csv", header + "".join(f"{n},{mark.join(map(str, image.ravel()))}\n" for n, image in enumerate(images)))

    write()
    build("l.csv", shape="2x3x3", size=None, shuffle=False)
    records = list(Records("out"))
    assert [label for _, label in records] == [0, 1, 2, 3]
    assert np.array_equal([image for image, _ in records], images)
    images[1, 0, 0, 0] ^= 1
    images[2, 0, 0, 0] = 300
    write()
    again = build("l.csv", shape="2x3x3", size=None, shuffle=False, max_rejects=1)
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
