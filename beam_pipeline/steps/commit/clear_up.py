"""After the commit: remove the work folder, prune, and hand the result over. A runner may repeat this."""

from contextlib import suppress

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.documents import to_json
from beam_pipeline.dataset.history import prune
from beam_pipeline.dataset.hugging_face import add_notice
from beam_pipeline.dataset.stamps import remove_other_stamps
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.errors import DataError, StorageError
from beam_pipeline.model.result import BuildResult, reject_lines
from beam_pipeline.steps.commit.commit import Committed, in_batches
from beam_pipeline.steps.pools import close_pool
from beam_pipeline.steps.run import Run


def work_batches(committed: Committed) -> list[list[str]]:
    """On a disk `finish` removes everything, with care for links."""
    return in_batches(list(filter(storage.is_remote, committed.work_files)))


def delete_batch(paths: list[str]) -> None:
    with suppress(StorageError):  # `finish` tries again, and says so
        storage.in_parallel(paths[0], storage.at(paths[0]).delete, paths)


def finish(committed: Committed, deleted: object, run: Run) -> BuildResult:
    """Clear up, hand the result to the launcher, and raise if the build was refused."""
    result = committed.result
    close_pool(run)
    if not run.dry_run:
        try:
            _clear_up(result, run)
        except StorageError as error:
            result.warnings.append(f"clearing up failed, and the next build will try again: {error}")
    if run.result_path:
        storage.at(run.result_path).write(run.result_path, to_json(result.as_dict()))
    elif result.error:
        with suppress(StorageError):
            storage.at(run.work).write(storage.join(run.work, workspace.ENDED), b"")
    # A launcher in this very process raises from the result, and the runner would only add its tracebacks.
    if result.error and not (run.result_path and run.is_in_launcher):
        lines = [result.error, *reject_lines(result)]
        if result.rejects:
            lines.append(f"All rejects: {result.rejects_path}")
        raise DataError("\n".join(lines))
    return result


def _clear_up(result: BuildResult, run: Run) -> None:
    if result.error:
        workspace.remove_spools(run.work)
        workspace.sweep(run.out, run.id, spare=workspace.resumable_ids(run.out))
        return
    result.pruned = prune(run.out, run.keep)
    current = open_version(run.out)
    remove_other_stamps(run.out, current.shards)
    workspace.remove_work(run.work)
    workspace.sweep(run.out, run.id)
    for folder in (run.out, current.path):
        add_notice(folder)
