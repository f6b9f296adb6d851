"""Images that are whole files."""

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.inputs.base import MISSING, Fetched, image_bytes
from beam_pipeline.model.recipe import MAX_FILE_BYTES
from beam_pipeline.model.refs import FileVersion, ImageRef
from beam_pipeline.model.rows import Slot
from beam_pipeline.storage.members import HEAD_BYTES


def file_version(path: str) -> FileVersion | None:
    stat = storage.at(path).stat(path)
    return stat and FileVersion(stat.size, stat.stamp, "", stat.changed, stat.inode)


def part_version(path: str, stamp: int) -> FileVersion:
    """What lies in a tar or an array changes whenever its file does. `stamp` is the file's, as it was listed."""
    stat = storage.NO_FILE if storage.is_remote(path) else storage.holder_of(path).stat(path) or storage.NO_FILE
    return FileVersion(0, stamp, "", stat.changed, stat.inode)


@functools.cache
def readers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(64, "shardwright-read")


def _read(slot: Slot) -> Fetched:
    path, version = slot.ref.path, slot.version
    if version.size > MAX_FILE_BYTES:
        limit = f"the limit of {MAX_FILE_BYTES >> 30} GiB"
        return Fetched(reject_reason=f"the file's {version.size:,} bytes are over {limit}")
    store = storage.at(path)
    try:
        read = functools.partial(store.read_as_listed, path, version.stamp)
        data = image_bytes(version.size, lambda: read(0, HEAD_BYTES), read)
    except FileNotFoundError:
        return Fetched(is_steady=False, reject_reason=MISSING)
    except Rejected as reason:  # a member of an archive, in a sample of the user's own
        return Fetched(reject_reason=str(reason))
    if storage.is_remote(path):  # an object's old stamp never comes back, so recording it is safe
        return Fetched(data)
    now = store.stat(path)
    return Fetched(data, now is not None and (now.size, now.stamp) == (version.size, version.stamp))


class FileInput:
    is_cheap_to_open = True

    def versions(self, refs: Sequence[ImageRef]) -> Iterator[FileVersion | None]:
        paths = [ref.path for ref in refs]
        if any(map(storage.is_remote, paths)):
            return readers().map(file_version, paths)
        return map(file_version, paths)

    def read(self, slots: Sequence[Slot]) -> Iterator[Fetched]:
        if any(storage.is_remote(slot.ref.path) for slot in slots):
            return iter(list(readers().map(_read, slots)))
        return map(_read, slots)

    def close(self) -> None:
        """Nothing stays open."""
