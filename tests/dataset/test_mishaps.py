"""Rebuilds after something went wrong: a mistaken flag, a passing fault, a race, or a person with `rm`."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from beam_pipeline import DataError, ShardwrightError, Spec, UsageError
from beam_pipeline.dataset.head import read_head
from beam_pipeline.dataset.history import make_current
from beam_pipeline.steps.commit import commit
from beam_pipeline.storage.local import LocalStorage
from tests.helpers import (
    build,
    by_filename,
    encoded,
    labelled_images,
    manifest,
    pixels,
    put,
    put_image,
    put_list,
    shard_hashes,
)


@pytest.mark.parametrize("checksum", [False, True])
def test_a_corrected_shape_redoes_the_rows(checksum):
    np.save("x.npy", np.random.default_rng(0).integers(0, 256, (6, 192), np.uint8))
    build("x.npy", shape="8x8x3", size=None, checksum=checksum)
    for shape in ("12x16", "3x8x8", "8x8x3"):
        result = build("x.npy", shape=shape, size=None, checksum=checksum)
        build("x.npy", shape, shape=shape, size=None)
        assert (result.encoded, result.changes["edited"], shard_hashes()) == (6, 6, shard_hashes(shape))
    assert not build("x.npy", shape="8x8x3", size=None, checksum=checksum).changed


def test_a_rejected_array_row_is_no_change():
    np.save("x.npy", np.array([0.5, 7.0]).repeat(16).reshape(2, 4, 4))
    assert [build("x.npy", max_rejects=1).changed for _ in range(2)] == [True, False]


def test_a_file_that_was_away_for_a_moment_comes_back(monkeypatch):
    labelled_images(4)
    read = LocalStorage.read_listed_file

    def gone_when_decoded(self, path, *rest):
        if path.endswith("/2.png"):
            raise FileNotFoundError(path)
        return read(self, path, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(LocalStorage, "read_listed_file", gone_when_decoded)
        assert build(max_rejects=1).rejected == 1
    result = build()
    assert (result.written, result.encoded) == (4, 1)


def test_nothing_changed_is_not_claimed_of_a_version_that_is_no_longer_current(monkeypatch):
    labelled_images(3)
    build(size=4), build()
    real = commit.is_unchanged
    monkeypatch.setattr(commit, "is_unchanged", lambda *given: make_current(os.path.abspath("out"), 1) and real(*given))
    with pytest.raises(DataError, match="another build or a rollback"):
        build()


def test_numbers_do_not_turn_into_names_unasked():
    for number in (1, 2, 10):
        put_image(f"data/{number}/a.png", number)
    build("data")
    put_image("data/other/a.png")
    with pytest.raises(DataError, match="keep the ids with --label-type int"):
        build("data")
    assert build("data", label_type="name").classes == 4
    shutil.rmtree("data/other")
    with pytest.raises(DataError, match="keep the ids with --label-type name"):
        build("data")
    build("data", label_type="name")
    assert by_filename()["10/a.png"]["label"] == [1]


def test_a_further_multi_hot_flag_is_a_further_class():
    labelled_images(2)
    build(put_list([("0.png", "0 1 1"), ("1.png", "1 0 0")]))
    build(put_list([("0.png", "0 1 1 1"), ("1.png", "1 0 0 0")]))
    assert manifest()["classes"] == ["0", "1", "2", "3"]


def test_neither_a_half_written_list_nor_a_prune_discards_finished_work(cli):
    rows = labelled_images(12)
    build()
    put("data/0.png", b"junk")
    for listed in (rows, rows[1:3]):
        with pytest.raises(DataError):
            build(put_list(listed), size=9)
    assert cli("prune", "out", "--keep", "1").status == 0
    put_image("data/0.png")
    assert build(put_list(rows), size=9).encoded == 1


def test_the_summary_counts_what_diff_counts(cli):
    rows = [*labelled_images(9), ("broken.png", 0)]
    put("data/broken.png", b"junk")
    build(put_list(rows), max_rejects=5)
    put("data/1.png", b"junk"), put("data/new.png", b"junk")
    result = build(put_list([("8.png", 0), *rows, ("new.png", 0)]), size=9, max_rejects=5)
    assert result.changes == {"added": 1, "removed": 1, "edited": 0, "relabelled": 0, "moved": 0}
    assert cli("diff", "out", "--json").json.items() >= result.changes.items()


@pytest.mark.parametrize("loss", ["out/v000003", "out/manifest.json"])
def test_class_ids_outlive_a_deleted_version_or_head(loss):
    labelled_images(3)
    build(put_list([("0.png", "b"), ("1.png", "c")]))
    build(put_list([("0.png", "b"), ("1.png", "c"), ("2.png", "a")])), build(size=4)
    (os.unlink if loss.endswith("json") else shutil.rmtree)(loss)
    assert "is gone" in build().warnings[0] and manifest()["classes"] == ["b", "c", "a"]


def test_rollback_and_prune_count_only_the_versions_that_are_there(cli):
    labelled_images(3)
    for size in (4, 5, 6, 7):
        build(size=size)
    shutil.rmtree("out/v000003"), put("out/v000004/manifest.json", "{")
    assert "shardwright rollback" in cli("path", "out").err
    assert cli("rollback", "out", "--json").json["version"] == 2
    assert cli("prune", "out", "--keep", "3", "--json").json["kept"] == [1, 2, 4]


def test_keep_spares_the_version_that_was_rolled_back_to(cli):
    labelled_images(3)
    build(size=4), build(size=5), cli("rollback", "out")
    assert build(size=4, keep=2, dry_run=True).pruned == []
    assert build(keep=2, dry_run=True).pruned == build(keep=2).pruned == [2]
    assert read_head("out").versions == ("v000001", "v000003")


@pytest.mark.parametrize("name", ["rejects.jsonl", "features.json"])
def test_a_lost_side_file_is_made_again(name):
    labelled_images(3)
    build()
    os.unlink(f"out/v000001/{name}")
    result = build()
    assert (result.encoded, result.version) == (0, 2) and name in result.reasons[0]
    assert Path(result.path, name).exists()


@pytest.mark.parametrize("out", ["", "a\0b", "out/v000001/index", "out/latest/more"])
def test_places_that_cannot_be_meant(out):
    labelled_images(1)
    build()
    with pytest.raises(UsageError, match=r"is no path|inside a version"):
        build(out=out)


@pytest.mark.parametrize("given", [{"classes": {"a", "b"}}, {"shuffle": "false"}, {"rename": "a=b"}, {"background": 1}])
def test_a_setting_of_the_wrong_type(given):
    with pytest.raises(UsageError, match=f"{next(iter(given))} must be a"):
        Spec(**given)


@pytest.mark.parametrize(
    "target", ["fit.resize", "convert._encode", "decode._turn", "colour.with_channels", "colour._plain_mode"]
)
def test_a_fault_in_our_own_code_fails_the_build_and_is_not_held_against_the_image(monkeypatch, target):
    for name, _ in labelled_images(3):
        put(f"data/{name}", encoded(pixels(0), icc_profile=b"so that it takes the long way"))
    with monkeypatch.context() as patch:
        patch.setattr(f"beam_pipeline.images.{target}", lambda *_: 1 / 0)
        with pytest.raises(ShardwrightError, match=r"cannot convert .*\.png \(ZeroDivisionError.*not in the image"):
            build(max_rejects="100%")
    assert build().written == 3


def test_specs_that_mean_the_same_are_equal_and_hash_alike():
    one = Spec(size=224, split="val=10,train=90", classes=["a"], rename={"label": "y"}, background="white")
    other = Spec(
        size="224x224", split={"train": 0.9, "val": 0.1}, classes=("a",), rename={"label": "y"}, background="#fff"
    )
    assert one == other and len({one, other}) == 1 and one.size == 224
    assert len({Spec(), Spec(size=224), Spec(size="native"), Spec(size=225), Spec(seed=1), Spec(max_rejects="1%")}) == 6
