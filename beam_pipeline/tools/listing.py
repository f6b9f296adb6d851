"""A dataset's versions, each with its date and counts. The fields are the keys of `versions --json`."""

from msgspec import Struct

from beam_pipeline import storage
from beam_pipeline.dataset.head import Head, read_head
from beam_pipeline.dataset.names import version_number
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.errors import DataError


class VersionSummary(Struct):
    version: int
    path: str
    current: bool
    created: str | None = None  # this and the counts are None if the manifest cannot be read
    parent: int | None = None
    records: int | None = None
    rejected: int | None = None
    bytes: int | None = None
    splits: dict[str, int] = {}
    problem: str | None = None  # why it is not whole
    digest: str | None = None
    tags: list[str] = []


def list_versions(out: str) -> list[VersionSummary]:
    head = read_head(out)
    if head.current is None:
        open_version(out)  # says what is there instead
    return [_summary(out, name, head) for name in head.versions]


def _summary(out: str, name: str, head: Head) -> VersionSummary:
    summary = VersionSummary(
        version_number(name), storage.join(out, name), name == head.current, tags=head.tags_of(name)
    )
    try:
        version = open_version(out, name)
        manifest = version.manifest
        summary.created, summary.parent = manifest.created, manifest.parent
        summary.records, summary.rejected = manifest.counts.written, manifest.counts.rejected
        summary.bytes, summary.splits = manifest.bytes, manifest.split_sizes
        summary.digest = manifest.digest
        version.check_whole()
    except DataError as error:
        summary.problem = str(error)
    return summary
