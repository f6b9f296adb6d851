import gc
import ipaddress
import os
import socket

import pytest
from hypothesis import HealthCheck, settings

os.environ |= {"NO_GCE_CHECK": "true", "TF_CPP_MIN_LOG_LEVEL": "3", "AWS_EC2_METADATA_DISABLED": "true"}
os.environ |= {"NO_PROXY": "127.0.0.1,localhost", "no_proxy": "127.0.0.1,localhost"}
os.environ.pop("STORAGE_EMULATOR_HOST", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every decoder would compile the package anew

# As the command does. With TensorFlow loaded, the default thresholds cost a sixth of each small build.
gc.set_threshold(200_000, 50, 100)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.helpers", "tests.recipes")
pytest_plugins = ["tests.services"]

_getaddrinfo = socket.getaddrinfo


def _loopback_only(host, *arguments, **options):
    if host not in (None, "localhost") and not (host[0] in "0123456789:" and ipaddress.ip_address(host).is_loopback):
        raise AssertionError(f"a test tried to reach {host}")
    return _getaddrinfo(host, *arguments, **options)


socket.getaddrinfo = _loopback_only


def pytest_itemcollected(item):
    if item.path.parent.name in ("real", "cluster"):
        item.add_marker(item.path.parent.name)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and return its status, stdout and stderr."""
    from beam_pipeline.cli import run
    from tests.helpers import Outcome

    def call(*words):
        capsys.readouterr()
        status = run([str(word) for word in words])
        return Outcome(status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session", autouse=True)
def _without_beams_introspection():
    """Beam walks every loaded module to weigh a side input, and reads each DoFn's source to warn about its style."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("apache_beam.runners.worker.statecache.get_deep_size", lambda *_: 1, raising=False)
        patch.setattr("apache_beam.transforms.core._check_fn_use_yield_and_return", lambda _: False, raising=False)
        yield
