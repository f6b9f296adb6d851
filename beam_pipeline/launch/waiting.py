"""Run a graph that reads a dataset, and wait for the file in which it leaves its result."""

import dataclasses
import os
import tempfile
from collections.abc import Callable

import apache_beam as beam

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.errors import ShardwrightError
from beam_pipeline.launch.failures import in_own_words
from beam_pipeline.launch.runners import Runner
from beam_pipeline.launch.watch import Callbacks, Watcher
from beam_pipeline.steps import progress
from beam_pipeline.steps.run import Run


def run_graph(
    run: Run, graph: Callable[[Run], beam.PTransform], records: int, runner: Runner, callbacks: Callbacks
) -> bytes:
    """On a cluster the result comes through the work folder, which the caller clears up."""
    with tempfile.TemporaryDirectory() as scratch:
        path = os.path.join(scratch, workspace.RESULT) if runner.is_local else storage.join(run.work, workspace.RESULT)
        run = dataclasses.replace(run, result_path=path)
        pipeline = runner.pipeline(run.codecs, scratch)
        _ = pipeline | graph(run)
        with Watcher(run, runner, scratch, callbacks) as watcher, in_own_words():
            progress.announce(run, records, [])
            if runner.is_local:
                watcher.wait(lambda: pipeline.run(test_runner_api=False).wait_until_finish())
            else:  # not in the watcher's thread: starting a job server sets a signal handler
                job = pipeline.run(test_runner_api=False)
                if (link := runner.job_link(job)) and callbacks.on_submit:
                    callbacks.on_submit(link)
                watcher.wait(job.wait_until_finish)
        data = storage.at(path).read_if_present(path)
    if data is None:
        raise ShardwrightError(
            f"the job ended without an error, but its findings are not in {run.work}. Workers that do not share this "
            "disk write to their own; use gs://, or a folder that every machine mounts at the same path"
        )
    return data
