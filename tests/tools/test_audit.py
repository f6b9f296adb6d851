import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from beam_pipeline import Records
from beam_pipeline.steps.audit import near
from beam_pipeline.steps.audit.findings import Relation
from beam_pipeline.steps.audit.hashing import hash_and_blankness
from beam_pipeline.steps.audit.measure import TRAINING, UNLABELLED, Hashed
from beam_pipeline.steps.packing import Group
from examples.draw_scenes import draw_scenes
from tests.helpers import build, encoded, flip_byte, put, shard_paths, tree
from tests.tools.test_report import HOSTILE, Page

KINDS = ("leaks", "conflicts", "duplicates", "blanks")


def texture(seed):
    """With detail at every frequency that the hash takes, as a photo has."""
    coarse = np.random.default_rng(seed).integers(20, 200, (20, 20, 3), np.uint8)
    return Image.fromarray(coarse).resize((120, 90), Image.BICUBIC)


def flawed_dataset(**options):
    rows = [(f"{number}.png", "cat", "train", texture(number)) for number in range(6)]
    rows += [
        ("mirrored.png", HOSTILE, "test", ImageOps.mirror(texture(0))),
        ("halved.png", "cat", "val", texture(1).reduce(2)),
        ("<b>bright.png", "cat", "train", ImageEnhance.Brightness(texture(2)).enhance(1.2)),
        ("held.png", "cat", "val", texture(9)),
        ("held.jpg", "cat", "test", texture(9)),
        ("grey.png", "cat", "train", Image.new("RGB", (50, 50), (90, 90, 90))),
        ("white.png", "cat", "test", Image.new("RGB", (50, 50), "white")),
    ]
    for name, _, _, image in rows:
        put(f"data/{name}", encoded(image, "JPEG" if name.endswith("jpg") else "PNG"))
    build(put("data/list.txt", "".join("\t".join(row[:3]) + "\n" for row in rows)), **{"size": 64, **options})


def pairs(found, kind):
    return {frozenset(record["key"] for record in pair["records"]) for pair in found[kind]["pairs"]}


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "jpeg", "schema": "imagenet", "fit": "inside"},
        {"encoding": "png", "channels": 1, "shards": 2},
        {"encoding": "float-list", "channels": 4, "compression": "gzip"},
        {"encoding": "original", "size": None},
    ],
    ids=str,
)
def test_every_flaw_is_found_and_the_statistics_are_the_readers(cli, options):
    flawed_dataset(**options)
    outcome = cli("audit", "out", "--json", "-o", "audit.html")
    found = outcome.json
    assert (outcome.status, found["ok"], found["images"]) == (3, False, 13)
    leaks = [("0.png", "mirrored.png"), ("1.png", "halved.png"), ("held.png", "held.jpg")]
    assert pairs(found, "leaks") == set(map(frozenset, leaks))
    assert found["leaks"]["splits"] == {"train": 2, "val": 2, "test": 2}
    assert pairs(found, "conflicts") == {frozenset(leaks[0])} and found["conflicts"]["pairs"][0]["mirrored"]
    assert pairs(found, "duplicates") == {frozenset(("2.png", "<b>bright.png"))}
    assert {record["key"] for record in found["blanks"]["records"]} == {"grey.png", "white.png"}
    images = [image for image, _ in Records("out", "train", scale="unit")]
    values = np.concatenate([image.reshape(-1, image.shape[2]) for image in images]).astype(float)
    assert found["channels"]["mean"] == pytest.approx(values.mean(axis=0), abs=1e-7)
    assert found["channels"]["std"] == pytest.approx(values.std(axis=0), abs=1e-7)


def test_the_summary_the_page_and_the_corrections(cli):
    flawed_dataset()
    before = tree("out")
    status, out, _ = cli("audit", "out", "-o", "audit.html", "--write-corrections", "fix.csv")
    assert status == 3 and tree("out") == before
    assert Path("fix.csv").read_text() == "key,label,split,drop\n0.png,,train,yes\n1.png,,train,yes\n"
    for text in ("leaves out 2 training images", "other than train, which touch 2 images", "add these rows", "mean=["):
        assert text in out
    page = Page("audit.html")
    assert (page.tags["img"], page.tags["script"]) == (12, 0) and HOSTILE in page.text and "<b>bright" in page.text
    assert cli("audit", "out", "-o", "audit.html", "--fail-on", "none").status == 0
    before = tree(".")
    for flags in (
        ["--write-corrections", "fix.csv"],
        ["-o", "fix.csv"],
        ["-o", "new", "--write-corrections", "new"],
        ["-o", "out/latest/audit.html"],
        ["--fail-on", "leak"],
    ):
        assert cli("audit", "out", *flags).status == 2
    assert tree(".") == before


def test_a_key_that_a_spreadsheet_would_run_is_encoded(cli):
    for name in ("=1.png", "b.png"):
        put(f"data/{name}", encoded(texture(0)))
    build(put("data/list.txt", "=1.png\t0\ttrain\nb.png\t0\ttest\n"))
    assert "%25" in cli("audit", "out", "--write-corrections", "fix.csv").out
    assert [row[0] for row in csv.reader(Path("fix.csv").read_text().splitlines())] == [
        "key (percent-encoded)",
        "%3D1.png",
    ]


