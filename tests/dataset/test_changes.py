"""What a build says has changed."""

import os
import shutil

import numpy as np
import pytest

from tests.helpers import build, labelled_images, put_image, put_list, shard_hashes


def changes(result):
    return {name: count for name, count in result.changes.items() if count}


def touch_all(rows):
    for name, _ in rows:
        os.utime(f"data/{name}", (1, 1))
    return {}


def move_the_folder(rows):
    shutil.copytree("data", "elsewhere", copy_function=shutil.copy)
    return {"sources": "elsewhere/list.txt"}


def edit_and_reshard(rows):
    put_image("data/1.png", 99), put_image("data/new.png", 98)
    put_list([("new.png", 0), ("0.png", 2), *rows[1:-2]])
    return {"shards": 3}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (touch_all, {}),
        (move_the_folder, {}),
        (edit_and_reshard, {"added": 1, "removed": 2, "edited": 1, "relabelled": 1}),
        (lambda rows: {"sources": "val=data/list.txt"}, {"moved": 12}),
    ],
)
def test_the_summary_and_diff_agree(cli, change, expected):
    rows = labelled_images(12)
    build(shards=2)
    result = build(**{"shards": 2} | change(rows))
    assert changes(result) == expected
    assert result.changed == bool(expected)
    assert not expected or cli("diff", "out", "--json").json.items() >= result.changes.items()


def test_a_dry_run_foresees_the_changes():
    rows = labelled_images(12)
    build(shards=2)
    assert changes(build(size=9, dry_run=True)) == {}
    options = edit_and_reshard(rows)
    assert changes(build(dry_run=True, **options)) == changes(build(**options)) != {}


@pytest.mark.parametrize("save", [np.save, lambda path, array: np.savez_compressed(path, x=array)], ids=["npy", "npz"])
def test_only_the_changed_rows_of_an_array_are_converted(save):
    def saved(array):
        with open("x.bin", "wb") as file:
            save(file, array)
        return "x.bin"

    images = np.random.default_rng(0).integers(0, 256, (101, 6, 6), np.uint8)
    build(saved(images[:100]))
    result = build(saved(images))
    assert (result.encoded, result.reused, changes(result)) == (1, 100, {"added": 1})
    images[7] = 0
    result = build(saved(images))
    assert (result.encoded, changes(result)) == (1, {"edited": 1})
    build("x.bin", "fresh")
    assert shard_hashes() == shard_hashes("fresh")


def test_a_touched_array_is_hashed_once(monkeypatch):
    np.save("x.npy", np.zeros((6, 4, 4), np.uint8))
    build("x.npy")
    os.utime("x.npy", (1, 1))
    assert build("x.npy").encoded == 0
    monkeypatch.setattr("beam_pipeline.inputs.arrays.ArrayInput.read", None)
    assert not build("x.npy").changed
