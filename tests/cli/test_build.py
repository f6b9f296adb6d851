import errno
import json
import os
import pty
import sys
import termios
from pathlib import Path
from types import SimpleNamespace

import pytest

from beam_pipeline import Records
from beam_pipeline.cli import VERBS, progress
from tests.helpers import encoded, labelled_images, manifest, pixels, put, put_image, put_list, spawn, tree

BUILD = ("build", "data/list.txt", "-o", "out", "--size", "8", "--workers", "1")


def test_a_whole_process_says_only_what_matters_and_needs_no_tensorflow_or_locale():
    put_image("data/café.png"), put_list([("café.png", "猫")])
    put("blocked/tensorflow.py", "raise ImportError('writing must not import TensorFlow')")
    environment = os.environ | {"PYTHONPATH": os.path.abspath("blocked"), "LC_ALL": "C"}
    status, out, err = spawn("build", "data/list.txt", "-o", "out", env=environment)
    assert (status, err) == (0, "")
    lines = out.splitlines()
    assert (
        lines[0] == "data/list.txt -> train  [space-separated; path: column_1, in data; label: column_2 (class name)]"
    )
    assert lines[1].startswith("Built v000001 in ") and lines[1].endswith("1 record, 151 kB")
    assert lines[-2:] == [
        f"Where: out/v000001 (digest {Records('out').digest})",
        "Read:  shardwright.load('out', split='train')",
    ]
    assert manifest()["classes"] == ["猫"]


def test_a_dry_run_and_then_the_json_and_the_layout_on_disk(cli):
    labelled_images(10)
    plan = cli(*BUILD, "--shards", "2", "--dry-run", "--json").json
    assert (plan["splits"], plan["shards"], plan["encoded"]) == ({"train": 10}, {"train": 2}, 10)
    assert not Path("out").exists()
    result = cli(*BUILD, "--shards", "2", "--json").json
    assert 0.8 < plan["bytes"] / result["bytes"] < 1.25
    folder = os.path.abspath("out/v000001")
    expected = {"version": 1, "path": folder, "listed": 10, "written": 10, "rejected": 0, "encoded": 10, "reused": 0}
    assert result.items() >= (expected | {"splits": {"train": 10}, "changed": True}).items()
    assert cli("path", "out").out == folder + "\n" and os.readlink("out/latest") == "v000001"
    assert sorted(name for name in os.listdir(folder) if name[0] != ".") == [
        *("dataset_info.json", "features.json", "index", "manifest.json", "rejects.jsonl"),
        *("train-00000-of-00002.tfrecord", "train-00001-of-00002.tfrecord"),
    ]
    put_image("data/0.png", 50)
    before = tree("out")
    assert "with 1 image to decode" in cli(*BUILD, "--shards", "2", "--dry-run").out
    assert tree("out") == before


def test_one_run_finds_every_reject(cli):
    rows = labelled_images(3)
    jpeg = encoded(pixels(0, 200, 200), "JPEG")
    (
        put("data/empty.jpg", b""),
        put("data/cut.jpg", jpeg[:1500]),
        put("data/text.jpg", "hello"),
        os.mkfifo("data/pipe.jpg"),
    )
    bad = ["empty.jpg", "cut.jpg", "text.jpg", "pipe.jpg", "\x1b[2J.jpg", *(f"gone{n}.jpg" for n in range(20))]
    put_list(rows + [(name, 0) for name in bad])
    status, out, err = cli(*BUILD, "--max-rejects", "24", "--json")
    assert status == 1 and not Path("out/manifest.json").exists() and not list(Path("out").glob("v*"))
    assert "data/list.txt:4: data/empty.jpg: the file is empty" in err and "\x1b" not in err
    assert "data/list.txt:5: data/cut.jpg: truncated" in err and "data/list.txt:6: data/text.jpg: not an image" in err
    assert err.count("data/list.txt:") == 20 and "--max-rejects 25" in err
    assert len(Path(err.split("5 more; all are in ")[1].split("\n")[0]).read_text().splitlines()) == 25
    failed = json.loads(out)
    assert (failed["rejected"], failed["version"]) == (25, None) and "rejected" in failed["error"]
    result = cli(*BUILD, "--max-rejects", "90%", "--json").json
    assert (result["listed"], result["written"], result["rejected"]) == (28, 3, 25)
    first = json.loads(Path("out/latest/rejects.jsonl").read_text().splitlines()[0])
    assert first == {
        "source": "data/list.txt",
        "line": 4,
        "path": os.path.abspath("data/empty.jpg"),
        "reason": "the file is empty",
    }


