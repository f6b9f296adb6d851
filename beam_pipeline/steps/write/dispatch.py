"""See one shard through the processes of a pool: in parts if it asks for that, and again after a crash."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from typing import Any, TypeVar, cast

from beam_pipeline.dataset.spec import Spec
from beam_pipeline.errors import ShardwrightError
from beam_pipeline.steps.packing import Group
from beam_pipeline.steps.write.records import crashing_code
from beam_pipeline.steps.write.report import Written
from beam_pipeline.steps.write.shard import Crashes, ShardMaker, unpacked_shard
from beam_pipeline.workers.link import NO_PLACE
from beam_pipeline.workers.pool import ChildDied, Crew

_T = TypeVar("_T")
MAX_CRASHES = 10  # in one shard or part, since each means writing it again


def write_shard(group: Group, crew: Crew[Any, Any], spec: Spec, is_small: bool) -> Written:
    """The crew's work is a `ShardMaker`."""

    def run(step: Callable[..., _T]) -> _T:
        crashes: Crashes = {}
        while True:
            try:
                return cast(_T, crew.run(partial(step, group=group, crashes=crashes), is_small))
            except ChildDied as death:
                crashes[death.place] = death.cause
                _check_may_retry(death, crashes, group, spec)

    parts = run(ShardMaker.start)
    if isinstance(parts, Written):
        return parts
    threads = ThreadPoolExecutor(crew.size, "shardwright-part")
    try:
        running = {part: threads.submit(run, partial(ShardMaker.write_part, part=part)) for part in parts}
        for ended in as_completed(running.values()):  # so that the first failure shows at once
            ended.result()
        return run(partial(ShardMaker.join, parts={part: ended.result() for part, ended in running.items()}))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for part in parts:
            part.delete()


def _check_may_retry(death: ChildDied, crashes: Crashes, group: Group, spec: Spec) -> None:
    """An image that crashes its process is rejected. One whose process is killed may be sound, so the build fails."""
    if death.place == NO_PLACE:
        raise ShardwrightError(f"{death}. It was writing {group.key}") from None
    if death.is_crash and len(crashes) <= MAX_CRASHES:
        return
    rows, _ = unpacked_shard(group, spec)
    if not death.is_crash:
        raise ShardwrightError(f"{death}. It was working on {rows.path[death.place]}") from None
    raise ShardwrightError(
        f"over {MAX_CRASHES} images of one shard crashed {crashing_code(spec)} ({death.cause}). Save them "
        f"again or leave them out: {', '.join(rows.path[list(crashes)])}"
    ) from None
