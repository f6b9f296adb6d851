"""--corrections, --class-map, --where and --max-per-class change a dataset without decoding what it has stored."""

import io
import json
from collections import Counter

import apache_beam as beam
import numpy as np
import openpyxl
import pytest
from PIL import Image

from beam_pipeline import DataError, Question, ReadSamples, Spec, UsageError, WriteDataset
from beam_pipeline.model.where import Where
from beam_pipeline.sources.curation_files import read_class_map
from tests.annotated import scenes
from tests.helpers import build, by_filename, encoded, manifest, put, put_image, put_list, shard_hashes, tf_records

NAMES = ("ant", "bee", "cat", "dog")
ROWS = [(f"{n}.png", NAMES[n % 4], "" if n == 7 else 10 + n, "ab"[n % 3 == 0]) for n in range(24)]
LIST = "data/list.csv"


@pytest.fixture(autouse=True)
def _images():
    for number in range(26):
        put_image(f"data/{number}.png", number)
    put_rows(ROWS)


def put_rows(rows):
    put(LIST, "path,label,age,site\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))


def labels(out="out", split="*"):
    classes = manifest(out)["classes"]
    return {name: classes[record["label"][0]] for name, record in by_filename(out, split).items()}


def test_all_four_apply_in_order_count_their_rows_and_decode_nothing(cli):
    build(LIST, split="train=0.7,val=0.3")
    held_out = set(labels(split="val"))
    put("fixes.csv", "key,label,split,drop\n2.png,dog,,\n4.png,,test,\n5.png,,,yes\n")
    put("map.csv", "old,new\nbee,ant\ndog,\n")
    words = "build", LIST, "--size", 8, "--split", "train=0.7,val=0.3", "--corrections", "fixes.csv", "--class-map"
    words += "map.csv", "--where", "age >= 12 and label != 'dog'", "--max-per-class", 2, "--workers", 1
    foreseen = cli(*words, "-o", "out", "--dry-run", "--json").json
    result = cli(*words, "-o", "out", "--renumber-classes", "--json").json
    curated = result["curated"]
    assert (curated["corrections"], curated["class_map"], curated["where"], result["encoded"]) == (1, 7, 2, 0)
    assert result["listed"] + sum(curated.values()) == 24 and curated == foreseen["curated"]
    assert Counter(labels(split="train").values()) == {"ant": 2, "cat": 2} and labels(split="test") == {"4.png": "ant"}
    assert set(labels(split="val")) == {name for name, label, *_ in ROWS[6:] if label != "dog"} & held_out
    assert (
        "Also left out: 1 row by --corrections, 7 rows by --class-map, 2 rows by --where"
        in cli(*words, "-o", "fresh").out
    )
    assert shard_hashes() == shard_hashes("fresh")
    assert {"corrections", "class_map", "where", "max_per_class"} <= cli("diff", "out", "--json").json[
        "settings"
    ].keys()
    assert not cli("rebuild", "out", "--json").json["changed"]
    put("fixes.csv", "key,label\n4.png,cat\n"), put("map.csv", "bee,wasp\n")
    assert cli("rebuild", "out").status == 0 and "wasp" in labels().values() and "test" not in manifest()["splits"]


def test_a_renamed_class_keeps_its_id_and_a_merged_one_leaves_its_id_unused():
    build(LIST)
    before = shard_hashes()
    result = build(LIST, class_map="ant=termite")
    assert (manifest()["classes"], shard_hashes(), result.encoded) == (["termite", *NAMES[1:]], before, 0)
    build(LIST, "fresh", class_map={"ant": "termite"})
    assert shard_hashes("fresh") == before and not build(LIST, class_map="ant=termite").changed
    result = build(LIST, class_map="ant=termite,bee=dog")
    assert manifest()["classes"] == ["termite", *NAMES[1:]] and labels()["1.png"] == "dog"
    assert "'bee' has no samples now, but keeps its id; --renumber-classes" in result.warnings[-1]


def test_numbered_classes_keep_their_numbers_and_go_by_name_or_number():
    source = put_list([(f"{n}.png", n % 4) for n in range(8)])
    build(source, classes=NAMES, class_map="ant=bee,bee=wasp,3=2")
    assert [by_filename()[f"{n}.png"]["label"][0] for n in range(4)] == [0, 1, 2, 2]
    assert manifest()["classes"] == ["bee", "wasp", "cat", "dog"]
    with pytest.raises(UsageError, match="a new class is a number too"):
        build(source, "other", class_map="0=ant")


def test_a_row_with_several_labels_stays_without_those_that_are_left_out():
    put("data/tags.csv", "path,labels\n0.png,ant|bee\n1.png,cat\n2.png,ant|cat\n")
    put("fixes.csv", "key,label\n2.png,bee|cat\n")
    build("data/tags.csv", label_type="multi", class_map="bee=ant,cat=", corrections="fixes.csv")
    assert [by_filename()[f"{n}.png"]["label"] for n in range(3)] == [[0], [], [0]]


@pytest.mark.parametrize("save", [scenes.as_coco, scenes.as_voc, scenes.as_yolo])
def test_objects_are_merged_and_dropped_and_an_emptied_image_stays(save):
    source = save()["sources"]
    options = {"ignore": ["[0-9]*.png", "list.csv"]} if source == "data" else {}
    build(source, **options)
    result = build(source, class_map="green=red,blue=", **options)
    assert (result.curated["objects"], result.curated["backgrounds"], result.encoded) == (1, 1, 0)
    records = {one["image/filename"][0][-5:]: one for one in tf_records()}
    assert records[b"a.png"]["image/object/class/text"] == [b"red"] * 2 and not records[b"b.png"]["image/object/area"]
    assert len(set(records[b"a.png"]["image/object/class/label"])) == 1
    assert build(source, "some", where="'blue' in label", **options).written == 1


def test_the_values_of_masks_are_mapped_and_a_dropped_one_is_ignored():
    put_image("set/images/a.png", width=4, height=1), put("set/masks/a.png", encoded(np.uint8([[0, 1, 2, 3]])))
    options = {"masks": "set/masks", "classes": NAMES, "size": None}
    build("set/images", **options)
    assert build("set/images", class_map="bee=ant,2=,dog=wolf", **options).encoded == 0
    (record,) = tf_records()
    assert np.asarray(Image.open(io.BytesIO(record["image/segmentation/class/encoded"][0]))).tolist() == [
        [0, 0, 255, 3]
    ]
    assert manifest()["classes"][3] == "wolf"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_map": "Cat=dog"}, "there is no class 'Cat'; the nearest are 'cat'"),
        ({"class_map": "cat=dog,cat=ant"}, "maps 'cat' to both"),
        ({"class_map": "map.csv"}, "does not exist"),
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
        build(LIST, **options)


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
    build(LIST, max_per_class=3)
    for count in (25, 26):
        before = set(labels())
        put_rows([*ROWS, *((f"{n}.png", "ant", 1, "a") for n in range(24, count))][::-1])
        build(LIST, max_per_class=3)
        assert Counter(labels().values()) == dict.fromkeys(NAMES, 3)
        assert set(labels()) - before <= {f"{count - 1}.png"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("key,label\n1.png,cat\n99.png,cat\n", r"fixes\.csv:3: no row has the key '99\.png'"),
        ("key,split,drop\n1.png,val,yes\n", r"no row in val has the key '1\.png'"),
        ("key,label\n1.png,catt\n", r"fixes\.csv:2: there is no class 'catt'; the nearest are 'cat'"),
        ("key,lable\n1.png,cat\n", "needs the header"),
        ("key,drop\n1.png,perhaps\n", "write yes"),
        ("key,label\n1.png,cat\n1.png,dog\n", "line 2 gives '1.png' another label"),
    ],
)
def test_a_correction_that_cannot_be_meant_stops_the_build(rows, message):
    with pytest.raises(DataError, match=message):
        build(LIST, corrections=put("fixes.csv", rows))


