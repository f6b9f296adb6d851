"""What every store must do: local disks by default, and fake-gcs-server and MinIO in the cluster suite."""

import itertools
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from beam_pipeline import DataError, storage
from beam_pipeline.dataset.head import read_head
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.steps.commit import commit
from beam_pipeline.tools.verify import verify
from tests.crashes import Crashes
from tests.helpers import build, labelled_images, put_image, shard_hashes
from tests.services import upload

BUCKETS = {"gcs": "strict_bucket", "s3": "s3_bucket", "shaky-s3": "shaky_s3_bucket"}


def places(*buckets):
    return ["disk", *(pytest.param(name, marks=pytest.mark.cluster) for name in buckets)]


@pytest.fixture(params=places(*BUCKETS))
def place(request):
    return os.path.abspath("place") if request.param == "disk" else request.getfixturevalue(BUCKETS[request.param])


def test_reading_and_listing(place):
    store, names = storage.at(place), ["cats [2024]/a*.png", "cats [2024]/b", "cats [2024]/sub/c", "cats 2/d", "empty"]
    for name in names:
        store.write(f"{place}/{name}", b"" if name == "empty" else b"0123456789")
    path = f"{place}/cats [2024]/b"
    assert [store.read(path, *part) for part in ((), (8,), (2, 3), (8, 9), (20, 1))] == [
        b"0123456789",
        b"89",
        b"234",
        b"89",
        b"",
    ]
    with store.open(path) as file:
        assert (file.seek(7), file.read()) == (7, b"789")
    assert store.read(f"{place}/empty") == b"" and store.stat(path).size == 10 and store.stat(f"{place}/cats 2") is None
    assert [name for name, _ in store.walk(place)] == sorted(names)
    assert store.children(f"{place}/cats [2024]") == ["a*.png", "b", "sub/"]
    assert dict(store.walk_range(f"{place}/cats [2024]", "b", "b ")) == {"b": store.stat(path)}
    assert [name for name, _ in store.walk_range(place, "cats [2024]/b")] == [*names[1:3], "empty"]
    assert store.some_children(f"{place}/cats [2024]", 9) == ["a*.png", "b", "sub/"]
    assert len(store.some_children(place, 2)) == 2
    store.delete(path), store.delete(path)
    for action in (store.read, store.open, lambda gone: store.copy(gone, f"{place}/copy")):
        with pytest.raises(FileNotFoundError):
            action(path)


def test_a_file_appears_whole_or_not_at_all(place):
    store = storage.at(place)
    with pytest.raises(KeyError), store.create(f"{place}/file") as file:
        file.write(b"half")
        raise KeyError
    assert not list(store.walk(place))


def test_conditional_writes(place):
    store, path = storage.at(place), f"{place}/head"
    steps = [(b"x", b"0"), (None, b"1"), (None, b"2"), (b"x", b"3"), (b"1", b"4")]
    assert [store.swap(path, *step) for step in steps] == [False, True, False, False, True]
    assert not store.create_new(path, b"5") and store.read(path) == b"4"


def test_a_copy_replaces_only_a_target_that_differs(place, monkeypatch):
    store, source, target = storage.at(place), f"{place}/source", f"{place}/target"
    store.write(source, b"right"), store.write(target, b"wrong")
    store.copy(source, target)
    assert store.read(target) == b"right"
    store.delete(target), store.copy(source, target)
    first = store.stat(target)
    if place.startswith("s3:"):  # its times are too coarse to tell
        monkeypatch.setattr(store._client, "copy", None)
    store.copy(source, target)
    assert store.stat(target) == first


def test_of_two_builds_at_once_exactly_one_publishes(place, monkeypatch):
    labelled_images(4)
    both, update = threading.Barrier(2), commit.update_head

    def together(out, change):
        """Each has read the head before either writes it."""
        tries = itertools.count()
        return update(out, lambda head: (next(tries) or both.wait(60), change(head))[1])

    monkeypatch.setattr(commit, "update_head", together)
    with ThreadPoolExecutor(2) as threads:
        builds = {size: threads.submit(build, out=place, size=size) for size in (4, 5)}
    (winner,) = [size for size, future in builds.items() if not future.exception()]
    with pytest.raises(DataError, match="another build"):
        builds[9 - winner].result()
    version = open_version(place)
    assert version.manifest.settings["size"] == f"{winner}x{winner}" and verify(version).ok
    assert [name for name in storage.at(place).children(place) if name[0] == "v"] == [f"{version.name}/"]


@pytest.mark.parametrize("place", places("gcs", "s3"), indirect=True)
def test_a_crash_at_every_storage_operation(place, monkeypatch):
    labelled_images(4)
    options = {"shards": 2, "keep": 1, "shuffle": False}
    build(out="old", **options), os.unlink("old/latest"), os.unlink("old/.shardwright.lock")
    put_image("data/0.png", 50)
    build(out="new", **options)
    old, new, seen = shard_hashes("old"), shard_hashes("new"), []
    for number in itertools.count():
        out = f"{place}/{number}"
        upload("old", out) if storage.is_remote(out) else shutil.copytree("old", out)
        with monkeypatch.context() as patch, Crashes(patch, type(storage.at(out)), number) as crashes:
            build(out=out, **options)
        seen.append(shard_hashes(out) == new)
        assert shard_hashes(out) in (old, new) and verify(open_version(out)).ok
        build(out=out, **options)
        assert shard_hashes(out) == new and verify(open_version(out)).ok
        current = read_head(out).current
        left = {name for name, _ in storage.at(out).walk(out) if Path(name).parts[0] not in (current, "latest")}
        left = {name for name in left if not name.startswith(".shardwright-builds/stamps/")}
        expected = {"manifest.json", ".huggingface.yaml", f".shardwright-builds/{current}.json"}
        assert left - {".shardwright.lock"} == expected, crashes.at
        if not crashes.at:
            break
    assert seen == sorted(seen) and seen.count(False) > 15 and seen.count(True) > 5
