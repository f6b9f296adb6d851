"""A dataset is whole or absent, whatever happens to a build."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from beam_pipeline import DataError
from beam_pipeline.dataset.head import read_head
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.steps.commit import commit
from beam_pipeline.tools.verify import verify
from tests.dataset.rebuilding import made_once
from tests.helpers import build, labelled_images, manifest, put, put_image, shard_hashes, spawn, tree, wait_until

# A build that stops for good once it has finished two shards.
STALLING = """
import signal
import time
from beam_pipeline.cli import main
from beam_pipeline.steps import progress
from beam_pipeline.transforms import write

def write_shard(*given, write_shard=write.write_shard, done=[]):
    done.append(True)
    is_late = len(done) > 2
    while is_late and progress._trackers:
        open("stalled", "w").close()
        time.sleep(0.02)
    return write_shard(*given)

write.write_shard = write_shard
# A test run that was started in the background would pass Ctrl-C on as ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


@made_once
def built():
    """Returns the hashes of the shards that the stalled build should come to."""
    labelled_images(24)
    build(size=4), build(out="fresh", shards=4)
    return shard_hashes("fresh")


@pytest.fixture
def stalled_build(built):
    words = ["build", "data/list.txt", "-o", "out", "--size", "8", "--shards", "4", "--workers", "2"]
    process = psutil.Popen([sys.executable, "-c", STALLING, *words], stderr=subprocess.PIPE, text=True)
    try:
        wait_until(lambda: Path("stalled").exists() and len(list(Path("out").glob(".*/*/*/*.done"))) == 2)
        yield process
    finally:
        if process.poll() is None:
            process.kill()
        process.communicate()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_build_leaves_the_last_version_and_the_next_resumes_at_once(built, stalled_build, how):
    if how == signal.SIGKILL:  # while it lives, another build leaves its files alone
        work = tree("out/.shardwright-work")
        assert not build(size=4, keep=1).changed and tree("out/.shardwright-work") == work
    before, decoders = tree("out/v000001"), stalled_build.children()
    stalled_build.send_signal(how)
    status = stalled_build.wait(30)
    if how == signal.SIGINT:
        assert status == 130 and "Traceback" not in stalled_build.stderr.read()
    assert decoders and wait_until(lambda: all(map(has_ended, decoders)), 20)
    assert read_head("out").current == "v000001" and tree("out/v000001") == before
    result = build(shards=4)
    assert 0 < result.encoded < 24 and not Path("out/.shardwright-work").exists()
    assert shard_hashes() == built


def test_a_build_that_ran_elsewhere_is_presumed_dead_only_after_two_days():
    labelled_images(2)
    young, old = (put(f"out/.shardwright-work/{digit * 32}/started", "") for digit in "12")
    os.utime(young, (time.time() - 3600,) * 2), os.utime(old, (time.time() - 49 * 3600,) * 2)
    build()
    assert young.exists() and not old.parent.exists()


def test_a_full_disk(built):
    def limit_file_size():  # the kernel then refuses writes part-way through a shard, as on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    status, _, err = spawn("build", "data/list.txt", "-o", "out", "--max-rejects", "100%", preexec_fn=limit_file_size)
    assert status == 1 and err.startswith("error: cannot write ") and len(err.splitlines()) == 1
    assert read_head("out").current == "v000001" and verify(open_version("out")).ok
    assert not list(Path("out").rglob(".partial-*"))


@pytest.mark.parametrize("moment", ["_claim", "update_head"])
def test_of_two_builds_at_once_the_second_to_commit_loses(built, monkeypatch, moment):
    real = getattr(commit, moment)

    def let_another_build_in(*arguments):
        monkeypatch.setattr(commit, moment, real)
        assert build(size=5).changed
        return real(*arguments)

    monkeypatch.setattr(commit, moment, let_another_build_in)
    with pytest.raises(DataError, match=r"another build .* first"):
        build(size=6)
    assert manifest()["settings"]["size"] == "5x5" and verify(open_version("out")).ok
    assert sorted(path.name for path in Path("out").glob("v*")) == list(read_head("out").versions)


def test_everything_is_synced_before_the_head_moves(monkeypatch):
    labelled_images(6)
    synced, at_commit, fsync, replace = [], [], os.fsync, os.replace
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor)) or fsync(descriptor))

    def watch(source, target):
        if target == os.path.abspath("out/manifest.json"):
            at_commit.extend(item.st_ino for item in synced)
        replace(source, target)

    monkeypatch.setattr(os, "replace", watch)
    build(shards=2)
    needed = [Path("out"), Path("out/manifest.json"), Path("out/v000001"), *Path("out/v000001").rglob("*")]
    assert {path.stat().st_ino for path in needed} <= set(at_commit)
    assert synced[len(at_commit)].st_ino == Path("out").stat().st_ino  # and then the new name of the head


def test_other_peoples_files_are_never_touched():
    labelled_images(6)
    for name in ("notes.txt", "latest", "v000001/train-00000-of-00001.tfrecord", "v000002", ".shardwright-work/mine"):
        put(f"out/{name}", "theirs")
    theirs = tree("out")
    assert build().version == 3
    theirs |= {str(put("out/v000003/index/README", "theirs")): b"theirs"}
    assert build(size=4, keep=1).pruned == [3]
    assert tree("out").items() >= theirs.items() and os.listdir("out/v000003") == ["index"]
    put("other/manifest.json", '{"name": "an app"}')
    with pytest.raises(DataError, match="not written by shardwright"):
        build(out="other")
    assert tree("other") == {"other/manifest.json": b'{"name": "an app"}'}


def test_a_disk_without_links(monkeypatch):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse), monkeypatch.setattr(os, "symlink", refuse)
    labelled_images(6)
    build(shards=2), put_image("data/0.png", 50)
    assert build(shards=2).encoded == 1 and verify(open_version("out")).ok
    assert not os.path.lexists("out/latest")
