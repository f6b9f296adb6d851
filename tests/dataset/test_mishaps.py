"""Rebuilds after something went wrong: a mistaken flag, a passing fault, a race, or a person with `rm`."""

import os
import shutil

import numpy as np
import pytest

from beam_pipeline import DataError, Records, ShardwrightError, Spec, UsageError
from beam_pipeline.images.convert import convert_file
from beam_pipeline.model.sample import Reject
from beam_pipeline.steps.commit.rejects import are_same_rejects, block_of_rejects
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
)


def test_a_corrected_shape_redoes_the_rows():
    rows = np.random.default_rng(0).integers(0, 256, (6, 192), np.uint8)
    np.save("x.npy", rows)
    build("x.npy", shape="8x8x3", size=None)
    for shape, checksum, images in [
        ("3x8x8", False, rows.reshape(6, 3, 8, 8).transpose(0, 2, 3, 1)),
        ("12x16", True, rows.reshape(6, 12, 16, 1)),
    ]:
        result = build("x.npy", shape=shape, size=None, checksum=checksum)
        assert (result.encoded, result.changes["edited"]) == (6, 6)
        stored = [record["image_raw"].tolist() for record in Records("out", as_dict=True)]
        assert sorted(stored) == sorted(images.tolist())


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


def test_numbers_do_not_turn_into_names_unasked():
    for number in (1, 2, 10):
        put_image(f"data/{number}/a.png", number)
    build("data")
    put_image("data/other/a.png")
    with pytest.raises(DataError, match="keep the ids with --label-type int"):
        build("data")
    assert build("data", label_type="name").classes == 4 and by_filename()["10/a.png"]["label"] == [1]
    shutil.rmtree("data/other")
    with pytest.raises(DataError, match="keep the ids with --label-type name"):
        build("data")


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


def test_class_ids_outlive_a_deleted_version_or_head():
    labelled_images(3)
    build(put_list([("0.png", "b"), ("1.png", "c")]))
    put_list([("0.png", "b"), ("1.png", "c"), ("2.png", "a")])
    for lose in (lambda: os.unlink("out/manifest.json"), lambda: shutil.rmtree("out/v000002")):
        lose()
        assert "is gone" in build().warnings[0] and manifest()["classes"] == ["b", "c", "a"]


@pytest.mark.parametrize(
    ("path", "reason", "is_same"),
    [
        ("~/moved/a.png", "its mask ~/moved/m.png does not exist", True),
        ("/data/b.png", "its mask /data/m.png does not exist", False),
        ("/data/a.png", "its mask /data/n.png does not exist", False),
    ],
)
def test_rejects_are_the_same_on_another_line_and_in_another_folder(path, reason, is_same):
    def file(*rejects):
        return block_of_rejects([Reject("list.txt", line, *one) for line, one in enumerate(rejects)]).lines

    other = "c.png", "it is empty"
    old = file(("/data/a.png", "its mask /data/m.png does not exist"), other)
    assert are_same_rejects(old, file(other, (path, reason))) == is_same
    assert not are_same_rejects(b"{}\n", old)


@pytest.mark.parametrize("given", [{"classes": {"a", "b"}}, {"shuffle": "false"}, {"rename": "a=b"}, {"background": 1}])
def test_a_setting_of_the_wrong_type(given):
    with pytest.raises(UsageError, match=f"{next(iter(given))} must be a"):
        Spec(**given)


@pytest.mark.parametrize("target", ["convert._encode", "decode._turn", "colour.with_channels", "colour._plain_mode"])
def test_a_fault_in_our_own_code_is_no_verdict_on_the_image(monkeypatch, target):
    monkeypatch.setattr(f"beam_pipeline.images.{target}", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        convert_file(encoded(pixels(0), icc_profile=b"so that it takes the long way"), Spec(size=8).recipe())


def test_such_a_fault_fails_the_build_and_is_not_held_against_the_image(monkeypatch):
    labelled_images(3)
    with monkeypatch.context() as patch:
        patch.setattr("beam_pipeline.images.fit.resize", lambda *_: 1 / 0)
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
