import sys

import pytest

from tests.cluster.engines import prism_server, worker_pool
from tests.cluster.environments import install, pinned_codecs, repository_copy, run


@pytest.fixture(scope="session")
def emulator(strict_emulator):
    return strict_emulator


@pytest.fixture(scope="session")
def distributions(tmp_path_factory):
    """The wheel is built from the sdist, as an index's would be."""
    folder = repository_copy(tmp_path_factory.mktemp("repository"))
    run(sys.executable, "-m", "build", folder)
    found = {kind: next(folder.glob(f"dist/*.{ending}")) for kind, ending in (("wheel", "whl"), ("sdist", "gz"))}
    return found | {"git": f"git+{folder.as_uri()}"}


@pytest.fixture(scope="session")
def workers_python(distributions, tmp_path_factory):
    return install(tmp_path_factory.mktemp("workers") / "env", distributions["wheel"], "boto3", *pinned_codecs())


@pytest.fixture
def pool(workers_python, emulator, tmp_path_factory):
    with worker_pool(workers_python, tmp_path_factory.mktemp("pool"), emulator) as running:
        yield running


@pytest.fixture
def prism(pool):
    with prism_server(pool) as running:
        yield running
