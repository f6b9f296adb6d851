"""Run a recipe of docs/recipes.md, and check that it prints the lines that the page shows."""

import contextlib
import io
import re
import runpy
import shlex
import shutil
import sys

from tests.helpers import REPOSITORY

_, *_SECTIONS = (REPOSITORY / "docs/recipes.md").read_text("utf-8").split("\n## ")
RECIPES = dict(section.split("\n", 1) for section in _SECTIONS)


def draw_inputs(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(REPOSITORY / "examples"), *sys.path])
    runpy.run_path(str(REPOSITORY / "examples/draw_recipes.py"), run_name="__main__")


def _run(command, shown, cli):
    match shlex.split(command):
        case ["mv", source, target]:
            shutil.move(source, target)
        case ["echo", line, ">>", path]:
            with open(path, "a", encoding="utf-8") as file:
                print(line, file=file)
        case [program, *words]:
            status, out, err = cli(*words)
            assert (program, status) == ("shardwright", 0), err
            assert not re.search("^warning", err, re.M), err
            assert [line for line in out.splitlines() if line in shown] == shown, out


def follow(title, cli, beam_flags=""):
    blocks = re.findall(r"^```(console|python)\n(.*?)^```", RECIPES[title], re.M | re.S)
    assert blocks
    for language, code in blocks:
        if language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(code, {})
            assert printed.getvalue().splitlines() == re.findall(r"^# (.*)", code, re.M)
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", code, re.M):
            _run(command.replace("$BEAM_FLAGS", beam_flags), shown.splitlines(), cli)
