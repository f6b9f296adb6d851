"""Run a recipe of docs/recipes.md, and compare what it prints with the page."""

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


def _steady(text):
    """Times vary with the machine, and sizes and digests with the codecs, whose versions `selftest` prints."""
    return re.sub(r"[0-9.]+ (s|kB|MB)\b|\(pixel-rules.*\)|mean=.*|(?<=digest )[0-9a-f]{16}", "…", text).strip()


def follow(title, cli, beam_flags=""):
    blocks = re.findall(r"^```(console|python)\n(.*?)^```", RECIPES[title], re.M | re.S)
    assert blocks
    for language, code in blocks:
        if language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(code, {})
            assert printed.getvalue().splitlines() == re.findall(r"^# (.*)", code, re.M)
            continue
        for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", code, re.M):
            program, *words = shlex.split(command.replace("$BEAM_FLAGS", beam_flags))
            if program == "mv":
                shutil.move(*words)
                continue
            status, out, err = cli(*words)
            warnings = "".join(line for line in err.splitlines(keepends=True) if line.startswith("warning"))
            assert (status, _steady(out + warnings)) == (0, _steady(expected)), err
