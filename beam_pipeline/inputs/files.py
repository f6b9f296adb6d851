"""Images that are whole files."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.inputs.base import MISSING, WORTH_A_LOOK, Fetched, Input
from beam_pipeline.model.formats import image_format
from beam_pipeline.model.recipe import MAX_FILE_BYTES
from beam_pipeline.model.refs import ImageRef
from beam_pipeline.storage import Stat, Storage
from beam_pipeline.storage.members import SIGNATURE_BYTES


def file_stat(path: str) -> Stat | None:
    return storage.at(path).stat(path)


def part_stat(path: str, stamp: int) -> Stat:
    """What lies in a tar or an array changes whenever its file does. `stamp` is the file's, as it was listed."""
    stat = storage.NO_FILE if storage.is_remote(path) else storage.holder_of(path).stat(path) or storage.NO_FILE
    return stat._replace(stamp=stamp)


@functools.cache
def readers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(64, "shardwright-read")


def _read(store: Storage, ref: ImageRef) -> Fetched:
    if ref.size > MAX_FILE_BYTES:
        return Fetched(reject_reason=f"the file's {ref.size:,} bytes are over the limit of {MAX_FILE_BYTES >> 30} GiB")
    try:
        if ref.size > WORTH_A_LOOK:
            start = store.read_as_listed(ref.path, ref.version, 0, SIGNATURE_BYTES)
            if not image_format(start):
                return Fetched(start)
        return Fetched(*store.read_listed_file(ref.path, ref.size, ref.version))
    except FileNotFoundError:
        return Fetched(is_steady=False, reject_reason=MISSING)
    except Rejected as reason:  # a member of an archive, in a sample of the user's own
        return Fetched(reject_reason=str(reason))


class FileInput(Input):
    def stats(self, refs: Sequence[ImageRef]) -> Iterator[Stat | None]:
        paths = [ref.path for ref in refs]
        if disk := storage.disk_of_all(paths):
            return map(disk.stat, paths)
        return readers().map(file_stat, paths) if any(map(storage.is_remote, paths)) else map(file_stat, paths)

    def read(self, refs: Sequence[ImageRef]) -> Iterator[Fetched]:
        paths = [ref.path for ref in refs]
        if disk := storage.disk_of_all(paths):
            return map(_read, itertools.repeat(disk), refs)
        if any(map(storage.is_remote, paths)):
            return iter(list(readers().map(_read, map(storage.at, paths), refs)))
        return map(_read, map(storage.at, paths), refs)
