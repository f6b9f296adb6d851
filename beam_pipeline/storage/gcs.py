"""Google Cloud Storage, through one google-cloud-storage client per process."""

import functools
import gzip
import io
import os
import shutil
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any, BinaryIO

import google.auth
import requests
import urllib3
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError
from google.cloud import storage
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
from google.cloud.storage.retry import DEFAULT_RETRY

from beam_pipeline.errors import StorageError, UsageError
from beam_pipeline.storage.base import Stat, Storage, Writer, no_such_file, within
from beam_pipeline.storage.options import VARIABLE, retry_seconds
from beam_pipeline.storage.ranged_file import open_ranged

_UPLOAD_CHUNK = 8 << 20
_CONNECTIONS = 128
_CREDENTIALS_SECONDS = 8
_GCLOUD_SECONDS = 120
_FAULTS = (
    exceptions.GoogleAPIError,
    GoogleAuthError,
    InvalidResponse,
    DataCorruption,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    ConnectionError,
)


def _gcloud_login() -> str:
    folder = os.environ.get("CLOUDSDK_CONFIG") or os.path.expanduser("~/.config/gcloud")
    return os.path.join(folder, "application_default_credentials.json")


def _credentials() -> Any:
    if os.environ.get("STORAGE_EMULATOR_HOST"):
        return AnonymousCredentials()
    found: Future[Any] = Future()

    def look() -> None:
        try:
            found.set_result(google.auth.default(scopes=storage.Client.SCOPE)[0])
        except Exception as error:
            found.set_exception(error)

    # Off Google's network the last place that google-auth looks, the metadata server, only times out.
    threading.Thread(target=look, daemon=True).start()
    has_login = os.path.exists(_gcloud_login())  # google-auth then runs gcloud, which can be slow to start
    try:
        return found.result(_GCLOUD_SECONDS if has_login else _CREDENTIALS_SECONDS)
    except (TimeoutError, GoogleAuthError) as error:
        if has_login and isinstance(error, TimeoutError):
            raise StorageError(
                f"gcloud gave no answer in {_GCLOUD_SECONDS} s; try `gcloud config get project`"
            ) from None
        detail = f" ({error})" if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") else ""
        raise StorageError(
            f"no Google Cloud credentials were found for gs:// paths{detail}; run `gcloud auth "
            "application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS to a key file"
        ) from error