def test_a_read_error_fails_the_run_and_is_no_reject(cli, monkeypatch, caplog):
    labelled_images(3)

    def failing(descriptor, size, read=os.read):
        if os.readlink(f"/proc/self/fd/{descriptor}").endswith("1.png"):
            raise OSError(errno.EIO, "Input/output error")
        return read(descriptor, size)

    monkeypatch.setattr(os, "read", failing)
    status, _, err = cli(*BUILD, "--max-rejects", "100%")
    assert (status, err) == (1, f"error: cannot read {os.path.abspath('data/1.png')}: Input/output error\n")
    assert not [record for record in caplog.records if record.exc_info]  # Beam would log the step's traceback


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (("--sise", "8"), 2, "did you mean --size?"),
        (("--runner=DirectRunner",), 2, "Beam's flags go after --"),
        (("--", "--direct_num_wrokers=2"), 2, "Beam does not know --direct_num_wrokers"),
        (("--", "--direct_num_workers=many"), 2, "invalid int"),
        (("--", "--runner=DaskRunner"), 2, "drops branches"),
        (("--rename", "label"), 2, "equals sign"),
        (("--list-encoding", "klingon"), 2, "is unknown"),
        (("--label-column", "9"), 2, "no such column"),
        (("-o", "data/0.png"), 2, "is a file"),
        (("--root", "nowhere"), 1, "/nowhere/0.png"),
        (("--classes", "nothing.txt"), 1, "nothing.txt does not exist"),
        (("absent.txt",), 1, "absent.txt does not exist"),
    ],
)
def test_mistakes(cli, words, status, message):
    labelled_images(2)
    outcome = cli(*BUILD, *words)
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err and len(outcome.err.splitlines()) == 1


def test_leakage_is_a_warning_or_a_failure(cli):
    labelled_images(4)
    put_image("data/copy.png", 0), put_list([("copy.png", 2)], "data/test.txt")
    words = *BUILD, "data/test.txt", "--shards", "4"
    status, _, err = cli(*words)
    assert status == 0 and "1 image is in two splits" in err and "1 image is under two labels" in err
    assert "--shards" not in err  # it is too many only for the smaller split
    status, out, err = cli(*words, "--fail-on-leakage")  # though nothing changed
    assert (status, out) == (1, "") and "copy.png (test, label 2) and 0.png (train, label 0)" in err


def test_a_warning_is_shown_once(capsys):
    with progress.showing_progress() as callbacks:
        callbacks.on_warning("a"), callbacks.on_warning("b"), callbacks.on_warning("a")
    assert capsys.readouterr().err == "warning: a\nwarning: b\n"


def test_a_terminal_gets_a_bar(monkeypatch):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    with open(screen, "rb", 0) as shown, open(terminal, "w") as stream:
        monkeypatch.setattr(sys, "stderr", stream)
        with progress.showing_progress() as callbacks:
            callbacks.on_progress(0, None), callbacks.on_progress(60, 120)
        print("the end", file=stream, flush=True)
        drawn = ""
        while "the end" not in drawn:
            drawn += shown.read(10_000).decode()
    assert all(words in drawn for words in ("Listing images", "50% |", "60/120", "images/s", " left"))


def test_anything_else_gets_a_line_now_and_then(capsys, monkeypatch):
    clock = iter([0, 15, 16, 20, 36, 37])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=clock.__next__))
    with progress.showing_progress() as callbacks:
        for done, total in [(0, None), (0, 8000), (500, 8000), (2000, 8000), (2100, 8000)]:
            callbacks.on_progress(done, total)
    assert capsys.readouterr().err == "Listing images\n2,000 of 8,000, 100.00 images/s, 01:00 left\n"


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_has_help_and_json(cli, capsys, verb):
    with pytest.raises(SystemExit) as ended:
        cli(verb, "--help")
    assert ended.value.code == 0 and "--json" in capsys.readouterr().out
