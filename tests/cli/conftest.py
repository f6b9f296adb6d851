import shutil
from contextlib import chdir

import pytest

from tests.helpers import build, labelled_images


@pytest.fixture(scope="session")
def _built_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    with chdir(folder):
        labelled_images(2, folder="data/cat")
        (folder / "data/cat/list.txt").unlink()
        build("data")
    return folder


@pytest.fixture
def cats(_built_once):
    """Two images in data/cat, and their dataset in out."""
    shutil.copytree(_built_once, ".", symlinks=True, dirs_exist_ok=True)
