"""What a build reports."""

from dataclasses import asdict, dataclass, field
from typing import Any

from beam_pipeline.model.sample import Reject, line_suffix
from beam_pipeline.wording import byte_size, changes_text, first_few, printable

SHOWN_REJECTS = 20
_SHOWN_SPLITS = 20
_TABLE = """\
<table class="tex2jax_ignore mathjax_ignore">
  {% for name, text in facts.items() %}
  <tr><th>{{ name }}</th><td style="text-align: left; white-space: pre-wrap">{{ text }}</td></tr>
  {% endfor %}
</table>
"""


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
    workers: int = 0
    beyond_limit: int = 0
    objects: dict[str, Any] = field(default_factory=dict)
    unlabelled_splits: list[str] = field(default_factory=list)
    curated: dict[str, int] = field(default_factory=dict)
    digest: str | None = None

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"rejects": [reject._asdict() for reject in self.rejects]}

    def _facts(self) -> dict[str, str]:
        state = "new" if self.changed else "unchanged"
        facts = {
            "version": f"{self.version} ({state})" if self.version else "",
            "digest": self.digest or "",
            "where": printable(self.path or self.job or ""),
            "records": f"{self.written:,} of {self.listed:,} listed, {byte_size(self.bytes)}",
            "splits": first_few([f"{split} {count:,}" for split, count in self.splits.items()], _SHOWN_SPLITS),
            "objects": "{written:,} of {listed:,} listed".format(**self.objects) if self.objects else "",
            "classes": f"{self.classes:,}" if self.classes else "",
            "images": f"{self.encoded:,} {'to decode' if self.dry_run else 'decoded'}, {self.reused:,} reused",
            "changes": changes_text({change: count for change, count in self.changes.items() if count}),
            "rejects": "\n".join(reject_lines(self)),
            "warnings": "\n".join(map(printable, self.warnings)),
        }
        return {name: text for name, text in facts.items() if text}

    # IPython and Jupyter show a result through these two.

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text("\n".join(f"{name:9}{text}" for name, text in self._facts().items()))

    def _repr_html_(self) -> str:
        import jinja2  # every decoder imports this module, and none needs Jinja

        return jinja2.Environment(autoescape=True).from_string(_TABLE).render(facts=self._facts())


def result_from_dict(fields: dict[str, Any]) -> BuildResult:
    result = BuildResult(**fields)
    result.rejects = [Reject(**reject) for reject in fields["rejects"]]
    return result


def reject_lines(result: BuildResult) -> list[str]:
    return [printable(f"{one.source}{line_suffix(one)}: {one.path}: {one.reason}") for one in result.rejects]
