"""Clean Python environments, and distributions of this checkout to put in them."""

import os
import subprocess
import sys
from pathlib import Path

from tests.helpers import REPOSITORY, labelled_images, put, put_list

OPTIONS = {"shards": 3, "split": "train=0.7,val=0.3", "max_rejects": 1}
FLAGS = ("--size", "8", "--shards", "3", "--split", OPTIONS["split"], "--max-rejects", "1", "--json")


def run(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, *requirements):
    """Into the environment in `folder`, which is made if need be. Returns its Python."""
    python = Path(folder, "bin/python")
    if not python.exists():
        run(sys.executable, "-m", "venv", "--without-pip", folder)
    if uv := os.environ.get("UV"):
        run(uv, "pip", "install", "--compile-bytecode", "--python", python, *requirements)
    else:
        run(sys.executable, "-m", "pip", "--python", python, "install", *requirements)
    return python


def repository_copy(folder):
    """A git repository of the working tree, without what is ignored."""
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY)
    for name in filter(None, names.split("\0")):
        source, target = REPOSITORY / name, folder / name
        if source.is_symlink():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.symlink_to(source.readlink())
        elif source.exists():
            put(target, source.read_bytes()).chmod(source.stat().st_mode)
    for words in (("init",), ("add", "."), ("commit", "--no-gpg-sign", "-m", "copy")):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *words, cwd=folder)
    return folder


def pinned_codecs():
    """Workers must have the launcher's versions."""
    from beam_pipeline.images.codecs import PACKAGES, codec_versions

    return [f"{name}=={version}" for name, version in codec_versions().items() if name in PACKAGES]


def photos_and_one_reject(count=40):
    rows = labelled_images(count, extension="jpg")
    put("data/broken.jpg", b"junk")
    put_list([(name, f"class{label}") for name, label in [*rows, ("broken.jpg", 0)]])
