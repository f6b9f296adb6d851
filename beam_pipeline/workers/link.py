"""What a piece of work has at hand, in whichever process it runs."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from beam_pipeline.inputs.table import Inputs

NO_PLACE = -1

Task = TypeVar("Task")
Result = TypeVar("Result")


@dataclass
class Link:
    admit: Callable[[int], AbstractContextManager[object]]  # waits until there is memory for so many pixels
    advance: Callable[[int], None]  # reports that so many more rows are done, and raises if the build was stopped
    # One number: the place in its task of the row that is being converted. The parent can read it after a crash.
    converting: memoryview = field(default_factory=lambda: memoryview(bytearray(8)).cast("q"))
    inputs: Inputs = field(default_factory=Inputs)


Work = Callable[[Task, Link], Result]


@dataclass
class Applied:
    """A plain function as `Work`: it gets the task, the link if it wants that, and the context."""

    function: Callable[..., Any]
    context: tuple[object, ...]
    takes_link: bool

    def __call__(self, task: object, link: Link) -> Any:
        return self.function(task, link, *self.context) if self.takes_link else self.function(task, *self.context)
