import sys

import pytest

from tests.cluster.environments import repository_copy, run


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
