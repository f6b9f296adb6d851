"""Run a graph that reads a dataset, and wait for the file in which it leaves its result."""

import tempfile
from collections.abc import Callable, Sequence

import apache_beam as beam

from beam_pipeline import storage
from beam_pipeline.errors import UsageError
from beam_pipeline.launch.failures import unshared_disk
from beam_pipeline.launch.progress import Callbacks
from beam_pipeline.launch.runners import Runner, choose_runner
from beam_pipeline.launch.watch import Watcher
from beam_pipeline.steps import progress
from beam_pipeline.steps.run import Run


def waiting_runner(verb: str, beam_args: Sequence[str], paths: Sequence[str]) -> Runner:
    """The runner for a verb that needs its job's result."""
    runner = choose_runner(beam_args, paths)
    if runner.only_stages:
        raise UsageError(f"{verb} waits for its job; drop --dry_run and --template_location")
    runner.configure_file_systems()
    return runner


def run_graph(
    run: Run, graph: Callable[[Run], beam.PTransform], records: int, runner: Runner, callbacks: Callbacks
) -> bytes:
    """On a cluster the result comes through the work folder, which the caller clears up."""
    with tempfile.TemporaryDirectory() as scratch:
        run = runner.with_result_path(run, scratch)
        pipeline = runner.pipeline(run.codecs, scratch)
        _ = pipeline | graph(run)
        with Watcher(run, runner, scratch, callbacks) as watcher:
            progress.announce(run, records, [])
            watcher.submit(pipeline)
            watcher.wait()
        path = str(run.result_path)
        data = storage.at(path).read_if_present(path)
    if data is None:
        raise unshared_disk(run.work)
    if callbacks.on_warning:
        for warning in runner.warnings:
            callbacks.on_warning(warning)
    return data
