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
from beam_pipeline.storage.local import LocalStorage
from beam_pipeline.tools.verify import verify
from tests.crashes import Crashes
from tests.helpers import build, labelled_images, put_image, shard_hashes
from tests.services import upload

BUCKETS = {"gcs": "strict_bucket", "s3": "s3_bucket", "shaky-s3": "shaky_s3_bucket"}


@pytest.fixture(params=["disk", *(pytest.param(name, marks=pytest.mark.cluster) for name in BUCKETS)])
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


REBUILD = {"shards": 2, "keep": 1, "shuffle": False}


def dataset_and_an_edit():
    """Leaves the dataset in old/, and returns its shards and those that the edit should give."""
    labelled_images(4)
    build(out="old", **REBUILD), os.unlink("old/latest"), os.unlink("old/.shardwright.lock")
    put_image("data/0.png", 50)
    build(out="new", **REBUILD)
    return shard_hashes("old"), shard_hashes("new")


def check_the_next_build_clears_up(out, new, moment):
    build(out=out, **REBUILD)
    assert shard_hashes(out) == new and verify(open_version(out)).ok
    current = read_head(out).current
    left = {name for name, _ in storage.at(out).walk(out) if Path(name).parts[0] not in (current, "latest")}
    left = {name for name in left if not name.startswith(".shardwright-builds/stamps/")}
    expected = {"manifest.json", ".huggingface.yaml", f".shardwright-builds/{current}.json"}
    assert left - {".shardwright.lock"} == expected, moment


def test_a_kill_at_every_change_to_a_disk(monkeypatch):
    """One build, whose folder is copied before each change. The last change of each kind is recovered from."""
    old, new = dataset_and_an_edit()
    shutil.copytree("old", "out")
    changes = []

    def copying_first(method):
        def change(store, path, *arguments, **options):
            shutil.copytree("out", f"killed/{len(changes)}", symlinks=True)
            changes.append((method.__name__, Path(os.path.relpath(path, "out")).parts[0]))
            return method(store, path, *arguments, **options)

        return change

    with monkeypatch.context() as patch:
        for name in ("create", "create_new", "swap", "copy", "delete", "link"):
            patch.setattr(LocalStorage, name, copying_first(getattr(LocalStorage, name)))
        build(**REBUILD)
    seen = []
    for number in range(len(changes)):
        out = f"killed/{number}"
        assert shard_hashes(out) in (old, new) and verify(open_version(out)).ok
        seen.append(shard_hashes(out) == new)
    assert seen == sorted(seen) and seen.count(False) > 15 and seen.count(True) > 5
    for change, number in {change: number for number, change in enumerate(changes)}.items():
        shutil.rmtree("out"), os.rename(f"killed/{number}", "out")
        check_the_next_build_clears_up(os.path.abspath("out"), new, change)


@pytest.mark.cluster
@pytest.mark.parametrize("place", ["disk", "gcs", "s3"], indirect=True)
def test_a_crash_at_every_storage_operation(place, monkeypatch):
    old, new = dataset_and_an_edit()
    seen = []
    for number in itertools.count():
        out = f"{place}/{number}"
        upload("old", out) if storage.is_remote(out) else shutil.copytree("old", out)
        with monkeypatch.context() as patch, Crashes(patch, type(storage.at(out)), number) as crashes:
            build(out=out, **REBUILD)
        seen.append(shard_hashes(out) == new)
        assert shard_hashes(out) in (old, new) and verify(open_version(out)).ok
        check_the_next_build_clears_up(out, new, crashes.at)
        if not crashes.at:
            break
    assert seen == sorted(seen) and seen.count(False) > 15 and seen.count(True) > 5
