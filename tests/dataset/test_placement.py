import random
import shutil
from collections import Counter

import pytest

from beam_pipeline import Sample, UsageError
from beam_pipeline.model import placement
from beam_pipeline.steps.plan import survey
from tests.annotated import scenes
from tests.helpers import (
    build,
    by_filename,
    labelled_images,
    put,
    put_image,
    put_list,
    samples,
    shard_hashes,
    shard_paths,
    tf_features,
    tf_payloads,
    tf_records,
)
from tests.transforms.planning import rows_of

SPLIT = "train=0.75,val=0.25"


def test_the_hashes_are_those_of_format_1():
    assert (placement.split_hash("cat/1.jpg"), *placement.order_hashes(["cat/1.jpg"], 0)) == (
        0x7C72550DD94E257C,
        0x9033EB57F6920A3F,
    )


@pytest.mark.parametrize(
    ("rows", "size", "shards"),
    [
        (1, 10**10, 1),
        (9000, 900, 1),
        (10_000, 900, 2),
        (10_000, 150_678, 8),
        (10**6, 900, 128),
        (10**8, 150_678, 65536),
    ],
)
def test_default_shards(rows, size, shards):
    assert placement.default_shards(rows, rows * size) == shards


def test_a_class_sorted_list_comes_out_mixed_across_and_within_shards():
    labelled_images(200, classes=4)
    build(shards=4)
    order = list(by_filename())
    for path in shard_paths():
        labels = [tf_features(payload)["label"][0] for payload in tf_payloads([path])]
        assert set(labels) == {0, 1, 2, 3}
        assert sum(a != b for a, b in zip(labels, labels[1:], strict=False)) > len(labels) / 2  # noqa: RUF007
    build(shards=4, seed=1)
    assert list(by_filename()) != order


def test_neither_the_seed_nor_more_data_moves_a_sample():
    given = [Sample(f"{number}.png", "x", 0) for number in range(120)]

    def held_out(some, **settings):
        return {key for key, row in rows_of(some, **settings).items() if row.split == "val"}

    assert 15 < len(val := held_out(given, split=SPLIT)) < 45
    assert held_out(given, split="val=25%,train=75%", seed=1) == val
    assert held_out(given[:60], split=SPLIT) == val & {sample.key for sample in given[:60]}


def test_row_order_and_location_change_no_byte_even_with_equal_keys():
    rows = [*labelled_images(30), ("1.png", 2), ("1.png", 1), ("1.png", 1)]
    put_image("data/other/1.png", 99), put_list([("1.png", 1)], "data/other/list.txt")
    result = build([put_list(rows), "data/other/list.txt"], shards=3)
    assert (result.written, result.repeated) == (34, 3)
    assert len({record["image_raw"][0] for record in tf_records() if record["filename"] == [b"1.png"]}) == 2
    random.Random(0).shuffle(rows)
    put_list(rows), shutil.move("data", "moved")
    build(["moved/other/list.txt", "moved/list.txt"], "again", shards=3)
    assert shard_hashes("again") == shard_hashes()


def test_without_a_shuffle_shards_are_equal_runs_in_source_order(monkeypatch):
    monkeypatch.setattr(survey, "BLOCK_LINES", 7)
    rows = labelled_images(40)[::-1]
    build([put_list(rows[:25], "data/b.txt"), put_list(rows[25:], "data/a.txt")], shuffle=False, shards=4)
    assert list(by_filename()) == [name for name, _ in rows]
    assert [len(tf_payloads([path])) for path in shard_paths()] == [10] * 4


def test_split_divides_only_the_training_rows():
    rows = labelled_images(60)
    sources = [put_list(rows[:50], "data/train.txt"), put_list(rows[50:], "data/test.txt")]
    splits = Counter(row.split for row in rows_of(samples(sources), split=SPLIT).values())
    assert splits["test"] == 10 and splits["val"] and splits["train"] + splits["val"] == 50
    assert set(build("data/test.txt", "alone", split="a=0.5,b=0.5").splits) == {"a", "b"}
    with pytest.raises(UsageError, match="no source goes there"):
        build("test=data/test.txt", split=SPLIT)


def test_stratify_gives_exact_shares_and_says_when_samples_move():
    rows = labelled_images(120)
    build(put_list(rows[::2]), split=SPLIT, stratify=True)
    assert Counter(record["label"][0] for record in tf_records(split="val")) == {0: 5, 1: 5, 2: 5}
    before = set(by_filename(split="val"))
    result = build(put_list(rows), split=SPLIT, stratify=True)
    assert Counter(record["label"][0] for record in tf_records(split="val")) == {0: 10, 1: 10, 2: 10}
    moved = before ^ (set(by_filename(split="val")) & {name for name, _ in rows[::2]})
    assert moved and any(
        f"{len(moved)} samples moved to another split to keep" in warning for warning in result.warnings
    )
    assert not build(split=SPLIT, stratify=True).changed


def test_split_by_keeps_a_group_together():
    rows = labelled_images(80)
    put("data/list.txt", "patient,path,label\n" + "".join(f"p{n % 20},{p},{c}\n" for n, (p, c) in enumerate(rows)))
    placed = rows_of(samples("data/list.txt", split_by="Patient"), split=SPLIT).values()
    train, val = ({row.cells["patient"].values[0] for row in placed if row.split == one} for one in ("train", "val"))
    assert train and val and not train & val


def test_warnings_of_an_empty_split_a_missing_class_and_a_path_in_two_splits():
    rows = labelled_images(6)
    result = build(["data/list.txt", put_list(rows[:1], "data/test.txt")], split="train=0.9999,val=0.0001")
    assert result.splits == {"test": 1, "train": 6, "val": 0}
    for text in ("val is empty", "test has no sample of 2 of the 3 classes: 1, 2", "1 path listed in two splits"):
        assert any(text in warning for warning in result.warnings)


def test_split_by_an_attribute_that_no_image_has_names_the_flag():
    with pytest.raises(UsageError, match=r"--split-by vidoe gives no row a group, as at \S*instances\.json:1"):
        build(scenes.as_coco()["sources"], split=SPLIT, split_by="vidoe")
