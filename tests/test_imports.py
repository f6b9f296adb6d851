"""Imports point one way, and the heavy ones stay where the design puts them."""

import ast
import os
import sys
from collections import Counter
from pathlib import Path

import pytest

import beam_pipeline
import shardwright
from tests.helpers import REPOSITORY, build, labelled_images, spawn

PACKAGE = REPOSITORY / "beam_pipeline"
# A folder may import from itself and from those before it.
LAYERS = [
    {"errors", "shared_context", "wording"},
    {"model"},
    {"storage"},
    {"tfrecord"},
    {"inputs"},
    {"workers"},
    {"images"},
    {"dataset"},
    {"sources"},
    {"steps"},
    {"readers"},
    {"tools"},
    {"transforms"},
    {"launch"},
    {"cli"},
    {"__init__", "__main__"},
]
ONLY_IN = {
    "apache_beam": ("launch", "transforms", "storage/other"),
    "tensorflow": ("readers/tf_data",),
    "argparse": ("cli", "launch/runners"),
}


@pytest.fixture(scope="module")
def modules():
    """Each module's name, with the nodes of its syntax tree."""
    paths = [Path(folder, name) for folder, _, names in os.walk(PACKAGE, followlinks=True) for name in names]
    return [
        (path.relative_to(PACKAGE).with_suffix("").as_posix(), list(ast.walk(ast.parse(path.read_text("utf-8")))))
        for path in paths
        if path.suffix == ".py"
    ]


def layer(name):
    return next(number for number, names in enumerate(LAYERS) if name in names)


def test_directions(modules):
    checked = 0
    for module, nodes in modules:
        imported = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        imported += [
            f"{node.module}.{alias.name}" for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names
        ]
        for top, second, *_ in (f"{name}.".split(".") for name in imported):
            assert module.startswith(ONLY_IN.get(top, "")), f"{module} imports {top}"
            if top == "beam_pipeline" and second != "__version__":
                assert layer(second) <= layer(module.partition("/")[0]), f"{module} imports {second}"
                checked += 1
        assert module.startswith("cli") or not any(isinstance(node, ast.Name) and node.id == "print" for node in nodes)
    assert checked > 200


def test_readers_import_no_detector(modules):
    readers = [(module, nodes) for module, nodes in modules if module.startswith("sources/read/")]
    imported = {node.module for _, nodes in readers for node in nodes if isinstance(node, ast.ImportFrom)}
    assert len(readers) > 15 and "beam_pipeline.sources.description" in imported
    assert not [name for name in imported if ".detect" in name or name.endswith(".resolve")]


def test_no_two_classes_share_a_name(modules):
    names = Counter(node.name for _, nodes in modules for node in nodes if isinstance(node, ast.ClassDef))
    assert len(names) > 50 and [name for name, count in names.items() if count > 1] == []


def test_the_public_api():
    """Names may be added to this list, and never taken from it."""
    names = """BuildResult DataError EncodeExamples Object Question ReadSamples Records Reject Sample ShardwrightError
        Spec UsageError WriteDataset build load make_example prepare_image"""
    assert [getattr(beam_pipeline, name).__name__ for name in beam_pipeline.__all__] == names.split()
    assert all(getattr(shardwright, name) is getattr(beam_pipeline, name) for name in shardwright.__all__)
    assert shardwright.__all__ == beam_pipeline.__all__


def test_workers_and_tools_import_no_heavy_package_that_they_do_not_need():
    labelled_images(4)
    Path("probe.py").write_text(
        "import sys\n"
        "def note(image, sample):\n"
        "    with open('imported.txt', 'a') as file:\n"
        "        print(*sys.modules, file=file)\n"
        "    return image\n"
    )
    build(workers=2, preprocess="probe.py:note")
    imported = set(Path("imported.txt").read_text().split())
    assert "beam_pipeline.images.convert" in imported
    assert not imported & {"apache_beam", "tensorflow", "pyarrow", "tifffile", "boto3", "google.cloud", "pandas"}

    script = "import sys; from beam_pipeline.cli import run; assert not any(run(one.split()) for one in sys.argv[1:])"
    commands = "inspect out", "verify out", "export out -o back", "report out", "diff out 1 1", "list data"
    status, _, err = spawn(*commands, command=[sys.executable, "-X", "importtime", "-c", script])
    assert status == 0 and "beam_pipeline.tools.report" in err
    assert "apache_beam" not in err and "tensorflow" not in err