@contextmanager
def _faults(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        if isinstance(error, exceptions.NotFound) and action in ("read", "delete"):
            raise no_such_file(path) from error
        cause = str(error)
        if isinstance(error, exceptions.RetryError):
            cause = f"still failing when the retries ran out: {error.cause}"
        elif isinstance(error, exceptions.Forbidden | exceptions.Unauthorized):
            cause = f"access denied; check this account's role on the bucket ({error})"
        elif "requester pays" in cause.lower():
            cause = f'the requester pays for this bucket; set {VARIABLE}=\'{{"gcs_billing_project": "PROJECT"}}\''
        raise StorageError(f"cannot {action} {path}: {cause}") from error
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise StorageError(f"{path} has Content-Encoding: gzip, but is no whole gzip file; upload it again") from error


def _describe(blob: Any) -> Stat:
    """`updated` would also move with the metadata, as when a lifecycle rule changes the storage class."""
    return Stat(int(blob.size), int(blob.generation), blob.time_created.timestamp())


class GcsStorage(Storage):
    lists_ranges = True

    def __init__(self, options: Mapping[str, object]) -> None:
        self._payer = options.get("gcs_billing_project")
        self._fetch_once = functools.lru_cache(4096)(self._fetch)  # by generation, so never stale
        self._unpacked = functools.lru_cache(64)(lambda path, generation: _Unpacked())
        # Without this the client fetches each bucket's metadata in the background, only to label traces.
        os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
        self._client = storage.Client(project="_", credentials=_credentials())
        if not getattr(self._client._http, "is_mtls", False):
            for scheme in ("http://", "https://"):
                self._client._http.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=_CONNECTIONS))
        # Every write here is idempotent or conditional, so all calls may be retried.
        seconds = retry_seconds()
        self._retry = DEFAULT_RETRY.with_timeout(seconds).with_delay(initial=min(1, seconds / 100), maximum=32)

    def _split(self, path: str) -> tuple[Any, str]:
        bucket, _, name = path.removeprefix("gs://").partition("/")
        try:
            return self._client.bucket(bucket, self._payer), name
        except (ValueError, IndexError):
            raise UsageError(f"{path} names no valid bucket; write gs://BUCKET/PATH") from None

    def _blob(self, path: str, generation: int | None = None) -> Any:
        bucket, name = self._split(path)
        return bucket.blob(name, generation=generation)

    def _fetch(self, path: str, generation: int | None = None) -> Any:
        bucket, name = self._split(path)
        with _faults("read", path):
            if name:
                return bucket.get_blob(name, generation=generation, retry=self._retry)
            return None

    def _folder(self, folder: str) -> tuple[Any, str]:
        """Its bucket, and what the names below it start with."""
        bucket, name = self._split(folder)
        return bucket, name.rstrip("/") + "/" if name else ""

    def stat(self, path: str) -> Stat | None:
        blob = self._fetch(path)
        return None if blob is None else _describe(blob)

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        """By generation, since GCS may serve a public object from a cache for an hour after it was replaced."""
        gone = None
        while (blob := self._fetch(path)) and blob.generation != gone:
            with suppress(FileNotFoundError), _faults("read", path):  # replaced in between
                if not start and length is None:
                    return self._whole(blob)
                return self._range(path, blob, start, length)
            gone = blob.generation
        raise no_such_file(path)

    def read_as_listed(self, path: str, stamp: int, start: int = 0, length: int | None = None) -> bytes:
        with suppress(FileNotFoundError), _faults("read", path):
            if not start and length is None:
                return self._whole(self._blob(path, stamp))
            if blob := self._fetch_once(path, stamp):
                return self._range(path, blob, start, length)
        return self.read(path, start, length)

    def _whole(self, blob: Any) -> bytes:
        self._download(blob, file := io.BytesIO())
        return file.getvalue()

    def _download(self, blob: Any, target: IO[bytes]) -> None:
        """Unpacked here, since the client would resume a cut download at an offset into the unpacked bytes."""
        blob = blob.bucket.blob(blob.name, generation=blob.generation)  # the answer's headers overwrite its fields
        blob.download_to_file(target, raw_download=True, retry=self._retry)
        if blob.content_encoding == "gzip":
            with tempfile.SpooledTemporaryFile(_UPLOAD_CHUNK) as packed:
                target.seek(0)
                shutil.copyfileobj(target, packed)
                packed.seek(0)
                target.seek(0)
                target.truncate()
                shutil.copyfileobj(gzip.GzipFile(fileobj=packed, mode="rb"), target)

    def _unpacked_copy(self, path: str, blob: Any) -> IO[bytes] | None:
        """An object with `Content-Encoding: gzip` has no ranges, so they are read from a copy on this disk."""
        if blob.content_encoding != "gzip":
            return None
        return self._unpacked(path, blob.generation).file(functools.partial(self._download, blob))

    def _range(self, path: str, blob: Any, start: int, length: int | None) -> bytes:
        copy = self._unpacked_copy(path, blob)
        left = (os.fstat(copy.fileno()).st_size if copy else blob.size) - start
        length = left if length is None else min(length, left)
        if length <= 0:
            return b""
        if copy:
            return os.pread(copy.fileno(), length, start)
        fresh = self._blob(path, blob.generation)
        return bytes(fresh.download_as_bytes(start=start, end=start + length - 1, raw_download=True, retry=self._retry))

    def open(self, path: str) -> BinaryIO:
        blob = self._fetch(path)
        if blob is None:
            raise no_such_file(path)
        with _faults("read", path):
            copy = self._unpacked_copy(path, blob)

        def read(start: int, length: int) -> bytes:
            # The blob carries its generation, so an object that is replaced meanwhile fails and is not spliced.
            with _faults("go on reading", path):
                return os.pread(copy.fileno(), length, start) if copy else self._range(path, blob, start, length)

        return open_ranged(read, os.fstat(copy.fileno()).st_size if copy else int(blob.size))

    @contextmanager
    def create(self, path: str) -> Iterator[Writer]:
        with _faults("write", path), ExitStack() as stack:
            upload = _Upload(self._blob(path), self._retry, stack)
            yield upload
            upload.finish()

    def swap(self, path: str, expected: bytes | None, data: bytes) -> bool:
        blob = self._fetch(path)
        if (blob and self.read_if_present(path)) != expected:
            return False
        with _faults("write", path):
            try:
                self._blob(path).upload_from_string(
                    data, "application/json", if_generation_match=blob.generation if blob else 0, retry=self._retry
                )
            except exceptions.PreconditionFailed:
                # A retry is refused too when the first try succeeded and only its answer was lost.
                return self.read_if_present(path) == data
        return True

    def walk(self, folder: str) -> Iterator[tuple[str, Stat]]:
        return self.walk_range(folder, "")

    def walk_range(self, folder: str, start: str, stop: str | None = None) -> Iterator[tuple[str, Stat]]:
        bucket, prefix = self._folder(folder)
        bounds = {key: prefix + name for key, name in (("start_offset", start), ("end_offset", stop)) if name}
        with _faults("list", folder):
            blobs = self._client.list_blobs(bucket, prefix=prefix, retry=self._retry, **bounds)
            # A name that ends in a slash is the console's stand-in for a folder.
            files = ((blob.name[len(prefix) :], _describe(blob)) for blob in blobs if not blob.name.endswith("/"))
            yield from within(files, start, stop)

    def some_children(self, folder: str, most: int) -> list[str]:
        names: set[str] = set()
        bucket, prefix = self._folder(folder)
        with _faults("list", folder):
            for page in self._client.list_blobs(bucket, prefix=prefix, delimiter="/", retry=self._retry).pages:
                names |= {blob.name for blob in page} | set(page.prefixes)
                if len(names) >= most:
                    break
        return sorted(name[len(prefix) :] for name in names if name != prefix)[:most]

    def copy(self, source: str, target: str) -> None:
        present = self._fetch(target)
        if present and (found := self._fetch(source)) and (present.size, present.crc32c) == (found.size, found.crc32c):
            return
        original, duplicate = self._blob(source), self._blob(target)
        with _faults("write", target):
            try:
                token, _, _ = duplicate.rewrite(original, retry=self._retry)
                while token:
                    token, _, _ = duplicate.rewrite(original, token=token, retry=self._retry)
            except exceptions.NotFound as error:
                raise no_such_file(source) from error

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError), _faults("delete", path):
            self._blob(path).delete(retry=self._retry)


