"""A dataset that release 1.0.0 wrote from the drawn demo images. It must open for ever, and is never written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from beam_pipeline import DataError, Records, Spec, build, load
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.steps import run
from beam_pipeline.tools.verify import verify
from tests.helpers import REPOSITORY, manifest, psnr, put, shard_hashes, tree

WEIGHTS = {"circle/000.png": 0, "circle/001.jpg": 0.25, "star/000.png": 1, "triangle/001.jpg": 1.75}


@pytest.fixture(autouse=True)
def _copy(_in_own_folder, monkeypatch):
    shutil.copytree(REPOSITORY / "tests/fixtures/format-1", ".", symlinks=True, dirs_exist_ok=True)
    codecs = manifest()["codecs"]
    monkeypatch.setattr(run, "codec_versions", lambda: codecs)  # whatever is installed now


def test_both_readers_open_it_whole():
    weights = {}
    for split in ("train", "val"):
        records = Records("out", split, as_dict=True)
        for record, same in zip(records, load("out", split, as_dict=True).as_numpy_iterator(), strict=True):
            name = record["filename"].decode()
            assert records.classes[record["label"]] == name.split("/")[1]
            assert psnr(record["image_raw"], Image.open(name).resize((8, 8), Image.BICUBIC)) > 42
            assert np.array_equal(record["image_raw"], same["image_raw"])
            weights[name.removeprefix("images/")] = record["weight"]
    assert len(weights) == 8 and weights.items() >= WEIGHTS.items()


def test_the_tools_take_it(cli):
    assert [cli("verify", "out", "--version", number, "--json").json["records"] for number in (1, 2)] == [6, 8]
    assert cli("diff", "out", "--json").json["added"] == 2
    for words in (
        "verify out",
        "inspect out",
        "report out",
        "export out -o back",
        "rollback out",
        "prune out --keep 1",
    ):
        assert cli(*words.split()).status == 0


def test_a_rebuild_reuses_its_records_and_places_them_as_it_did():
    before, options = tree("out/v000002"), {"checksum": True, "max_rejects": 1, "workers": 1}
    reseeded = build("labels.csv", "out", Spec.of("out"), seed=1, **options)
    assert (reseeded.version, reseeded.encoded, reseeded.reused) == (3, 0, 8)
    build("labels.csv", "out", Spec.of("out", 2), **options)
    assert shard_hashes(version=4) == shard_hashes(version=2) != shard_hashes(version=3)
    assert tree("out/v000002") == before


def test_an_unchanged_rebuild_writes_no_version_and_the_next_is_in_format_3():
    head, options = Path("out/manifest.json").read_bytes(), {"max_rejects": 1, "workers": 1}
    again = build("labels.csv", "out", Spec.of("out"), **options)
    assert (again.changed, again.encoded, Path("out/manifest.json").read_bytes()) == (False, 0, head)
    Path("out/v000002/features.json").unlink()  # so that the old shards and indexes go into a new version
    assert build("labels.csv", "out", Spec.of("out"), **options).encoded == 0
    assert manifest()["format"] == json.loads(Path("out/manifest.json").read_text())["format"] == 3
    assert verify(open_version("out")).ok and shard_hashes() == shard_hashes(version=2)


def test_the_migration_supplies_what_it_did_not_record():
    opened = open_version("out").manifest
    assert opened.labels_listed == 8 and all(shard.lacks_facts for shard in opened.shards)


@pytest.mark.parametrize("name", ["out/manifest.json", "out/v000002/manifest.json"])
def test_a_newer_format_is_refused_and_left_alone(name):
    put(name, json.dumps(json.loads(Path(name).read_text()) | {"format": 4}))
    before = tree("out/v000002"), Path("out/manifest.json").read_bytes()
    for action in (lambda: Records("out"), lambda: build("labels.csv", "out")):
        with pytest.raises(DataError, match=r"in format 4, and this release reads .*; upgrade shardwright"):
            action()
    assert (tree("out/v000002"), Path("out/manifest.json").read_bytes()) == before
