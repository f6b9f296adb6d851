import sys

import pytest

from tests.cluster.environments import (
    FLAGS,
    OPTIONS,
    install,
    photos_and_one_reject,
    pinned_codecs,
    repository_copy,
    run,
)
from tests.helpers import build, put, shard_hashes, spawn


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_an_installed_package_runs_beside_a_users_transforms(distributions, tmp_path, kind):
    python = install(tmp_path / "env", distributions[kind], *pinned_codecs())
    put("transforms.py", "raise ImportError('the user has a transforms.py too')")
    photos_and_one_reject()
    build(out="reference", **OPTIONS)
    command = [python.with_name("shardwright")]
    for out, flags in (("plain", ""), ("spread", "-- --direct_running_mode=multi_processing --direct_num_workers=2")):
        outcome = spawn("build", "data/list.txt", "-o", out, *FLAGS, *flags.split(), command=command)
        assert outcome.status == 0, outcome.err
        assert shard_hashes(out) == shard_hashes("reference")
    assert spawn("report", "plain", command=command).status == 0  # needs its style sheet
    probe = "import importlib.util as u; print(u.find_spec('tensorflow'), u.find_spec('beam_pipeline').origin)"
    assert run(python, "-c", probe).startswith(f"None {tmp_path}/env/")


def test_run_local_from_a_fresh_checkout(tmp_path):
    script = repository_copy(tmp_path / "a checkout") / "run_local.sh"
    demo = spawn(command=[script])
    assert demo.status == 0 and "A batch: uint8 (6, 64, 64, 3)" in demo.out, demo.err
    own = spawn("a checkout/demo/labels.txt", "-o", "out", "--size", "8", "--json", command=[script])
    assert (own.json["written"], own.err) == (400, "")


@pytest.mark.parametrize("python", ["3.11", "3.14"])
@pytest.mark.parametrize("platform", ["aarch64-manylinux_2_28", "x86_64-manylinux_2_28", "aarch64-apple-darwin"])
def test_every_dependency_has_a_wheel(distributions, python, platform):
    put("wanted.txt", f"shardwright[heic,s3] @ {distributions['wheel'].as_uri()}")
    flags = "--python-platform", platform, "--python-version", python, "--only-binary", ":all:"
    resolved = run(sys.executable, "-m", "uv", "pip", "compile", "wanted.txt", *flags)
    assert ("cykooz" in resolved) == (platform != "aarch64-manylinux_2_28")
