"""The file that a shard's records are written to."""

import gzip
import hashlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from beam_pipeline import storage

_UPLOAD_BYTES_WAITING = 32 << 20


class Digest:
    """Notes what the manifest needs of the bytes that pass through it."""

    def __init__(self, file: storage.Writer) -> None:
        self._file = file
        self.size = 0
        self.sha256 = hashlib.sha256()

    def write(self, data: bytes | memoryview) -> int:
        self.size += len(data)
        self.sha256.update(data)
        self._file.write(data)
        return len(data)

    def flush(self) -> None:
        """GzipFile asks for this."""


class _BackgroundWriter:
    """Writes in a thread, so that decoding goes on while the network takes its time."""

    def __init__(self, file: storage.Writer, thread: ThreadPoolExecutor) -> None:
        self._file, self._thread = file, thread
        self._waiting: deque[tuple[int, Future[object]]] = deque()
        self._bytes = 0

    def write(self, data: bytes | memoryview) -> None:
        self._waiting.append((len(data), self._thread.submit(self._file.write, data)))
        self._bytes += len(data)
        self.wait(_UPLOAD_BYTES_WAITING)

    def wait(self, bytes_left: int = 0) -> None:
        while self._waiting and (self._bytes > bytes_left or self._waiting[0][1].done()):
            size, written = self._waiting.popleft()
            self._bytes -= size
            written.result()


@contextmanager
def _created(path: str) -> Iterator[storage.Writer]:
    with storage.at(path).create(path) as file:
        if not storage.is_remote(path):
            yield file
            return
        thread = ThreadPoolExecutor(1, "shardwright-upload")
        try:
            yield (upload := _BackgroundWriter(file, thread))
            upload.wait()
        finally:
            thread.shutdown(cancel_futures=True)


@contextmanager
def create_shard_file(path: str, compression: str) -> Iterator[tuple[storage.Writer, Digest]]:
    """What takes the records, and the digest of what is stored."""
    with ExitStack() as stack:
        stored = Digest(stack.enter_context(_created(path)))
        if compression == "gzip":
            yield stack.enter_context(gzip.GzipFile("", "wb", 6, stored, mtime=0)), stored
        else:
            yield stored, stored
