import pytest

from tests.helpers import put
from tests.sources.small_lists import NAMES


@pytest.fixture
def listed_images(_in_own_folder):
    for name in NAMES:
        put(f"data/{name}", b"")
