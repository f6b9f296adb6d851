"""See one shard through the processes of a pool: in parts if it asks for that, and again after a crash."""

import functools

from beam_pipeline.errors import ShardwrightError
from beam_pipeline.model.rows import Rows
from beam_pipeline.model.spec import Spec
from beam_pipeline.steps.packing import Group, of_kind
from beam_pipeline.steps.write.framed import Framed
from beam_pipeline.steps.write.parts import ShardPart
from beam_pipeline.steps.write.place import in_order
from beam_pipeline.steps.write.report import Written
from beam_pipeline.steps.write.shard import ShardTask
from beam_pipeline.workers.link import NO_PLACE
from beam_pipeline.workers.pool import ChildDied, Crew, ahead

MAX_CRASHES = 10  # in one shard or part, since each means writing it again
ShardCrew = Crew[ShardTask, Written | list[ShardPart] | Framed]


def write_shard(group: Group, crew: ShardCrew, spec: Spec, is_small: bool) -> Written:
    run = functools.partial(_run, crew, spec)
    made = crew.run(ShardTask(group), is_small=True) if is_small else run(ShardTask(group))
    if isinstance(parts := made, list):
        try:
            framed = of_kind(ahead(run, [ShardTask(group, part) for part in parts], crew.size), Framed)
            made = run(ShardTask(group, written_parts=list(zip(parts, framed, strict=True))))
        finally:
            for part in parts:
                part.delete()
    assert isinstance(made, Written)
    return made


def _run(crew: ShardCrew, spec: Spec, task: ShardTask) -> Written | list[ShardPart] | Framed:
    """An image that crashes its process is rejected. One whose process is killed may be sound, so the build fails."""
    while True:
        try:
            return crew.run(task)
        except ChildDied as death:
            if death.place == NO_PLACE:
                raise ShardwrightError(f"{death}. It was writing {task.group.key}") from None
            if not death.is_crash or len(task.crashes) == MAX_CRASHES:
                path = in_order(Rows.joined(of_kind(task.group.items(), Rows)), spec).path[death.place]
                others = f", after {len(task.crashes)} other images had crashed it" * bool(task.crashes)
                raise ShardwrightError(f"{death}. It was working on {path}{others}") from None
            task.crashes[death.place] = death.cause
