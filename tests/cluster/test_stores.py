"""What the default suite's emulator cannot show: preconditions, long listings, streamed uploads and S3."""

import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests

from beam_pipeline import Records, ShardwrightError, storage
from beam_pipeline.dataset.head import read_head
from tests.helpers import build, encoded, labelled_images, pixels, shard_hashes, spawn
from tests.services import free_port, serving, upload


def is_commit(method, path):
    return method == "POST" and "ifGenerationMatch" in path


@pytest.mark.parametrize("before", [None, b"old"])
def test_of_two_writers_that_saw_the_same_head_one_wins(bucket, proxy, before):
    store, path, both_have_read = storage.at(bucket), f"{bucket}/head", threading.Barrier(2)
    if before:
        store.write(path, before)

    def hold(method, url):
        if is_commit(method, url):
            both_have_read.wait(20)

    proxy.fault = hold
    with ThreadPoolExecutor(2) as threads:
        won = dict(threads.map(lambda data: (store.swap(path, before, data), data), (b"one", b"two")))
    assert set(won) == {True, False} and store.read(path) == won[True]


def test_a_commit_whose_answer_is_lost_is_still_one_version(bucket, proxy):
    labelled_images(4)
    answered = []

    def lose_first_answers(method, path):
        if is_commit(method, path):
            answered.append(path)
            return "lose" if len(answered) % 2 else None

    proxy.fault = lose_first_answers
    assert build(out=f"{bucket}/out").version == 1 and len(answered) == 4  # the claim and the head, twice each
    assert read_head(f"{bucket}/out").versions == ("v000001",)


def test_a_build_that_is_overtaken_at_the_last_moment_loses(bucket, proxy):
    labelled_images(4)
    out, commits = f"{bucket}/out", []

    def let_a_rival_in(method, path):
        if is_commit(method, path):
            commits.append(path)
            if len(commits) == 2:
                build(out=out, size=4)

    proxy.fault = let_a_rival_in
    with pytest.raises(ShardwrightError, match="another build"):
        build(out=out)
    assert read_head(out).versions == ("v000002",) and Records(out)[0][0].shape == (4, 4, 3)
    assert "v000001/" not in storage.at(out).children(out)


def test_a_listing_of_several_pages(bucket, proxy):
    labelled_images(25, folder="data/cat")
    upload("data", f"{bucket}/data")
    proxy.rewrite = lambda path: path + "&maxResults=4" if "/o?" in path and "prefix=" in path else path
    for number, source in enumerate(("data", "data/cat/list.txt")):
        proxy.requests.clear()
        build(source, f"local{number}"), build(f"{bucket}/{source}", f"remote{number}")
        assert shard_hashes(f"remote{number}") == shard_hashes(f"local{number}")
        assert sum("pageToken" in path for _, path in proxy.requests) >= 6


def test_a_large_upload_streams(bucket, proxy):
    store, data = storage.at(bucket), os.urandom(20 << 20)
    with store.create(f"{bucket}/large") as file:
        file.write(data[: 17 << 20])
        assert sum(method == "PUT" for method, _ in proxy.requests) == 2
        file.write(data[17 << 20 :])
    assert store.read(f"{bucket}/large") == data


def test_an_upload_that_is_damaged_on_the_way_fails_the_build(bucket, proxy):
    labelled_images(60)
    proxy.fault = lambda method, path: "flip" if method == "PUT" else None
    with pytest.raises(ShardwrightError, match=r"(?i)cannot write .*checksum"):
        build(out=f"{bucket}/out", size=224)
    assert read_head(f"{bucket}/out").current is None


def test_s3(monkeypatch):
    port = free_port()
    url, source, out = f"http://127.0.0.1:{port}", "s3://photos/data/list.txt", "s3://photos/out"
    # Only Beam's flag leads to the server; a process that missed it would find this closed port.
    settings = {"ENDPOINT_URL": f"http://127.0.0.1:{free_port()}", "MAX_ATTEMPTS": "1", "DEFAULT_REGION": "us-east-1"}
    for name, value in (settings | {"ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    options = {"shards": 2, "workers": 2, "keep": 1, "beam_args": [f"--s3_endpoint_url={url}"]}
    labelled_images(8)
    with serving([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], port):
        requests.put(f"{url}/photos", timeout=30).raise_for_status()
        for path in Path("data").iterdir():
            requests.put(f"{url}/photos/{path}", path.read_bytes(), timeout=30).raise_for_status()
        build(shards=2), build(source, out, **options)
        assert shard_hashes(out) == shard_hashes() and not build(source, out, **options).changed
        storage.at(out).write("s3://photos/data/3.png", encoded(pixels(99, 30)))
        assert build(source, out, **options).encoded == 1
        assert storage.at(out).children(out) == ["manifest.json", "v000002/"]
        monkeypatch.setenv("SHARDWRIGHT_FILE_SYSTEM_OPTIONS", json.dumps({"s3_endpoint_url": url}))
        assert spawn("verify", out, "--json").json["ok"]
