"""`rebuild`, and what a scheduler sees of a build."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from beam_pipeline import Spec
from beam_pipeline.steps.write.shard import ShardMaker
from tests.helpers import COMMAND, REPOSITORY, build, labelled_images, manifest, put, put_image, put_list, wait_until

BUILD = ("build", "data/list.txt", "-o", "out", "--size", "8", "--workers", "1")
RECIPES = (REPOSITORY / "docs/rebuilds.md").read_text("utf-8")


def recorded_options():
    return json.loads(max(Path("out/.shardwright-builds").glob("v*.json")).read_text())["options"]


def test_rebuild_repeats_the_build_from_any_folder(cli, monkeypatch):
    put_image("pictures/a.png"), put_image("pictures/b.png", 1), put("names.txt", "dog\ncat\n")
    put("lists/day1.csv", "file,kind,site\npictures/a.png,cat,x\n")  # these paths start at the working folder
    flags = "--label-column kind --classes names.txt --rename label=y --pad-color teal --fit pad --size 8x6 --keep 1"
    assert cli("build", "all=lists/*.csv", "-o", "out", "--workers", "1", *flags.split()).status == 0
    before, out = manifest(), os.path.abspath("out")
    put("lists/day2.csv", "file,kind,site\npictures/b.png,owl,y\n"), put("names.txt", "dog\ncat\nowl\n")
    monkeypatch.chdir("/")
    result = cli("rebuild", out, "--workers", "1", "--json", "--", "--runner=DirectRunner").json
    assert (result["splits"], result["encoded"], result["pruned"]) == ({"all": 2}, 1, [1])
    assert manifest(out)["settings"] == before["settings"] and manifest(out)["classes"] == ["dog", "cat", "owl"]


def test_a_build_from_python_is_recorded_too(cli):
    np.save("x.npy", np.zeros((4, 16), np.uint16)), np.save("y.npy", np.arange(4))
    spec = Spec(split={"a": 0.5, "b": 0.5}, value_range=(0, 9), background=(1, 2, 3), classes=tuple("abcd"))
    build(Path("x.npy"), spec=spec, size=(4, 2), labels=Path("y.npy"), shape=(4, 4))
    assert (
        cli("rebuild", "out", "--workers", "1", "--json").json.items()
        >= {"changed": False, "written": 4, "error": None}.items()
    )


def test_rebuild_reads_the_labels_as_the_build_did(cli):
    put_image("data/a.png"), put_image("data/b.png", 1), put_list([("a.png", "0007"), ("b.png", "12")])
    build(label_type="text")
    result = cli("rebuild", "out", "--workers", "1", "--json").json
    assert (result["changed"], result["error"], result["warnings"]) == (False, None, [])


def test_the_releases_dataset_needs_one_ordinary_build_even_if_that_changes_nothing(cli, cats):
    shutil.rmtree("out/.shardwright-builds")
    status, _, err = cli("rebuild", "out")
    assert status == 1 and "run your usual `shardwright build" in err
    assert "Nothing changed" in cli("build", "data", *BUILD[2:]).out and recorded_options()["size"] == "8"
    put("out/.shardwright-builds/v000001.json", '{"sources": 1}')
    assert "$.sources" in cli("rebuild", "out").err


def test_what_lets_one_build_through_is_not_recorded(cli):
    rows = labelled_images(3)
    cli(*BUILD, "--max-shrink", "100%", "--full", "--checksum")
    put_list([*rows, ("gone.png", 0)])
    result = cli("rebuild", "out", "--max-rejects", "1", "--workers", "1", "--json").json
    assert (result["encoded"], result["rejected"]) == (0, 1)
    assert recorded_options().keys() & {"max_shrink", "full", "max_rejects", "checksum"} == {"checksum"}


def test_a_forgotten_flag_gets_a_warning_whose_command_undoes_it(cli):
    labelled_images(12)
    held_out = cli(*BUILD, "--split", "train=0.5,val=0.5", "--json").json["splits"]["val"]
    status, _, err = cli(*BUILD)
    assert status == 0 and f"val had records in v000001, and now has none; {held_out} samples moved" in err
    assert cli(*shlex.split(re.search("`shardwright (.*)`", err)[1])).status == 0
    again = cli("rebuild", "out", "--workers", "1", "--json").json
    assert (again["changed"], again["splits"]["val"]) == (False, held_out)


@pytest.fixture
def noisy_dataset():
    """Its builds have a reject, a warning and lines of progress."""
    put_list([*labelled_images(3, classes=1), ("gone.png", 0)])
    build(out="dataset", max_rejects=1), put_image("data/0.png", 50)
    script = "from beam_pipeline.cli import main, progress\nprogress._LINE_SECONDS = 0\nmain()\n"
    put("bin/shardwright", f"#!{sys.executable}\n{script}").chmod(0o755)

    def run(command, shell, **streams):
        command = command.replace("/opt/shardwright/", f"{os.getcwd()}/").replace("/data/", f"{os.getcwd()}/")
        environment = {"PATH": f"{os.getcwd()}/bin:/usr/bin:/bin", "PYTHONPATH": str(REPOSITORY)}
        return subprocess.run(
            [shell, "-c", command], cwd="/", env=environment, stdin=subprocess.DEVNULL, text=True, **streams
        )

    return run


def test_the_cron_recipe_mails_only_failures(noisy_dataset):
    command = re.search(r"^0 3 \* \* \* (.*)", RECIPES, re.M)[1]
    done = noisy_dataset(command, "sh", capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    os.unlink("data/list.txt")
    assert "list.txt does not exist" in noisy_dataset(command, "sh", capture_output=True).stderr
    built, failed = map(json.loads, Path("builds.jsonl").read_text().splitlines())
    assert built["changed"] and built["warnings"] and failed["error"]


def test_the_airflow_recipe_finds_the_json_on_the_last_line(noisy_dataset):
    command = re.search(r'bash_command="(.*)"', RECIPES)[1]
    *others, last = noisy_dataset(command, "bash", stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout.splitlines()
    assert json.loads(last)["changed"] and any(line.startswith("warning: ") for line in others)


@pytest.mark.parametrize("words", ["path out >/dev/full", "verify out --json >&-", "list data >/dev/full"])
def test_a_result_that_cannot_be_delivered_is_a_failure(cats, words):
    command = f"unset PYTHONUNBUFFERED; {shlex.join(COMMAND)} {words}"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert done.returncode == 1 and "error: cannot write the result to stdout" in done.stderr
    assert "Traceback" not in done.stderr


def test_too_many_shards_are_warned_of_before_they_are_written(monkeypatch):
    labelled_images(4)
    warnings, make = [], ShardMaker.__call__
    with monkeypatch.context() as patch:
        patch.setattr(ShardMaker, "__call__", lambda *given: wait_until(lambda: warnings, 20) and make(*given))
        result = build(shards=5, on_warning=warnings.append)
    assert result.warnings == warnings and "--shards 5 is more than the 4 rows" in warnings[0]


def test_a_thousand_splits_get_a_few_lines(cli):
    labelled_images(2)
    _, out, err = cli(*BUILD, "--split", ",".join(f"s{number}=0.001" for number in range(1000)))
    assert "998 splits are empty" in err and len((out + err).splitlines()) < 35
    put("data/list.txt", "path,label,split\n" + "".join(f"{n % 2}.png,{n % 2},s{n}\n" for n in range(30)))
    assert "missing from 25 more splits" in (err := cli(*BUILD, "-o", "many").err) and len(err.splitlines()) < 10
