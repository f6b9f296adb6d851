"""A list gives its rows however it was saved, or says why it cannot."""

import csv
import gzip
import io
import json
import os
import re
import tracemalloc

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from beam_pipeline import DataError, Sample
from tests.helpers import put, readers, samples
from tests.sources.small_lists import NAMES, pairs, read, rows

pytestmark = pytest.mark.usefixtures("listed_images")

CLEAN = [("a.jpg", 0), ("b c.jpg", 1), ("d.jpg", 1)]


SAME_AS_CLEAN = {
    "space": rows("{p} {l}"),
    "tab": rows("{p}\t{l}"),
    "tabs and spaces": "a.jpg\t0\nb c.jpg 1\nd.jpg\t1\n",
    "aligned tabs": "a.jpg\t\t0\nb c.jpg\t1\nd.jpg\t\t1\n",
    "comma": rows("{p},{l}"),
    "semicolon": rows("{p};{l}"),
    "pipe": rows("{p}|{l}"),
    "quoted": rows('"{p}","{l}"'),
    "single quotes": rows("'{p}','{l}'"),
    "quoted with spaces": rows('"{p}" {l}'),
    "padded": rows("  {p} ,  {l}  "),
    "padded quotes": rows(' "{p}" , {l}'),
    "padded spaces": rows("  {p}    {l} "),
    "blank rows": rows("\n{p},{l}\n,\n   "),
    "comments": rows("# note, with commas\n{p} {l}\n#gone.jpg 7"),
    "crlf": rows("{p} {l}").replace("\n", "\r\n"),
    "cr": rows("{p} {l}").replace("\n", "\r"),
    "no last newline": rows("{p} {l}").rstrip(),
    "bom": rows("{p},{l}", "path,label\n").encode("utf-8-sig"),
    "utf-16": rows("{p}\t{l}").encode("utf-16"),
    "utf-16 without bom": rows("{p}\t{l}").encode("utf-16-be"),
    "gzip": gzip.compress(rows("{p} {l}").encode()),
    "header": rows("{p},{l}", "path,label\n"),
    "upper header": rows("{p},{l}", "FILE NAME,Class ID\n"),
    "foreign header": rows("{p};{l}", "Bild;Klasse\n"),
    "space header": rows("{p} {l}", "image label\n"),
    "commented header": rows("{l} {p}", "# label path\n"),
    "repeated header": "path,label\na.jpg,0\npath,label\nb c.jpg,1\nd.jpg,1\n",
    "title": rows("{p},{l}", "Training images of 2024\n\npath,label\n"),
    "padded title": rows("{p},{l}", "Export,\n,\npath,label\n"),
    "title without header": rows("{p} {l}", "My training images\n"),
    "count": rows("{p} {l}", "3\n"),
    "two counts": rows("{p} {l}", "3 2\n"),
    "excel hint": rows("{p};{l}", "sep=;\npath;label\n"),
    "excel hint without header": rows("{p};{l}", "sep=;\n"),
    "label first": rows("{l} {p}"),
    "label first, comma": rows("{l},{p}"),
    "index": rows("{n},{p},{l}", ",path,label\n"),
    "unnamed index": rows("{n},{p},{l}", "Unnamed: 0,path,label\n"),
    "id": rows("{n},{p},{l}", "id,path,label\n"),
    "bare id": rows("{n} {p} {l}"),
    "r table": rows('"{n}" "{p}" {l}', '"path" "label"\n'),
    "mxnet": rows("{n}\t{l}.000000\t{p}"),
    "whole floats": rows("{p} {l}.0"),
    "savetxt": rows("{p} {l}.000000000000000000e+00"),
    "decimal comma": rows("{p};{l},0"),
    "trailing delimiter": rows("{p},{l},", "path,label,\n"),
    "leading delimiter": rows(",{p},{l}"),
    "dot": rows("./{p} {l}"),
    "backslash": rows(".\\{p} {l}"),
    "leading slash": rows("/{p} {l}"),
    "ids": rows("{p},{l}", "id,label\n", names=["a", "b c", "d"]),
    "bare ids": rows("{p} {l}", names=["a", "b c", "d"]),
    "ids under a title": rows("{p},{l}", "Labels\nid,label\n", names=["a", "b c", "d"]),
    "json lines": rows('{{"path": "{p}", "label": {l}}}'),
    "json array": json.dumps([{"path": path, "label": label} for path, label in CLEAN], indent=2),
    "json array in utf-16": json.dumps([{"path": path, "label": label} for path, label in CLEAN]).encode("utf-16"),
    "dotted header": rows("{p},{l}", "Bild.Name,Art.Nr\n"),
    "punctuated header": rows("{p},{l}", '"Image (file)","Label [0/1], by eye?"\n'),
    "json floats": rows('{{"label": {l}.0, "Image": "{p}"}}'),
}


