"""No verb leaves a dataset without a whole current version."""

import errno
import os
import shutil
from pathlib import Path

import pytest

from beam_pipeline import DataError, Records, ShardwrightError, UsageError
from beam_pipeline.dataset import history
from beam_pipeline.dataset.head import read_head
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.steps.commit import commit
from beam_pipeline.storage.local import LocalStorage
from tests.dataset.rebuilding import made_once
from tests.helpers import REPOSITORY, build, labelled_images, put, tree

SHARD = "train-00000-of-00001.tfrecord"
DAMAGES = {
    "deleted": lambda folder: os.unlink(f"{folder}/{SHARD}"),
    "cut": lambda folder: os.truncate(f"{folder}/{SHARD}", 10),
    "no index": lambda folder: shutil.rmtree(f"{folder}/index"),
}


pytestmark = pytest.mark.usefixtures("three_versions")


@made_once
def three_versions():
    labelled_images(3)
    for size in (4, 5, 6):
        build(size=size)


def side_of(place):
    return Records(place)[0][0].shape[0]


@pytest.mark.parametrize("damage", DAMAGES)
def test_nothing_is_pruned_while_the_current_version_is_not_whole(cli, damage):
    DAMAGES[damage]("out/v000003")
    before = tree("out")
    status, _, err = cli("prune", "out", "--keep", "1")
    assert status == 1 and "v000003/" in err and "nothing was pruned" in err and tree("out") == before
    assert [bool(item["problem"]) for item in cli("versions", "out", "--json").json["versions"]] == [False, False, True]


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_version_that_is_not_whole_is_neither_preferred_nor_made_current(cli, damage):
    DAMAGES[damage]("out/v000002")
    assert cli("prune", "out", "--keep", "2", "--dry-run", "--json").json["kept"] == [1, 3]
    status, _, err = cli("rollback", "out", "2")
    assert status == 1 and "v000002 cannot become current" in err and read_head("out").current == "v000003"
    assert cli("rollback", "out", "--json").json["version"] == 1


@pytest.mark.parametrize("linked", ["v000001", "v000001/index"])
def test_prune_deletes_nothing_behind_a_link(cli, linked):
    shutil.move(f"out/{linked}", "archive"), os.symlink(os.path.abspath("archive"), f"out/{linked}")
    before = tree("archive")
    assert cli("prune", "out", "--keep", "1", "--json").json["pruned"] == [1, 2]
    assert tree("archive") == before != {} and not os.path.lexists("out/v000001")


def test_prune_works_on_a_full_disk(cli, monkeypatch):
    def used():
        return sum(map(len, tree("out").values()))

    def fsync(descriptor, room=used()):  # noqa: B008
        if used() > room:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    assert "No space left" in cli("rollback", "out").err
    assert cli("prune", "out", "--keep", "1", "--json").json["pruned"] == [1, 2]
    assert (read_head("out").versions, read_head("out").pruning) == (("v000003",), ())
    assert (
        sorted(os.listdir("out/.shardwright-builds")) == ["stamps", "v000003.json"] and cli("verify", "out").status == 0
    )


def test_latest_follows_the_head_in_a_copy_that_made_it_a_folder(cli):
    shutil.copytree("out", "copy", symlinks=False)
    assert cli("rollback", "copy").status == 0 and os.readlink("copy/latest") == "v000002"
    shutil.copytree("out", "other", symlinks=False)
    build(out="other", size=7)
    assert os.readlink("other/latest") == "v000004"


