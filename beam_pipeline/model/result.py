"""What a build reports."""

from dataclasses import asdict, dataclass, field
from typing import Any

from beam_pipeline.model.sample import Reject

SHOWN_REJECTS = 20


@dataclass(kw_only=True)
class BuildResult:
    """The fields are the keys of `build --json`; docs/command-line.md explains each."""

    version: int | None = None
    path: str | None = None
    changed: bool = False
    listed: int = 0
    written: int = 0
    rejected: int = 0
    encoded: int = 0
    reused: int = 0
    splits: dict[str, int] = field(default_factory=dict)
    shards: dict[str, int] = field(default_factory=dict)
    bytes: int = 0
    classes: int = 0
    new_classes: list[str] = field(default_factory=list)
    repeated: int = 0
    passed_over: int = 0
    comments: int = 0
    parent: int | None = None
    changes: dict[str, int] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)
    sources: list[dict[str, Any]] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    rejects_path: str | None = None
    warnings: list[str] = field(default_factory=list)
    tfds_problem: str | None = None
    pruned: list[int] = field(default_factory=list)
    dry_run: bool = False
    job: str | None = None
    error: str | None = None

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"rejects": [reject._asdict() for reject in self.rejects]}


def result_from_dict(fields: dict[str, Any]) -> BuildResult:
    result = BuildResult(**fields)
    result.rejects = [Reject(**reject) for reject in fields["rejects"]]
    return result


def reject_lines(result: BuildResult) -> list[str]:
    return [f"{reject.source}:{reject.line}: {reject.path}: {reject.reason}" for reject in result.rejects]