def test_thousands_of_copies_make_no_list_of_all_pairs_on_any_number_of_workers(cli):
    dice = np.random.default_rng(0)
    images = dice.integers(0, 250, (3000, 20, 20), np.uint8)
    images[:2000] = images[0] + dice.integers(0, 3, (2000, 20, 20), np.uint8)
    np.save("x.npy", images)
    build("x.npy", size=None, label_type="none", split="train=0.8,test=0.2")
    found = cli("audit", "out", "--json", "--workers", 2, "-o", "audit.html").json
    assert [found[kind]["images"] for kind in KINDS] == [2000, 0, 1998, 0]
    assert len(found["leaks"]["pairs"]) <= 2000 and len(found["duplicates"]["pairs"]) == 1998
    assert cli("audit", "out", "--json", "--workers", 1, "-o", "audit.html").json == found
    assert Page("audit.html").tags["img"] < 400


def test_the_search_agrees_with_comparing_all_pairs(monkeypatch):
    monkeypatch.setattr(near, "_RECORDS_PER_KEY", 100)
    dice, count = np.random.default_rng(0), 400
    bits = dice.integers(0, 2, (120, 256), np.uint8)[dice.integers(0, 120, count)] ^ (dice.random((count, 256)) < 0.06)
    bits[:, :16] = bits[dice.integers(0, 3, count), :16]  # crowded buckets, mostly of strangers
    mirror = np.tile(np.uint8([1, 0]), 128)
    bits[::3] ^= mirror
    splits, labels = dice.integers(TRAINING, 2, count), dice.integers(UNLABELLED, 2, count)
    hashed = Hashed(np.arange(count), np.packbits(bits, axis=1).view("S32").ravel(), splits, labels)
    groups = [Group(key, [batch]) for key, batch in near.by_band(hashed, count)]
    found = near.nearest([table for group in groups for table in near.search_band(group)])

    differences = [(bits[:, None] ^ bits ^ flip).reshape(count, count, 16, 16).sum(axis=3) for flip in (0, mirror)]
    shares_band = (np.minimum(*differences) == 0).any(axis=2)
    is_near = shares_band & (np.minimum(*(one.sum(axis=2) for one in differences)) <= near.MOST_DISTANCE)
    trains, has_label = splits == TRAINING, labels != UNLABELLED
    for relation, holds in {
        Relation.TRAINING_LEAK: trains[:, None] != trains,
        Relation.HELD_OUT_LEAK: (splits[:, None] != splits) & ~trains[:, None] & ~trains,
        Relation.CONFLICT: (labels[:, None] != labels) & has_label[:, None] & has_label,
        Relation.DUPLICATE: (splits[:, None] == splits) & np.tri(count, k=-1, dtype=bool),
    }.items():
        rows, expected = found.take(found.relation == relation), is_near & holds
        assert len(rows) > 20 and rows.record.tolist() == np.flatnonzero(expected.any(axis=1)).tolist()
        assert expected[rows.record, rows.copy].all()


def test_plain_images_are_not_all_alike_and_faint_ones_not_all_blank(cli):
    dice = np.random.default_rng(0)
    stripes = np.broadcast_to(dice.integers(0, 256, (20, 1, 64), np.uint8), (20, 64, 64))
    symmetric = np.pad(dice.integers(0, 256, (20, 32, 32), np.uint8), ((0, 0), (0, 32), (0, 32)), "symmetric")
    np.save("x.npy", np.concatenate([stripes, symmetric, stripes[:1]]))
    build("x.npy", size=None, label_type="none")
    outcome = cli("audit", "out", "--json")
    assert (outcome.status, [outcome.json[kind]["images"] for kind in KINDS]) == (0, [0, 0, 1, 0])
    assert cli("audit", "out", "--fail-on", "blanks,duplicates").status == 3
    one_grey, icon = np.zeros((32, 32, 3), np.uint8), np.zeros((32, 32, 4), np.uint8)
    one_grey[:16, :, 0], one_grey[16:, :, 1], icon[8:20, 8:20, 3] = 255, 130, 255
    noise = dice.integers(0, 6, (32, 32, 3), np.uint8)
    assert [hash_and_blankness(image)[1] for image in (one_grey, icon, noise)] == [False, False, True]


def test_deep_grey_originals(cli):
    deep = np.asarray(texture(0).convert("L"), np.uint16) * 300
    put("data/a.png", encoded(deep)), put("data/b.png", encoded(deep // 2))
    build(put("data/list.txt", "a.png 0 train\nb.png 0 val\n"), encoding="original", size=None)
    found = cli("audit", "out", "--json").json
    assert found["leaks"]["images"] == 2 and found["channels"]["mean"] == pytest.approx([deep.mean() / 65535])


@pytest.mark.parametrize(("source", "options"), [("instances.json", {}), ("images", {"masks": "scenes/masks"})])
def test_annotated_records_and_no_training_split(cli, source, options):
    draw_scenes(Path("scenes"), 4)
    build({"val": f"scenes/{source}", "test": f"scenes/{source}"}, size=64, **options)
    found = cli("audit", "out", "--json", "-o", "audit.html", "--write-corrections", "fix.csv").json
    assert [found[kind]["images"] for kind in KINDS] == [8, 0, 0, 0] and Page("audit.html").tags["img"] == 8
    assert found["channels"] is None and len(found["notes"]) == 2
    assert Path("fix.csv").read_text() == "key,label,split,drop\n"


def test_a_table_has_nothing_to_audit(cli):
    build(put("t.csv", "a\n1\n"), image=False)
    status, out, _ = cli("audit", "out", "-o", "audit.html")
    assert status == 0 and "a table without images" in out and "a table without images" in Page("audit.html").text


def test_damage_fails_the_audit(cli, six_images):
    flip_byte(shard_paths(split="train")[0], 400)
    status, _, err = cli("audit", "out")
    assert status == 1 and "train-00000-of-00001.tfrecord is damaged" in err
