"""See one shard through the processes of a pool: in parts if it asks for that, and again after a crash."""

import functools
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import cast

from beam_pipeline.errors import ShardwrightError
from beam_pipeline.model.rows import Rows
from beam_pipeline.model.spec import Spec
from beam_pipeline.steps.packing import Group, of_kind
from beam_pipeline.steps.write.framed import Framed
from beam_pipeline.steps.write.parts import ShardPart
from beam_pipeline.steps.write.place import in_order
from beam_pipeline.steps.write.records import crashing_code
from beam_pipeline.steps.write.report import Written
from beam_pipeline.steps.write.shard import ShardTask
from beam_pipeline.workers.link import NO_PLACE
from beam_pipeline.workers.pool import ChildDied, Crew

MAX_CRASHES = 10  # in one shard or part, since each means writing it again
ShardCrew = Crew[ShardTask, Written | list[ShardPart] | Framed]


def write_shard(group: Group, crew: ShardCrew, spec: Spec, is_small: bool) -> Written:
    run = functools.partial(_run, crew, spec)
    answer = crew.run(ShardTask(group), is_small=True) if is_small else run(ShardTask(group))
    if isinstance(answer, Written):
        return answer
    parts = cast(list[ShardPart], answer)
    threads = ThreadPoolExecutor(crew.size, "shardwright-part")
    try:
        running = [threads.submit(run, ShardTask(group, part)) for part in parts]
        for ended in as_completed(running):  # so that the first failure shows at once
            ended.result()
        written = [(part, cast(Framed, ended.result())) for part, ended in zip(parts, running, strict=True)]
        return cast(Written, run(ShardTask(group, written_parts=written)))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for part in parts:
            part.delete()


def _run(crew: ShardCrew, spec: Spec, task: ShardTask) -> Written | list[ShardPart] | Framed:
    """An image that crashes its process is rejected. One whose process is killed may be sound, so the build fails."""
    while True:
        try:
            return crew.run(task)
        except ChildDied as death:
            if death.place == NO_PLACE:
                raise ShardwrightError(f"{death}. It was writing {task.group.key}") from None
            task.crashes[death.place] = death.cause
            if death.is_crash and len(task.crashes) <= MAX_CRASHES:
                continue
            paths = in_order(Rows.joined(of_kind(task.group.items(), Rows)), spec).path
            if not death.is_crash:
                raise ShardwrightError(f"{death}. It was working on {paths[death.place]}") from None
            raise ShardwrightError(
                f"over {MAX_CRASHES} images of one shard crashed {crashing_code(spec)} ({death.cause}). Save them "
                f"again or leave them out: {', '.join(paths[list(task.crashes)])}"
            ) from None
