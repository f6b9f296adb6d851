"""The job on Beam's own portable engine, with workers from the installed wheel."""

import os
import sys
import time
from importlib.metadata import version
from pathlib import Path

import pytest

from beam_pipeline import storage
from examples.draw_scenes import draw_scenes
from tests.cluster.engines import PRISM, prism_server, worker_pool
from tests.cluster.environments import FLAGS, OPTIONS, install, photos_and_one_reject
from tests.helpers import (
    REPOSITORY,
    build,
    labelled_images,
    pack,
    put,
    put_image,
    shard_hashes,
    spawn,
    tf_payloads,
    wait_until,
)
from tests.recipes import draw_inputs, follow
from tests.services import upload
from tests.tools.test_audit import flawed_dataset

BUILD = ("build", "data/list.txt", "-o", "out", *FLAGS)


def test_a_build_a_rebuild_and_no_shuffle_give_the_local_bytes(prism):
    photos_and_one_reject()
    build(out="local", **OPTIONS)
    first = prism.run(*BUILD)
    assert (first.json["encoded"], shard_hashes()) == (40, shard_hashes("local")) and "Flink" not in first.err
    put_image("data/7.jpg", 99)
    build(out="local", **OPTIONS)
    assert (prism.run("rebuild", "out", "--json").json["encoded"], shard_hashes()) == (1, shard_hashes("local"))
    build(out="local", shuffle=False, **OPTIONS)
    assert (prism.run(*BUILD, "--no-shuffle").json["encoded"], shard_hashes()) == (0, shard_hashes("local"))
    assert not Path("out/.shardwright-work").exists()


def test_prism_runner_starts_prism_itself():
    photos_and_one_reject()
    build(out="local", **OPTIONS)
    outcome = spawn(*BUILD, "--", "--runner=PrismRunner", f"--prism_location={PRISM}")
    assert (outcome.status, shard_hashes()) == (0, shard_hashes("local")), outcome.err
    status, _, err = spawn(*BUILD, "--max-rejects", 0, "--", "--runner=PrismRunner", f"--prism_location={PRISM}")
    assert status == 1 and "1 of 41 rows was rejected" in err and "Traceback" not in err


def test_from_and_to_gcs_with_a_folder_that_is_listed_in_ranges(prism, bucket):
    for number in range(1200):
        put_image(f"data/{('cat', 'dog')[number % 2]}/{number}.png", number)
    upload("data", f"{bucket}/data")
    build("data", "local", shards=40, shuffle=False)
    flags = "--size", 8, "--shards", 40, "--no-shuffle"
    outcome = prism.run("build", f"{bucket}/data", "-o", f"{bucket}/out", *flags)
    assert (outcome.status, shard_hashes(f"{bucket}/out")) == (0, shard_hashes("local")), outcome.err
    assert not storage.at(bucket).children(f"{bucket}/out/.shardwright-work")


def test_a_failed_build_gives_its_cause(prism):
    photos_and_one_reject()
    status, _, err = prism.run(*BUILD, "--max-rejects", "0")
    assert status == 1 and "Traceback" not in err
    assert "data/list.txt:41: data/broken.jpg: not an image" in err and "1 of 41 rows was rejected" in err
    assert not Path("out/manifest.json").exists()


def test_no_pixels_cross_and_the_decoders_are_the_workers_not_the_bundles(prism, pool):
    labelled_images(200, extension="jpg")
    flags = "--size", "256", "--shards", "24", "--workers", "2"
    process, most = prism.start("build", "data/list.txt", "-o", "out", *flags), 0
    while process.poll() is None:
        most = max(most, len(pool.process.children(recursive=True)))
        time.sleep(0.01)
    assert process.returncode == 0 and most == 3  # one worker, and its two decoders
    assert 10_000 < sum(map(int, (pool.folder / "sent").read_text().split())) < 200 * 256 * 256 * 3 / 50


@pytest.mark.parametrize("victim", ["worker", "prism"])
def test_after_a_kill_the_next_run_resumes(prism, pool, victim):
    photos_and_one_reject()
    build(out="local", **OPTIONS)
    hold = put("data/7.jpg.hold", "")
    process = prism.start(*BUILD, "--workers", "2")
    wait_until(lambda: list(pool.folder.glob("held-*")) and list(Path("out").rglob("*.done")))
    (worker,) = pool.process.children()
    # Prism can miss a death that falls among a worker's messages, so let those arrive first.
    worker.suspend()
    time.sleep(1)
    for member in [prism.process] * (victim == "prism") + [*worker.children(), worker][::-1]:
        member.kill()
    assert process.wait(90) == 1 and not Path("out/manifest.json").exists()
    err = process.stderr.read()
    assert "Traceback" not in err and (victim == "worker" or prism.endpoint in err), err
    hold.unlink()
    with prism_server(pool) as again:
        assert again.run(*BUILD).json["encoded"] < 40
    assert shard_hashes() == shard_hashes("local")


