"""The real DataflowRunner, against the GCS emulator and a mock of Dataflow's REST API.

The mock does what a worker would: it installs the staged wheel beside Beam, and runs the staged graph there.
"""

import json
import os
import sys
from pathlib import Path

import pytest

from beam_pipeline import storage
from beam_pipeline.dataset.head import read_head
from tests.cluster.environments import FLAGS, OPTIONS, install, photos_and_one_reject, run
from tests.helpers import REPOSITORY, manifest, put, shard_hashes, spawn
from tests.services import QuietHandler, http_server, proxy_to, upload

PYTHON = REPOSITORY / ".venv-dataflow/bin/python"
LAUNCHER = [PYTHON, "-m", "beam_pipeline"]
LINK = "https://console.cloud.google.com/dataflow/jobs/europe-west1/job-1?project=some-project"


def staged(bucket, ending, folder="tmp"):
    files = dict(storage.at(bucket).walk(f"{bucket}/{folder}"))
    name = max((name for name in files if name.endswith(ending)), key=lambda name: files[name].stamp)
    return put(name.rpartition("/")[2], storage.at(bucket).read(f"{bucket}/{folder}/{name}")).resolve()


class Dataflow:
    def __init__(self, bucket, workers):
        self.bucket, self.workers, self.jobs, self.outcome, self.port = bucket, workers, [], None, 0
        self.environment = {}

    def work(self):
        if self.outcome is None:
            beam = run(PYTHON, "-c", "from importlib.metadata import version; print(version('apache-beam'))").strip()
            python = install(self.workers, f"apache-beam=={beam}", staged(self.bucket, ".whl"))
            script = Path(__file__).with_name("run_staged.py")
            self.outcome = spawn(
                script, staged(self.bucket, "pipeline.pb"), command=[python, "-P"], env=os.environ | self.environment
            )
        return self.outcome

    def handler(self):
        service = self

        class Handler(QuietHandler):
            def do_POST(self):
                service.outcome = None
                service.jobs.append(json.loads(self.body()))
                self.answer(200, json.dumps({"id": "job-1", "currentState": "JOB_STATE_PENDING"}).encode())

            def do_GET(self):
                status, _, log = service.work()
                error = {"messageImportance": "JOB_MESSAGE_ERROR", "messageText": log, "time": "2026-01-01T00:00:00Z"}
                job = {"id": "job-1", "currentState": "JOB_STATE_FAILED" if status else "JOB_STATE_DONE"}
                self.answer(200, json.dumps({"jobMessages": [error]} if "/messages" in self.path else job).encode())

        return Handler

    @property
    def flags(self):
        where = f"--temp_location={self.bucket}/tmp --dataflow_endpoint=http://localhost:{self.port}"
        return f"--runner=DataflowRunner --project=some-project --region=europe-west1 --no_auth {where}".split()

    def build(self, *ours, beam=(), source="data/list.txt"):
        places = f"{self.bucket}/{source}", "-o", f"{self.bucket}/out"
        return spawn("build", *places, *FLAGS, *ours, "--", *self.flags, *beam, command=LAUNCHER)


@pytest.fixture
def dataflow(bucket, tmp_path_factory):
    photos_and_one_reject()
    upload("data", f"{bucket}/data")
    service = Dataflow(bucket, tmp_path_factory.getbasetemp() / "dataflow-worker")
    with http_server(service.handler()) as service.port:
        yield service


def test_a_job_that_is_done_gives_the_local_bytes(dataflow, bucket):
    outcome = dataflow.build()
    assert outcome.status == 0, outcome.err
    assert (outcome.json["written"], outcome.json["job"]) == (40, LINK) and f"Job: {LINK}" in outcome.err
    assert spawn("build", "data/list.txt", "-o", "out", *FLAGS, command=LAUNCHER).status == 0
    assert shard_hashes(f"{bucket}/out") == shard_hashes()
    metadata = next(dataflow.workers.glob("lib/*/site-packages/shardwright-*/METADATA")).read_text()
    assert f"Requires-Dist: pillow=={manifest()['codecs']['pillow']}\n" in metadata
    assert not list(dataflow.workers.glob("lib/*/site-packages/tensorflow"))


def test_a_job_that_fails_gives_its_cause(dataflow, bucket):
    status, _, err = dataflow.build("--max-rejects", "0")
    assert status == 1 and "broken.jpg: not an image" in err and "Traceback" not in err
    assert read_head(f"{bucket}/out").current is None