class _Unpacked:
    """A temporary file that the first thread to need it fills. It is closed once nobody holds it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None

    def file(self, fill: Callable[[IO[bytes]], None]) -> IO[bytes]:
        with self._lock:
            if self._file is None:
                fill(file := tempfile.TemporaryFile())  # noqa: SIM115
                file.flush()
                self._file = file
            return self._file


class _Upload:
    """One request for a small file; a resumable stream once it outgrows a chunk. Both carry a CRC32C."""

    def __init__(self, blob: Any, retry: Any, stack: ExitStack) -> None:
        self._blob, self._stack = blob, stack
        self._options = {"content_type": "application/octet-stream", "checksum": "crc32c", "retry": retry}
        self._buffer = io.BytesIO()
        self._stream: Any = None

    def write(self, data: bytes | memoryview) -> None:
        if self._stream is not None:
            self._stream.write(data)
            return
        self._buffer.write(data)
        if self._buffer.tell() >= _UPLOAD_CHUNK:
            self._stream = self._stack.enter_context(self._blob.open("wb", chunk_size=_UPLOAD_CHUNK, **self._options))
            self._stream.write(self._buffer.getvalue())
            self._buffer.close()

    def finish(self) -> None:
        if self._stream is None:
            self._blob.upload_from_string(self._buffer.getvalue(), **self._options)
