"""What the default suite's emulator cannot show: preconditions, long listings, streamed uploads and packed objects."""

import gzip
import itertools
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas
import pytest

from beam_pipeline import Records, ShardwrightError, storage
from beam_pipeline.dataset.head import read_head
from beam_pipeline.sources.read import list_parts
from tests.helpers import build, labelled_images, pixels, put, put_image, shard_hashes
from tests.services import upload


def is_commit(method, path):
    return method == "POST" and "ifGenerationMatch" in path


def moves_the_head(method, path, seen):
    """The claim and each small file of a version are conditional too. Each such write follows a look at its file."""
    return is_commit(method, path) and "/o/out%2Fmanifest.json" in seen[-2][1]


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
    assert build(out=f"{bucket}/out").version == 1 and len(answered) == 16  # eight conditional writes, twice each
    assert read_head(f"{bucket}/out").versions == ("v000001",)


def test_a_build_that_is_overtaken_at_the_last_moment_loses(bucket, proxy):
    labelled_images(4)
    out, commits = f"{bucket}/out", []

    def let_a_rival_in(method, path):
        if not commits and moves_the_head(method, path, proxy.requests):
            commits.append(path)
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


def test_a_cache_in_front_of_the_bucket_serves_nothing_stale(bucket, proxy):
    cache = {}

    def as_a_public_objects_cache(path, data):
        return cache.setdefault(path, data) if "alt=media" in path and "generation=" not in path else data

    proxy.edit = as_a_public_objects_cache
    labelled_images(3), upload("data", f"{bucket}/data")
    for number in (1, 2, 3):
        put_image("data/0.png", 50 + number), upload("data", f"{bucket}/data")
        assert build(f"{bucket}/data/list.txt", f"{bucket}/out").version == number
    build()
    assert read_head(f"{bucket}/out").current == "v000003" and shard_hashes(f"{bucket}/out") == shard_hashes()
    assert cache == {}


def test_a_change_of_metadata_makes_no_rebuild_download_the_shards(bucket, proxy):
    labelled_images(3)
    build(out=f"{bucket}/out")
    edited = []

    def age(item):
        if item.get("name", "").endswith(".tfrecord"):
            edited.append(item)
            item["updated"] = "2099-01-01T00:00:00.000Z"
        return item

    def edit(path, data):
        is_listing = path.partition("?")[0].endswith("/o")
        return json.dumps(json.loads(data, object_hook=age)).encode() if is_listing else data

    proxy.edit = edit
    proxy.requests.clear()
    assert not build(out=f"{bucket}/out").changed and edited
    assert not [path for _, path in proxy.requests if ".tfrecord?" in path]


def upload_packed(folder, target):
    """As `gcloud storage cp -Z` does."""
    for path in Path(folder).iterdir():
        blob = storage.at(target)._blob(f"{target}/{path.name}")
        blob.content_encoding = "gzip"
        blob.upload_from_string(gzip.compress(path.read_bytes()))


def test_a_packed_object_reads_as_its_content_even_if_the_download_is_cut(bucket, proxy):
    data = os.urandom(20_000).hex().encode() * 3
    put("data/file", data), upload_packed("data", bucket)
    store, path, cuts = storage.at(bucket), f"{bucket}/file", itertools.cycle(["cut", None])
    proxy.fault = lambda method, url: "alt=media" in url and next(cuts)
    size, stamp, *_ = store.stat(path)
    assert store.read(path) == store.read_as_listed(path, stamp) == data and store.length(path) == len(data) > size
    proxy.requests.clear()
    for start in (0, 5, size + 5, len(data) - 3, len(data) + 3):
        with store.open(path) as file:
            file.seek(start)
            found = {file.read(9), store.read(path, start, 9), store.read_as_listed(path, stamp, start, 9)}
        assert found == {data[start : start + 9]}
    assert not [url for _, url in proxy.requests if "alt=media" in url]  # the one copy serves them all


@pytest.mark.parametrize("source", ["rows.csv", "rows.parquet", "x.npy", "all.zip", "all.tar"])
def test_packed_sources_lose_nothing_on_several_workers(bucket, monkeypatch, source):
    monkeypatch.setattr(list_parts, "PART_BYTES", 128)
    rows = pandas.DataFrame(labelled_images(40), columns=["path", "label"])
    rows["note"] = [f"{os.urandom(8).hex()} of some length" for _ in rows.index]
    for kind in ("zip", "tar"):
        shutil.make_archive("all", kind, "data")
    shutil.move("all.zip", "data"), shutil.move("all.tar", "data")
    rows.to_csv("data/rows.csv", index=False), rows.to_parquet("data/rows.parquet", row_group_size=8)
    np.save("data/x.npy", pixels(0, 6, 240).reshape(40, 6, 6, 3) // 64)
    upload_packed("data", bucket)
    threads = ["--direct_running_mode=multi_threading", "--direct_num_workers=2"]
    assert build(f"{bucket}/{source}", beam_args=threads).written == build(f"data/{source}", "local").written == 40
    assert shard_hashes() == shard_hashes("local")


def test_a_bucket_where_the_requester_pays(bucket, proxy, monkeypatch):
    labelled_images(2)
    refusal = 400, b'{"error": {"message": "Bucket is a requester pays bucket but no user project provided."}}'
    proxy.fault = lambda method, path: "userProject=mine" not in path and refusal
    with pytest.raises(ShardwrightError, match="gcs_billing_project"):
        build(out=f"{bucket}/out")
    monkeypatch.setenv("SHARDWRIGHT_FILE_SYSTEM_OPTIONS", '{"gcs_billing_project": "mine"}')
    upload("data", f"{bucket}/data")
    assert build(f"{bucket}/data/list.txt", f"{bucket}/out").written == 2
