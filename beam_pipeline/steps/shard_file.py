"""The file that a shard's records are written to."""

import gzip
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from beam_pipeline import storage
from beam_pipeline.tfrecord.framing import last_crc

_PIECE_BYTES = 1 << 20


class _Digest:
    """Hashes and writes in large pieces: each call gives up the GIL, and getting it back is slow."""

    def __init__(self, file: storage.Writer) -> None:
        self._file = file
        self._pending = bytearray()
        self.size = 0
        self.sha256 = hashlib.sha256()

    def write(self, data: bytes | memoryview) -> int:
        self.size += len(data)
        if len(data) >= _PIECE_BYTES // 8:
            self.flush()
            self._put(data)
        else:
            self._pending += data
            if len(self._pending) >= _PIECE_BYTES:
                self.flush()
        return len(data)

    def flush(self) -> None:
        if self._pending:
            self._put(memoryview(self._pending))
            self._pending = bytearray()

    def _put(self, piece: bytes | memoryview) -> None:
        self.sha256.update(piece)
        self._file.write(piece)


class ShardFile:
    """Takes the sink's writes, and notes what the index and the manifest need."""

    def __init__(self, records: storage.Writer, stored: _Digest) -> None:
        self._write = records.write
        self.stored = stored  # what reaches the disk
        self.position = 0  # before compression
        self.crc = 0  # of the last record

    def write(self, data: bytes | memoryview) -> None:
        self._write(data)
        self.position += len(data)
        self.crc = last_crc(data)


@contextmanager
def create_shard_file(path: str, compression: str) -> Iterator[ShardFile]:
    with storage.at(path).create(path) as file:
        stored = _Digest(file)
        if compression == "gzip":
            with gzip.GzipFile("", "wb", 6, stored, mtime=0) as packed:
                yield ShardFile(packed, stored)
        else:
            yield ShardFile(stored, stored)
        stored.flush()
