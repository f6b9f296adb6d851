"""--limit, --fit cover, several splits as one, and files that move between class folders."""

import os

import pytest
from PIL import Image

from beam_pipeline import Records, UsageError, load
from tests.helpers import build, by_filename, labelled_images, manifest, put_image, put_list, shard_hashes


def test_a_limit_is_a_stable_subset_and_replaces_no_full_dataset():
    rows = labelled_images(40)
    result, ten = build(limit=10), set(by_filename())
    assert (result.listed, result.encoded, result.beyond_limit, manifest()["format"]) == (10, 10, 30, 2)
    assert not build(put_list(reversed(rows)), limit="10").changed
    assert 12 < build(limit="50%").written < 28 and ten < set(by_filename())
    assert build().reused > 12 and manifest()["format"] == 1
    with pytest.raises(UsageError, match="holds a full dataset"):
        build(limit=39)
    assert build(limit=39, max_shrink="100%").written == 39


def test_cover_scales_the_short_side():
    put_image("data/a/wide.png", width=40, height=20), put_image("data/a/tall.png", width=10, height=30)
    build("data", fit="cover")
    assert {image.shape for image, _ in Records("out")} == {(8, 16, 3), (24, 8, 3)} and manifest()["format"] == 2


def test_several_splits_read_as_one():
    labelled_images(30)
    splits = build(split="a=0.4,b=0.3,c=0.3").splits
    labels = [int(label) for split in "ca" for _, label in Records("out", split)]
    both = Records("out", ["c", "a"])
    assert len(both) == splits["a"] + splits["c"] and both.class_counts == {n: labels.count(n) for n in range(3)}
    assert [both[n][1] for n in range(len(both))] == [int(label) for _, label in load("out", ["c", "a"])] == labels
    with pytest.raises(UsageError, match="no split 'd'"):
        Records("out", ["a", "d"])


def test_a_file_that_moves_to_another_class_is_relabelled_and_not_decoded(cli):
    for number, name in enumerate(("cat/1.bmp", "cat/2.png", "dog/3.png", "fox/4.png")):
        put_image(f"data/{name}", number)
    build("data")
    os.rename("data/cat/2.png", "data/dog/2.png")
    result = build("data")
    assert (result.encoded, {name for name, count in result.changes.items() if count}) == (0, {"relabelled"})
    assert "relabelled" in cli("diff", "out").out and "removed" not in cli("diff", "out").out.replace("0 removed", "")
    build("data", "fresh")
    assert shard_hashes() == shard_hashes("fresh")


def test_a_namesake_of_the_same_size_and_time_is_not_taken_for_a_moved_file():
    def put(path, shade):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        Image.new("L", (4, 4), shade).save(path)
        os.utime(path, (1, 1))

    put("data/cat/1.bmp", 10), build("data"), put("data/dog/1.bmp", 200)
    assert build("data").encoded == 1 and by_filename()["dog/1.bmp"]["image_raw"][0][0] == 200
