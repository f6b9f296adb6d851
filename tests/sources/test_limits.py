"""Input past a limit is refused clearly, before it has cost much."""

import gzip
import io
import json
import os
import sys
import tarfile
import tracemalloc
import zipfile

import pytest
from PIL import Image

from beam_pipeline import DataError, prepare_image
from beam_pipeline.sources.read import text, typed_rows
from tests.helpers import build, encoded, pack, put, put_image, samples, spawn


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
        samples("list.gz", label_type="text")


@pytest.mark.parametrize("depth", [400, 990, 5000])
def test_deep_nesting_gives_no_traceback(depth):
    put_image("a.png")
    nested = "[" * depth + "1" + "]" * depth
    assert len(samples(put("l.csv", f"path,label,more\na.png,cat,{nested}\na.png,{nested},x\n"))) == 2
    objects = '{"a":' * depth + "1" + "}" * depth
    rows = "".join(f'{{"path": "a.png", "label": 1, "more": {more}}}\n' for more in ("1", nested, objects))
    assert ["nests brackets" in str(sample.problem) for sample in samples(put("l.jsonl", rows))] == [False, True, True]


def test_brackets_in_a_caption_are_no_nesting():
    put_image("a.png")
    (sample,) = samples(put("l.jsonl", json.dumps({"path": "a.png", "caption": ":(" * 200})))
    assert sample.label == b":(" * 200


# The cap is on what a build adds to what its imports take.
CAPPED = """
import re, resource, sys
import beam_pipeline.launch.job
from beam_pipeline.cli import run
cap = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 + (250 << 20)
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
sys.exit(run(["build", *sys.argv[1:], "-o", "out", "--size", "8", "--workers", "1"]))
"""
HUGE = 300 << 20


def capped(*words):
    return spawn(*words, command=[sys.executable, "-c", CAPPED])


def test_a_deep_value_in_a_coco_file_is_refused_before_it_is_parsed():
    put_image("a.png")
    deep = "[" * 4000 + "]" * 4000
    put("c.json", f'{{"images": [{{"id": 1, "file_name": "a.png"}}], "annotations": [], "x": {deep}}}')
    tracemalloc.start()
    with pytest.raises(DataError, match=r"c\.json nests brackets over the limit"):
        samples("c.json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000  # ijson would take 40 MB


@pytest.mark.parametrize("size", [1, 2, 3, 7, 1 << 16])
def test_brackets_in_strings_do_not_count_however_the_stream_is_cut(size):
    def read(depth):
        strings = json.dumps(["\\", '"' + "[" * 300, "]" * 300 + '\\"'])[1:-1]
        document = f"[{strings}," + "[" * (depth - 1) + "]" * depth
        stream = typed_rows._JsonStream(io.StringIO(document), "a.json")
        return b"".join(iter(lambda: stream.read(size), b"")).decode() == document

    assert read(200)
    with pytest.raises(DataError, match="200 deep"):
        read(201)


def test_huge_files_that_are_no_images_under_a_cap_on_memory():
    os.truncate(put("loose.png", b"<html>"), HUGE)
    archive = zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("member.png", "w") as member:
        for _ in range(HUGE >> 20):
            member.write(bytes(1 << 20))
    header = tarfile.TarInfo("inner.png")
    header.size = HUGE
    os.truncate(put("a.tar", header.tobuf()), HUGE + 2048)
    names = "loose.png", "a.zip/member.png", "a.tar/inner.png"
    outcome = capped(put("list.csv", "path,label\n" + "".join(f"{name},1\n" for name in names)))
    assert outcome.status == 1 and "a web page" in outcome.err
    assert all(any(name in line and "not an image" in line for line in outcome.err.splitlines()) for name in names)


def test_a_large_image_is_still_read_whole():
    put("d/a.bmp", encoded(Image.new("RGB", (2500, 2500), "red"), "BMP"))
    assert build(["d", pack("d", "a.zip"), pack("d", "a.tar")], label_type="none").written == 3
