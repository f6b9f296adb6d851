"""Run the audit's job, and wait for what it finds."""

from contextlib import ExitStack

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.documents import from_json
from beam_pipeline.dataset.spec import Spec
from beam_pipeline.dataset.versions import Version
from beam_pipeline.errors import ShardwrightError
from beam_pipeline.launch.progress import Callbacks
from beam_pipeline.launch.runners import Runner
from beam_pipeline.launch.waiting import run_graph
from beam_pipeline.steps.audit.findings import AuditOutcome
from beam_pipeline.steps.run import Run
from beam_pipeline.transforms.audit import AuditVersion


def run_audit(version: Version, runner: Runner, workers: int | None, callbacks: Callbacks) -> AuditOutcome:
    runner.check_paths([version.path])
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
