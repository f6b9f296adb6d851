import functools
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from beam_pipeline import Records, Sample, ShardwrightError, Spec, UsageError, prepare_image
from tests.helpers import build, encoded, pixels, put, put_image

CROP = """
import shardwright
open("ran", "w").close()
def crop(image, sample):
    if sample.features["side"] == 0:
        raise shardwright.DataError("no box")
    return image.crop((0, 0, sample.features["side"], 100 // (sample.features["side"] - 1) and 4))
"""
FLAGS = "--size", "native", "--no-shuffle", "--preprocess", "prep.py:crop", "--json", "--workers", 1


def rows(*sides):
    put_image("a.png")
    return put("l.csv", "path,label,side\n" + "".join(f"a.png,0,{side}\n" for side in sides))


def test_a_file_is_applied_by_row_and_redone_when_edited(cli):
    put("prep.py", CROP), rows(3, 5)
    assert cli("build", "l.csv", "-o", "out", *FLAGS).status == 0
    assert [image.tobytes() for image, _ in Records("out")] == [pixels(0)[:4, :side].tobytes() for side in (3, 5)]
    assert not cli("build", "l.csv", "-o", "out", *FLAGS).json["changed"]
    put("l.csv", "path,label,side\na.png,0,3\na.png,0,6\n")
    assert cli("build", "l.csv", "-o", "out", *FLAGS).json["changed"] and Records("out")[1][0].shape == (4, 6, 3)
    put("prep.py", CROP + "# edited\n")
    result = cli("rebuild", "out", "--preprocess", "prep.py:crop", "--json", "--workers", 1).json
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


def test_a_function_object_goes_to_the_decoders_with_the_users_modules(monkeypatch):
    monkeypatch.syspath_prepend(put("own_settings.py", "TURN = 0").parent.resolve())
    text = "import own_settings as s\ns.TURN = 90\ndef f(image, sample, k): return image.rotate(s.TURN * k)\n"
    for turns, workers in ((1, 1), (2, 2)):
        function = functools.partial(cell(text), k=turns)
        assert build(rows(1), preprocess=function, size="native", workers=workers).changed
    assert np.array_equal(Records("out")[0][0], pixels(0)[::-1, ::-1])


@pytest.mark.parametrize("line", ["ANGLE = angle()", "def turn(image, sample): return image.rotate(angle())"])
def test_a_file_that_the_function_reads_is_followed(line):
    start = f"def angle():\n    with open({str(Path('angle').resolve())!r}) as file: return int(file.read())\n"
    put("step.py", f"{start}def turn(image, sample): return image.rotate(ANGLE)\n{line}\n")
    for angle, upright in ((0, pixels(0)), (180, pixels(0)[::-1, ::-1])):
        put("angle", str(angle))
        assert np.array_equal(prepare_image(encoded(pixels(0)), size="native", preprocess="step.py:turn"), upright)


def test_the_function_sees_the_upright_image_and_deep_values():
    exif = Image.Exif()
    exif[0x0112] = 6
    seen = []

    def note(image, sample):
        return Image.new("L", image.size, {"RGB": 1, "I;16": int(np.max(image)) // 100}[image.mode])

    for data in (encoded(pixels(0, 2000, 1600), "JPEG", exif=exif), encoded(np.full((2, 3), 4000, np.uint16))):
        seen.append(prepare_image(data, size=16, fit="inside", channels=1, preprocess=note))
    assert [(image.shape, image.max()) for image in seen] == [((16, 13, 1), 1), ((11, 16, 1), 40)]
