"""The wheel that a launcher makes for its workers. tests/cluster installs and runs it."""

import zipfile
from email import message_from_bytes
from importlib import metadata

import pytest

from beam_pipeline import UsageError, __version__
from beam_pipeline.launch.shipping import build_wheel


def requirements(codecs, **options):
    with zipfile.ZipFile(build_wheel(codecs, ".", **options)) as wheel:
        return message_from_bytes(wheel.read(f"shardwright-{__version__}.dist-info/METADATA")).get_all("Requires-Dist")


def test_workers_get_our_dependencies_with_the_launchers_codecs_and_their_own_beam():
    wanted = requirements({"pillow": "12.1.1", "resizer": "pillow"})
    left_out = ("apache-beam", "pillow", "simplejpeg", "cykooz")
    ours = [line for line in metadata.requires("shardwright") if "extra" not in line and not line.startswith(left_out)]
    assert wanted == ["pillow==12.1.1", *ours] and any(line.startswith("zstandard") for line in wanted)


def test_with_s3_in_use_the_workers_get_boto3():
    (added,) = set(requirements({}, uses_s3=True)) - set(requirements({}))
    assert added.startswith("boto3") and ";" not in added


def test_a_checkout_that_is_not_installed_is_told_how_to_be(monkeypatch):
    monkeypatch.setattr(metadata, "requires", lambda _, real=metadata.requires: real("no-such-package"))
    with pytest.raises(UsageError, match=r"pip install -e \."):
        build_wheel({}, ".")