@pytest.mark.parametrize("text", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_an_ordinary_list_reads_as_the_clean_one(text):
    found = read(text)
    assert [(sample.key, sample.label) for sample in found] == CLEAN
    assert [sample.path for sample in found] == [os.path.abspath(f"data/{name}") for name in NAMES]
    assert not any(sample.features or sample.problem for sample in found)


def test_parquet():
    parquet.write_table(pa.table({"file": NAMES, "label": [0, 1, 1], "box": [[1.5], [], None]}), "data/list.parquet")
    found = samples("data/list.parquet")
    assert [(sample.key, sample.label) for sample in found] == CLEAN
    assert [sample.features["box"] for sample in found] == [[1.5], [], None]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (rows("{p} {l}", labels=["1 2", "3 4", "5 6"]), "column_3 is the label"),
        (rows("{p};{l}", labels=["0,5", "1,5", "2,5"]), "0,5 is 0.5"),
        (rows("{p},{l}", labels=["cat dog", "cat", "dog"]), "several classes"),
        (rows("{p} {l}", labels=["猫", "狗", "狗"]).encode("gbk"), "list.txt:2: .*--list-encoding"),
        (rows("D:\\shots\\{p} {l}"), "replace_prefix.*D:/shots/"),
        (rows("D:\\Ann's $HOME\\{p} {l}"), re.escape("D:/Ann's $HOME/")),
        ("missing.jpg 0\n", "looked for at /.*/data/missing.jpg.*--root"),
        ('[{"path": "a.jpg"},\n{"path": }]', "list.txt is cut short or is not valid JSON"),
        ('[{"path": "a.jpg"},', "cut short"),
        ("", "no rows"),
        ("# only a comment\n\n", "no rows"),
        ("path,label\n", "no rows"),
        ("a.jpg " + "x" * 5_000_000, "list.txt:1: the line is over the limit"),
        (gzip.compress(b"a.jpg 0\n" * 100, mtime=0)[:-9], "truncated or damaged gzip"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "CSV"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_settled_names_its_fix(text, advice):
    with pytest.raises(DataError, match=advice):
        read(text)


@pytest.mark.parametrize("place", [0, 500, 1500])
@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (b"a.jpg,cat", "--label-type name"),
        (b"a.jpg,1.5", "float"),
        (b"a.jpg,", "no label"),
        (b"a.jpg,1,2", "3 columns"),
    ],
)
def test_one_odd_row_among_many_is_a_reject(place, row, reason):
    lines = [b"a.jpg,%d" % (n % 7) for n in range(1500)]
    lines.insert(place, row)
    found = read(b"\n".join(lines))
    (odd,) = [sample for sample in found if sample.problem]
    assert (odd.line, len(found)) == (place + 1, 1501)
    assert reason in odd.problem


def test_an_undecodable_line_far_down_is_named():
    (odd,) = [sample for sample in read(b"a.jpg 0\n" * 2000 + b"\xc3\x28.jpg 1\n") if sample.problem]
    assert odd.line == 2001 and "--list-encoding" in odd.problem


@pytest.mark.parametrize("first", ["notes.txt 1", "missing 1", "notes.txt cat"])
def test_a_bad_first_row_is_not_taken_for_a_header(first):
    labels = ["cat", "dog", "dog"] if "cat" in first else [0, 1, 1]
    assert len(read(rows("{p} {l}", first + "\n", labels))) == 4


def test_a_name_that_starts_with_a_hash_is_no_comment():
    put("data/#1.jpg", b"")
    assert pairs("#1.jpg 4\n#2.jpg 5\na.jpg 0\n") == [("#1.jpg", 4), ("a.jpg", 0)]


def test_memory_does_not_follow_the_length_of_the_list():
    put("data/list.txt", "a.jpg 1\n" * 30_000)
    tracemalloc.start()
    (source,) = readers("data/list.txt")
    assert sum(isinstance(item, Sample) for item in source.read()) == 30_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3_000_000


_stems = st.text("abcXYZ019 ,;'\"é猫-_()", min_size=1, max_size=8).map(lambda stem: f"x{stem}x")
_labels = st.sampled_from([st.integers(-5, 2000), st.sampled_from(["cat", "sea lion", "café", "N-1"])])


@settings(max_examples=100)
@given(
    data=_labels.flatmap(lambda label: st.lists(st.tuples(_stems, label), min_size=1, max_size=8)),
    form=st.sampled_from([",", ";", "\t", " ", "json"]),
    has_header=st.booleans(),
    label_first=st.booleans(),
    quote_all=st.booleans(),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gb18030"]),
    is_gzip=st.booleans(),
)
def test_any_rows_in_any_dialect_read_back(data, form, has_header, label_first, quote_all, line_end, encoding, is_gzip):
    expected = [(f"{stem}.png", label) for stem, label in data]
    for name, _ in expected:
        put(f"data/{name}", b"")
    text = io.StringIO()
    if form == "json":
        text.writelines(json.dumps({"path": p, "label": label}, ensure_ascii=False) + line_end for p, label in expected)
    else:
        quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
        table = [("Path", "Label")] * has_header + expected
        writer = csv.writer(text, delimiter=form, lineterminator=line_end, quoting=quoting)
        writer.writerows(row[::-1] if label_first else row for row in table)
    saved = text.getvalue().encode(encoding)
    options = {"list_encoding": encoding} if encoding == "gb18030" else {}
    if label_first and not has_header and form != "json":
        options["label_column"] = 1  # else 0, 1, 2 may count rows
    assert pairs(gzip.compress(saved) if is_gzip else saved, **options) == expected


@pytest.mark.parametrize(
    "text",
    [
        "0.png,cat\0\0\n1.png,dog\n\0\0\0",
        '// exported today\n# twice\n{"image": "0.png", "label": " cat\\u0000"}\n{"image": "1.png", "label": "dog"}\n',
    ],
)
def test_padding_with_nuls_and_comments_above_json(text):
    put("0.png", b""), put("1.png", b"")
    assert [(found.key, found.label) for found in samples(put("list", text))] == [("0.png", "cat"), ("1.png", "dog")]
