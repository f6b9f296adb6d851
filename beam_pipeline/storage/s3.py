"""Amazon S3 and stores that speak its protocol, through one boto3 client per process."""

import hashlib
import itertools
import random
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import urllib3

from beam_pipeline.errors import DataError, StorageError, UsageError
from beam_pipeline.storage.base import LAST_CHARACTER, Stat, Storage, Writer, cannot_publish, no_such_file, within
from beam_pipeline.storage.options import VARIABLE, retry_seconds
from beam_pipeline.storage.ranged_file import open_ranged

try:
    import boto3
    from boto3.exceptions import Boto3Error
    from boto3.s3.transfer import TransferConfig
    from botocore import exceptions
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError
except ModuleNotFoundError:
    raise UsageError("s3:// needs the s3 extra: pip install 'shardwright[s3]'") from None

_CONNECTIONS = 128
_HELD_IN_MEMORY = 8 << 20
_IN_ONE_PIECE = TransferConfig(multipart_threshold=4 << 30)  # so that a copy has its original's ETag
_MISSING = ("404", "NoSuchKey")
_DENIED = ("403", "AccessDenied")
_LOST_THE_RACE = ("PreconditionFailed", *_MISSING)
_RETRIES = 10
_RETRIES_UNANSWERED = 5  # a store that has never answered is most likely a wrong address
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_PASSING_CODES = ("RequestTimeout", "ConditionalRequestConflict", "OperationAborted")  # the last two are 409s
_CUT = (
    exceptions.ResponseStreamingError,
    exceptions.IncompleteReadError,
    exceptions.ReadTimeoutError,
    exceptions.FlexibleChecksumError,
    urllib3.exceptions.HTTPError,
)
# Beam's flags, and boto3's names for them.
_ARGUMENTS = {
    "s3_access_key_id": "aws_access_key_id",
    "s3_secret_access_key": "aws_secret_access_key",
    "s3_session_token": "aws_session_token",
    "s3_endpoint_url": "endpoint_url",
    "s3_region_name": "region_name",
    "s3_api_version": "api_version",
    "s3_verify": "verify",
}


def _code(error: BaseException | None) -> str:
    return str(error.response["Error"].get("Code")) if isinstance(error, ClientError) else ""


@contextmanager
def _faults(action: str, path: str, missing: str | None = None) -> Iterator[None]:
    """`missing` is the file that a 404 would be about, if that is no fault of the store."""
    try:
        yield
    except (ClientError, BotoCoreError, Boto3Error, *_CUT) as error:
        if missing and _code(error) in _MISSING:
            raise no_such_file(missing) from error
        message = f"cannot {action} {path}: {error}"
        if _code(error) in _DENIED:
            message += f"; check the role, or if the requester pays, set {VARIABLE}='{{\"s3_requester_pays\": true}}'"
        raise StorageError(message) from error


def _pause(attempts: int) -> float:
    """Each is twice the last, and all together take about `retry_seconds`."""
    return retry_seconds() * 2.0 ** (attempts - 1 - _RETRIES) * random.uniform(0.5, 1.5)


def _agree_to_pay(request: Any, **_: object) -> None:
    if "x-amz-request-payer" not in request.headers:
        request.headers["x-amz-request-payer"] = "requester"


def _address(path: str) -> dict[str, str]:
    bucket, _, key = path.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


def _stamp(found: Mapping[str, Any]) -> int:
    """From the ETag, since times are kept only to the second."""
    return int.from_bytes(hashlib.sha256(found["ETag"].strip('"').encode()).digest()[:8]) >> 1


def _describe(size: int, found: Mapping[str, Any]) -> Stat:
    return Stat(size, _stamp(found), int(found["LastModified"].timestamp()))  # some stores list finer times


