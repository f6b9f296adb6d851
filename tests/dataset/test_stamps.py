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
@pytest.mark.parametrize("archive", [None, "data.tar", "data.zip"])
def test_an_edit_that_keeps_size_and_time(archive):
    def source():
        if archive:
            os.utime(pack("data", archive), (1e9, 1e9)), let_files_age()
        return f"{archive or 'data'}/list.txt"

    build(source(), shards=4, max_rejects=1)
    bitmap(2, 100)
    result = rebuild(sources=source(), max_rejects=1)
    assert (result.encoded, changes(result)) == (1, {"edited": 1})


def test_an_array_that_keeps_size_and_time():
    rows = np.stack([pixels(seed) for seed in range(4)])
    for _ in range(2):
        rows[1] += 1
        np.save("x.npy", rows), os.utime("x.npy", (1e9, 1e9)), let_files_age()
        result = rebuild(sources="x.npy")
    assert (result.encoded, changes(result)) == (1, {"edited": 1})


@pytest.mark.usefixtures("_bitmaps")
@pytest.mark.parametrize("event", ["touch", "checkout", "lost cache", "damaged cache"])
def test_the_same_content_is_hashed_once_and_is_no_change(event, monkeypatch):
    build(max_rejects=1)
    if event == "touch":
        [os.utime(path) for path in Path("data").iterdir()]
    elif event == "checkout":
        shutil.move("data", "old"), shutil.copytree("old", "data", copy_function=shutil.copy)
    for path in Path("out/.shardwright-builds/stamps").iterdir() if "cache" in event else ():
        path.unlink() if event == "lost cache" else path.write_bytes(path.read_bytes()[:-9])
    let_files_age()
    reads = files_read(monkeypatch)
    assert not build(max_rejects=1, dry_run=True).changed or "cache" in event  # then the reject is not yet known
    for files in (7, 0):
        reads.clear()
        result = build(max_rejects=1)
        assert (result.changed, result.encoded, result.rejected, len(images_among(reads))) == (False, 0, 1, files)


@pytest.mark.parametrize(
    ("age", "is_trusted"), [(-1.25, False), (0.005, False), (0.25, True), (1.5, False), (3.5, True)]
)
def test_a_stamp_that_is_too_young_is_not_trusted(age, is_trusted):
    started = int(time.time()) + 0.5  # so the last two files have whole seconds
    note_stats(images := images_at(["a"], [None]), [Stat(1, 1, 0, changed=started - age)], started)
    assert bool(images.stamp[0]) == is_trusted


@pytest.mark.usefixtures("_bitmaps")
def test_only_the_current_versions_stamps_are_kept():
    for shards in (4, 2):
        build(shards=shards, max_rejects=1)
        assert len(os.listdir("out/.shardwright-builds/stamps")) == shards


def test_a_mask_is_followed_by_its_content(monkeypatch):
    given = as_masks()
    build_annotated(given, size=16)
    before, mask = shard_hashes(), Path("data/masks/a.png")
    os.utime(mask), let_files_age()
    assert not build_annotated(given, size=16).changed
    reads = files_read(monkeypatch)
    assert not build_annotated(given, size=16).changed and not images_among(reads)
    put(mask, mask.read_bytes() + b"another file, but the same pixels"), let_files_age()
    for _ in range(2):
        reads.clear()
        assert not build_annotated(given, size=16).changed and shard_hashes() == before
    assert not images_among(reads)


def test_an_annotations_fingerprint_is_as_release_1_1_made_it():
    outline = Outline("runs", (b"\xff1",), Size(4, 3))
    one = Instance(9, Corners(1, 2.5, 3, 4), "caf\xe9", 7, 1.5, (("is_crowd", 1),), outline, (Keypoint(1.0, 2, 2),))
    assert Annotation("a.json", (one, Instance(1)), False, Size(4, 3), 5).fingerprint() == "5d9c0a9bfbda688b25d6f9bd"
