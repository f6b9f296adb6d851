"""Each page's sh and python blocks run, in order, beside a small demo set."""

import dataclasses
import gzip
import os
import re
import runpy
import shlex
import shutil
import struct
import sys
from pathlib import Path

import pytest
from tensorflow_datasets.core.utils import gcs_utils

import beam_pipeline
from beam_pipeline import BuildResult
from beam_pipeline.cli import VERBS, _parse
from beam_pipeline.dataset.head import Head
from beam_pipeline.dataset.manifest import Shard
from beam_pipeline.model.entry import Entry
from tests.helpers import REPOSITORY, build, labelled_images, manifest, put, shard_paths, tf_payloads
from tests.recipes import RECIPES, draw_inputs, follow

PAGES = {path.name: path for path in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]}


def text(page):
    return PAGES[page].read_text("utf-8")


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", text(page), re.M | re.S)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """The inputs of the recipes and of the other pages, drawn once."""
    folder = tmp_path_factory.mktemp("drawn")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        draw_inputs(patch)
        put("table.jsonl", '{"name": "a", "age": 3, "scores": [0.5, 2]}\n')
        put("train-images-idx3-ubyte.gz", gzip.compress(struct.pack(">4I", 0x803, 2, 28, 28) + bytes(2 * 28 * 28)))
        put("train-labels-idx1-ubyte.gz", gzip.compress(struct.pack(">2I", 0x801, 2) + b"\1\2"))
    return folder


@pytest.fixture
def inputs(drawn, monkeypatch):
    shutil.copytree(drawn, ".", dirs_exist_ok=True)
    # On one core a build starts no decoder processes, which would take most of its time here.
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)


def run_examples(page, cli, monkeypatch):
    shutil.copytree(REPOSITORY / "examples", "examples")
    for language, code in blocks(page):
        if language == "python":
            if page != "coming-from-a-script.md":  # a queue reader needs a graph, so those have a test of their own
                exec(code, {})
            continue
        for program, *words in filter(None, (shlex.split(line, comments=True) for line in code.splitlines())):
            if program == "python":
                monkeypatch.setattr(sys, "argv", words)
                runpy.run_path(words[0], run_name="__main__")
            elif program != "pip":
                outcome = cli(*words)
                assert (program, outcome.status) == ("shardwright", 0), outcome.err


def test_the_readme_needs_only_a_clone(cli, monkeypatch):
    run_examples("README.md", cli, monkeypatch)
    assert manifest()["annotations"] and Path("demo/report.html").exists()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page) and page not in ("README.md", "recipes.md")])
def test_the_examples_run(inputs, cli, monkeypatch, page):
    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", True)
    run_examples(page, cli, monkeypatch)


@pytest.mark.parametrize("title", [title for title in RECIPES if title != "A cluster"])  # that one runs on Prism
def test_the_recipes_print_what_their_page_says(inputs, cli, title):
    follow(title, cli)


def test_the_lines_for_old_readers_give_every_record():
    import tensorflow as tf

    labelled_images(6), build(shards=2)
    with_tf_data, with_queue = (code for language, code in blocks("coming-from-a-script.md") if language == "python")
    exec(with_tf_data, names := {})
    expected = sorted(tf_payloads(shard_paths()))
    assert sorted(names["records"].as_numpy_iterator()) == expected
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        exec(with_queue, names)
        threads = tf.compat.v1.train.start_queue_runners(session, coordinator := tf.train.Coordinator())
        read = [session.run(names["record"]) for _ in expected]
        coordinator.request_stop(), coordinator.join(threads)
    assert sorted(read) == expected


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_every_public_name_is_documented():
    def missing(names, *pages):
        code = " ".join(span for page in pages for _, span in re.findall(r"(`+)(.+?)\1", text(page), re.S))
        return [name for name in names if not re.search(rf"(?<![\w-]){name}(?![\w-])", code)]

    labelled_images(1), build()
    flags = [action.option_strings[-1] for action in _parse(["build"]).parser._actions if action.option_strings]
    assert not missing([flag.replace("--no-", "--(no-)?") for flag in flags if flag != "--out"], *PAGES)
    assert not missing([*VERBS, *(field.name for field in dataclasses.fields(BuildResult))], "command-line.md")
    assert not missing(beam_pipeline.__all__, "python.md")
    stored = [*manifest(), *Head.__struct_encode_fields__, *Shard.__struct_encode_fields__]
    assert not missing([*stored, *Entry.__struct_encode_fields__], "format.md")
