"""A file is hashed when its stamp differs, and decoded only when its content does."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from beam_pipeline.model.annotation import Annotation, Corners, Instance, Keypoint, Outline
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.rows import images_at
from beam_pipeline.steps.match.stamps import note_stats
from beam_pipeline.storage import Stat
from tests.annotated.scenes import as_masks, build_annotated
from tests.dataset.rebuilding import changes, files_read, let_files_age, rebuild
from tests.helpers import build, encoded, pack, pixels, put, put_list, shard_hashes


def bitmap(number, seed):
    os.utime(put(f"data/{number}.bmp", encoded(pixels(seed), "BMP")), (1e9, 1e9))


@pytest.fixture
def _bitmaps():
    for number in range(6):
        bitmap(number, number)
    put("data/broken.png", encoded(pixels(0))[:14] + bytes(40))
    put_list([*((f"{number}.bmp", 0) for number in range(6)), ("broken.png", 1)])
    let_files_age()


def images_among(reads):
    return sorted(Path(path).name for path in reads if path.endswith((".bmp", ".png")))


@pytest.mark.usefixtures("_bitmaps")
def test_an_edit_that_keeps_size_and_time():
    """To a loose file, to one in each kind of archive, and to a row of an array."""
    rows = np.stack([pixels(seed) for seed in range(10, 14)])

    def sources(seed):
        for number, archive in enumerate(("data.tar", "data.zip", None)):
            bitmap(2, seed + number)
            if archive:
                os.utime(pack("data", archive), (1e9, 1e9))
        rows[1] = pixels(seed + 3)
        np.save("x.npy", rows), os.utime("x.npy", (1e9, 1e9)), let_files_age()
        return ["a=data/list.txt", "b=data.tar/list.txt", "c=data.zip/list.txt", "d=x.npy"]

    build(sources(100), shards=4, max_rejects=3, channels=3)
    result = rebuild(sources=sources(200), max_rejects=3, channels=3)
    assert (result.encoded, changes(result)) == (4, {"edited": 4})


@pytest.mark.usefixtures("_bitmaps")
def test_the_same_content_is_hashed_once_and_is_no_change(monkeypatch):
    def files_hashed():
        let_files_age(), reads.clear()
        result = build(shards=2, max_rejects=1)
        assert (result.changed, result.encoded, result.rejected) == (False, 0, 1)
        return len(images_among(reads))

    build(shards=2, max_rejects=1)
    reads = files_read(monkeypatch)
    shutil.move("data", "old"), shutil.copytree("old", "data", copy_function=shutil.copy)  # as a checkout does
    assert not build(shards=2, max_rejects=1, dry_run=True).changed
    assert (files_hashed(), files_hashed()) == (7, 0)
    lost, damaged = Path("out/.shardwright-builds/stamps").iterdir()
    lost.unlink(), damaged.write_bytes(damaged.read_bytes()[:-9])
    assert (files_hashed(), files_hashed()) == (7, 0)
    build(shards=1, max_rejects=1)
    assert len(os.listdir("out/.shardwright-builds/stamps")) == 1  # only the current version's are kept


@pytest.mark.parametrize(
    ("age", "is_trusted"), [(-1.25, False), (0.005, False), (0.25, True), (1.5, False), (3.5, True)]
)
def test_a_stamp_that_is_too_young_is_not_trusted(age, is_trusted):
    started = int(time.time()) + 0.5  # so the last two files have whole seconds
    note_stats(images := images_at(["a"], [None]), [Stat(1, 1, 0, changed=started - age)], started)
    assert bool(images.stamp[0]) == is_trusted


def test_a_mask_is_followed_by_its_content(monkeypatch):
    given = as_masks()
    build_annotated(given, size=16)
    before, mask, reads = shard_hashes(), Path("data/masks/a.png"), files_read(monkeypatch)
    os.utime("data/masks/b.png")
    put(mask, mask.read_bytes() + b"another file, but the same pixels"), let_files_age()
    for _ in range(2):
        reads.clear()
        assert not build_annotated(given, size=16).changed and shard_hashes() == before
    assert not images_among(reads)


def test_an_annotations_fingerprint_is_as_release_1_1_made_it():
    outline = Outline("runs", (b"\xff1",), Size(4, 3))
    one = Instance(9, Corners(1, 2.5, 3, 4), "caf\xe9", 7, 1.5, (("is_crowd", 1),), outline, (Keypoint(1.0, 2, 2),))
    assert Annotation("a.json", (one, Instance(1)), False, Size(4, 3), 5).fingerprint() == "5d9c0a9bfbda688b25d6f9bd"
