import runpy
import shutil
import sys
from pathlib import Path

from examples import segment, train
from examples.draw_demo import draw_set
from examples.draw_scenes import draw_scenes
from tests.helpers import REPOSITORY, build, manifest, tf_payloads


def test_training_learns_and_resumes(capsys):
    build(draw_set(Path("demo"), 40), size=16, split="train=0.75,val=0.25")
    words = ["out", "--batch-size", "8", "--checkpoints", "saved", "--epochs"]
    train.main([*words, "1"])
    capsys.readouterr()
    assert train.main([*words, "5"]) > 0.7  # chance is 0.25
    printed = capsys.readouterr().out
    assert "Resuming after epoch 1" in printed and "Epoch 2/5" in printed and "Epoch 1/5" not in printed


def test_own_pipeline(monkeypatch):
    script = str(REPOSITORY / "examples/own_pipeline.py")
    monkeypatch.setattr(sys, "argv", [script, str(draw_set(Path("demo"), 3)), "out"])
    runpy.run_path(script)
    assert manifest("out/dataset")["classes"] == ["circle", "square", "triangle"]
    assert len(tf_payloads(list(Path("out/stock").iterdir()))) == 9


def test_nightly_config(cli):
    draw_set(Path("demo"), 3), shutil.copytree(REPOSITORY / "examples", "examples")
    assert cli("build", "--config", "examples/nightly.toml", "--workers", 1, "--json").json["written"] == 12
    assert manifest("demo/nightly")["settings"]["encoding"] == "jpeg"


def test_the_segmenter_learns():
    draw_scenes(Path("scenes"), 40)
    build("scenes/images", masks="scenes/masks", size=32, fit="pad", split="train=0.75,val=0.25")
    assert segment.main(["out", "--epochs", "12"]) > 0.6  # background everywhere scores 0.22
