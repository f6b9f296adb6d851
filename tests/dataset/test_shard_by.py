import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from beam_pipeline import DataError, Records, Sample, UsageError, load
from tests.helpers import build, manifest, pack, put, put_image, shard_hashes, shard_paths, tf_features, tf_payloads
from tests.transforms.planning import plan_of


def put_day(day, count=6):
    for number in range(count):
        put_image(f"data/{day}/{'ab'[number % 2]}/{number}.png", 100 * day + number)
    return [(f"{day}/{'ab'[number % 2]}/{number}.png", "ab"[number % 2], day) for number in range(count)]


def put_table(rows, path="data/list.csv", header="path,species,Day"):
    return put(path, "\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def inodes():
    return {path.stat().st_ino for path in shard_paths()}


def days_by_shard():
    return [sorted({int(tf_features(one)["Day"][0]) for one in tf_payloads([path])}) for path in shard_paths()]


@pytest.mark.parametrize("options", [{}, {"shuffle": False, "compression": "gzip"}])
def test_days_come_and_go_and_no_other_shard_is_rewritten(options, cli):
    days = {day: put_day(day, 12) for day in (9, 10, 11)}

    def night(*wanted, out="out"):
        table = put_table([row for day in wanted for row in days[day]])
        return build(table, out, shard_by="day", shards=2, max_shrink="100%", **options)

    night(11, 10)
    before = inodes()
    added = night(11, 10, 9)
    assert (added.encoded, added.changes["added"], sum(added.changes.values()), added.reasons) == (12, 12, 12, [])
    assert before < inodes() and days_by_shard() == [[9], [9], [10], [10], [11], [11]]
    assert [shard["lot"] for shard in manifest()["shards"]][3] == {"value": "10", "number": 1, "count": 2}
    night(11, 10, 9, out="fresh")
    assert shard_hashes() == shard_hashes("fresh")

    before = inodes()
    removed = night(11, 9)
    assert (removed.encoded, removed.changes["removed"], sum(removed.changes.values())) == (0, 12, 12)
    assert inodes() < before and cli("verify", "out").status == 0
    assert "12 removed" in cli("diff", "out").out


def test_many_nights_take_the_space_of_one(cli):
    for day in range(3):
        put_table([row[:2] for row in put_day(day, 2)], f"data/{day:02}.csv", "path,label")
        result = build("data/*.csv", shard_by="source", size=256)
        assert (result.encoded, result.warnings) == (2, [])
    stored = {path.stat().st_ino: path.stat().st_size for path in Path("out").glob("v*/**/*") if path.is_file()}
    assert sum(stored.values()) < 1.2 * result.bytes
    os.chdir("data")  # a source is the same from any folder
    assert "Nothing changed" in cli("rebuild", "../out").out


def test_a_glob_of_folders_is_a_source_for_each_and_their_order_is_kept():
    put_day(1), put_day(2)
    assert build("data/*", shard_by="source").shards == {"train": 2}
    first, second = shard_hashes().values()
    assert build(["data/2", "data/1"], shard_by="source").changed
    assert list(shard_hashes().values()) == [second, first]


def test_a_refused_night_is_resumed_under_other_numbers():
    rows = put_day(2)
    with pytest.raises(DataError):
        build(put_table([*rows, ("gone.png", "a", 2)]), shard_by="day")
    assert build(put_table([*put_day(1), *rows]), shard_by="day").encoded == 6
    assert days_by_shard() == [[1], [2]] and len(Records("out")) == 12


def test_the_column_must_be_a_feature_with_a_value():
    table = put_table([*put_day(1), ("1/a/0.png", "a", "")])
    with pytest.raises(UsageError, match="--shard-by night"):
        build(table, shard_by="night")
    with pytest.raises(UsageError, match="use --shard-by label"):
        build(table, shard_by="species", label_column="species")
    (reject,) = build(table, shard_by="day", max_rejects=1).rejects
    assert (reject.line, reject.reason) == (8, "the row needs one value in the --shard-by column 'day'")
    assert plan_of([Sample(name, name, name) for name in "ab"], "other", shard_by="label").sharding.counts == {
        "train": 2
    }


def test_the_values_are_text_so_that_no_day_changes_how_another_is_read():
    rows = [(path, label, day) for day in ("1.1", "1.10", "0101", "beta") for path, label, _ in put_day(1, 2)]
    build(put_table(rows[:4]), shard_by="day")
    before = inodes()
    build(put_table(rows), shard_by="day")
    values = [one["lot"]["value"] for one in manifest()["shards"]]
    assert before < inodes() and values == ["0101", "1.1", "1.10", "beta"]
    with pytest.raises(UsageError, match="as in --shard-by Day"):
        build("data/list.csv", shard_by="3")
    with pytest.raises(UsageError, match="has no columns"):
        build("data/1", shard_by="day")


def test_a_glob_takes_archives_beside_folders_and_refuses_other_files():
    put_day(1), put_day(2), put_day(3)
    pack("data/3", "data/3.zip"), shutil.rmtree("data/3")
    assert build("data/*", shard_by="source").written == 18
    assert build("data/*/a", "deeper", shard_by="source").shards == {"train": 2}
    put_table([("1/a/0.png", "a", 1)])
    with pytest.raises(UsageError, match=r"both folders and the file data/list\.csv"):
        build("data/*", shard_by="source")


def test_many_tiny_shards_are_warned_of_and_too_many_refused():
    days = [Sample("a", "a.png", 0, features={"day": day}) for day in range(120)]
    assert "makes 120 shards of about 1 row" in "".join(plan_of(days, shard_by="day", size=8).sharding.warnings)
    with pytest.raises(UsageError, match="120,000 shards in one split"):
        plan_of(days, shard_by="day", shards=1000)


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_load_mixes_the_values_and_gives_each_record_once(compression):
    put("data/rows.csv", "number,day\n" + "".join(f"{number},{number // 400}\n" for number in range(12_000)))
    build("data/rows.csv", image=False, header=True, shard_by="day", compression=compression)
    batches = list(load("out", shuffle=True, seed=1, shuffle_buffer=1000, batch_size=64).as_numpy_iterator())
    assert sorted(np.concatenate([batch["number"] for batch in batches])) == list(range(12_000))
    assert np.mean([len(set(batch["day"])) for batch in batches]) > 23  # a perfect shuffle gives 26.6 of the 30
    parts = [next(load("out", shard=(index, 7), batch_size=9999).as_numpy_iterator()) for index in range(7)]
    assert sorted(np.concatenate([part["number"] for part in parts])) == list(range(12_000))
    assert {len(part["day"]) for part in parts} == {1714, 1715}
    assert compression == "gzip" or {len(Counter(part["day"])) for part in parts} == {30}
