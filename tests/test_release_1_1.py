"""Datasets that release 1.1.0 wrote in /project, with their sources. They are never written again."""

import os
import shutil
from pathlib import Path

import pytest

from beam_pipeline.steps import run
from tests.helpers import REPOSITORY, manifest, put_image, shard_hashes


@pytest.fixture(autouse=True)
def _copy(_in_own_folder, monkeypatch):
    shutil.copytree(REPOSITORY / "tests/fixtures/format-2-with-sources", ".", symlinks=True, dirs_exist_ok=True)
    for request in Path().glob("*/.shardwright-builds/*.json"):
        request.write_text(request.read_text().replace("/project", os.getcwd()))
    codecs = manifest("of-list")["codecs"]
    monkeypatch.setattr(run, "codec_versions", lambda: codecs)  # whatever is installed now


@pytest.mark.parametrize(
    ("out", "source"), [("of-list", "testing.csv"), ("of-boxes", "boxes.csv"), ("of-folder", "pets")]
)
def test_they_rebuild_as_they_were_read(cli, out, source):
    """In a new folder, each of these sources is now asked about, or read in another way."""
    for words in (["rebuild", out], ["build", source, "-o", out, "--size", 4]):
        result = cli(*words, "--workers", 1, "--json").json
        assert (result["changed"], result["encoded"], result["version"]) == (False, 0, 1)
    assert cli("verify", out).status == 0
    fresh = cli("build", source, "-o", "new", "--size", 4, "--workers", 1)
    assert fresh.status == 2 or shard_hashes("new") != shard_hashes(out)


@pytest.mark.parametrize(("choice", "classes"), [(0, ["cat"]), (1, [])])
def test_a_reading_that_passed_over_labels_is_asked_about_once(cli, choice, classes):
    asked = cli("rebuild", "of-bare", "--json")
    assert asked.status == 2 and "labels that the last build did not read" in asked.json["error"]
    assert cli(*asked.json["choices"][choice]["command"][1:], "--workers", 1).status == 0
    assert manifest("of-bare")["classes"] == classes and cli("rebuild", "of-bare", "--workers", 1).status == 0


def test_a_copied_project_rebuilds_from_its_own_sources(cli, tmp_path_factory):
    copy = shutil.copytree(".", tmp_path_factory.mktemp("projects") / "copy", symlinks=True)
    put_image(copy / "pets/cat/new.png")
    assert cli("rebuild", copy / "of-folder", "--workers", 1, "--json").json["changes"]["added"] == 1
