"""A project can be copied or moved, and a dataset can be shared."""

import gzip
import os
import shutil
from contextlib import chdir

import pytest

from tests.helpers import by_filename, labelled_images, put, put_list, spawn, tree


def labels(out):
    return [record["label"][0] for _, record in sorted(by_filename(out).items())]


@pytest.fixture
def _project(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "someone"))
    labelled_images(2, folder="someone/images")
    put("someone/images/broken.png", b"junk"), put("someone/one/classes.txt", "cat\ndog\n")
    put_list([("0.png", "cat"), ("1.png", "dog"), ("broken.png", "dog")], "someone/one/days/1.txt")
    flags = "--size", 4, "--max-rejects", 1, "--classes", "classes.txt", "--shard-by", "source", "--workers", 1
    with chdir("someone/one"):
        assert cli("build", "train=days/*.txt", "--root", os.path.abspath("../images"), "-o", "out", *flags).status == 0


@pytest.mark.usefixtures("_project")
def test_a_copy_reads_its_own_sources(cli):
    for copied, to, project in [("one", "someone/two", "."), ("one", "far/a/b", "."), (".", "other", "one")]:
        shutil.copytree(f"someone/{copied}", to, symlinks=True)
        out = f"{to}/{project}/out"
        put_list([("0.png", "dog"), ("1.png", "dog")], f"{to}/{project}/days/1.txt")
        result = cli("rebuild", out, "--workers", 1, "--json").json
        assert (result["encoded"], result["changes"]["relabelled"], labels(out)) == (0, 1, [1, 1]), to
    shutil.copytree("someone/one", "far/same", symlinks=True)
    assert cli("rebuild", "far/same/out", "--workers", 1, "--json").json["changed"] is False


@pytest.mark.usefixtures("_project")
def test_a_dataset_that_moves_alone_reads_the_sources_where_they_are(cli):
    os.makedirs("far/away"), shutil.move("someone/one/out", "far/away/out")
    for label, ids in (("dog", [1, 1]), ("cat", [0, 1])):
        put_list([("0.png", label), ("1.png", "dog")], "someone/one/days/1.txt")
        assert cli("rebuild", "far/away/out", "--workers", 1).status == 0 and labels("far/away/out") == ids


@pytest.mark.usefixtures("_project")
def test_where_two_sources_could_be_meant_rebuild_stops(cli):
    shutil.copytree("someone/one/out", "someone/bare/out", symlinks=True)
    assert "but there is no" in cli("rebuild", "someone/bare/out").err
    put_list([("0.png", "dog")], "someone/two/days/9.txt"), shutil.move("someone/one/out", "someone/two/out")
    status, _, err = cli("rebuild", "someone/two/out")
    assert status == 2 and "one/days/*.txt" in err and labels("someone/two/out") == [0, 1]


def test_a_working_folder_that_is_gone_gives_no_other_source(tmp_path):
    os.mkdir("gone")
    status, _, err = spawn("list", "usr", cwd="gone", preexec_fn=lambda: os.rmdir(tmp_path / "gone"))
    assert status == 2 and "working folder no longer exists" in err


@pytest.mark.usefixtures("_project")
def test_no_file_names_the_home_folder():
    files = {
        name: gzip.decompress(data) if name.endswith(".gz") else data for name, data in tree("someone/one/out").items()
    }
    assert [name for name, data in files.items() if b"someone" in data] == []
    assert b'"~/images/broken.png"' in files["someone/one/out/v000001/rejects.jsonl"]