def test_a_pipeline_of_ones_own(prism):
    labelled_images(6)
    for out, flags in (("local", []), ("prism", prism.flags)):
        outcome = spawn(REPOSITORY / "examples/own_pipeline.py", "data/list.txt", out, *flags, command=[sys.executable])
        assert outcome.status == 0, outcome.err
    assert shard_hashes("prism/dataset") == shard_hashes("local/dataset")
    assert len(tf_payloads(list(Path("prism/stock").glob("part-*")))) == 6


def test_selftest_passes(prism, bucket):
    outcome = prism.run("selftest", f"{bucket}/place")
    assert outcome.status == 0 and "1 worker wrote shards" in outcome.out, outcome.err
    assert storage.at(bucket).children(bucket) == []


def test_selftest_names_storage_that_is_not_shared(prism):
    status, _, err = prism.run("selftest", "/proc/self/cwd/place")  # another folder in each process
    assert status == 1 and "'build on the runner'" in err and "do not see the same" in err and not os.listdir()


def test_selftest_names_a_missing_package(tmp_path_factory, emulator):
    folder = tmp_path_factory.mktemp("bare")
    python = install(folder / "env", f"apache-beam=={version('apache-beam')}")
    beams_own = "apache_beam.runners.worker.worker_pool_main"
    with worker_pool(python, folder, emulator, beams_own) as pool, prism_server(pool) as prism:
        status, _, err = prism.run("selftest", "place")
    assert status == 1 and "Install shardwright there" in err, err


def test_an_archive_a_limit_and_a_function_that_workers_do_not_have(prism):
    labelled_images(20)
    put("prep.py", "def flip(image, sample):\n    return image.rotate(180)\n")
    source = pack("data", "a.tar.gz") + "/list.txt"
    for size in (8, 6):  # the second time, a worker unpacks it
        build(out="local", size=size, limit=12, preprocess="prep.py:flip")
        outcome = prism.run("build", source, "-o", "out", "--size", size, "--limit", 12, "--preprocess", "prep.py:flip")
        assert (outcome.status, shard_hashes()) == (0, shard_hashes("local")), outcome.err


def test_objects_and_masks(prism):
    draw_scenes(Path("scenes"), 12)
    for out, words in (
        ("objects", ["instances.json", "--instance-masks"]),
        ("masks", ["images", "--masks=scenes/masks"]),
    ):
        command = "build", "scenes/" + words[0], words[1], "--size", 32, "--fit", "crop", "-o"
        assert spawn(*command, f"local-{out}").status == 0
        outcome = prism.run(*command, out)
        assert (outcome.status, shard_hashes(out)) == (0, shard_hashes(f"local-{out}")), outcome.err


def test_shard_by_keeps_the_old_shards_under_new_numbers(prism, bucket):
    for day in (2, 1):
        labelled_images(6, folder=f"days/{day}", width=10 + day)
        build("days/*/list.txt", "local", shard_by="source")
        outcome = prism.run(
            "build", "days/*/list.txt", "-o", f"{bucket}/out", "--size", 8, "--shard-by", "source", "--json"
        )
        assert (outcome.json["encoded"], shard_hashes(f"{bucket}/out")) == (6, shard_hashes("local")), outcome.err


def test_an_audit_finds_what_a_local_one_does():
    flawed_dataset()
    here = spawn("audit", "out", "--json")
    there = spawn("audit", "out", "--json", "--", "--runner=PrismRunner", f"--prism_location={PRISM}")
    assert (there.status, there.json) == (3, here.json), there.err
    assert not Path("out/.shardwright-work").exists()


def test_an_export_gives_the_local_bytes():
    flawed_dataset()
    command = ("export", "out", "--format", "parquet", "-o")
    spawn(*command, "here")
    there = spawn(*command, "there", "--", "--runner=PrismRunner", f"--prism_location={PRISM}")
    assert there.status == 0, there.err
    local, remote = ({path.name: path.read_bytes() for path in Path(one).iterdir()} for one in ("here", "there"))
    assert local == remote


def test_the_recipe_for_a_cluster(monkeypatch):
    draw_inputs(monkeypatch)
    follow("A cluster", spawn, f"--runner=PrismRunner --prism_location={PRISM}")
