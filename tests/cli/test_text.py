"""Users' text stays text, and what they name stays what it is."""

import csv
import glob
import os
import re
import socket
import stat
import subprocess
import threading
from pathlib import Path

import pytest

from beam_pipeline import BuildResult, DataError, Reject, UsageError, storage
from beam_pipeline.cli import path_verb
from beam_pipeline.errors import DetailedError
from beam_pipeline.tools import audit_page, report
from tests.helpers import COMMAND, build, labelled_images, manifest, put, put_image, samples, shard_hashes

NAMES = ["=1+1", "@SUM(1,1)", "+a", "-b", "a;=1", "two\nlines", "cr\rlf", "\x1b[2J", "100%41", "plain"]


def check_cells(text):
    assert not re.search(r"[\x00-\x09\x0b-\x1f]", text.replace("\r\n", "\n"))
    for delimiter in ",;":
        assert not [
            cell for row in csv.reader(text.splitlines(), delimiter=delimiter) for cell in row if cell[:1] in "=+-@"
        ]


def test_list_and_export_are_safe_and_build_the_same_again(cli):
    for number, name in enumerate(NAMES):
        put_image(f"data/{name}/={number}.png", number)
    build("data")
    text = cli("list", "data").out
    check_cells(text)
    build(put("data/all.csv", text), "again")
    assert shard_hashes("again") == shard_hashes()

    done = cli("export", "out", "-o", "back", "--json").json
    check_cells(Path("back/labels.csv").read_bytes().decode()), check_cells(Path("back/classes.txt").read_text())
    assert cli("build", *done["lists"], "-o", "third", "--workers", 1, *done["build_flags"]).status == 0
    assert manifest("third")["classes"] == sorted(NAMES) and manifest("third")["splits"] == manifest()["splits"]


def test_numbers_and_other_peoples_lists_are_left_as_they_are(cli):
    put_image("data/-1/a.png"), put_image("data/2/b.png")
    assert "\n%2D1/a.png,-1\n" in cli("list", "data").out
    assert [s.label for s in samples(put("data/l.csv", "path,label\n2/b.png,%3D1\n2/b.png,'=1\n"))] == ["%3D1", "'=1"]


@pytest.mark.parametrize("verb", ["list data", "report out"])
def test_a_fifo_or_a_link_is_written_through(cli, cats, verb):
    os.mkfifo("pipe"), os.symlink("pipe", "stdout"), os.symlink(put("real", ""), "link")
    received = []
    for name in ("pipe", "stdout"):
        reader = threading.Thread(target=lambda: received.append(Path("pipe").read_bytes()), daemon=True)
        reader.start()
        assert cli(*verb.split(), "-o", name).status == 0
        reader.join(10)
    assert cli(*verb.split(), "-o", "link").status == 0
    assert stat.S_ISFIFO(os.lstat("pipe").st_mode) and os.path.islink("stdout") and os.path.islink("link")
    assert received == [Path("real").read_bytes()] * 2 != [b""] * 2


@pytest.mark.parametrize(
    ("verb", "other"), [("report", audit_page.SIGNATURE), ("audit", report.SIGNATURE)], ids=["report", "audit"]
)
def test_a_page_replaces_no_other_file(cli, cats, verb, other):
    for text in ("mine", other):
        status, _, err = cli(verb, "out", "-o", put("page.html", text))
        assert status == 2 and "page.html exists and is no " in err and Path("page.html").read_text() == text


