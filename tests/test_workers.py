"""The processes that write shards: how many there are, what they share, and what happens when one dies."""

import os
import signal
import threading
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from beam_pipeline import ShardwrightError
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.steps import packing
from beam_pipeline.steps.write import dispatch
from beam_pipeline.tools.verify import verify
from beam_pipeline.workers import pool
from beam_pipeline.workers.capacity import PixelBudget, usable_cores
from beam_pipeline.workers.pool import Crew, Pool
from tests.helpers import REPOSITORY, build, labelled_images, put, put_image, put_list, shard_hashes, tree

# It leaves the pixels alone. Files beside it say what becomes of the process that has a certain image.
STEP = """
import os, sys, time
def step(image, sample):
    assert "apache_beam" not in sys.modules
    open(f"{os.getpid()}.pid", "w").close()
    if os.path.exists(fate := sample.key + ".signal"):
        os.kill(os.getpid(), int(open(fate).read()))
    time.sleep(0.02)
    return image
"""


@pytest.fixture
def step():
    return f"{put('step.py', STEP)}:step"


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "250000 100000"}, 3),
        ({"jobs/cpu.max": "400000 100000", "jobs/ours/cpu.max": "max 100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_cgroup_limits(files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name, text in files.items():
        put(name, text)
    assert usable_cores(tmp_path, put("membership", "0::/jobs/ours\n")) == cores


def test_one_shard_keeps_several_processes_busy_and_is_the_same_as_from_one(step):
    labelled_images(48), put("data/20.png", b"junk")
    options = {"shards": 1, "max_rejects": 1, "compression": "gzip"}
    assert build(workers=3, preprocess=step, **options).encoded == 47
    pids = [int(path.stem) for path in Path().glob("*.pid")]
    assert len(pids) == 3 and not any(map(psutil.pid_exists, pids))
    build(out="one", **options)
    assert shard_hashes() == shard_hashes("one")
    assert list(tree("out/v000001/index").values()) == list(tree("one/v000001/index").values())
    assert not Path("out/.shardwright-work").exists()


def test_many_rows_are_matched_placed_and_counted_by_the_processes_as_by_one(monkeypatch):
    monkeypatch.setattr(packing, "_SMALL_BYTES", 0)  # or the parent would do these itself
    for number in range(3):
        put_image(f"data/{number}.png", number)
    rows = [(f"{folder}/{number}.png", number % 5) for folder in ("a", "b") for number in range(400)]
    for name, _ in rows:
        Path("data", name).parent.mkdir(exist_ok=True)
        os.link(f"data/{len(name) % 3}.png", f"data/{name}")
    results = {}
    for workers in (1, 2):
        options = {"out": f"out{workers}", "workers": workers, "split": "train=0.8,val=0.2"}
        first = build(put_list(rows), **options)
        second = build(put_list([*rows[100:-1], (rows[-1][0], 9)]), shards=3, shuffle=False, **options)
        results[workers] = first.warnings, first.splits, second.encoded, second.changes, shard_hashes(f"out{workers}")
    assert results[1] == results[2] and second.encoded == 0 and first.warnings
    assert (second.changes["removed"], second.changes["relabelled"]) == (100, 1)


@pytest.mark.parametrize(("shards", "crashing"), [(1, ["5.png", "6.png"]), (8, ["5.png"])], ids=["in parts", "whole"])
def test_an_image_that_crashes_its_decoder_is_the_only_one_rejected(step, shards, crashing):
    rows = labelled_images(32)
    for name in crashing:
        put(f"{name}.signal", str(int(signal.SIGSEGV)))
    result = build(workers=2, preprocess=step, shards=shards, max_rejects=2)
    assert [(Path(one.path).name, one.reason) for one in result.rejects] == [
        (name, "it crashed the decoder or --preprocess (Segmentation fault)") for name in crashing
    ]
    build(put_list([row for row in rows if row[0] not in crashing], "data/others.txt"), "others", shards=shards)
    assert shard_hashes() == shard_hashes("others") and verify(open_version("out")).ok


def test_a_process_that_is_killed_fails_the_build_and_names_its_image(step):
    labelled_images(6), put("4.png.signal", str(int(signal.SIGKILL)))
    with pytest.raises(ShardwrightError, match=r"died \(Killed\).* working on \S+/data/4\.png$"):
        build(workers=2, preprocess=step, max_rejects=6)
    assert not Path("out/manifest.json").exists()


def test_crashes_without_end_fail_the_build(step, monkeypatch):
    monkeypatch.setattr(dispatch, "MAX_CRASHES", 1)
    for name, _ in labelled_images(6):
        put(f"{name}.signal", str(int(signal.SIGABRT)))
    with pytest.raises(ShardwrightError, match=r"over 1 images of one shard crashed .*: \S+\.png, \S+\.png$"):
        build(workers=2, preprocess=step, max_rejects=6)


def test_a_failure_in_one_part_stops_the_others():
    labelled_images(64)
    code = """
import os, time
def step(image, sample):
    open(sample.key + ".seen", "w").close()
    if sample.key == "16.png":
        raise ValueError("no")
    while not os.path.exists("16.png.seen"):
        time.sleep(0.01)
    time.sleep(1)
    return image
"""
    with pytest.raises(ShardwrightError, match="ValueError: no"):
        build(workers=2, preprocess=f"{put('late.py', code)}:step", shards=1, shuffle=False)
    assert not Path("15.png.seen").exists() and not list(Path("out").rglob("part-*"))


def hold(pixels, link):
    with link.admit(pixels):
        return os.getpid()


def test_huge_images_wait_for_room_across_processes(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)
    monkeypatch.setattr(pool, "_budget", budget := PixelBudget(30_000_000))
    with closing(Pool(2)) as processes:
        crew = Crew(processes, hold)
        crew.run(1)
        waiting = threading.Thread(target=crew.run, args=(20_000_000,))
        with budget.admit(20_000_000):
            waiting.start()
            assert crew.run(100) != os.getpid()
            waiting.join(1)
            assert waiting.is_alive()
        waiting.join(60)
        assert not waiting.is_alive()
    assert budget._free == 30_000_000
