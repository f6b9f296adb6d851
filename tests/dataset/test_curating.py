"""--corrections, --class-map, --where and --max-per-class change a dataset without decoding what it has stored."""

import io
import json
import os
from collections import Counter

import apache_beam as beam
import numpy as np
import openpyxl
import pytest
from PIL import Image

from beam_pipeline import DataError, Question, ReadSamples, Sample, Spec, UsageError, WriteDataset
from beam_pipeline.model.where import Where
from beam_pipeline.sources.curation_files import read_class_map, read_corrections
from tests.annotated import scenes
from tests.helpers import (
    build,
    by_filename,
    encoded,
    manifest,
    put,
    put_image,
    put_list,
    samples,
    shard_hashes,
    tf_records,
)
from tests.transforms.planning import plan_of, rows_of

NAMES = ("ant", "bee", "cat", "dog")
ROWS = [(f"{n}.png", NAMES[n % 4], "" if n == 7 else 10 + n, "ab"[n % 3 == 0]) for n in range(24)]
LIST = "data/list.csv"


SAMPLES = [Sample(key, key, label, features={"age": age or None, "site": site}) for key, label, age, site in ROWS]
NUMBERED = [Sample(f"{n}.png", f"{n}.png", n) for n in range(4)]


@pytest.fixture
def images():
    for number in range(len(ROWS)):
        put_image(f"data/{number}.png", number)
    put(LIST, "path,label,age,site\n" + "".join(",".join(map(str, row)) + "\n" for row in ROWS))


def curated_labels(given=SAMPLES, **settings):
    return {key: row.label for key, row in rows_of(given, **settings).items()}


def labels(out="out", split="*"):
    classes = manifest(out)["classes"]
    return {name: classes[record["label"][0]] for name, record in by_filename(out, split).items()}


def test_all_four_apply_in_order_count_their_rows_and_decode_nothing(cli, images):
    build(LIST, split="train=0.7,val=0.3")
    held_out = set(labels(split="val"))
    put("fixes.csv", "key,label,split,drop\n2.png,dog,,\n4.png,,test,\n5.png,,,yes\n")
    put("map.csv", "old,new\nbee,ant\ndog,\n")
    words = "build", LIST, "--size", 8, "--split", "train=0.7,val=0.3", "--corrections", "fixes.csv", "--class-map"
    words += "map.csv", "--where", "age >= 12 and label != 'dog'", "--max-per-class", 2, "--workers", 1
    result = cli(*words, "-o", "out", "--renumber-classes", "--json").json
    curated = result["curated"]
    assert (curated["corrections"], curated["class_map"], curated["where"], result["encoded"]) == (1, 7, 2, 0)
    assert result["listed"] + sum(curated.values()) == 24
    assert Counter(labels(split="train").values()) == {"ant": 2, "cat": 2} and labels(split="test") == {"4.png": "ant"}
    assert set(labels(split="val")) == {name for name, label, *_ in ROWS[6:] if label != "dog"} & held_out
    summary = cli(*words, "-o", "fresh").out
    assert "Also left out: 1 row by --corrections, 7 rows by --class-map, 2 rows by --where" in summary
    assert shard_hashes() == shard_hashes("fresh")
    assert {"corrections", "class_map", "where", "max_per_class"} <= set(cli("diff", "out", "--json").json["settings"])
    foreseen = cli("rebuild", "out", "--dry-run", "--json").json
    assert (foreseen["curated"], foreseen["changed"]) == (curated, False)
    put("fixes.csv", "key,label\n4.png,cat\n"), put("map.csv", "bee,wasp\n")
    assert cli("rebuild", "out").status == 0 and "wasp" in labels().values() and "test" not in manifest()["splits"]


def test_renames_and_merges_move_no_id_until_the_classes_are_renumbered(images):
    build(LIST)
    before = shard_hashes()
    assert plan_of(SAMPLES, where="label != 'ant'").classes == list(NAMES)
    assert plan_of(SAMPLES, where="label != 'ant'", renumber_classes=True).classes == list(NAMES[1:])
    result = build(LIST, class_map="ant=termite")
    assert (manifest()["classes"], shard_hashes(), result.encoded) == (["termite", *NAMES[1:]], before, 0)
    assert plan_of(SAMPLES, "fresh", class_map={"ant": "termite"}).classes == ["termite", *NAMES[1:]]
    for class_map, name in (("ant=termite", "termite"), ("ant=wasp", "wasp"), (None, "ant")):
        assert plan_of(SAMPLES, class_map=class_map).classes == [name, *NAMES[1:]]
    result = build(LIST, class_map="ant=termite,bee=dog")
    assert manifest()["classes"] == ["termite", *NAMES[1:]] and labels()["1.png"] == "dog"
    assert "'bee' has no samples now, but keeps its id; --renumber-classes" in result.warnings[-1]
    assert plan_of(SAMPLES[1:4], renumber_classes=True).classes == list(NAMES[1:])  # as the flags are taken away


