"""Collect a build's result from the file in which its job leaves it."""

import json
from contextlib import suppress

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.versions import read_version
from beam_pipeline.errors import DataError, ShardwrightError, StorageError
from beam_pipeline.launch.failures import unshared_disk
from beam_pipeline.launch.runners import Runner
from beam_pipeline.launch.watch import Watcher
from beam_pipeline.model.result import BuildResult, reject_lines, result_from_dict
from beam_pipeline.steps.run import Run


def wait_for_result(watcher: Watcher, run: Run, runner: Runner) -> BuildResult:
    try:
        watcher.wait()
    except ShardwrightError as error:
        has_ended = watcher.has_ended()
        with suppress(StorageError):
            if result := _collect(run, runner, has_ended):
                return result  # the job finished its work, whatever became of the connection
        if not has_ended:
            raise ShardwrightError(
                f"lost contact with {runner.job_server} ({error}). The job may still be running and publish "
                "its version, so its files are left alone; see the cluster, or `shardwright versions`"
            ) from error
        raise
    result = _collect(run, runner, has_ended=True)
    if result is None or not (runner.is_local or _is_there(result)):
        raise unshared_disk(run.out)
    return result


def _collect(run: Run, runner: Runner, has_ended: bool) -> BuildResult | None:
    """Raises if the build was refused."""
    path = str(run.result_path)
    data = storage.at(path).read_if_present(path)
    result = result_from_dict(json.loads(data)) if data else None
    if not runner.is_local:  # the job kept its work folder, since the result lay there
        store = storage.at(run.work)
        if result and not result.error:
            workspace.remove_work(run.work)
        elif (result or has_ended) and store.is_folder(run.work):
            store.write(storage.join(run.work, workspace.ENDED), b"")
    if result and result.error:
        error = DataError(result.error)
        error.result = result
        for line in reject_lines(result):
            error.add_note(line)
        raise error from None
    return result


def _is_there(result: BuildResult) -> bool:
    try:
        read_version(str(result.path)).check_whole()
    except (FileNotFoundError, DataError):
        return False
    return True
