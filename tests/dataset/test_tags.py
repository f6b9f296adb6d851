import hashlib
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from beam_pipeline import DataError, Records, Spec, load
from beam_pipeline.dataset import history, tags
from beam_pipeline.dataset.head import read_head
from tests.dataset.rebuilding import made_once
from tests.helpers import REPOSITORY, build, labelled_images, shard_hashes


@made_once
def three_versions():
    labelled_images(3)
    for size in (4, 5, 6):
        build(size=size)


@pytest.fixture
def out(three_versions):
    return os.path.abspath("out")


def test_a_tag_works_wherever_a_number_does(cli, out):
    assert cli("tag", out, "v1.0", 1).status == cli("tag", out, "now").status == 0
    for verb, *more in (["path"], ["inspect"], ["verify"], ["report", "-o", "page.html"]):
        by_tag, by_number = (cli(verb, out, *more, "--version", version, "--json").json for version in ("v1.0", 1))
        assert by_tag == by_number and "error" not in by_tag
    assert cli("diff", out, "v1.0", "now").out.startswith("v000001 -> v000003")
    assert Records(out, version="v1.0").version == load(out, version="v1.0").version == 1
    assert Spec.of(out, "v1.0") == Spec.of(out, 1) != Spec.of(out)
    assert cli("rollback", out, "v1.0", "--json").json["version"] == 1
    assert "has no tag 'v1.1'; it has now, v1.0" in cli("path", out, "--version", "v1.1").err


def test_listing_moving_and_removing(cli, out):
    for words in (["7"], ["v7"], ["latest"], ["a/b"], [""], ["--remove"], ["a", "--remove"], ["a", "b"]):
        assert cli("tag", out, *words).status == 2
    assert cli("tag", out, "a", 1).status == cli("tag", out, "a", 1).status == 0
    refused = cli("tag", out, "a", 2)
    assert refused.status == 1 and "--move" in refused.err and read_head(out).tags == {"a": "v000001"}
    digest = Records(out, version=2).digest
    assert cli("tag", out, "a", 2, "--move", "--json").json == {"tags": {"a": {"version": 2, "digest": digest}}}
    assert cli("tag", out).out.split() == ["a", "v000002", digest]
    assert f"{digest}  a" in cli("versions", out).out
    assert cli("tag", out, "a", "--remove").status == 0 and read_head(out).tags == {}
    os.unlink("out/v000001/rejects.jsonl")
    assert "was not tagged" in cli("tag", out, "a", 1).err


def test_removing_a_tag_says_that_there_is_no_dataset_or_no_head(cli, out):
    status, _, err = cli("tag", "missing", "a", "--remove")
    assert status == 1 and "there is no dataset in" in err and not os.path.exists("missing")
    os.unlink("out/manifest.json")
    assert "shardwright rollback" in cli("tag", out, "a", "--remove").err


def test_no_prune_deletes_a_tagged_version(cli, out):
    cli("tag", out, "paper", 1)
    assert cli("prune", out, "--keep", 1, "--dry-run", "--json").json["pruned"] == [2]
    assert cli("prune", out, "--keep", 1).out == "Pruned v000002; keeping v000001 (tagged paper), v000003\n"
    assert build(size=7, keep=1, dry_run=True).pruned == build(size=7, keep=1).pruned == [3]
    assert cli("verify", out, "--version", "paper").status == 0
    cli("tag", out, "paper", "--remove")
    assert history.prune(out, 1) == [1]


@pytest.mark.parametrize("mend", [lambda out: history.make_current(out, "paper"), lambda out: build(size=7, keep=1)])
def test_tags_outlive_a_lost_head(out, mend):
    tags.set_tag(out, "paper", 2)
    os.unlink("out/manifest.json")
    mend(out)
    assert Records(out, version="paper").version == 2


def test_a_tag_that_lands_during_a_prune_keeps_its_version(out, monkeypatch):
    monkeypatch.setattr(history, "check_current", lambda out: tags.set_tag(out, "late", 1))
    assert history.prune(out, 1) == [2] and len(list(Records(out, version="late"))) == 3


def test_a_tag_that_loses_to_a_prune_fails(out, monkeypatch):
    update = tags.update_head
    monkeypatch.setattr(tags, "update_head", lambda *arguments: history.prune(out, 1) and update(*arguments))
    with pytest.raises(DataError, match="just been pruned"):
        tags.set_tag(out, "late", 1)
    assert read_head(out).tags == {}


def test_of_racing_tags_none_is_lost_and_none_moves(out):
    with ThreadPoolExecutor(8) as pool:
        rivals = [pool.submit(tags.set_tag, out, "best", number) for number in (1, 2, 3)]
        list(pool.map(lambda number: tags.set_tag(out, f"run-{number}"), range(12)))
    (winner,) = (rival.result().name for rival in rivals if not rival.exception())
    assert read_head(out).tags == {"best": winner} | {f"run-{number}": "v000003" for number in range(12)}


def test_the_digest_follows_the_content_alone(cli, out):
    shutil.copytree("data", "elsewhere")
    digest = build("elsewhere/list.txt", "copy", size=6).digest
    assert digest == Records(out).digest == load(out).digest != Records(out, version=2).digest
    assert digest in cli("rebuild", out, "--workers", 1).out
    for verb in ("versions", "inspect"):
        assert digest in cli(verb, out).out and digest in cli(verb, out, "--json").out
    assert build(size=6, classes=list("abc")).digest != digest and shard_hashes() == shard_hashes("copy")


def test_earlier_formats_have_digests_by_the_documented_rule():
    found = sorted(REPOSITORY.glob("tests/fixtures/format-*/**/v0*/manifest.json"))
    assert {json.loads(path.read_text())["format"] for path in found} >= {1, 2}
    for path in found:
        opened = tags.open_version(path.parent).manifest
        content = [sorted(shard_hashes(path.parent).items()), sorted(opened.class_names().items())]
        assert opened.digest == hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()[:16]


def test_the_notice_for_hugging_face_takes_no_new_version(out):
    notices = [Path(folder, ".huggingface.yaml") for folder in ("out", "out/latest")]
    for notice in notices:
        notice.unlink()
    assert not build(size=6, keep=1).changed and all(notice.exists() for notice in notices)
    assert not os.path.exists("out/v000001")
