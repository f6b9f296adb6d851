"""Amazon S3 and stores that speak its protocol, through one boto3 client per process."""

import errno
import itertools
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

from beam_pipeline.errors import StorageError, UsageError
from beam_pipeline.storage.base import LAST_CHARACTER, Stat, Storage, Writer, within
from beam_pipeline.storage.ranged import open_ranged

try:
    import boto3
    from boto3.exceptions import Boto3Error
    from boto3.s3.transfer import TransferConfig
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError
except ModuleNotFoundError:
    raise UsageError("s3:// needs the s3 extra: pip install 'shardwright[s3]'") from None

_CONNECTIONS = 128
_HELD_IN_MEMORY = 8 << 20
_IN_ONE_PIECE = TransferConfig(multipart_threshold=4 << 30)  # so that a copy has its original's ETag
_MISSING = ("404", "NoSuchKey")
_LOST_THE_RACE = ("PreconditionFailed", "ConditionalRequestConflict", *_MISSING)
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
    except (ClientError, BotoCoreError, Boto3Error) as error:
        if missing and _code(error) in _MISSING:
            raise FileNotFoundError(errno.ENOENT, "No such object", missing) from error
        raise StorageError(f"cannot {action} {path}: {error}") from error


def _address(path: str) -> dict[str, str]:
    bucket, _, key = path.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


def _describe(size: int, found: Mapping[str, Any]) -> Stat:
    modified = found["LastModified"].timestamp()
    return Stat(size, int(modified), modified)


class S3Storage(Storage):
    lists_ranges = True

    def __init__(self, options: Mapping[str, object]) -> None:
        given = {argument: options[flag] for flag, argument in _ARGUMENTS.items() if flag in options}
        config = Config(max_pool_connections=_CONNECTIONS, retries={"mode": "standard"})
        try:
            self._client = boto3.Session().client(
                "s3", use_ssl=not options.get("s3_disable_ssl"), config=config, **given
            )
        except (ValueError, BotoCoreError) as error:
            raise UsageError(f"cannot use S3: {error}") from None

    def _head(self, path: str) -> Mapping[str, Any] | None:
        if not _address(path)["Key"]:  # a bucket
            return None
        try:
            with _faults("read", path, missing=path):
                return dict(self._client.head_object(**_address(path)))
        except FileNotFoundError:
            return None

    def stat(self, path: str) -> Stat | None:
        if found := self._head(path):
            return _describe(found["ContentLength"], found)
        return None

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        return self._get(path, start, length)

    def _get(self, path: str, start: int, length: int | None, **conditions: str) -> bytes:
        if length == 0:
            return b""
        if length:
            conditions["Range"] = f"bytes={start}-{start + length - 1}"
        elif start:
            conditions["Range"] = f"bytes={start}-"
        try:
            with _faults("read", path, missing=path):
                return bytes(self._client.get_object(**_address(path), **conditions)["Body"].read())
        except StorageError as error:
            if _code(error.__cause__) == "InvalidRange":
                return b""
            raise

    def open(self, path: str) -> BinaryIO:
        if (found := self._head(path)) is None:
            raise FileNotFoundError(errno.ENOENT, "No such object", path)
        # With the ETag, an object that is replaced meanwhile fails and is not spliced.
        return open_ranged(
            lambda start, length: self._get(path, start, length, IfMatch=found["ETag"]), found["ContentLength"]
        )

    @contextmanager
    def create(self, path: str) -> Iterator[Writer]:
        # The upload starts once the file is whole, so a killed build leaves no parts to be billed for.
        with tempfile.SpooledTemporaryFile(_HELD_IN_MEMORY) as spool:
            yield spool
            spool.seek(0)
            with _faults("write", path):
                self._client.upload_fileobj(spool, **_address(path), Config=_IN_ONE_PIECE)

    def swap(self, path: str, expected: bytes | None, data: bytes) -> bool:
        found = self._head(path)
        if (found and self.read_if_present(path)) != expected:
            return False
        condition = {"IfMatch": found["ETag"]} if found else {"IfNoneMatch": "*"}
        try:
            with _faults("write", path):
                self._client.put_object(**_address(path), Body=data, **condition)
        except StorageError as error:
            if _code(error.__cause__) not in _LOST_THE_RACE:
                raise
            # A retry is refused too when the first try succeeded and only its answer was lost.
            return self.read_if_present(path) == data
        return True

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
        return ((name, stat) for name, stat in self._list(folder) if stat)

    def walk_range(self, folder: str, start: str, stop: str | None = None) -> Iterator[tuple[str, Stat]]:
        just_before = start and start[:-1] + chr(ord(start[-1]) - 1) + LAST_CHARACTER  # S3 starts after a name
        return within(((name, stat) for name, stat in self._list(folder, after=just_before) if stat), start, stop)

    def children(self, folder: str) -> list[str]:
        return sorted(name for name, _ in self._list(folder, Delimiter="/"))

    def some_children(self, folder: str, most: int) -> list[str]:
        return sorted(name for name, _ in itertools.islice(self._list(folder, Delimiter="/"), most))

    def copy(self, source: str, target: str) -> None:
        if (present := self._head(target)) and present["ETag"] == (self._head(source) or {}).get("ETag"):
            return
        with _faults("write", target, missing=source):
            self._client.copy(_address(source), **_address(target), Config=_IN_ONE_PIECE)

    def delete(self, path: str) -> None:
        with _faults("delete", path):
            self._client.delete_object(**_address(path))
