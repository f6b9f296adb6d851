"""What is refused before anything runs. tests/cluster runs the runners themselves."""

import pytest

from beam_pipeline import UsageError
from beam_pipeline.launch.runners import Runner, choose_runner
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
    ("list.txt -o out --no-wait", "needs a runner whose job outlives"),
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
    assert "default is 1" in choose_runner(["--runner=PortableRunner", "--job_endpoint=localhost:1"], []).warnings[0]
