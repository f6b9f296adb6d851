"""Input past a limit is refused clearly, before it has cost much."""

import gzip

import pytest
from PIL import Image

from beam_pipeline import DataError, prepare_image
from beam_pipeline.sources.read import text
from tests.helpers import build, encoded, put, put_image


@pytest.mark.parametrize("size", [(15_000_000, 1), (1, 1_000_001)])
def test_an_image_with_an_absurd_side(size):
    with pytest.raises(DataError, match="1,000,000 pixels a side"):
        prepare_image(encoded(Image.new("1", size)))


@pytest.mark.parametrize(
    ("row", "count", "message"),
    [
        ("a.png " + "x" * 200_000, 50, r":6: lines of over 100,000 characters"),
        ("a.png " + "x" * 50_000, 200, "over 50 times its size"),
        ("", 5000, ":1002: over 1,000 blank lines"),
    ],
    ids=["long", "dense", "blank"],
)
def test_a_small_gzip_list_that_holds_too_much(monkeypatch, row, count, message):
    monkeypatch.setattr(text, "_ALWAYS_ALLOWED", 1_000_000), monkeypatch.setattr(text, "MAX_BLANK_LINES", 1000)
    put_image("a.png"), put("list.gz", gzip.compress(("a.png x\n" + f"{row}\n" * count).encode()))
    with pytest.raises(DataError, match=message):
        build("list.gz", dry_run=True, label_type="text")


@pytest.mark.parametrize("depth", [400, 990, 5000])
def test_deep_nesting_gives_no_traceback(depth):
    put_image("a.png")
    nested = "[" * depth + "1" + "]" * depth
    assert build(put("l.csv", f"path,label,more\na.png,cat,{nested}\na.png,{nested},x\n"), dry_run=True).listed == 2
    objects = '{"a":' * depth + "1" + "}" * depth
    rows = "".join(f'{{"path": "a.png", "label": 1, "more": {more}}}\n' for more in ("1", nested, objects))
    result = build(put("l.jsonl", rows), dry_run=True)
    assert ["nests brackets" in reject.reason for reject in result.rejects] == [True, True]
