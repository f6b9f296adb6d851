"""The portable path that Flink also uses: a job service, and a pool of workers that have only the wheel.

The engine is Beam's own job service, for what Prism cannot show. No test here runs Flink itself.
"""

import json
import shlex
import sys
from pathlib import Path

import pytest

from tests.cluster.environments import FLAGS, OPTIONS, photos_and_one_reject
from tests.helpers import build, put, put_image, shard_hashes, spawn
from tests.services import QuietHandler, free_port, http_server, serving, upload

JOB_SERVICE = [sys.executable, str(Path(__file__).with_name("job_service.py"))]


@pytest.fixture
def portable(pool):
    port = free_port()
    with serving([*JOB_SERVICE, "--job-port", port, "--options", "options.json"], port):
        flags = f"--runner=PortableRunner --job_endpoint=localhost:{port} --parallelism=2"
        yield lambda source, out, *ours, beam=(): spawn(
            "build", source, "-o", out, *FLAGS, *ours, "--", *flags.split(), *pool.flags, *beam
        )


def test_a_build_and_a_rebuild_equal_the_local_ones_and_both_workers_decode(pool, portable):
    photos_and_one_reject()
    build(out="local", **OPTIONS)
    before = set(pool.folder.glob("read-by-*"))
    assert portable("data/list.txt", "out").json["encoded"] == 40
    assert shard_hashes() == shard_hashes("local") and len(set(pool.folder.glob("read-by-*")) - before) == 2
    put_image("data/7.jpg", 99)
    build(out="local", **OPTIONS)
    rebuilt = portable("data/list.txt", "out").json
    assert (rebuilt["version"], rebuilt["encoded"], rebuilt["reused"]) == (2, 1, 39)
    assert shard_hashes() == shard_hashes("local") and not Path("out/.shardwright-work").exists()


def test_the_s3_flags_reach_external_workers(portable, s3_bucket, minio, monkeypatch):
    photos_and_one_reject(6), upload("data", f"{s3_bucket}/data")
    build(out="local", **OPTIONS)
    with monkeypatch.context() as patch:
        patch.delenv("SHARDWRIGHT_FILE_SYSTEM_OPTIONS")
        outcome = portable(f"{s3_bucket}/data/list.txt", f"{s3_bucket}/out", beam=[f"--s3_endpoint_url={minio}"])
    assert outcome.status == 0, outcome.err
    assert shard_hashes(f"{s3_bucket}/out") == shard_hashes("local")


def test_workers_that_do_not_share_the_disk_are_found_out(pool, portable):
    photos_and_one_reject(6)
    status, _, err = portable("data/list.txt", "/proc/self/cwd/unshared")  # another folder in each process
    assert status == 1 and "Workers that do not share this disk" in err
    assert (pool.folder / "unshared/manifest.json").exists()


def test_the_flink_launcher_asks_for_every_slot(pool):
    """Through the real FlinkRunner, to stand-ins for Flink's REST API and its job server."""

    class Overview(QuietHandler):
        def do_GET(self):
            self.answer(200 if self.path == "/overview" else 404, b'{"slots-total": 8, "slots-available": 6}')

    photos_and_one_reject(6)
    build(out="local", **OPTIONS)
    java = put("java", f'#!/bin/sh\nexec {shlex.join(JOB_SERVICE)} --options options.json "$@"\n').resolve()
    java.chmod(0o755)
    with http_server(Overview) as port:
        flags = ["--runner=FlinkRunner", f"--flink_master=127.0.0.1:{port}", f"--job_server_java_launcher={java}"]
        flags += [f"--flink_job_server_jar={put('server.jar', b'').resolve()}", *pool.flags]
        outcome = spawn("build", "data/list.txt", "-o", "out", *FLAGS, "--", *flags, "--auto_watermark_interval=5")
        refused = spawn("build", "data/list.txt", "-o", "out", *FLAGS, "--", *flags, "--auto_watermark=5")
    assert refused.status == 2 and "nor the job server knows --auto_watermark" in refused.err
    assert outcome.status == 0, outcome.err
    assert int(json.loads(Path("options.json").read_text())["parallelism"]) == 6
    assert shard_hashes() == shard_hashes("local")


def test_a_portable_server_that_is_flinks_gets_its_warning(pool):
    photos_and_one_reject(6)
    port = free_port()
    with serving([*JOB_SERVICE, "--job-port", port, "--options", "options.json"], port):
        flags = "--runner=PortableRunner", f"--job_endpoint=localhost:{port}", *pool.flags
        assert "Flink's default is 1" in spawn("build", "data/list.txt", "-o", "out", *FLAGS, "--", *flags).err
