"""Every other scheme that Beam knows (hdfs://, azfs://), through its FileSystems.

That interface has no conditional write, so these hold sources, exports and copies of datasets, and publish nothing.
"""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from apache_beam.io.filesystem import CompressionTypes, FileSystem
from apache_beam.io.filesystems import FileSystems

from beam_pipeline.errors import ShardwrightError, StorageError, UsageError
from beam_pipeline.storage import options
from beam_pipeline.storage.base import Stat, Storage, Writer, cannot_publish, no_such_file
from beam_pipeline.storage.ranged_file import open_ranged


@contextmanager
def _file_system(action: str, path: str) -> Iterator[Any]:
    """Beam's file system for a path. Its errors in the block become ours."""
    kinds = {kind.scheme(): kind for kind in FileSystem.get_all_subclasses()}
    if (scheme := FileSystems.get_scheme(path)) not in kinds:
        raise UsageError(f"cannot use {path}: Beam has no file system for {scheme}://, or its extra is not installed")
    try:
        system = kinds[scheme](options.current())
    except (ValueError, TypeError, ImportError) as error:
        raise UsageError(f"cannot use {path}: {error}; give Beam's flags, or JSON in {options.VARIABLE}") from None
    try:
        yield system
    except (ShardwrightError, FileNotFoundError):
        raise
    except Exception as error:  # each file system raises errors of its own
        raise StorageError(f"cannot {action} {path}: {error}") from error


def _describe(metadata: Any) -> Stat:
    modified = float(metadata.last_updated_in_seconds)
    return Stat(int(metadata.size_in_bytes), int(modified), modified, changed=modified)


class BeamStorage(Storage):
    def stat(self, path: str) -> Stat | None:
        if path.count("/") < 3:  # a bucket
            return None
        with _file_system("read", path) as system:
            if system.exists(path):
                return _describe(system.metadata(path))
            return None

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        with _file_system("read", path) as system:
            try:
                with system.open(path, compression_type=CompressionTypes.UNCOMPRESSED) as file:
                    file.seek(start)
                    return bytes(file.read(-1 if length is None else length))
            except Exception:
                if system.exists(path):
                    raise
                raise no_such_file(path) from None

    def open(self, path: str) -> BinaryIO:
        found = self.stat(path)
        if found is None:
            raise no_such_file(path)
        return open_ranged(lambda start, length: self.read(path, start, length), found.size)

    @contextmanager
    def create(self, path: str) -> Iterator[Writer]:
        # Beam's writers cannot be cancelled: closing one publishes it. So the upload starts once the file is whole.
        with _file_system("write", path) as system, tempfile.TemporaryFile() as spool:
            yield spool
            spool.seek(0)
            with system.create(path, compression_type=CompressionTypes.UNCOMPRESSED) as file:
                shutil.copyfileobj(spool, file, 8 << 20)

    def swap(self, path: str, expected: bytes | None, data: bytes) -> bool:
        raise cannot_publish(path)

    def check_can_publish(self, scratch: str) -> None:
        raise cannot_publish(scratch)

    def walk(self, folder: str) -> Iterator[tuple[str, Stat]]:
        prefix = folder.rstrip("/") + "/"
        with _file_system("list", folder) as system:
            # Beam takes a name for a glob, and `?` is the only way to match a bracket in it.
            (matches,) = system.match([re.sub(r"[][*]", "?", prefix) + "**"])
        found = [file for file in matches.metadata_list if file.path.startswith(prefix)]
        return iter(sorted((file.path[len(prefix) :], _describe(file)) for file in found if file.path[-1] != "/"))

    def copy(self, source: str, target: str) -> None:
        if self.stat(source) is None:
            raise no_such_file(source)
        with _file_system("write", target) as system:
            system.copy([source], [target])
        if self.stat(target) is None:  # some of Beam's file systems return their errors, or drop them
            raise StorageError(f"cannot write {target}: the copy did not arrive")

    def delete(self, path: str) -> None:
        with _file_system("delete", path) as system:
            if system.exists(path):
                system.delete([path])