def test_only_an_errors_own_lines_are_lines(cli, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr(path_verb, "open_version", fail)
    error = DetailedError.of("f failed on a\nb\x1b.png:", ["File 'prep.py'", "ValueError: c\rd"])
    assert cli("path", "out").err == "error: f failed on a\\nb\\x1b.png:\n  File 'prep.py'\n  ValueError: c\\rd\n"
    error = DataError("a\nb\x1b.png is missing")
    assert cli("path", "out").err == "error: a\\nb\\x1b.png is missing\n"
    assert "Traceback" in (err := cli("path", "out", "--verbose").err) and "\x1b" not in err


def test_a_preprocess_traceback_has_lines_and_a_files_name_has_none(cli):
    put_image("data/cat/a\nb.png"), put("raising.py", "def f(image, sample):\n    raise KeyError(1)\n")
    err = cli("build", "data", "-o", "out", "--preprocess", "raising.py:f", "--workers", 2).err
    assert err.splitlines()[:4] == [
        r"error: --preprocess f failed on cat/a\nb.png:",
        f'  File "{os.path.abspath("raising.py")}", line 2, in f',
        "    raise KeyError(1)",
        "  KeyError: 1",
    ]


def test_a_notebooks_table_shows_names_as_text():
    result = BuildResult(rejects=[Reject("list.txt", 2, "<b>\n.png", "missing")], warnings=["one", "t\x1bwo"])
    table = result._repr_html_()
    assert "list.txt:2: &lt;b&gt;\\n.png: missing</td>" in table and ">one\nt\\x1bwo</td>" in table


def test_an_address_that_pathlib_has_folded():
    assert [storage.absolute(Path(f"{scheme}://bucket/x")) for scheme in ("gs", "s3")] == [
        "gs://bucket/x",
        "s3://bucket/x",
    ]
    with pytest.raises(UsageError, match="gs://BUCKET/PATH"):
        storage.absolute(Path("gs://bucket/x").absolute())


def test_what_is_no_file_in_a_class_folder_is_passed_over(monkeypatch):
    def scandir(path, real=os.scandir):
        if "locked" in str(path):
            raise PermissionError(13, "Permission denied")
        return real(path)

    put_image("data/cat/a.png"), put_image("data/cat/.locked/b.png")
    os.mkfifo("data/cat/pipe"), os.mkfifo("data/cat/pipe.png")
    with socket.socket(socket.AF_UNIX) as listener, monkeypatch.context() as patch:
        listener.bind("data/cat/socket")
        patch.setattr(os, "scandir", scandir)
        result = build("data")
        assert (result.written, result.passed_over) == (1, 4)
        put_image("data/locked/c.png")
        with pytest.raises(Exception, match=r"cannot read .*data/locked/: Permission denied"):
            build("data")


def test_a_glob_over_a_loop_of_links_lists_each_image_once():
    labelled_images(4, folder="data/cat"), os.symlink("..", "data/cat/loop")
    assert len(samples("data/**/*.png")) == 4


def test_a_recursive_glob_means_what_pythons_does():
    for name in ("0", "1", "a/0", "a/^", "a/b/2", ".hidden/3", "[c]/4"):
        put_image(f"data/{name}.png")
    for pattern in ("**/[^0].png", "**/[!0].png", "[a]/**", "**/b/**/*.png", "**/[z-a].png", "**/*.png"):
        expected = [path for path in glob.glob(os.path.abspath(f"data/{pattern}"), recursive=True) if path[-1] == "g"]
        assert list(storage.expand(os.path.abspath(f"data/{pattern}"))) == sorted(expected)


@pytest.mark.parametrize("address", ["gs:///", "gs:/", "s3:///folder"])
def test_an_address_without_a_bucket(address):
    with pytest.raises(UsageError, match="names no bucket"):
        storage.absolute(address)


def test_output_named_as_stdout_is_the_whole_of_stdout(cli, cats):
    os.mkdir("dev"), os.symlink("/dev/fd/1", "dev/stdout")
    for verb in ("report out", "list data"):
        with open(verb, "w") as file:
            subprocess.run([*COMMAND, *verb.split(), "-o", "dev/stdout"], stdout=file, check=True)
    cli("report", "out")
    assert Path("report out").read_text() == Path("report.html").read_text()
    assert Path("list data").read_text() == cli("list", "data").out


def test_files_dated_1970_are_there(cli):
    labelled_images(6), build(shards=3)
    for path in Path("out").rglob("*"):
        os.utime(path, (0, 0))
    put_image("data/0.png", 9)
    assert build(shards=3).encoded == 1 and cli("rollback", "out").status == 0
