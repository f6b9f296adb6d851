import shutil
import time
from contextlib import chdir

import pytest

from beam_pipeline.dataset.versions import open_version
from beam_pipeline.storage.local import LocalStorage
from beam_pipeline.tools.verify import verify
from tests.helpers import build, manifest, shard_hashes


def made_once(make):
    """A fixture that runs `make` once, and puts a copy of all that it wrote in the folder of each test."""
    made = []

    @pytest.fixture
    def copy(_in_own_folder, tmp_path_factory):
        if not made:
            with chdir(folder := tmp_path_factory.mktemp("made")):
                made[:] = folder, make()
        folder, result = made
        shutil.copytree(folder, ".", symlinks=True, dirs_exist_ok=True)
        return result

    return copy


def rebuild(**options):
    """Build, and check the result against a fresh build."""
    options = {"shards": 4, **options}
    result = build(**options)
    shutil.rmtree("fresh", ignore_errors=True)
    build(**options | {"out": "fresh", "classes": manifest()["classes"] or None})
    assert shard_hashes() == shard_hashes("fresh")
    assert verify(open_version("out")).ok
    return result


def changes(result):
    return {name: count for name, count in result.changes.items() if count}


def let_files_age():
    """The stamp of a file that has only just changed is not trusted."""
    time.sleep(0.04)


def files_read(monkeypatch):
    reads = []
    for name in ("read", "read_listed_file"):
        real = getattr(LocalStorage, name)
        monkeypatch.setattr(LocalStorage, name, lambda *given, real=real: reads.append(given[1]) or real(*given))
    return reads
