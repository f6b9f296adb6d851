"""What a detector is given, and how it asks."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.sources.arguments import Named
from beam_pipeline.sources.description import Description
from beam_pipeline.sources.detect.last_build import LastBuild
from beam_pipeline.sources.options import ReadOptions

_T = TypeVar("_T")


class Answer(NamedTuple):
    """One reading, and what the user would say to get it."""

    reading: str
    options: Mapping[str, Any] = {}
    sources: Sequence[Named] = ()  # in place of the source in question


class Ambiguous(DataError):
    """It becomes a `Question` once its answers have been tried."""

    def __init__(
        self,
        problem: str,
        answers: Iterable[Answer],
        evidence: Iterable[str] = (),
        needs_user: bool = False,  # releases before 1.2 dropped labels here, so their reading is no answer
        always_asks: bool = False,  # whatever the dataset records
        origin: int | None = None,  # the place of the source in question among those that were named
    ) -> None:
        super().__init__(problem)
        self.answers, self.evidence = list(answers), list(evidence)
        self.needs_user, self.always_asks, self.origin = needs_user, always_asks, origin


@dataclass
class Context:
    output: str = ""  # the dataset's folder, which may lie in a source
    last_build: LastBuild = field(default_factory=LastBuild)
    checks: dict[str, Callable[[], None]] = field(default_factory=dict)  # of descriptions that were only assumed
    _known: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, look: Callable[[], _T]) -> _T:
        """Trying a question's answers must not list a folder or scan a list again."""
        if key not in self._known:
            self._known[key] = look()
        found: _T = self._known[key]
        return found


@dataclass(frozen=True)
class Argument:
    """One file or folder, with all the options that apply to it."""

    name: str  # as the user would type it
    path: str
    split: str | None  # if the user gave one
    options: ReadOptions
    context: Context
    origin: int = 0
    member: str = ""  # of a .npz

    def inside(self, name: str) -> "Argument":
        if not name:
            return self
        shown = name if self.name == "." else storage.join(self.name, name)
        return dataclasses.replace(self, name=shown, path=storage.join(self.path, name))

    def with_options(self, **options: Any) -> "Argument":
        return dataclasses.replace(self, options=dataclasses.replace(self.options, **options))

    def named(self, split: str | None = None, **options: Any) -> Named:
        return Named(split or self.split, self.name, options)

    def path_of(self, name: str) -> str:
        return storage.join(self.path, name)


Described = tuple[Argument, Description]
DescribeFiles = Callable[[list[Argument]], list[Description]]  # as if the user had named them
