"""Run the audit's job, and wait for what it finds."""

from contextlib import ExitStack

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.documents import from_json
from beam_pipeline.dataset.versions import Version
from beam_pipeline.errors import ShardwrightError, UsageError
from beam_pipeline.launch.runners import Runner
from beam_pipeline.launch.waiting import run_graph
from beam_pipeline.launch.watch import Callbacks
from beam_pipeline.model.spec import Spec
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
        if not runner.is_local:
            stack.callback(workspace.remove_work, run.work)
            stack.enter_context(workspace.alive(run.work))
        data = run_graph(run, lambda run: AuditVersion(run, version.path, records), records, runner, callbacks)
    outcome = from_json(data, AuditOutcome)
    if outcome.images != records:
        raise ShardwrightError(f"the job looked at {outcome.images:,} of {records:,} images; run the audit again")
    return outcome
