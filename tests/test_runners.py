"""What is refused before anything runs. tests/cluster runs the runners themselves."""

import os
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import Mock

import grpc
import psutil
import pytest
from apache_beam.runners.worker import statesampler

from beam_pipeline import ShardwrightError, UsageError
from beam_pipeline.dataset import workspace
from beam_pipeline.launch import job, job_server, selftest
from beam_pipeline.launch.runners import Runner, choose_runner
from tests.helpers import build, labelled_images, put
from tests.services import QuietHandler, free_port, http_server

DATAFLOW = "--runner=DataflowRunner --project=p --region=r"
REFUSALS = [
    (f"list.txt -o gs://b/out -- {DATAFLOW} --temp_location=gs://b/tmp", "name it as gs://"),
    (f"gs://b/list.txt -o out -- {DATAFLOW} --temp_location=gs://b/tmp", "cannot see /"),
    (f"gs://b/l.txt -o gs://b/out --root pics -- {DATAFLOW} --temp_location=gs://b/tmp", "cannot see pics"),
    ("gs://b/list.txt -o gs://b/out -- --runner=DataflowRunner", "--project=PROJECT --region=REGION --temp_loc"),
    (f"gs://b/list.txt -o gs://b/out -- {DATAFLOW} --temp_location=/tmp", "must be a folder in a bucket"),
    ("list.txt -o out -- --runner=PortableRunner", "--job_endpoint"),
    ("list.txt -o out -- --runner=DaskRunner", "drops branches"),
    ("list.txt -o out -- --max_bundle_size=1", "Beam does not know --max_bundle_size"),
    ("list.txt -o out -- --runner=PrismRunner --size=8", "own flags go before the --"),
    ("list.txt -o out -- --runner=FlinkRunner --checkpointing_interval=9", "never ends"),
    ("list.txt -o out -- --runner=FlinkRunner --state_backend=rocksdb", "add --state_backend_storage_path"),
    ("list.txt -o out --no-wait -- --runner=PrismRunner", "start Prism yourself"),
    ("list.txt -o out --no-wait", "needs a runner whose job outlives"),
    ("list.txt -o out --no-wait -- --runner=FlinkRunner --flink_master=localhost:1 --parallelism=1", "submit_uber_jar"),
    ("list.txt -o out --no-wait -- --runner=FlinkRunner --flink_submit_uber_jar", "--flink_master=HOST"),
    ("list.txt -o out --no-wait -- --runner=SparkRunner", "--spark_submit_uber_jar"),
    (
        "l -o out --no-wait -- --runner=PortableRunner --job_endpoint=localhost:1 --environment_type=LOOPBACK",
        "inside it",
    ),
]


@pytest.mark.parametrize(("words", "message"), REFUSALS)
def test_refusals_come_before_any_request_or_pipeline(cli, monkeypatch, proxy, words, message):
    pipelines = []
    monkeypatch.setattr(Runner, "pipeline", lambda *given: pipelines.append(given))
    status, _, err = cli("build", *words.split())
    assert status == 2 and message in err
    assert (pipelines, proxy.requests) == ([], [])


def test_flinks_parallelism_is_never_silently_one():
    class NoSlots(QuietHandler):
        def do_GET(self):
            self.answer(200, b'{"slots-total": 0, "slots-available": 0}')

    def flink(port, *flags):
        return choose_runner(["--runner=FlinkRunner", f"--flink_master=127.0.0.1:{port}", *flags], [])

    with http_server(NoSlots) as port, pytest.raises(UsageError, match="no task slots"):
        flink(port)
    with pytest.raises(UsageError, match="give --parallelism=N"):
        flink(free_port())
    assert flink(free_port(), "--parallelism=3", "--max_bundle_size", "1").overrides == {}