def test_latest_after_a_rollback_that_was_killed(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(history, "point_latest", lambda out: None)
        cli("rollback", "out", "1")
    assert os.readlink("out/latest") == "v000003" and side_of("out/latest") == 4
    cli("prune", "out", "--keep", "1")
    assert os.readlink("out/latest") == "v000001"


@pytest.mark.parametrize("head", [None, "", '{"generator": "shardwri', '{"generator": "shardwright", "format": 3}'])
def test_a_lost_head_is_named_and_restored(cli, head):
    cli("rollback", "out")
    os.unlink("out/manifest.json") if head is None else put("out/manifest.json", head)
    for words in ("path", "inspect", "verify", "versions", "rebuild", "diff", "report", "prune --keep 1"):
        status, _, err = cli(*words.split(), "out")
        assert status == 1 and "v000003, v000002, v000001" in err and "shardwright rollback" in err, words
    assert cli("rollback", "out", "--json").json["version"] == 2  # as `latest` still says
    assert (len(read_head("out").versions), read_head("out").last) == (3, 3)


def test_a_build_without_a_head_takes_a_new_number_and_keeps_the_old_versions(cli):
    cli("prune", "out", "--keep", "2"), os.unlink("out/manifest.json")
    assert build().version == 4 and read_head("out").versions == ("v000002", "v000003", "v000004")
    assert cli("verify", "out", "--version", 3).status == 0


def test_someone_elses_head_is_not_replaced(cli):
    put("out/manifest.json", '{"name": "an app"}')
    assert cli("rollback", "out").status == 1 and Path("out/manifest.json").read_text() == '{"name": "an app"}'


@pytest.mark.parametrize("arrives", [None, b"part"])
def test_a_copy_that_fails_in_silence_publishes_nothing_and_keeps_the_work(monkeypatch, arrives):
    def copy(store, source, target, real=LocalStorage.copy):
        if not target.endswith(SHARD):
            real(store, source, target)
        elif arrives:
            put(target, arrives)

    with monkeypatch.context() as patch, pytest.raises(ShardwrightError, match=f"v000004/{SHARD} .*Nothing was pub"):
        patch.setattr(LocalStorage, "copy", copy)
        build()
    assert read_head("out").current == "v000003" and not Path("out/v000004").exists()
    assert list(Path("out/.shardwright-work").rglob(f"{SHARD}.done"))


def test_a_slow_second_attempt_at_a_commit_rewrites_nothing(monkeypatch):
    publish, seen = commit._publish, []

    def files():
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in Path("out/v000004").rglob("*")}

    def overtaken_by_its_twin(version, problem, run):
        publish(version, problem, run)
        seen.append(files())
        publish(version, commit.copy_batch(version.copies), run)

    monkeypatch.setattr(commit, "_publish", overtaken_by_its_twin)
    assert build().version == 4 and seen == [files()]


def test_rollback_and_prune_count_only_the_versions_that_are_there(cli):
    build(size=7)
    shutil.rmtree("out/v000003"), put("out/v000004/manifest.json", "{")
    assert "shardwright rollback" in cli("path", "out").err
    assert cli("rollback", "out", "--json").json["version"] == 2
    assert cli("prune", "out", "--keep", "3", "--json").json["kept"] == [1, 2, 4]


def test_keep_spares_the_version_that_was_rolled_back_to(cli):
    cli("rollback", "out", 1)
    assert build(size=4, keep=3, dry_run=True).pruned == []
    assert build(keep=2, dry_run=True).pruned == build(keep=2).pruned == [2, 3]
    assert read_head("out").versions == ("v000001", "v000004")


def test_nothing_changed_is_not_claimed_of_a_version_that_is_no_longer_current(monkeypatch):
    monkeypatch.setattr(commit, "is_unchanged", lambda *_: bool(history.make_current(os.path.abspath("out"), 1)))
    with pytest.raises(DataError, match="another build or a rollback"):
        build(size=6)


@pytest.mark.parametrize("name", ["rejects.jsonl", "features.json"])
def test_a_lost_side_file_is_made_again(name):
    os.unlink(f"out/v000003/{name}")
    result = build(size=6)
    assert (result.encoded, result.version) == (0, 4) and name in result.reasons[0]
    assert Path(result.path, name).exists()


@pytest.mark.parametrize("out", ["", "a\0b", "out/v000001/index", "out/latest/more"])
def test_places_that_cannot_be_meant(out):
    with pytest.raises(UsageError, match=r"is no path|inside a version"):
        build(out=out)


def test_a_version_that_lost_its_claim_is_pruned_with_its_label_maps():
    shutil.rmtree("out/v000001")
    shutil.copytree(REPOSITORY / "tests/fixtures/format-2/objects/v000001", "out/v000001")
    Path("out/v000001/.claim").unlink(missing_ok=True)
    assert Path("out/v000001/objects_left_out.jsonl").exists() and Path("out/v000001/label_map.csv").exists()
    assert history.prune(os.path.abspath("out"), 1) == [1, 2] and not Path("out/v000001").exists()


def test_versions(cli):
    cli("rollback", "out")
    found = cli("versions", "out", "--json").json
    assert found["current"] == 2 and [item["records"] for item in found["versions"]] == [3, 3, 3]
    shutil.rmtree("out/v000001")
    _, first, second, third = cli("versions", "out").out.splitlines()
    assert (
        first.split() == ["v000001", "damaged"]
        and second.split()[-4:] == ["train", "3", open_version("out").manifest.digest, "current"]
        and third.endswith(f"train 3  {open_version('out', 3).manifest.digest}")
    )
