"""What a build says has changed."""

import shutil

import numpy as np
import pytest

from tests.dataset.rebuilding import changes, let_files_age, made_once, rebuild
from tests.helpers import build, labelled_images, put_image, put_list


@made_once
def rows():
    rows = labelled_images(12)
    build(shards=2)
    return rows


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
        (move_the_folder, {}),
        (edit_and_reshard, {"added": 1, "removed": 2, "edited": 1, "relabelled": 1}),
        (lambda rows: {"sources": "val=data/list.txt"}, {"moved": 12}),
    ],
)
def test_the_summary_and_diff_agree(cli, rows, change, expected):
    result = build(**{"shards": 2} | change(rows))
    assert changes(result) == expected
    assert result.changed == bool(expected)
    assert not expected or cli("diff", "out", "--json").json.items() >= result.changes.items()


def test_a_dry_run_foresees_the_changes(rows):
    foreseen = build(dry_run=True, size=9, **edit_and_reshard(rows))
    assert changes(foreseen) == {"added": 1, "removed": 2, "edited": 1, "relabelled": 1}


def test_only_the_changed_rows_of_an_array_are_converted_and_its_stamp_is_noted(monkeypatch):
    images = np.random.default_rng(0).integers(0, 256, (101, 6, 6), np.uint8)
    np.save("x.npy", images[:100]), np.savez_compressed("y.npz", x=images[:100])
    build(["x.npy", "y.npz"], shards=4)
    images[7] = 0
    np.save("x.npy", images), np.savez_compressed("y.npz", x=images), let_files_age()
    result = rebuild(sources=["x.npy", "y.npz"])
    assert (result.encoded, result.reused, changes(result)) == (4, 198, {"added": 2, "edited": 2})
    monkeypatch.setattr("beam_pipeline.inputs.arrays.ArrayInput.read", None)
    assert not build(["x.npy", "y.npz"], shards=4).changed
