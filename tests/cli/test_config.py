import os

import pytest

from beam_pipeline.cli import _parse
from beam_pipeline.cli.build_flags import build_options
from tests.helpers import put


def options(*words):
    return build_options(_parse(["build", *map(str, words)]))


def test_paths_start_at_the_file_and_flags_overrule_it(monkeypatch):
    text = """
        sources = ["all=list.txt", { path = "b.csv", root = "pictures", label-column = 2, no-header = true }]
        out = "out"
        size = 4
        no-shuffle = true
        value-range = [0, 0.5]
        split = { train = 0.9, val = 0.1 }
        rename = { label = "y" }
        beam-args = ["--runner=DirectRunner"]
    """
    config, folder = put("conf/nightly.toml", text).absolute(), os.path.abspath("conf")
    monkeypatch.chdir("/")
    second = {
        "path": f"{folder}/b.csv",
        "split": None,
        "root": f"{folder}/pictures",
        "label_column": 2,
        "header": False,
    }
    expected = {
        "sources": [f"all={folder}/list.txt", second],
        "out": f"{folder}/out",
        "size": 4,
        "shuffle": False,
        "value_range": [0, 0.5],
        "split": {"train": 0.9, "val": 0.1},
        "rename": {"label": "y"},
        "beam_args": ["--runner=DirectRunner"],
    }
    assert options("--config", config) == expected
    assert options("--config", config, "--size", 5, "--shuffle") == expected | {"size": "5", "shuffle": True}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sed = 1", "unknown key 'sed'; did you mean 'seed'?"),
        ("qqq = 1", "unknown key 'qqq'; the keys are the flags in"),
        ("no-size = true", "unknown key 'no-size'"),
        ('full = "no"', "full cannot be 'no' (Expected `bool`, got `str`); write it as"),
        ("keep = true", "keep cannot be True (Expected `int`, got `bool`)"),
        ("rename = { a = 1 }", "rename cannot be"),
        ('beam-args = "--runner=DirectRunner"', "beam-args cannot be"),
        ("shuffle = true\nno-shuffle = true", "no-shuffle sets shuffle a second time"),
        ('[[sources]]\nsplit = "a"', "has no path"),
        ('[[sources]]\npath = "a"\nsplit = 1', "split cannot be 1"),
        ('[[sources]]\npath = "a"\nsize = 1', "unknown key 'size'"),
        ("fit =", "not valid TOML"),
        pytest.param("size = " + "[" * 1000 + "]" * 1000, "nested too deeply", id="deep list"),
        pytest.param("size" + ".a" * 990 + " = 1", "size cannot be", id="deep keys"),
    ],
)
def test_a_mistake_is_named_with_its_file(cli, text, message):
    status, _, err = cli("build", "--config", put("job.toml", text))
    assert status == 2 and err.startswith("error: job.toml") and message in err and len(err) < 300
