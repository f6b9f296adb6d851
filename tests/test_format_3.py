"""Datasets that release 1.2.0 wrote in /project, with their sources. They are never written again."""

import shutil

import pytest

from beam_pipeline import Records
from beam_pipeline.steps import run
from tests.annotated.scenes import drawn_boxes, stored_boxes
from tests.helpers import REPOSITORY, manifest, shard_hashes


@pytest.fixture(autouse=True)
def _copy(_in_own_folder, monkeypatch):
    shutil.copytree(REPOSITORY / "tests/fixtures/format-3", ".", symlinks=True, dirs_exist_ok=True)
    codecs = manifest("of-list")["codecs"]
    monkeypatch.setattr(run, "codec_versions", lambda: codecs)  # whatever is installed now


def names(split, version=None):
    records = Records("of-list", split, version=version, as_dict=True)
    return [records.classes[one["label"]] for one in sorted(records, key=lambda one: one["filename"])]


def test_they_open_whole():
    assert names("train", "first") == ["cat", "dog", "kitten"] * 2
    assert (names("train"), names("val")) == (["dog", "cat", "cat", "dog", "cat"], ["dog"])
    assert stored_boxes("of-boxes") == drawn_boxes()


@pytest.mark.parametrize("out", ["of-list", "of-boxes"])
def test_they_verify_and_rebuild_without_decoding(cli, out):
    before = shard_hashes(out)
    assert manifest(out)["format"] == 3 and cli("verify", out).status == 0
    result = cli("rebuild", out, "--workers", 1, "--json").json
    assert (result["encoded"], result["changed"]) == (0, False) and shard_hashes(out) == before
