"""Read TFRecord files, wherever they are."""

import re
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import IO

from beam_pipeline import storage
from beam_pipeline.errors import DataError, StorageError
from beam_pipeline.model.features import Record
from beam_pipeline.storage import changes
from beam_pipeline.tfrecord.framing import RecordError, compression_of, decompressed, frames
from beam_pipeline.tfrecord.parse import parse_example

DAMAGED = "the record fails its checksum"
_RECORD_FILE = re.compile(r"\.(tfrec|tfr\b|record)|-[0-9]+-of-[0-9]+(\.gz)?$", re.I)
_NOT_RECORDS = ("/", ".idx", ".index", ".json", ".json.gz", ".txt")


def is_record_name(name: str) -> bool:
    return bool(_RECORD_FILE.search(name)) and not name.endswith(_NOT_RECORDS)


@contextmanager
def open_records(path: str) -> Iterator[IO[bytes]]:
    """A TFRecord file's uncompressed bytes. Compression is found by content."""
    changes.note(path)
    try:
        with storage.at(path).open(path) as file:
            compression = compression_of(file.read(12))
            file.seek(0)
            yield decompressed(file, compression)
    except FileNotFoundError:
        raise DataError(f"{path} does not exist") from None
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error}") from error


def payloads(path: str, offset: int = 0) -> Iterator[bytes]:
    with open_records(path) as stream:
        if offset:
            stream.seek(offset)
        for frame in frames(stream, path):
            if not frame.is_intact:
                raise RecordError(path, frame.number, frame.offset, DAMAGED)
            yield frame.payload


def examples(path: str) -> Iterator[Record]:
    return parsed(payloads(path), path)


def parsed(records: Iterator[bytes], path: str, only: Container[str] | None = None) -> Iterator[Record]:
    for number, payload in enumerate(records):
        if (record := parse_example(payload, only)) is None:
            raise DataError(f"{path}: record {number} is not a tf.train.Example")
        yield record
