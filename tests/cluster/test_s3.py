"""S3, against a MinIO server. A proxy adds the faults, and the answers in which Amazon's service differs."""

import json
import os

import pytest

from beam_pipeline import DataError, ShardwrightError, UsageError, storage
from beam_pipeline.dataset.head import read_head
from tests.helpers import build, encoded, labelled_images, pixels, put, put_image, shard_hashes, spawn
from tests.services import upload, use_s3


def error(status, code):
    return status, f"<Error><Code>{code}</Code><Message>injected</Message></Error>".encode()


@pytest.mark.parametrize("kind", ["s3_bucket", "shaky_s3_bucket"])
def test_a_build_a_rebuild_and_prune(request, cli, kind):
    bucket = request.getfixturevalue(kind)
    source, out = f"{bucket}/data/list.txt", f"{bucket}/out"
    labelled_images(8), upload("data", f"{bucket}/data")
    assert build(source, out, shards=2).written == 8 and not build(source, out, shards=2).changed
    put_image("data/3.png", 99), upload("data", f"{bucket}/data")  # the others get new times, and the same ETags
    assert build(source, out, shards=2).encoded == 1
    assert cli("prune", out, "--keep", "1", "--json").json["pruned"] == [1]
    build(shards=2)
    assert shard_hashes(out) == shard_hashes() and cli("verify", out, "--json").json["ok"]
    assert storage.at(out).children(out) == [".huggingface.yaml", ".shardwright-builds/", "manifest.json", "v000002/"]


def test_an_edit_of_the_same_size_is_seen_at_once_and_never_read_as_the_old_version(s3_bucket):
    store, path = storage.at(s3_bucket), f"{s3_bucket}/file"
    store.write(path, b"one")
    stamp, file = store.stat(path).stamp, store.open(path)
    for edit in (b"two", b""):
        store.write(path, edit)
        assert store.stat(path).stamp != stamp
        for read in (file.read, lambda: store.read_as_listed(path, stamp)):
            with pytest.raises(DataError, match="changed while"):
                read()
    store.write(path, b"one")
    assert store.read_as_listed(path, stamp) == b"one"


@pytest.mark.parametrize("fault", [503, "cut", "drop"])
def test_a_run_of_faults_is_outlasted_and_a_lasting_one_is_named(s3_bucket, s3_proxy, fault):
    store, path, data = storage.at(s3_bucket), f"{s3_bucket}/file", os.urandom(100_000)
    faults = iter([None, *[fault] * 6])
    s3_proxy.fault = lambda method, url: next(faults, None)
    store.write(path, data)
    assert store.read(path) == data
    s3_proxy.fault = lambda method, url: fault
    with pytest.raises(ShardwrightError, match=f"cannot read {path}"):
        store.read(path)


def test_a_conflict_is_no_lost_race(s3_bucket, s3_proxy):
    conflicts = iter([error(409, "ConditionalRequestConflict")] * 3)
    s3_proxy.fault = lambda method, path: method == "PUT" and next(conflicts, None)
    store = storage.at(s3_bucket)
    assert store.create_new(f"{s3_bucket}/claim", b"mine") and store.read(f"{s3_bucket}/claim") == b"mine"


@pytest.mark.parametrize("header", ["If-Match", "If-None-Match"])
@pytest.mark.parametrize("answer", [(200, b""), error(501, "NotImplemented")])
def test_a_store_without_conditional_writes_is_refused(s3_bucket, s3_proxy, header, answer):
    labelled_images(2)
    s3_proxy.refusal = lambda headers: header in headers and answer
    with pytest.raises(UsageError, match=f"{s3_bucket} has no conditional write"):
        build(out=f"{s3_bucket}/out")
    assert not list(storage.at(s3_bucket).walk(s3_bucket))


