"""Grain and Hugging Face on a dataset's own folder, and the table that opens docs/reading.md."""

import os
import re
import shlex
import shutil
import sys

import pytest

from tests.helpers import REPOSITORY, build, labelled_images, spawn

TORCH = REPOSITORY / ".venv-torch/bin/python"
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_HOME": "hf-cache"}
TABLE = re.findall(r"^\| (.+) \| (.+) \| (`.+<br>.+`) \|$", (REPOSITORY / "docs/reading.md").read_text("utf-8"), re.M)

GRAIN = """
import json, sys
from pathlib import Path
import grain
from shardwright import Records

records = Records(sys.argv[1])
sampler = grain.samplers.IndexSampler(len(records), shuffle=True, seed=0, num_epochs=1)
pairs, saved = iter(grain.DataLoader(data_source=records, sampler=sampler)), Path("checkpoint")
if saved.exists():
    pairs.set_state(saved.read_bytes())
    before = []
else:
    before = [int(next(pairs)[1]) for _ in range(5)]
    saved.write_bytes(pairs.get_state())
print(json.dumps([before, [int(label) for _, label in pairs]]))
"""


def run(code, *words, python=TORCH):
    return spawn("-c", code, *words, command=[python], env=os.environ | OFFLINE)


def test_grain_restores_a_checkpoint_in_a_new_process_but_not_on_other_data():
    labelled_images(12, classes=12), build(shards=3)
    first = run(GRAIN, "out")
    assert first.status == 0, first.err
    before, after = first.json
    shutil.copytree("out", "copy", symlinks=True)
    assert sorted(before + after) == list(range(12)) and run(GRAIN, "copy").json == [[], after]
    build(shards=3, seed=1)
    assert "DataSource in checkpoint does not match" in run(GRAIN, "out").err


@pytest.mark.parametrize("folder", ["out", "out/latest"])
def test_hugging_face_does_not_take_the_index_for_the_data(folder):
    labelled_images(3), build()
    outcome = run("import datasets, sys; datasets.load_dataset(sys.argv[1])", folder)
    assert outcome.status == 1 and "--format parquet" in outcome.err.splitlines()[-1]


@pytest.mark.parametrize("framework", ["TensorFlow", "PyTorch", "JAX", "NumPy", "Hugging Face", "WebDataset"])
def test_the_table_of_frameworks(cli, framework):
    assert len(TABLE) == 6
    ((_, first, cell),) = (row for row in TABLE if row[0].startswith(framework))
    labelled_images(5), build()
    for command in re.findall("`shardwright (.*?)`", first):
        assert cli(*shlex.split(command)).status == 0
    lines = re.findall("`(.*?)`", cell)
    code = "\n".join([*lines, "print(next(iter(train)))"])
    outcome = run(code, python=sys.executable if framework == "TensorFlow" else TORCH)
    assert (len(lines), outcome.status) == (3, 0) and outcome.out, outcome.err
