"""Find the groups, such as patients, that have rows in several splits. Each bucket of groups is judged by itself."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from beam_pipeline.dataset.spec import Spec
from beam_pipeline.errors import SharedGroups
from beam_pipeline.model.placement import Splitter
from beam_pipeline.model.sample import Listed, Sample
from beam_pipeline.steps.run import Run
from beam_pipeline.wording import counted

_SHOWN = 10
_UNDIVIDED = ""


class Members(NamedTuple):
    group: str
    split: str  # `_UNDIVIDED` if --split decides
    rows: int


@dataclass
class SharedSurvey:
    """The groups that are in several splits."""

    groups: int = 0
    examples: list[str] = field(default_factory=list)
    training_rows: int = 0  # that `--shared-groups drop` leaves out
    held_out: list[str] = field(default_factory=list)  # examples that even then are in several splits

    def merge(self, other: Self) -> None:
        self.groups += other.groups
        self.training_rows += other.training_rows
        self.examples = sorted(self.examples + other.examples)[:_SHOWN]
        self.held_out = sorted(self.held_out + other.held_out)[:_SHOWN]


def _has_group(sample: Sample) -> bool:
    """The check refuses what is no sample, and a group that is no text."""
    return isinstance(sample, Sample) and isinstance(sample.group, str) and not sample.problem


def _bucket(group: object, run: Run) -> int:
    return zlib.crc32(ascii(group).encode()) % run.buckets


def members_by_group(listed: Listed, run: Run) -> Iterator[tuple[int, Members]]:
    members = filter(_has_group, listed.samples)
    counts = Counter((str(sample.group), _UNDIVIDED if sample.is_divisible else sample.split) for sample in members)
    return ((_bucket(group, run), Members(group, split, rows)) for (group, split), rows in counts.items())


def shared_groups(batches: Iterable[list[Members]], spec: Spec) -> SharedSurvey:
    """`batches` hold all the members of each group that they hold at all."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for batch in batches:
        for group, split, rows in batch:
            found[group][split] += rows
    shared, splitter = SharedSurvey(), Splitter(spec.shares())
    for group, rows_in in found.items():
        fixed = rows_in.keys() - {_UNDIVIDED}
        splits = fixed | ({splitter.split_of(group)} if _UNDIVIDED in rows_in else set())
        if len(splits) > 1:
            example = [f"{group!r} ({' and '.join(sorted(splits))})"]
            training_rows = rows_in[_UNDIVIDED] if splits != fixed else 0
            shared.merge(SharedSurvey(1, example, training_rows, held_out=example if len(fixed) > 1 else []))
    return shared


def check_groups(shared: SharedSurvey, spec: Spec) -> list[str]:
    """Raises, or returns the warnings."""
    if not shared.groups or (spec.shared_groups == "drop" and not shared.held_out):
        return []
    problem = f"{counted(shared.groups, 'group')} {'has' if shared.groups == 1 else 'have'} rows in several splits"
    examples = ", ".join(list(dict.fromkeys(shared.held_out + shared.examples))[:_SHOWN])
    problem += f"{', such as' if shared.groups > _SHOWN else ':'} {examples}"
    if spec.shared_groups == "keep":
        return [problem]
    ways = "--shared-groups keep" if shared.held_out else "--shared-groups drop or keep"
    raise SharedGroups(f"{problem}. A model would be tested on groups that it has seen; mend the rows, or use {ways}")


def without_groups(listed: Listed) -> Listed:
    return listed._replace(samples=[sample for sample in listed.samples if not _has_group(sample)])


def samples_by_group(listed: Listed, run: Run) -> Iterator[tuple[int, Sample]]:
    return ((_bucket(sample.group, run), sample) for sample in filter(_has_group, listed.samples))


def fixed_splits(batches: Iterable[list[Sample]]) -> dict[str | None, str]:
    """Of the groups that have rows outside train."""
    return {sample.group: sample.split for batch in batches for sample in batch if not sample.is_divisible}


def without_shared(samples: list[Sample], fixed: dict[str | None, str], spec: Spec) -> Listed:
    """A training row becomes a reject if it would not join the rest of its group."""
    splitter, judged = Splitter(spec.shares()), []
    for sample in samples:
        split = fixed.get(sample.group)
        if split and sample.is_divisible and split != splitter.split_of(str(sample.group)):
            sample = sample._replace(problem=f"its group {sample.group!r} is in {split}, and --shared-groups is drop")
        judged.append(sample)
    return Listed(judged)
