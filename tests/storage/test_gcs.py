import itertools
import os
import random
import time
from collections import Counter

import numpy as np
import pytest

from beam_pipeline import Records, ShardwrightError, load, storage
from beam_pipeline.inputs import arrays
from beam_pipeline.storage import gcs
from tests.helpers import (
    build,
    encoded,
    labelled_images,
    pixels,
    put,
    put_list,
    samples,
    shard_hashes,
    spawn,
    wait_until,
)
from tests.services import upload


def image_requests(proxy, kind):
    return [path for method, path in proxy.requests if ".png" in path.partition("?")[0] and (kind in path)]


def test_the_same_bytes_with_one_request_per_image_and_a_cheap_rebuild(bucket, proxy):
    put_list([*labelled_images(60), ("gone.png", 0)])
    upload("data", f"{bucket}/data")
    options = {"shards": 4, "max_rejects": 1}
    proxy.requests.clear()
    result = build(f"{bucket}/data/list.txt", f"{bucket}/out", workers=2, **options)
    assert result.rejects[0].reason == "no such file"
    assert set(Counter(image_requests(proxy, "alt=media")).values()) == {1}
    assert len(image_requests(proxy, "alt=media")) == 60 and len(image_requests(proxy, "")) < 60 + 35  # the early check
    proxy.requests.clear()
    assert not build(f"{bucket}/data/list.txt", f"{bucket}/out", **options).changed
    assert not image_requests(proxy, "alt=media")
    storage.at(bucket).write(f"{bucket}/data/7.png", encoded(pixels(99)))
    proxy.requests.clear()
    assert build(f"{bucket}/data/list.txt", f"{bucket}/out", **options).encoded == 1
    assert len([path for method, path in proxy.requests if "upload" in path and "tfrecord.done" not in path]) < 15
    assert len([path for _, path in proxy.requests if "tfrecord?" in path and "alt=media" in path]) == 1
    put("data/7.png", encoded(pixels(99))), build(out="fresh", **options)
    assert shard_hashes(f"{bucket}/out") == shard_hashes("fresh")


def test_folders_and_globs(bucket):
    for number, name in enumerate(("cat/a0", "cat/a1", "cat/a2", "dog/b0", "dog/b1")):
        put(f"data/pics/{name}.png", encoded(pixels(number)))
    upload("data", f"{bucket}/data")
    for source, count in (("data/pics", 5), ("data/pics/*/?[01].png", 4)):
        here, there = ([(one.key, one.label) for one in samples(path)] for path in (source, f"{bucket}/{source}"))
        assert here == there and len(here) == count


def test_every_verb_and_both_readers(bucket, cli):
    labelled_images(6, folder="data/cat")
    upload("data", f"{bucket}/data")
    out = f"{bucket}/out"
    build(f"{bucket}/data", out), build(f"{bucket}/data", out, size=4)
    assert cli("list", f"{bucket}/data", "--json").json["listed"] == 6
    assert cli("path", out).out == f"{out}/v000002\n"
    assert (
        cli("inspect", out, "--json").json["records"]
        == cli("inspect", f"{out}/v000001/train-*", "--json").json["records"]
        == 6
    )
    assert cli("verify", out, "--json").json["ok"]
    assert cli("export", out, "-o", f"{bucket}/back", "--json").json["exported"] == 6
    assert cli("report", out, "-o", f"{bucket}/report.html").status == 0
    assert cli("diff", out, "--json").json["settings"] == {"size": ["8x8", "4x4"]}
    assert np.array_equal(Records(out)[5][0], list(load(out).as_numpy_iterator())[5][0])
    assert cli("rollback", out, "--json").json["version"] == 1
    assert cli("prune", out, "--keep", "1", "--json").json["pruned"] == [2]
    assert storage.at(out).children(out) == [".huggingface.yaml", ".shardwright-builds/", "manifest.json", "v000001/"]


def test_reads_overlap_and_passing_faults_are_retried(bucket, proxy):
    labelled_images(20, classes=20)
    upload("data", f"{bucket}/data")
    dice, faults, waiting = random.Random(0), itertools.cycle([429, 500, 503, "drop", "cut"]), set()

    def fault(method, path):
        if ".png" in path and "alt=media" in path:
            waiting.add(path)
            wait_until(lambda: len(waiting) >= 10, 20)
        return next(faults) if dice.random() < 0.25 else None

    proxy.fault = fault
    assert build(f"{bucket}/data/list.txt", f"{bucket}/out", size="native").written == 20
    proxy.fault = lambda method, path: None
    assert [np.array_equal(image, pixels(label)) for image, label in Records(f"{bucket}/out")] == [True] * 20


@pytest.mark.parametrize(
    ("status", "message"), [(403, "access denied"), (503, "retries ran out.*503"), (404, "rejected")]
)
def test_lasting_faults(bucket, proxy, monkeypatch, status, message):
    monkeypatch.setenv("SHARDWRIGHT_RETRY_SECONDS", "0.3")
    labelled_images(4)
    upload("data", f"{bucket}/data")
    proxy.fault = lambda method, path: status if "2.png" in path and "alt=media" in path else None
    with pytest.raises(ShardwrightError, match=message) as caught:
        build(f"{bucket}/data/list.txt", max_rejects=0 if status == 404 else 4)
    assert (caught.value.result is not None) == (status == 404) and not os.path.exists("out/manifest.json")


def test_without_credentials_it_says_so():
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("GOOGLE_", "CLOUDSDK_"))}
    # Were credentials found after all, the client would still go nowhere but to loopback.
    environment |= {"HOME": os.getcwd(), "API_ENDPOINT_OVERRIDE": "http://127.0.0.1:9", "NO_GCE_CHECK": "true"}
    status, _, err = spawn("inspect", "gs://some-bucket/out", env=environment)
    assert status == 1 and "gcloud auth application-default login" in err and len(err.splitlines()) == 1


def test_a_slow_gcloud_is_waited_for(monkeypatch):
    put("config/application_default_credentials.json", "{}")
    monkeypatch.setenv("CLOUDSDK_CONFIG", "config")
    monkeypatch.setattr(gcs, "_CREDENTIALS_SECONDS", 0.01)
    monkeypatch.setattr(gcs.google.auth, "default", lambda scopes: time.sleep(0.2) or ("found", None))
    assert gcs._credentials() == "found"


@pytest.mark.parametrize("is_large", [False, True])
def test_an_array_is_fetched_whole_or_in_runs_of_rows(bucket, proxy, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(arrays, "_SMALL_ENOUGH_TO_DOWNLOAD", 0)
    images = pixels(0, 6, 1200).reshape(200, 6, 6, 3)
    np.save(put("data/x.npy", b""), images)
    upload("data", f"{bucket}/data")
    build(f"{bucket}/data/x.npy", size=None, shuffle=False)
    assert np.array_equal(list(Records("out")), images)
    assert len([path for _, path in proxy.requests if "x.npy" in path and "alt=media" in path]) < 20