def test_numbered_classes_keep_their_numbers_and_go_by_name_or_number():
    options = {"classes": NAMES, "class_map": "ant=bee,bee=wasp,3=2"}
    assert list(curated_labels(NUMBERED, **options).values()) == [0, 1, 2, 2]
    assert plan_of(NUMBERED, **options).classes == ["bee", "wasp", "cat", "dog"]
    with pytest.raises(UsageError, match="a new class is a number too"):
        rows_of(NUMBERED, class_map="0=ant")


def test_a_row_with_several_labels_stays_without_those_that_are_left_out():
    tagged = [Sample(str(n), "x", tags) for n, tags in enumerate([("ant", "bee"), ("cat",), ("ant", "cat"), None])]
    fixes = put("fixes.csv", "key,label\n2,bee|cat\n3,ant|bee\n")
    assert curated_labels(tagged, corrections=fixes)["3"] == ("ant", "bee")
    mapped = curated_labels(tagged, class_map="bee=ant,cat=", corrections=fixes)
    assert list(mapped.values()) == [("ant",), (), ("ant",), ("ant",)]


@pytest.mark.parametrize("save", [scenes.as_coco, scenes.as_voc, scenes.as_yolo])
def test_objects_are_merged_and_dropped_and_an_emptied_image_stays(save):
    source = save()["sources"]
    result = build(source, class_map="green=red,blue=")
    assert (result.curated["objects"], result.curated["backgrounds"]) == (1, 1)
    records = {one["image/filename"][0][-5:]: one for one in tf_records()}
    assert records[b"a.png"]["image/object/class/text"] == [b"red"] * 2 and not records[b"b.png"]["image/object/area"]
    assert len(set(records[b"a.png"]["image/object/class/label"])) == 1
    assert [key[-5:] for key in rows_of(samples(source), where="'blue' in label")] == ["b.png"]
    with pytest.raises(UsageError, match="there is no class 'blu'"):
        rows_of(samples(source), where="'blu' not in label")


def test_the_values_of_masks_are_mapped_and_a_dropped_one_is_ignored():
    put_image("set/images/a.png", width=4, height=1), put("set/masks/a.png", encoded(np.uint8([[0, 1, 2, 3]])))
    options = {"masks": "set/masks", "classes": NAMES, "size": None}
    build("set/images", **options)
    assert build("set/images", class_map="bee=ant,2=,dog=wolf", **options).encoded == 0
    (record,) = tf_records()
    mask = Image.open(io.BytesIO(record["image/segmentation/class/encoded"][0]))
    assert np.asarray(mask).tolist() == [[0, 0, 255, 3]]
    assert manifest()["classes"][3] == "wolf"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_map": "Cat=dog"}, "there is no class 'Cat'; the nearest are 'cat'"),
        ({"class_map": "cat=dog,cat=ant"}, "maps 'cat' to both"),
        ({"where": "label == 'catt'"}, "--where: there is no class 'catt'; the nearest are 'cat'"),
        ({"where": "age > 1 and 'catt' != label"}, "there is no class 'catt'"),
        ({"where": "label not in ('ant', 'Dog')"}, "there is no class 'Dog'"),
        ({"where": "'x' not in label"}, "there is no class 'x'"),
        ({"where": "label != 'bee'", "class_map": "bee=ant"}, "--class-map has made it 'ant'"),
        ({"where": "split != 'Val'", "split": "train=0.5,val=0.5"}, "no split 'Val'; there are train, val"),
        ({"where": "aeg > 3"}, "no row has a column 'aeg'; there are age, key, label, site, split"),
        ({"where": "site == 'c' and age > '3'"}, "compares text with a number"),
        ({"where": "age = 3"}, "write it with =="),
        ({"where": "__import__('os').remove('data/0.png') == 1"}, "is no column, number or quoted text"),
        ({"where": "age"}, "is no comparison"),
        ({"max_per_class": 1, "split": "a=0.5,b=0.5"}, "no row there has one"),
    ],
)
def test_a_flag_that_cannot_be_meant_is_an_error(options, message):
    with pytest.raises(UsageError, match=message):
        rows_of(SAMPLES, **options)


def test_a_condition_may_name_a_part_of_a_class_a_new_name_or_any_free_text():
    assert set(curated_labels(where="'a' in label").values()) == {"ant", "cat"}
    assert set(curated_labels(where="label == 'wasp'", class_map="bee=wasp").values()) == {"wasp"}
    assert len(rows_of(SAMPLES, where="label != 'eel'", classes=[*NAMES, "eel"])) == 24
    assert len(rows_of([Sample("a", "a", b"a caption")], where="label != 'another'")) == 1


