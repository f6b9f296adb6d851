"""What an export's workers do: write a shard in the work folder, or check a file that an earlier export left."""

import hashlib
import io
import uuid
from collections.abc import Iterable
from typing import IO, Any, NamedTuple, cast

from msgspec import Struct
from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.dataset.documents import to_json
from beam_pipeline.dataset.manifest import Shard
from beam_pipeline.dataset.versions import read_version
from beam_pipeline.errors import UsageError
from beam_pipeline.model.ledger import ExportedFile
from beam_pipeline.steps.pools import close_pool
from beam_pipeline.steps.run import Run
from beam_pipeline.tfrecord.files import parsed
from beam_pipeline.tools.containers.rows import ExportSchema, ShardRows, class_list
from beam_pipeline.tools.containers.table import CONTAINERS
from beam_pipeline.workers.link import Link

_FEW_BYTES = 1 << 20


class ExportJob(NamedTuple):
    version_path: str
    container: str
    work: str
    binary: frozenset[str]


class ShardToExport(NamedTuple):
    shard: Shard
    file: ExportedFile  # as far as it is known beforehand

    def is_small(self) -> bool:
        return self.shard.bytes < _FEW_BYTES


class FileToCheck(NamedTuple):
    path: str
    size: int
    hashes: list[str]  # an export that was cut short may have left either of two

    def is_small(self) -> bool:
        return self.size < _FEW_BYTES


class StagedFile(Struct):
    path: str
    file: ExportedFile


class _HashingFile(io.RawIOBase):
    def __init__(self, target: storage.Writer) -> None:
        self._target, self.hash = target, hashlib.sha256()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.hash.update(data)
        self._target.write(data)
        return len(data)


def stem_of(shard: Shard) -> str:
    """Such as train-00002. It leaves out the number of shards, which changes as a dataset grows."""
    return shard.name.partition("-of-")[0]


def export_shard(task: ShardToExport, link: Link, job: ExportJob) -> list[StagedFile]:
    version, shard = read_version(job.version_path), task.shard
    manifest = version.manifest
    schema = ExportSchema(manifest.layout(shard.split), class_list(manifest), manifest.ignores_exif, job.binary)
    rows = ShardRows(schema, parsed(version.payloads(shard), version.file(shard.name)), link.advance)
    path = storage.join(job.work, uuid.uuid4().hex)  # a runner may make two attempts at once
    with storage.at(path).create(path) as target:
        file = _HashingFile(target)
        CONTAINERS[job.container].write(rows, stem_of(shard), cast(IO[bytes], file))
    found = {"sha256": file.hash.hexdigest(), "has_labels": rows.has_labels, "binary": tuple(sorted(rows.binary))}
    return [StagedFile(path, replace(task.file, **found))]


def check_file(task: FileToCheck) -> list[None]:
    with storage.at(task.path).open(task.path) as file:
        digest = hashlib.file_digest(cast(io.BufferedIOBase, file), "sha256")
    if digest.hexdigest() not in task.hashes:
        raise UsageError(
            f"{task.path} has changed since it was exported, and is not overwritten; move it, and export again"
        )
    return [None]


def report_staged(run: Run, staged: Iterable[StagedFile], checked: Iterable[None]) -> None:
    """It is given `checked` so that it waits for the checks."""
    close_pool(run)
    storage.at(path := str(run.result_path)).write(path, to_json(list(staged)))
