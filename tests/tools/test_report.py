from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import build, labelled_images, put, put_image

HOSTILE = "<script>alert(1)</script><img src=x onerror='alert(2)'>\""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = Counter(), set(), ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes |= {(name, value[:5]) for name, value in attributes}

    def handle_data(self, data):
        self.text += data + " "


def eventful_dataset(**options):
    labelled_images(6)
    put_image("data/<b>'copy.png", 0)
    rows = "".join(f"{number}.png\t{HOSTILE if number % 2 else 'cat'}\ttrain\n" for number in range(6))
    build(put("data/list.txt", rows), **options)
    put("data/list.txt", rows + "<b>'copy.png\tdog\tval\n<i>gone.png\tcat\ttrain\n")
    build(max_rejects=1, **options)


def test_the_page_tells_everything_and_keeps_text_as_text(cli):
    eventful_dataset(encoding="float-list", compression="gzip", channels=4)
    assert cli("report", "out", "--json").json["duplicates"] == {"across_splits": 1, "across_labels": 1}
    page = Page("report.html")
    for text in (HOSTILE, "<b>'copy.png", "1 image in two splits", "1 image under two labels", "1 × no such file"):
        assert text in page.text
    assert "Changes since v000001" in page.text and "new classes dog" in page.text
    assert (page.tags["img"], page.tags["script"]) == (7 + 2, 0)
    assert {pair for pair in page.attributes if pair[0] in ("src", "href", "onerror")} == {("src", "data:")}
    assert cli("report", "out").status == 0 and cli("report", "out", "-o", "data/list.txt").status == 2


def class_table_is_last():
    page = Path("report.html").read_text("utf-8")
    return page.index("<h2>Classes") > page.index("<h2>Settings")


def test_many_classes_no_labels_and_no_images(cli):
    np.save("x.npy", np.random.default_rng(0).integers(0, 256, (1500, 8, 8), np.uint8))
    np.save("y.npy", np.arange(1500))
    (
        build("x.npy", "many", labels="y.npy"),
        build("x.npy", "bare", label_type="none", classes=["cat", "dog"], limit=60),
        build(put("t.csv", "a\n1\n"), "table", image=False),
    )
    for out, pictures in (("many", 1200), ("bare", 48), ("table", 0)):
        assert cli("report", out, "--json").json["bytes"] < 1_500_000
        assert Page("report.html").tags["img"] == pictures
        assert (Page("report.html").tags["tr"] > 1500) == (out == "many")  # a row for every class
        assert cli("inspect", out).status == 0
        assert out != "many" or class_table_is_last()


def test_a_short_class_table_comes_first(cli, six_images):
    assert cli("report", "out").status == 0 and not class_table_is_last()


@pytest.mark.parametrize("line", ["{", "[]", '{"line": 1}', '{"source": 1, "line": 1, "path": "", "reason": ""}'])
def test_a_damaged_rejects_file_is_named(cli, six_images, line):
    put("out/v000001/rejects.jsonl", line + "\n")
    status, _, err = cli("report", "out")
    assert status == 1 and "rejects.jsonl is missing or damaged" in err
