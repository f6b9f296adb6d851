"""Run the audit's job, and wait for what it finds."""

import dataclasses
import os
import tempfile
from contextlib import ExitStack

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.documents import from_json
from beam_pipeline.dataset.versions import Version
from beam_pipeline.errors import ShardwrightError, UsageError
from beam_pipeline.launch.failures import in_own_words
from beam_pipeline.launch.runners import Runner
from beam_pipeline.launch.watch import Callbacks, Watcher
from beam_pipeline.model.spec import Spec
from beam_pipeline.steps import progress
from beam_pipeline.steps.audit.findings import AuditOutcome
from beam_pipeline.steps.run import Run
from beam_pipeline.transforms.audit import AuditVersion


def run_audit(version: Version, runner: Runner, workers: int | None, callbacks: Callbacks) -> AuditOutcome:
    if runner.only_stages:
        raise UsageError("an audit waits for its job, so it cannot be a template or a dry run")
    version.check_whole()
    if not version.manifest.image:
        return AuditOutcome()
    records = version.manifest.counts.written
    run = Run(out=storage.parent(version.path), spec=Spec(), workers=workers or runner.default_workers())
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        path = os.path.join(scratch, workspace.RESULT)
        if not runner.is_local:
            path = storage.join(run.work, workspace.RESULT)
            stack.callback(workspace.remove_work, run.work)
            stack.enter_context(workspace.alive(run.work))
        run = dataclasses.replace(run, result_path=path)
        pipeline = runner.pipeline(run.codecs, scratch)
        _ = pipeline | AuditVersion(run, version.path, records)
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
    outcome = from_json(data, AuditOutcome)
    if outcome.images != records:
        raise ShardwrightError(f"the job looked at {outcome.images:,} of {records:,} images; run the audit again")
    return outcome
