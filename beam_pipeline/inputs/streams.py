"""Open a user's file for reading, whether or not it is gzipped."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

from beam_pipeline import storage
from beam_pipeline.errors import DataError, StorageError
from beam_pipeline.storage import changes


@contextmanager
def open_binary(path: str) -> Iterator[BinaryIO]:
    """Open a file, through gzip if that is what it holds."""
    changes.note(path)
    try:
        with storage.at(path).open(path) as file:
            is_gzip = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if is_gzip else file
    except FileNotFoundError:
        raise DataError(f"{path} does not exist") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"{path} is a truncated or damaged gzip file ({error}); copy it again") from None
    except zipfile.BadZipFile as error:
        raise DataError(f"{path} is a truncated or damaged zip file or member ({error}); copy it again") from None
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error}") from error


def first_bytes(path: str) -> bytes:
    with open_binary(path) as file:
        return file.read(512)