def test_a_missing_class_map_is_an_error(images):
    with pytest.raises(UsageError, match="does not exist"):
        build(LIST, class_map="map.csv")


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("1 < a <= 2 and t in ('x', 'y')", True),
        ("not a > 2 and -1 < a", True),
        ("b > 1 or not b > 1", False),
        ("b != 1", False),
        ("b is None and a is not None", True),
        ("b > 1 or 'x' in t", True),
        ("3 in column('the tags') and 5 not in column('the tags')", True),
    ],
)
def test_conditions(text, holds):
    assert Where(text).holds({"a": 2, "b": None, "t": "x", "the tags": (3, 4)}) == holds


def test_one_new_row_displaces_at_most_one():
    given, before = list(SAMPLES), curated_labels(max_per_class=3)
    for key in map(str, range(20)):
        given.insert(0, Sample(key, key, "ant"))
        now = curated_labels(given, max_per_class=3)
        assert Counter(now.values()) == dict.fromkeys(NAMES, 3) and now.keys() - before.keys() <= {key}
        before = now


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("key,label\n1.png,cat\n99.png,cat\n", r"fixes\.csv:3: no row has the key '99\.png'"),
        ("key,split,drop\n1.png,val,yes\n", r"no row in val has the key '1\.png'"),
        ("key,label\n1.png,catt\n", r"fixes\.csv:2: there is no class 'catt'; the nearest are 'cat'"),
        ("key,split\n1.png,tset\n", r"fixes\.csv:2: no source or flag gives the split 'tset'; write one of test, "),
        ("key,split\n1.png,Test\n", "gives the split 'Test'"),
        ("key,split\n1.png,valid\n", "gives the split 'valid'; write one of test, train, val$"),
        ("key,label,split,drop\n1.png,cat,,\n1.png,,tset,yes\n", "gives the split 'tset'"),
        ("key,lable\n1.png,cat\n", "needs the header"),
        ("key,drop\n1.png,perhaps\n", "write yes"),
        ("key,label\n1.png,cat\n1.png,dog\n", "line 2 gives '1.png' another label"),
    ],
)
def test_a_correction_that_cannot_be_meant_stops_the_build(rows, message):
    with pytest.raises(DataError, match=message):
        rows_of([*SAMPLES, Sample("v", "v", "ant", "val")], corrections=put("fixes.csv", rows))


def test_corrections_are_read_as_a_spreadsheet_saves_them():
    book = openpyxl.Workbook()
    book.active.append(["Key", "Label", "Split", "Drop"]), book.active.append(["1.png", "cat"])
    book.active.append(["2.png", None, None, True]), book.save("fixes.xlsx")
    put("semicolons.csv", "\ufeffkey;label;split;drop\r\n1.png;cat;;\r\n2.png;;;TRUE\r\n;;;\r\n".encode())
    put("tabs.txt", "key\tlabel\tdrop\r\n1.png\tcat\t\r\n2.png\t\tx\r\n".encode("utf-16"))
    put("rows.jsonl", json.dumps({"key": "1.png", "label": "cat"}) + "\n" + json.dumps({"key": "2.png", "drop": 1}))
    names = "fixes.xlsx", "semicolons.csv", "tabs.txt", "rows.jsonl"
    assert len({read_corrections(os.path.abspath(name)).fingerprint for name in names}) == 1
    corrected = curated_labels(corrections="fixes.xlsx")
    assert corrected["1.png"] == "cat" and "2.png" not in corrected and len(corrected) == 23
    assert len(rows_of(SAMPLES, corrections=put("none.csv", "key,label,split,drop\n"))) == 24


def test_a_drop_can_name_one_copy_and_a_key_of_two_images_is_refused():
    copies = [Sample("1.png", "other/1.png", "ant", "test"), *SAMPLES]
    assert rows_of(copies, corrections=put("fixes.csv", "key,split,drop\n1.png,train,yes\n"))["1.png"].split == "test"
    with pytest.raises(DataError, match="is that of both"):
        rows_of(copies, corrections=put("fixes.csv", "key,label\n1.png,cat\n"))


def test_leaving_rows_out_moves_no_other_row_and_a_corrected_split_is_final(images):
    options = {"split": "train=0.5,val=0.5", "stratify": True}
    build(LIST, **options)
    train, (moved, *val) = sorted(labels(split="train")), sorted(labels(split="val"))
    put("fixes.csv", f"key,split,drop\n{moved},train,\n" + "".join(f"{key},,yes\n" for key in train[:9]))
    assert build(LIST, corrections="fixes.csv", **options).changes["moved"] == 1
    assert (set(labels(split="train")), set(labels(split="val"))) == ({moved, *train[9:]}, set(val))


def test_a_correction_cannot_part_a_group_unnoticed(images):
    with pytest.raises(Question, match="1 group has rows in several splits"):
        build(LIST, split="train=0.5,val=0.5", split_by="site", corrections=put("f.csv", "key,split\n1.png,test\n"))