class S3Storage(Storage):
    lists_ranges = True

    def __init__(self, options: Mapping[str, object]) -> None:
        given = {argument: options[flag] for flag, argument in _ARGUMENTS.items() if flag in options}
        config = Config(max_pool_connections=_CONNECTIONS, retries={"mode": "standard", "total_max_attempts": 1})
        try:
            self._client = boto3.Session().client(
                "s3", use_ssl=not options.get("s3_disable_ssl"), config=config, **given
            )
        except (ValueError, BotoCoreError) as error:
            raise UsageError(f"cannot use S3: {error}") from None
        self._has_answered = False
        self._safe_buckets: set[str] = set()
        # boto3's own retries end after seconds, draw on a quota that a busy worker soon spends, and leave out 409.
        self._client.meta.events.register("needs-retry.s3", self._pause_before_retry)
        if options.get("s3_requester_pays"):
            self._client.meta.events.register("before-sign.s3", _agree_to_pay)

    def _pause_before_retry(self, response: Any, caught_exception: object, attempts: int, **_: object) -> float | None:
        if response:
            self._has_answered = True
            answer, parsed = response
            may_pass = answer.status_code in _PASSING_STATUSES or parsed.get("Error", {}).get("Code") in _PASSING_CODES
        else:
            may_pass = isinstance(caught_exception, exceptions.ConnectionError | exceptions.HTTPClientError)
        most = _RETRIES if self._has_answered else _RETRIES_UNANSWERED
        return _pause(attempts) if may_pass and attempts <= most else None

    @contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        """A role that may list only below some prefix is told 403 for a missing key. A listing tells the two apart."""
        try:
            with _faults("read", path, missing=path):
                yield
        except StorageError as error:
            if _code(error.__cause__) in _DENIED and self._is_unlisted(path):
                raise no_such_file(path) from error
            raise

    def _is_unlisted(self, path: str) -> bool:
        bucket, key = _address(path).values()
        for prefix in (key, key + "/"):  # the top folder of the role's prefix can be listed only with its slash
            with suppress(StorageError), _faults("list", path):
                listed = self._client.list_objects_v2(Bucket=bucket, Prefix=prefix, MaxKeys=1).get("Contents", ())
                return all(item["Key"] != key for item in listed)
        return False

    def _metadata(self, path: str) -> Mapping[str, Any] | None:
        if not _address(path)["Key"]:  # a bucket
            return None
        with suppress(FileNotFoundError), self._reading(path):
            return dict(self._client.head_object(**_address(path)))
        return None

    def stat(self, path: str) -> Stat | None:
        if found := self._metadata(path):
            return _describe(found["ContentLength"], found)
        return None

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        data, _ = self._get(path, start, length)
        return data

    def read_as_listed(self, path: str, stamp: int, start: int = 0, length: int | None = None) -> bytes:
        """Never newer bytes: an ETag comes back when an edit is undone, and would then stand for the wrong ones.

        This is If-Match, judged here, since a stamp is only a hash of the ETag.
        """
        data, found = self._get(path, start, length)
        if (found := found or self._metadata(path)) is None or _stamp(found) != stamp:
            raise DataError(f"{path} changed while the build was reading it; run the build again")
        return data

    def _get(self, path: str, start: int = 0, length: int | None = None) -> tuple[bytes, Mapping[str, Any] | None]:
        """The bytes, and the object's description unless the range is empty."""
        if length == 0:
            return b"", None
        part = {"Range": f"bytes={start}-{start + length - 1 if length else ''}"} if start or length else {}
        attempts = 0
        with self._reading(path):
            while True:
                try:
                    found = self._client.get_object(**_address(path), **part)
                    return found["Body"].read(), found
                except ClientError as error:
                    if _code(error) == "InvalidRange":
                        return b"", None
                    raise
                except _CUT:  # in the body, which boto3 hands over before it has come
                    if (attempts := attempts + 1) > _RETRIES:
                        raise
                    time.sleep(_pause(attempts))

    def open(self, path: str) -> BinaryIO:
        if (found := self.stat(path)) is None:
            raise no_such_file(path)
        return open_ranged(lambda start, length: self.read_as_listed(path, found.stamp, start, length), found.size)

    @contextmanager
    def create(self, path: str) -> Iterator[Writer]:
        # The upload starts once the file is whole, so a killed build leaves no parts to be billed for.
        with tempfile.SpooledTemporaryFile(_HELD_IN_MEMORY) as spool:
            yield spool
            spool.seek(0)
            with _faults("write", path):
                self._client.upload_fileobj(spool, **_address(path), Config=_IN_ONE_PIECE)

    def swap(self, path: str, expected: bytes | None, data: bytes) -> bool:
        present, found = None, None
        with suppress(FileNotFoundError):
            present, found = self._get(path)
        if present != expected:
            return False
        condition = {"IfMatch": found["ETag"]} if found else {"IfNoneMatch": "*"}
        # A retry is refused too when the first try succeeded and only its answer was lost.
        return self._put_if(path, data, **condition) or self.read_if_present(path) == data

    def _put_if(self, path: str, data: bytes, **condition: str) -> bool:
        with _faults("write", path):
            try:
                self._client.put_object(**_address(path), Body=data, **condition)
            except ClientError as error:
                if _code(error) in _LOST_THE_RACE:
                    return False
                if _code(error) == "NotImplemented":
                    raise cannot_publish(path) from error
                raise
        return True

    def check_can_publish(self, scratch: str) -> None:
        """Some stores that speak S3's protocol ignore conditions, so try two writes that must be refused."""
        probe = f"{scratch}/probe-{uuid.uuid4().hex}"
        if (bucket := _address(probe)["Bucket"]) in self._safe_buckets:
            return
        self._put_if(probe, b"1")
        try:
            if self._put_if(probe, b"2", IfNoneMatch="*") or self._put_if(probe, b"3", IfMatch=f'"{0:032}"'):
                raise cannot_publish(probe)
        finally:
            with _faults("delete", probe):
                self._client.delete_object(**_address(probe))
        self._safe_buckets.add(bucket)

    def _list(self, folder: str, after: str = "", **options: str) -> Iterator[tuple[str, Stat | None]]:
        """By relative name. A folder has no Stat."""
        address = _address(folder.rstrip("/") + "/")
        prefix = address["Key"]
        if after:
            options["StartAfter"] = prefix + after
        with _faults("list", folder):
            for page in self._client.get_paginator("list_objects_v2").paginate(
                Bucket=address["Bucket"], Prefix=prefix, **options
            ):
                for item in page.get("Contents", ()):
                    if not item["Key"].endswith("/"):  # the console's stand-ins for folders
                        yield item["Key"].removeprefix(prefix), _describe(item["Size"], item)
                for item in page.get("CommonPrefixes", ()):
                    yield item["Prefix"].removeprefix(prefix), None

    def walk(self, folder: str) -> Iterator[tuple[str, Stat]]:
        return self.walk_range(folder, "")

    def walk_range(self, folder: str, start: str, stop: str | None = None) -> Iterator[tuple[str, Stat]]:
        just_before = start and start[:-1] + chr(ord(start[-1]) - 1) + LAST_CHARACTER  # S3 starts after a name
        files = ((name, stat) for name, stat in self._list(folder, after=just_before) if stat)
        return within(files, start, stop)

    def some_children(self, folder: str, most: int) -> list[str]:
        return sorted(name for name, _ in itertools.islice(self._list(folder, Delimiter="/"), most))

    def copy(self, source: str, target: str) -> None:
        if (present := self._metadata(target)) and present["ETag"] == (self._metadata(source) or {}).get("ETag"):
            return
        with _faults("write", target, missing=source):
            self._client.copy(_address(source), **_address(target), Config=_IN_ONE_PIECE)

    def delete(self, path: str) -> None:
        with _faults("delete", path):
            self._client.delete_object(**_address(path))