def test_without_waiting_the_job_publishes_by_itself(dataflow, bucket):
    outcome = dataflow.build("--no-wait")
    assert (outcome.status, outcome.json["job"], dataflow.outcome) == (0, LINK, None)
    assert dataflow.work().status == 0
    assert storage.at(bucket).children(f"{bucket}/out") == [
        ".huggingface.yaml",
        ".shardwright-builds/",
        "manifest.json",
        "v000001/",
    ]


def test_a_dry_run_submits_nothing(dataflow, bucket):
    outcome = dataflow.build(beam=["--dry_run=True"])
    assert (outcome.status, dataflow.jobs, storage.at(bucket).children(bucket)) == (0, [], ["data/"]), outcome.err


def test_the_graph_is_the_same_size_for_a_hundred_rows_and_a_million(dataflow, bucket):
    sizes = []
    for rows in (100, 1_000_000):
        storage.at(bucket).write(f"{bucket}/data/many.txt", b"".join(b"%d.jpg 1\n" % (n % 40) for n in range(rows)))
        where = f"--template_location={bucket}/template", f"--staging_location={bucket}/{rows}/tmp"
        outcome = dataflow.build(beam=where, source="data/many.txt")
        assert (outcome.status, dataflow.jobs) == (0, []), outcome.err
        sizes.append(staged(f"{bucket}/{rows}", "pipeline.pb").stat().st_size)
    assert sizes[1] < sizes[0] * 1.3  # a list of several parts adds a few steps


def test_an_installed_package_ships_itself_too(dataflow, bucket, distributions, tmp_path):
    python = install(tmp_path / "env", f"{distributions['wheel']}[dataflow]")
    places = f"{bucket}/data/list.txt", "-o", f"{bucket}/out"
    outcome = spawn("build", *places, *FLAGS, "--", *dataflow.flags, command=[python.with_name("shardwright")])
    assert (outcome.status, outcome.json["written"]) == (0, 40), outcome.err


def test_the_template_launcher(dataflow, bucket):
    """It gets its parameters and Beam's flags in one list, and must stage the job and end."""
    settings = f'sources = ["data/list.txt"]\nsize = 8\nshards = 3\nsplit = "{OPTIONS["split"]}"\n'
    storage.at(bucket).write(f"{bucket}/nightly.toml", settings.encode())
    given = {"config": f"{bucket}/nightly.toml", "sources": "", "out": f"{bucket}/out", "flags": "--max-rejects 1"}
    declared = json.loads((REPOSITORY / "deploy/metadata.json").read_text())["parameters"]
    assert {parameter["name"] for parameter in declared} == set(given)
    service_flags = [f"--template_location={bucket}/job_object", "--job_name=nightly", "--sdk_container_image=ours:1"]
    service_flags += [f"--staging_location={bucket}", "--added_by_the_service=1"]
    words = [*dataflow.flags, *(f"--{name}={value}" for name, value in given.items()), *service_flags]
    outcome = spawn(REPOSITORY / "deploy/launcher.py", *words, command=[PYTHON])
    assert (outcome.status, dataflow.jobs) == (0, []), outcome.err
    assert json.loads(storage.at(bucket).read(f"{bucket}/job_object"))["name"] == "nightly"
    run(PYTHON, Path(__file__).with_name("run_staged.py"), staged(bucket, "pipeline.pb", "staging"))
    assert manifest(f"{bucket}/out")["counts"]["written"] == 40


def test_without_the_extra_it_names_it(dataflow, bucket):
    words = "build", f"{bucket}/data/list.txt", "-o", f"{bucket}/out", "--", *dataflow.flags
    status, _, err = spawn(*words, command=[sys.executable, "-m", "beam_pipeline"])
    assert status == 2 and "shardwright[dataflow]" in err


def test_selftest_passes_and_names_a_missing_permission(dataflow, bucket, emulator):
    outcome = spawn("selftest", f"{bucket}/place", "--json", "--", *dataflow.flags, command=LAUNCHER)
    assert (outcome.status, len(dataflow.jobs)) == (0, 2), outcome.err
    with proxy_to(emulator) as proxy:
        proxy.fault = lambda method, path: 403 if method == "POST" else None
        dataflow.environment = {"STORAGE_EMULATOR_HOST": proxy.url}
        status, _, err = spawn("selftest", f"{bucket}/place", "--", *dataflow.flags, command=LAUNCHER)
    assert status == 1 and "'build on the runner'" in err and "a permission is missing" in err
    assert not storage.at(bucket).children(f"{bucket}/place")
