"""A failed job's message gives the cause, whichever of a worker's answers reaches the runner first."""

import traceback

import pytest
from apache_beam.portability.api import beam_fn_api_pb2
from apache_beam.runners.worker.sdk_worker import BundleProcessorCache, SdkWorker

from beam_pipeline.errors import DataError, DetailedError, ShardwrightError
from beam_pipeline.launch.failures import in_own_words


class Broken:
    """Stands where Beam's worker looks for the steps of a bundle."""

    def __init__(self, error):
        self.error = error

    def __getitem__(self, _):
        raise self.error

    def cleanup(self, _):
        pass


def answers_of_a_worker_that_raises(error):
    cache = BundleProcessorCache(frozenset(), None, Broken(error), Broken(error))
    worker = SdkWorker(cache)
    with pytest.raises(type(error)) as failure:
        worker.process_bundle(beam_fn_api_pb2.ProcessBundleRequest(), "inst001")
    split = worker.process_bundle_split(beam_fn_api_pb2.ProcessBundleSplitRequest(instruction_id="inst001"), "inst002")
    return {"bundle": "".join(traceback.format_exception(failure.value)), "split": split.error}


@pytest.mark.parametrize("answer", ["bundle", "split"])
@pytest.mark.parametrize(
    "error, kind, message",
    [
        (
            ModuleNotFoundError("No module named 'beam_pipeline'"),
            ShardwrightError,
            "the job failed: ModuleNotFoundError: No module named 'beam_pipeline' (--verbose shows the runner's log)",
        ),
        (DataError("list.txt:3: no label\nAdd one"), DataError, "list.txt:3: no label\nAdd one"),
        (
            DetailedError.of("f failed:", ["File 'f.py'", "KeyError: 1"]),
            DetailedError,
            "f failed:\n  File 'f.py'\n  KeyError: 1",
        ),
    ],
    ids=["another's", "ours", "with lines"],
)
def test_the_cause_is_named(error, kind, message, answer):
    text = answers_of_a_worker_that_raises(error)[answer]
    with pytest.raises(ShardwrightError) as failure, in_own_words():
        raise RuntimeError(f"Pipeline job-001 failed in state FAILED: {text}")
    assert (type(failure.value), str(failure.value)) == (kind, message)