def test_a_role_that_is_limited_to_a_prefix(s3_bucket, s3_proxy, minio, monkeypatch):
    import boto3

    labelled_images(3, folder="data/pics/cat"), os.unlink("data/pics/cat/list.txt")
    put("data/list.txt", "".join(f"pics/cat/{number}.png {number % 2}\n" for number in range(9)))
    upload("data", f"{s3_bucket}/team")
    storage.at(s3_bucket).write(f"{s3_bucket}/team/locked", b"there")
    arn = s3_bucket.replace("s3://", "arn:aws:s3:::")
    below = {"StringLike": {"s3:prefix": "team/*"}}
    rules = [
        {"Effect": "Allow", "Action": "s3:ListBucket", "Resource": arn, "Condition": below},
        {"Effect": "Allow", "Action": ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"], "Resource": f"{arn}/team/*"},
        {"Effect": "Deny", "Action": "s3:GetObject", "Resource": f"{arn}/team/locked"},
    ]
    role = (
        boto3.Session()
        .client("sts", endpoint_url=minio)
        .assume_role(
            RoleArn="arn:aws:iam::000000000000:role/team",
            RoleSessionName="test",
            Policy=json.dumps({"Version": "2012-10-17", "Statement": rules}),
        )["Credentials"]
    )
    keys = {"s3_access_key_id": role["AccessKeyId"], "s3_secret_access_key": role["SecretAccessKey"]}
    use_s3(monkeypatch, s3_proxy.url, s3_session_token=role["SessionToken"], **keys)
    s3_proxy.status = lambda status: 403 if status == 404 else status  # as Amazon's service answers such a role
    result = build(f"{s3_bucket}/team/list.txt", f"{s3_bucket}/team/out", max_rejects=6)
    assert result.written == 3 and result.rejects[0].reason == "no such file"
    assert build(f"{s3_bucket}/team/pics", f"{s3_bucket}/team/v000007").written == 3
    store = storage.at(s3_bucket)
    assert store.stat(f"{s3_bucket}/team") is store.read_if_present(f"{s3_bucket}/team/lock") is None
    for denied in ("team/locked", "others/file"):
        with pytest.raises(ShardwrightError, match="check the role"):
            store.read(f"{s3_bucket}/{denied}")


def test_a_bucket_where_the_requester_pays(s3_bucket, s3_proxy, monkeypatch):
    labelled_images(2), upload("data", f"{s3_bucket}/data")
    s3_proxy.refusal = lambda headers: headers["x-amz-request-payer"] != "requester" and error(403, "AccessDenied")
    with pytest.raises(ShardwrightError, match="s3_requester_pays"):
        build(f"{s3_bucket}/data/list.txt")
    use_s3(monkeypatch, s3_proxy.url, s3_requester_pays=True)
    assert build(f"{s3_bucket}/data/list.txt", f"{s3_bucket}/out", workers=2).written == 2


def test_s3_by_beams_flag(s3_bucket, minio, monkeypatch):
    labelled_images(8, folder="data/cats [2024]"), upload("data", f"{s3_bucket}/data")
    source, out = f"{s3_bucket}/data/cats [2024]/list.txt", f"{s3_bucket}/out"
    options = {"shards": 2, "workers": 2, "keep": 1, "beam_args": [f"--s3_endpoint_url={minio}"]}
    with monkeypatch.context() as patch:
        patch.delenv("SHARDWRIGHT_FILE_SYSTEM_OPTIONS")
        build("data/cats [2024]/list.txt", shards=2), build(source, out, **options)
        assert shard_hashes(out) == shard_hashes() and not build(source, out, **options).changed
        storage.at(out).write(source.replace("list.txt", "3.png"), encoded(pixels(99, 30)))
        assert build(source, out, **options).encoded == 1
    assert spawn("verify", out, "--json").json["ok"]


def test_a_copy_that_s3_refuses_fails_the_build_and_keeps_its_work(s3_bucket):
    from botocore.exceptions import ClientError

    def refuse(**_):
        raise ClientError({"Error": {"Code": "AccessDenied"}}, "CopyObject")

    labelled_images(4)
    events = storage.at(s3_bucket)._client.meta.events
    events.register("before-call.s3.CopyObject", refuse)
    try:
        with pytest.raises(ShardwrightError, match=r"cannot write .*AccessDenied"):
            build(out=f"{s3_bucket}/out")
    finally:
        events.unregister("before-call.s3.CopyObject", refuse)
    assert read_head(f"{s3_bucket}/out").current is None and build(out=f"{s3_bucket}/out").encoded == 0
