"""Every other scheme that Beam knows (s3://, hdfs://, azfs://), through its FileSystems.

That interface has no conditional write, so `swap` is a read and then a write: run one build at a time.
"""

import errno
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from apache_beam.io.filesystem import CompressionTypes, FileSystem
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.value_provider import RuntimeValueProvider

from beam_pipeline.errors import ShardwrightError, StorageError, UsageError
from beam_pipeline.storage.base import Stat, Storage, Writer
from beam_pipeline.storage.ranged import open_ranged

_OPTIONS_VARIABLE = "SHARDWRIGHT_FILE_SYSTEM_OPTIONS"
_OPTION_PREFIXES = ("aws_", "azure_", "blob_", "hdfs_", "s3_")


def _options() -> dict[str, Any]:
    """Beam's flags, over those in the environment, which is all that decoders and the other verbs have."""
    given = FileSystems._pipeline_options or RuntimeValueProvider.runtime_options or {}
    flags = given if isinstance(given, dict) else given.get_all_options(drop_default=True)
    wanted = {name: value for name, value in flags.items() if name.startswith(_OPTION_PREFIXES) and value}
    return {**json.loads(os.environ.get(_OPTIONS_VARIABLE, "{}")), **wanted}


@contextmanager
def _faults(action: str, path: str) -> Iterator[Any]:
    kinds = {kind.scheme(): kind for kind in FileSystem.get_all_subclasses()}
    if (scheme := FileSystems.get_scheme(path)) not in kinds:
        raise UsageError(f"cannot use {path}: Beam has no file system for {scheme}://, or its extra is not installed")
    try:
        system = kinds[scheme](_options())
    except (ValueError, TypeError, ImportError) as error:
        raise UsageError(f"cannot use {path}: {error}; give Beam's flags, or JSON in {_OPTIONS_VARIABLE}") from None
    try:
        yield system
    except (ShardwrightError, FileNotFoundError):
        raise
    except Exception as error:  # each file system raises errors of its own
        raise StorageError(f"cannot {action} {path}: {error}") from error


def _describe(metadata: Any) -> Stat:
    modified = float(metadata.last_updated_in_seconds)
    return Stat(int(metadata.size_in_bytes), int(modified), modified)


class BeamStorage(Storage):
    def child_environment(self) -> dict[str, str]:
        return {_OPTIONS_VARIABLE: json.dumps(_options())}

    def stat(self, path: str) -> Stat | None:
        if path.count("/") < 3:  # a bucket
            return None
        with _faults("read", path) as system:
            if system.exists(path):
                return _describe(system.metadata(path))
            return None

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        with _faults("read", path) as system:
            try:
                with system.open(path, compression_type=CompressionTypes.UNCOMPRESSED) as file:
                    file.seek(start)
                    return bytes(file.read(-1 if length is None else length))
            except Exception:
                if system.exists(path):
                    raise
                raise FileNotFoundError(errno.ENOENT, "No such file", path) from None

    def open(self, path: str) -> BinaryIO:
        found = self.stat(path)
        if found is None:
            raise FileNotFoundError(errno.ENOENT, "No such file", path)
        return open_ranged(lambda start, length: self.read(path, start, length), found.size)

    @contextmanager
    def create(self, path: str) -> Iterator[Writer]:
        # Beam's writers cannot be cancelled: closing one publishes it. So the upload starts once the file is whole.
        with _faults("write", path) as system, tempfile.TemporaryFile() as spool:
            yield spool
            is_empty = not spool.tell()
            spool.seek(0)
            with system.create(path, compression_type=CompressionTypes.UNCOMPRESSED) as file:
                shutil.copyfileobj(spool, file, 8 << 20)
                if is_empty and path.startswith("s3://"):  # S3 refuses an upload of no parts, which Beam would send
                    file.raw._uploader._write_to_s3(b"")

    def swap(self, path: str, expected: bytes | None, data: bytes) -> bool:
        if self.read_if_present(path) != expected:
            return False
        self.write(path, data)
        return True

    def walk(self, folder: str) -> Iterator[tuple[str, Stat]]:
        prefix = folder.rstrip("/") + "/"
        with _faults("list", folder) as system:
            found = system.match([prefix + "**"])[0].metadata_list
        return iter(sorted((file.path[len(prefix) :], _describe(file)) for file in found if file.path[-1] != "/"))

    def children(self, folder: str) -> list[str]:
        return sorted({"".join(name.partition("/")[:2]) for name, _ in self.walk(folder)})

    def copy(self, source: str, target: str) -> None:
        if self.stat(source) is None:
            raise FileNotFoundError(errno.ENOENT, "No such file", source)
        with _faults("write", target) as system:
            system.copy([source], [target])

    def delete(self, path: str) -> None:
        with _faults("delete", path) as system:
            if system.exists(path):
                system.delete([path])
