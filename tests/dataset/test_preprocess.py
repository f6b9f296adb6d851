import functools
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from beam_pipeline import Records, Sample, ShardwrightError, Spec, UsageError, prepare_image
from beam_pipeline.model.preprocess import Preprocess
from tests.helpers import build, encoded, manifest, pixels, put, put_image

CROP = """
import shardwright
open("ran", "w").close()
def crop(image, sample):
    if sample.features["side"] == 0:
        raise shardwright.DataError("no box")
    return image.crop((0, 0, sample.features["side"], 100 // (sample.features["side"] - 1) and 4))
"""
FLAGS = "--size", "native", "--no-shuffle", "--preprocess", "prep.py:crop", "--json"


def rows(*sides):
    put_image("a.png")
    return put("l.csv", "path,label,side\n" + "".join(f"a.png,0,{side}\n" for side in sides))


def test_a_file_is_applied_by_row_and_redone_when_edited(cli):
    put("prep.py", CROP), rows(3, 5)
    assert cli("build", "l.csv", "-o", "out", *FLAGS, "--workers", 2).status == 0
    assert [image.tobytes() for image, _ in Records("out")] == [pixels(0)[:4, :side].tobytes() for side in (3, 5)]
    assert manifest()["format"] == 2 and not cli("build", "l.csv", "-o", "out", *FLAGS).json["changed"]
    put("l.csv", "path,label,side\na.png,0,3\na.png,0,6\n")
    assert cli("build", "l.csv", "-o", "out", *FLAGS).json["encoded"] == 1 and Records("out")[1][0].shape == (4, 6, 3)
    put("prep.py", CROP + "# edited\n")
    result = cli("rebuild", "out", "--preprocess", "prep.py:crop", "--json").json
    assert result["encoded"] == 2 and "function was edited" in result["reasons"][0]
    Path("ran").unlink()
    refused = cli("rebuild", "out")
    assert refused.status == 2 and "add --preprocess" in refused.err
    with pytest.raises(UsageError, match="give it as preprocess"):
        prepare_image("a.png", Spec.of("out"))
    assert not Path("ran").exists()
    served = prepare_image("a.png", Spec.of("out"), preprocess="prep.py:crop", sample=Sample("", features={"side": 3}))
    assert np.array_equal(served, Records("out")[0][0])


def test_a_reject_and_a_failure():
    put("prep.py", CROP)
    assert build(rows(0, 3), preprocess="prep.py:crop", max_rejects=1).rejects[0].reason == "crop: no box"
    with pytest.raises(ShardwrightError, match=r'(?s)failed on a\.png.*prep\.py", line 7.*ZeroDivisionError'):
        build(rows(1, 3), preprocess="prep:crop", max_rejects=1, workers=2)


def cell(text):
    """As a notebook defines a function."""
    names = {"__name__": "__main__"}
    exec(compile(text, f"<cell {len(text)}>", "exec"), names)
    return names["f"]


def test_what_counts_as_an_edit_of_a_function_object():
    text = "TURN = 90\ndef g(image): return image.rotate(TURN)\ndef f(image, sample, k=1): return g(image)\n"
    edits = [text.replace(*change) for change in (("90", "180"), ("rotate", "reduce"), ("k=1", "k=2"))]
    functions = [*map(cell, (text, *edits)), functools.partial(cell(text), k=5)]
    prints = [Preprocess.of(function).fingerprint for function in functions]
    assert len(set(prints)) == 5 and Preprocess.of(cell("\n# moved\n" + text)).fingerprint == prints[0]
    assert build(rows(1), preprocess=cell(text), workers=2).encoded == 1
    assert not build("l.csv", preprocess=cell(text)).changed


@pytest.mark.parametrize(
    ("text", "change"),
    [
        ("class C:\n    _side = 1\n    def __call__(self, image, sample): return self._side\nf = C()", ("= 1", "= 2")),
        ("STEPS = [abs, len]\ndef f(image, sample): return STEPS", ("len]", "len, abs]")),
        ("import settings\nsettings.TURN = 1\ndef f(image, sample): return settings.TURN", ("= 1", "= 2")),
    ],
)
def test_edits_that_are_easy_to_miss(monkeypatch, text, change):
    monkeypatch.syspath_prepend(put("settings.py", "").parent.resolve())
    first, same, edited = (Preprocess.of(cell(one)).fingerprint for one in (text, text, text.replace(*change)))
    assert first == same != edited


def test_the_function_sees_the_upright_image_and_deep_values():
    exif = Image.Exif()
    exif[0x0112] = 6
    seen = []

    def note(image, sample):
        return Image.new("L", image.size, {"RGB": 1, "I;16": int(np.max(image)) // 100}[image.mode])

    for data in (encoded(pixels(0, 2000, 1600), "JPEG", exif=exif), encoded(np.full((2, 3), 4000, np.uint16))):
        seen.append(prepare_image(data, size=16, fit="inside", channels=1, preprocess=note))
    assert [(image.shape, image.max()) for image in seen] == [((16, 13, 1), 1), ((11, 16, 1), 40)]
