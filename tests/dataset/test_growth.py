"""The format can take new columns, keys, settings and libraries without disturbing the datasets that exist."""

import dataclasses
import gzip
import json
import os
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from beam_pipeline import DataError, Records, Spec
from beam_pipeline.dataset.index import read_entries
from beam_pipeline.model.recipe import Recipe
from beam_pipeline.model.settings import Rule, setting
from beam_pipeline.steps import run
from tests.dataset.rebuilding import made_once
from tests.helpers import build, labelled_images, manifest, pixels, put, put_image, put_list

INDEX = "out/v000001/index/train-00000-of-00001.records.json.gz"


@dataclasses.dataclass(frozen=True, kw_only=True)
class LaterRecipe(Recipe):
    sharpen: bool = setting(False, Rule(help="", kind=bool))


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class LaterSpec(Spec):
    recipe_type = LaterRecipe
    sharpen: bool = setting(False, Rule(help="", kind=bool))


@made_once
def built():
    rows = labelled_images(3)
    build()
    return rows


def edit_manifest(change):
    document = manifest()
    change(document)
    put("out/v000001/manifest.json", json.dumps(document))


def edit_index(change):
    table = json.loads(gzip.decompress(Path(INDEX).read_bytes()))
    rows = [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]
    rows = [change(row) for row in rows]
    put(INDEX, gzip.compress(json.dumps({"columns": list(rows[0]), "rows": [list(r.values()) for r in rows]}).encode()))


def install(monkeypatch, **versions):
    codecs = run.codec_versions() | {name.replace("_", "-"): version for name, version in versions.items()}
    monkeypatch.setattr(run, "codec_versions", lambda: {name: version for name, version in codecs.items() if version})


def test_a_new_setting_costs_nothing_until_it_is_used(built):
    assert not build(spec=LaterSpec()).changed and "sharpen" not in manifest()["settings"]
    assert build(spec=LaterSpec(sharpen=True)).encoded == 3 and manifest()["settings"]["sharpen"]
    assert len(Records("out", version=1)) == len(Records("out")) == 3


def test_index_columns_are_read_by_name(built):
    before = read_entries(INDEX)
    edit_index(lambda row: {"later": 1} | {name: row[name] for name in sorted(row) if name != "reason"})
    assert read_entries(INDEX) == before and len(before) == 3


@pytest.mark.parametrize(
    ("change", "field"),
    [(lambda row: row | {"offset": "far"}, r"\$\.offset"), (lambda row: {"key": row["key"]}, "field `path`")],
)
def test_a_damaged_index_names_the_column(built, change, field):
    edit_index(change)
    with pytest.raises(DataError, match=rf"records\.json\.gz is damaged \(.*{field}"):
        read_entries(INDEX)


def test_unknown_keys_are_ignored_and_optional_ones_may_be_absent(cli, built):
    def change(document):
        document["later"] = document["shards"][0]["later"] = document["label"]["later"] = [1]
        del document["duplicates"], document["changes"], document["counts"]["repeated"]

    edit_manifest(change)
    assert [cli(verb, "out").status for verb in ("verify", "inspect", "report")] == [0, 0, 0]
    assert not build().changed


@pytest.mark.parametrize(
    ("change", "field"),
    [
        (lambda document: document.pop("classes"), "`classes`"),
        (lambda document: document["counts"].update(written="many"), "$.counts.written"),
        (lambda document: document["shards"][0].update(name="../../x"), "$.shards[0].name"),
        (lambda document: document["label"].update(kind="colour"), "`kind`"),
        (lambda document: document["settings"].update(encoding="gif"), "settings.encoding"),
        (lambda document: document["settings"].update(label_offset=None), "label_offset"),
        (lambda document: document["splits"]["train"]["features"].pop("image"), "splits.train.features"),
        (lambda document: document.update(format="1"), "`format`"),
    ],
)
def test_a_damaged_manifest_names_the_field(cli, built, change, field):
    edit_manifest(change)
    status, _, err = cli("inspect", "out")
    assert status == 1 and "v000001/manifest.json is damaged" in err and field in err


def test_a_damaged_manifest_stops_a_build(built):
    edit_manifest(lambda document: document.pop("classes"))
    with pytest.raises(DataError, match=r"v000001/manifest\.json is damaged .*`classes`"):
        build()


def test_installing_a_library_that_touched_no_record_redoes_nothing(monkeypatch):
    labelled_images(8)
    install(monkeypatch, pillow_heif=None)
    build(shards=4)
    install(monkeypatch, pillow_heif="1.0")
    again = build(shards=4)
    assert (again.changed, again.encoded, again.reasons) == (False, 0, [])
    put_image("data/0.png", 50)
    assert build(shards=4).encoded == 1  # three shards are kept, under a manifest that names the new library
    assert not build(shards=4).changed


def test_another_version_of_a_library_redoes_the_records_that_it_touched(monkeypatch):
    put_image("data/a.jpg"), put_image("data/b.jpg", 1), put_image("data/c.png", 2, width=8, height=8)
    pillow_heif.from_pillow(Image.fromarray(pixels(3))).save("data/d.heic")
    build(put_list((name, 0) for name in sorted(os.listdir("data"))))
    for library, decoded in {"pillow_heif": 1, "simplejpeg": 2, "cykooz_resizer": 3, "pillow": 4}.items():
        install(monkeypatch, **{library: "99"})
        result = build()
        assert result.encoded == decoded, library
    assert "pillow changed" in result.reasons[0]


def test_rows_that_were_only_copied_depend_on_no_library(monkeypatch):
    np.save("x.npy", np.zeros((3, 4, 4), np.uint8))
    build("x.npy", size=None)
    install(monkeypatch, pillow="99", simplejpeg="99", cykooz_resizer="99")
    assert not build("x.npy", size=None).changed


def test_after_an_upgrade_a_resumed_build_does_not_keep_the_old_librarys_shard(built, monkeypatch):
    install(monkeypatch, pillow="99")
    with pytest.raises(DataError, match="rejected"):
        build(put_list([*built, ("gone.png", 0)]))
    resumed = build(put_list(built))
    assert (resumed.changed, resumed.encoded, manifest()["codecs"]["pillow"]) == (True, 0, "99")
