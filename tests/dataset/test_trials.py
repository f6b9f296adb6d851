"""--limit, --fit cover, several splits as one, and files that move between class folders."""

import os

import pytest
from PIL import Image

from beam_pipeline import Records, UsageError, load
from tests.dataset.rebuilding import changes
from tests.helpers import build, by_filename, labelled_images, put_image, put_list


def test_a_limit_is_a_stable_subset_and_replaces_no_full_dataset():
    rows = labelled_images(40)
    result, ten = build(limit=10), set(by_filename())
    assert (result.listed, result.encoded, result.beyond_limit) == (10, 10, 30)
    assert not build(put_list(reversed(rows)), limit="10").changed
    assert 12 < build(limit="50%").written < 28 and ten < set(by_filename())
    assert build().reused > 12
    with pytest.raises(UsageError, match="holds a full dataset"):
        build(limit=39)
    assert build(limit=39, max_shrink="100%").written == 39


def test_cover_scales_the_short_side():
    put_image("data/a/wide.png", width=40, height=20), put_image("data/a/tall.png", width=10, height=30)
    build("data", fit="cover")
    assert {image.shape for image, _ in Records("out")} == {(8, 16, 3), (24, 8, 3)}


def test_several_splits_read_as_one():
    labelled_images(30)
    splits = build(split="a=0.4,b=0.3,c=0.3").splits
    labels = [int(label) for split in "ca" for _, label in Records("out", split)]
    both = Records("out", ["c", "a"])
    assert len(both) == splits["a"] + splits["c"] and both.class_counts == {n: labels.count(n) for n in range(3)}
    assert [both[n][1] for n in range(len(both))] == [int(label) for _, label in load("out", ["c", "a"])] == labels
    with pytest.raises(UsageError, match="no split 'd'"):
        Records("out", ["a", "d"])


def test_a_file_that_moves_to_another_class_is_relabelled_and_only_a_namesake_is_decoded(cli):
    def put(path, shade):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        Image.new("L", (4, 4), shade).save(path)
        os.utime(path, (1, 1))  # so that all have one size and time

    put("data/cat/1.bmp", 10), put("data/cat/2.bmp", 20), put("data/dog/3.bmp", 30)
    build("data")
    os.rename("data/cat/2.bmp", "data/dog/2.bmp"), put("data/dog/1.bmp", 200)
    result = build("data")
    assert (result.encoded, changes(result)) == (1, {"added": 1, "relabelled": 1})
    assert cli("diff", "out", "--json").json.items() >= result.changes.items()
    stored = {name: (record["label"][0], record["image_raw"][0][0]) for name, record in by_filename().items()}
    assert stored == {"cat/1.bmp": (0, 10), "dog/1.bmp": (1, 200), "dog/2.bmp": (1, 20), "dog/3.bmp": (1, 30)}