def test_corrections_are_read_as_a_spreadsheet_saves_them():
    book = openpyxl.Workbook()
    book.active.append(["Key", "Label", "Split", "Drop"]), book.active.append(["1.png", "cat"])
    book.active.append(["2.png", None, None, True]), book.save("fixes.xlsx")
    put("semicolons.csv", "\ufeffkey;label;split;drop\r\n1.png;cat;;\r\n2.png;;;TRUE\r\n;;;\r\n".encode())
    put("tabs.txt", "key\tlabel\tdrop\r\n1.png\tcat\t\r\n2.png\t\tx\r\n".encode("utf-16"))
    put("rows.jsonl", json.dumps({"key": "1.png", "label": "cat"}) + "\n" + json.dumps({"key": "2.png", "drop": 1}))
    changed = [
        build(LIST, corrections=name).changed for name in ("fixes.xlsx", "semicolons.csv", "tabs.txt", "rows.jsonl")
    ]
    assert changed == [True, False, False, False] and labels()["1.png"] == "cat" and len(labels()) == 23
    assert build(LIST, corrections=put("none.csv", "key,label,split,drop\n")).written == 24


def test_a_drop_can_name_one_copy_and_a_key_of_two_images_is_refused():
    put_image("other/1.png", 99), put("other/test.csv", "path,label\n1.png,ant\n")
    sources = [LIST, "other/test.csv"]
    build(sources, corrections=put("fixes.csv", "key,split,drop\n1.png,train,yes\n"))
    assert "1.png" not in labels(split="train") and "1.png" in labels(split="test")
    with pytest.raises(DataError, match="is that of both"):
        build(sources, corrections=put("fixes.csv", "key,label\n1.png,cat\n"))


