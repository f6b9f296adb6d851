"""Which file a row names."""

import os
import unicodedata

import pytest

from beam_pipeline import DataError
from tests.helpers import put
from tests.sources.small_lists import pairs, read

pytestmark = pytest.mark.usefixtures("listed_images")


def test_numeric_ids_are_not_confused_with_labels_or_an_index():
    for number in range(6):
        put(f"data/{number}.png", b"")
    expected = [("5.png", 0), ("4.png", 1), ("3.png", 1)]
    assert pairs("id,label\n5,0\n4,1\n3,1\n") == expected
    assert pairs(",label,id\n0,0,5\n1,1,4\n2,1,3\n") == expected
    assert pairs("5 0\n4 1\n3 1\n") == expected


def test_ids_with_mixed_or_rival_extensions():
    put("data/e.png", b"")
    assert pairs("a 0\ne 1\n") == [("a.jpg", 0), ("e.png", 1)]
    put("data/a.tif", b"")
    with pytest.raises(DataError, match="path_pattern"):
        read("a 0\nd 1\n")
    assert pairs("a 0\n", path_pattern="{}.tif") == [("a.tif", 0)]


def test_paths():
    put("elsewhere/cat/1.png", b"")
    key = [("cat/1.png", "cat")]
    assert pairs("id,label\n1,cat\n", path_pattern="{label}/{}.png", root="elsewhere") == key
    assert pairs("/cat/1.png cat\n", root="elsewhere") == key
    assert pairs("d:\\x\\cat\\1.png cat\n", root="elsewhere", replace_prefix={"D:\\x": ""}) == key
    assert pairs(f"{os.path.abspath('elsewhere')}/cat/1.png cat\n", root="elsewhere") == key
    assert pairs("../elsewhere/cat/1.png cat\n") == [("../elsewhere/cat/1.png", "cat")]
    assert pairs("elsewhere/cat/1.png cat\n") == [("elsewhere/cat/1.png", "cat")]  # from the working directory
    assert "download" in pairs("a.jpg 0\nhttps://example.invalid/b.jpg 1\n")[1][1]


def test_either_unicode_spelling_finds_the_file_and_gives_one_key():
    composed = "café.jpg"
    on_disk = put(f"data/{unicodedata.normalize('NFD', composed)}", b"")
    for form in ("NFC", "NFD"):
        (sample,) = read(f"{unicodedata.normalize(form, composed)} 0\n")
        assert sample.key == composed and os.path.samefile(sample.path, on_disk)
