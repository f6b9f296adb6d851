"""Run an export's job, and put the shards that it wrote in place."""

import functools
from contextlib import ExitStack

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.documents import from_json
from beam_pipeline.dataset.spec import Spec
from beam_pipeline.errors import ShardwrightError
from beam_pipeline.launch.progress import Callbacks
from beam_pipeline.launch.runners import Runner
from beam_pipeline.launch.waiting import run_graph
from beam_pipeline.steps.run import Run
from beam_pipeline.tools.containers.folder import ExportFolder
from beam_pipeline.tools.containers.tasks import ExportJob, StagedFile
from beam_pipeline.tools.export import Exported
from beam_pipeline.transforms.export import ExportShards


def run_export(folder: ExportFolder, runner: Runner, workers: int | None, callbacks: Callbacks) -> Exported:
    runner.check_paths([folder.version.path, folder.path])
    runner.requirements = folder.requirements
    folder.version.check_whole()
    for leftover in workspace.leftovers(folder.path):
        if leftover.is_dead:
            workspace.remove_work(leftover.path)
    binary = folder.known_binary()
    with ExitStack() as stack:
        stack.callback(storage.at(folder.path).remove_if_empty, folder.path)
        while True:  # twice, if a column that was taken for text proves not to be
            run = Run(out=folder.path, spec=Spec(), workers=workers or runner.default_workers())
            stack.callback(workspace.remove_work, run.work)
            stack.enter_context(workspace.alive(run.work))
            storage.at(folder.path).check_can_publish(run.work)
            kept, shards = folder.plan(binary)
            job = ExportJob(folder.version.path, folder.container, run.work, binary)
            graph = functools.partial(ExportShards, job=job, shards=shards, checks=folder.checks())
            records = sum(one.shard.records for one in shards)
            staged = from_json(run_graph(run, graph, records, runner, callbacks), list[StagedFile])
            if sorted(one.file.name for one in staged) != sorted(one.file.name for one in shards):
                raise ShardwrightError(f"the job wrote {len(staged):,} of {len(shards):,} shards; export again")
            found = {name for one in staged for name in one.file.binary}
            if found <= binary:
                folder.publish(kept, staged, run.work)
                return folder.summary(len(staged))
            binary |= found