def test_corrections_that_lie_among_the_images_are_not_their_labels():
    for number, name in enumerate(("ant/a.png", "ant/b.png", "bee/c.png")):
        put_image(f"photos/{name}", number)
    build("photos", corrections=put("photos/fixes.csv", "key,label\nant/a.png,bee\n"))
    assert labels() == {"ant/a.png": "bee", "ant/b.png": "ant", "bee/c.png": "bee"}


def test_a_pipeline_of_ones_own_curates_alike(images):
    settings = {"class_map": {"bee": "ant"}, "where": "site == 'a'", "max_per_class": 4}
    build(LIST, "built", corrections=put("fixes.csv", "key,drop\n1.png,yes\n"), **settings)
    with beam.Pipeline("FnApiRunner") as p:
        _ = p | ReadSamples(LIST) | WriteDataset("out", Spec(size=8, corrections="fixes.csv", **settings), workers=1)
    assert shard_hashes() == shard_hashes("built")


def test_a_corrected_name_is_mapped_also_where_labels_are_numbers(images):
    source, fixes = put_list([(f"{n}.png", n) for n in range(4)]), put("fixes.csv", "key,label\n3.png,ant\n")
    build(source, classes=NAMES)
    options = {"classes": NAMES, "class_map": "ant=bee,bee=ant", "corrections": fixes}
    with pytest.raises(DataError, match="see that --class-map gives no class the name that another had"):
        plan_of(NUMBERED, **options)
    assert plan_of(NUMBERED, renumber_classes=True, **options).classes[0] == "bee"
    assert list(curated_labels(NUMBERED, **options).values()) == [0, 1, 2, 0]


@pytest.mark.parametrize("options", [{"class_map": "ant=7"}, {"corrections": "fixes.csv"}])
def test_a_number_beyond_the_named_classes_is_an_error(options):
    put("fixes.csv", "key,label\n3.png,7\n")
    with pytest.raises(DataError, match="there is no class 7; their numbers are 0 to 3"):
        rows_of(NUMBERED, classes=NAMES, **options)


def test_named_objects_go_by_name_even_where_the_names_are_digits():
    source = scenes.as_yolo()["sources"]
    with pytest.raises(UsageError, match="these classes go by their names"):
        plan_of(samples(source), known_ids=enumerate(scenes.NAMES, 1), class_map="1=")
    put(source, "train: images/train\nnames: ['0', '1', '2']\n")
    assert build(source, class_map="1=").curated["objects"] == 1 and manifest()["classes"] == ["0", "2"]


def test_a_comma_that_may_mark_thousands_is_not_guessed_at():
    with pytest.raises(DataError, match="decimals or thousands"):
        rows_of([Sample("0.png", "0.png", 0.5)], corrections=put("fixes.csv", 'key,label\n0.png,"1,234"\n'))


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        ("New,Old,note\nant,bee,x\n,cat,\n", {"bee": "ant", "cat": ""}),
        ("sep=,\nold,new\nbee,ant\n", {"bee": "ant"}),
        ("bee,ant\nold,new\ncat,dog\n", {"bee": "ant", "old": "new", "cat": "dog"}),
        ("old,new\n", {}),
    ],
)
def test_a_class_map_goes_by_its_header_if_it_has_one(text, pairs):
    assert read_class_map(str(put("map.csv", text).absolute())) == pairs


@pytest.mark.parametrize("class_map", ["ant,\nbee,\ncat,kitten\n", "old,new\nant,\nbee,\ncat,kitten\n", "ant,\nbee,\n"])
def test_tables_whose_rows_mostly_end_in_empty_cells(class_map):
    put("fixes.csv", "key,label,split,drop\n" + "".join(f"{number}.png,dog,,\n" for number in range(12)))
    pairs = read_class_map(os.path.abspath(put("map.csv", class_map)))
    counts = Counter(curated_labels(corrections="fixes.csv", class_map=pairs).values())
    assert counts == {"dog": 15, "kitten" if "kitten" in class_map else "cat": 3}


def test_a_condition_outlives_the_class_that_it_leaves_out(images):
    where = "label != 'junk' and label != ''"
    build(put_list([("0.png", "ant"), ("1.png", "junk")]), where=where)
    clean = samples(put_list([("0.png", "ant")]))
    assert plan_of(clean, where=where).rows == {"train": 1}
    with pytest.raises(UsageError, match="there is no class 'junk'"):
        plan_of(clean, out="new", where=where)


def test_a_condition_cannot_name_the_classes_in_a_mask():
    with pytest.raises(UsageError, match="cannot see the classes in a mask"):
        rows_of(scenes.read_samples(scenes.as_masks()), where="'a' in key or 'red' in label")