def test_leaving_rows_out_moves_no_other_row_and_a_corrected_split_is_final():
    options = {"split": "train=0.5,val=0.5", "stratify": True}
    build(LIST, **options)
    train, (moved, *val) = sorted(labels(split="train")), sorted(labels(split="val"))
    put("fixes.csv", f"key,split,drop\n{moved},train,\n" + "".join(f"{key},,yes\n" for key in train[:9]))
    assert build(LIST, corrections="fixes.csv", **options).changes["moved"] == 1
    assert (set(labels(split="train")), set(labels(split="val"))) == ({moved, *train[9:]}, set(val))


def test_a_correction_cannot_part_a_group_unnoticed():
    with pytest.raises(Question, match="1 group has rows in several splits"):
        build(LIST, split="train=0.5,val=0.5", split_by="site", corrections=put("f.csv", "key,split\n1.png,test\n"))


def test_corrections_that_lie_among_the_images_are_not_their_labels():
    for number, name in enumerate(("ant/a.png", "ant/b.png", "bee/c.png")):
        put_image(f"photos/{name}", number)
    build("photos", corrections=put("photos/fixes.csv", "key,label\nant/a.png,bee\n"))
    assert labels() == {"ant/a.png": "bee", "ant/b.png": "ant", "bee/c.png": "bee"}


def test_a_pipeline_of_ones_own_curates_alike():
    settings = {"class_map": {"bee": "ant"}, "where": "site == 'a'", "max_per_class": 4}
    build(LIST, "built", corrections=put("fixes.csv", "key,drop\n1.png,yes\n"), **settings)
    with beam.Pipeline("FnApiRunner") as p:
        _ = p | ReadSamples(LIST) | WriteDataset("out", Spec(size=8, corrections="fixes.csv", **settings), workers=1)
    assert shard_hashes() == shard_hashes("built")


def test_editing_a_rename_or_taking_it_away_moves_no_id():
    build(LIST, class_map="ant=termite")
    before = shard_hashes()
    for class_map, name in (("ant=wasp", "wasp"), (None, "ant")):
        build(LIST, class_map=class_map)
        assert (manifest()["classes"], shard_hashes()) == ([name, *NAMES[1:]], before)


@pytest.mark.parametrize(("first", "then"), [({"class_map": "ant="}, {}), ({}, {"where": "label != 'ant'"})])
def test_renumbering_closes_any_gap_that_curating_leaves(first, then):
    build(LIST, **first)
    build(LIST, renumber_classes=True, **then), build(LIST, "fresh", **then)
    assert (manifest()["classes"], shard_hashes()) == (manifest("fresh")["classes"], shard_hashes("fresh"))


def test_a_corrected_name_is_mapped_also_where_labels_are_numbers():
    source, fixes = put_list([(f"{n}.png", n) for n in range(4)]), put("fixes.csv", "key,label\n3.png,ant\n")
    build(source, classes=NAMES)
    options = {"classes": NAMES, "class_map": "ant=bee,bee=ant", "corrections": fixes}
    with pytest.raises(DataError, match="see that --class-map gives no class the name that another had"):
        build(source, **options)
    build(source, renumber_classes=True, **options)
    assert labels()["3.png"] == labels()["0.png"] == "bee"


@pytest.mark.parametrize("options", [{"class_map": "ant=7"}, {"corrections": "fixes.csv"}])
def test_a_number_beyond_the_named_classes_is_an_error(options):
    put("fixes.csv", "key,label\n3.png,7\n")
    with pytest.raises(DataError, match="there is no class 7; their numbers are 0 to 3"):
        build(put_list([(f"{n}.png", n) for n in range(4)]), classes=NAMES, **options)


def test_named_objects_go_by_name_even_where_the_names_are_digits():
    source = scenes.as_yolo()["sources"]
    with pytest.raises(UsageError, match="these classes go by their names"):
        build(source, class_map="1=")
    put(source, "train: images/train\nnames: ['0', '1', '2']\n")
    assert build(source, class_map="1=").curated["objects"] == 1 and manifest()["classes"] == ["0", "2"]


def test_a_row_without_a_label_can_be_given_several():
    sources = [put("data/tags.csv", "path,labels\n0.png,ant|bee\n"), put("data/test.csv", "path\n1.png\n")]
    build(sources, corrections=put("fixes.csv", "key,label\n1.png,ant|bee\n"))
    assert by_filename()["1.png"]["label"] == [0, 1]


def test_a_comma_that_may_mark_thousands_is_not_guessed_at():
    with pytest.raises(DataError, match="decimals or thousands"):
        build(put_list([("0.png", 0.5)]), corrections=put("fixes.csv", 'key,label\n0.png,"1,234"\n'))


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
    build(LIST)
    result = build(LIST, corrections="fixes.csv", class_map=put("map.csv", class_map))
    assert Counter(labels().values()) == {"dog": 15, "kitten" if "kitten" in class_map else "cat": 3}
    assert not result.new_classes