def test_a_wrong_endpoint_is_named(monkeypatch):
    monkeypatch.setattr(job_server, "_ANSWER_SECONDS", 0.2)
    labelled_images(1)
    endpoint = f"127.0.0.1:{free_port()}"
    with pytest.raises(ShardwrightError, match=f"no job server answers at {endpoint}"):
        build(beam_args=["--runner=PortableRunner", f"--job_endpoint={endpoint}", "--environment_type=LOOPBACK"])


@pytest.fixture
def few_images(monkeypatch):
    monkeypatch.setattr(selftest, "IMAGES", 24)


def test_selftest_gives_the_likely_cause_a_line_of_its_own(cli, monkeypatch, few_images):
    monkeypatch.setattr(selftest, "build", Mock(side_effect=ShardwrightError("a\nb: Forbidden")))
    *_, error, cause = cli("selftest", "place").err.splitlines()
    assert error == r"error: selftest failed at the step 'build on the runner': a\nb: Forbidden"
    assert cause.startswith("  Most likely a permission is missing")


def test_selftest_passes_here_and_leaves_nothing(cli, few_images):
    outcome = cli("selftest", "place", "--json")
    assert (outcome.json["ok"], outcome.json["workers"], os.listdir()) == (True, 1, [])


def test_selftest_sees_other_bytes(cli, monkeypatch, few_images):
    def with_other_seed(source, out, **options):
        return build(source, out, **options, seed=int("selftest-" in out))

    monkeypatch.setattr(selftest, "build", with_other_seed)
    status, _, err = cli("selftest", "place")
    assert status == 1 and "'compare with a local build'" in err and "shards differ" in err and not os.listdir()


@pytest.mark.parametrize(("state", "is_dead"), [("FAILED", True), ("RUNNING", False), (None, False)])
def test_only_a_final_state_lets_the_next_build_delete_a_jobs_work(monkeypatch, state, is_dead):
    class Job:
        def wait_until_finish(self):
            raise RuntimeError("the stream broke")

        @property
        def state(self):
            if state is None:
                raise grpc.RpcError
            return state

    def submit(run, *_):
        put(f"{run.work}/started", "")
        return SimpleNamespace(run=lambda **_: Job())

    labelled_images(2)
    with monkeypatch.context() as patch, pytest.raises(ShardwrightError, match="the stream broke") as caught:
        patch.setattr(job, "_pipeline", submit)
        build(beam_args=["--runner=PortableRunner", "--job_endpoint=localhost:1"])
    assert [leftover.is_dead for leftover in workspace.leftovers(os.path.abspath("out"))] == [is_dead]
    assert ("lost contact" in str(caught.value)) != is_dead


@pytest.mark.parametrize("mode", ["multi_threading", "multi_processing"])
def test_what_a_build_starts_listens_on_loopback_only_and_flushes_on_no_timer(mode, monkeypatch):
    monkeypatch.delattr("apache_beam.runners.worker.data_plane.TimeBasedBufferingClosableOutputStream")

    def listening():
        found = set()
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                found |= {one.laddr for one in process.net_connections() if one.status == psutil.CONN_LISTEN}
        return found

    labelled_images(2)
    before, seen = listening(), set()
    flags = [f"--direct_running_mode={mode}", "--direct_num_workers=1"]
    build(beam_args=flags, on_progress=lambda *_: seen.update(listening() - before))
    assert seen and {address.ip for address in seen} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_beams_other_file_systems_are_refused_as_a_destination():
    with pytest.raises(UsageError, match="hdfs://localhost has no conditional write"):
        build("list.txt", "hdfs://localhost/out")


def test_a_local_job_does_not_wait_long_for_beams_timer_after_each_stage(monkeypatch):
    stock, periods = statesampler.StateSampler, set()
    stop = stock.stop
    monkeypatch.setattr(stock, "stop", lambda sampler: (periods.add(sampler.sampling_period_ms), stop(sampler)))
    labelled_images(2)
    build()
    assert periods == {5} and statesampler.StateSampler is stock
