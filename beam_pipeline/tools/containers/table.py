"""The containers, by the name that `--format` takes."""

from collections.abc import Callable
from importlib import metadata
from typing import IO, NamedTuple

from beam_pipeline.errors import UsageError
from beam_pipeline.model.ledger import ExportedFile
from beam_pipeline.tools.containers import arrayrecord, parquet, webdataset
from beam_pipeline.tools.containers.rows import ShardRows


class Container(NamedTuple):
    ending: str
    write: Callable[[ShardRows, str, IO[bytes]], None]
    documents: Callable[[dict[str, list[ExportedFile]]], dict[str, bytes]]  # from each split's shards
    package: str = ""  # that writes it
    holds_stem: bool = False  # whether a shard's bytes depend on its number
    holds_examples: bool = False  # as they are stored, so objects keep their ids from 1


CONTAINERS = {
    "parquet": Container(".parquet", parquet.write, parquet.documents, "pyarrow"),
    "webdataset": Container(".tar", webdataset.write, webdataset.documents, holds_stem=True),
    "arrayrecord": Container(
        ".array_record", arrayrecord.write, lambda splits: {}, "array-record", holds_examples=True
    ),
}


def requirements(name: str) -> list[str]:
    """The package that writes a container, at the version that is installed here."""
    package = CONTAINERS[name].package
    try:
        return [f"{package}=={metadata.version(package)}"] if package else []
    except metadata.PackageNotFoundError:
        raise UsageError(f"--format {name} needs {package}; run: pip install 'shardwright[{name}]'") from None
