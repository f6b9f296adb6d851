"""A reading depends on neither the order nor the number of rows, and a dataset remembers it."""

import json
import os
import random
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_pipeline import DataError, Question, Sample, UsageError
from beam_pipeline.dataset.manifest import SourceInfo
from beam_pipeline.sources.arguments import named_sources
from beam_pipeline.sources.detect import sampling
from beam_pipeline.sources.detect.last_build import LastBuild
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read.kinds import open_source
from beam_pipeline.sources.resolve import resolve_sources
from tests.helpers import answered, build, manifest, put, put_image, question, readers, samples

FRUIT = ["red apple", "green pepper", "red apple", "green pepper", "green apple", "red pepper"]
KINDS = [
    ["0", "1", "7", "007", "12"],
    ["0.5", "1", "2"],
    ["1 2", "3", "4"],
    ["train", "test", "truck"],
    [*FRUIT, "red", "apple"],
    ["cat|dog", "cat", "sea lion", "NA", ""],
]
_labels = st.sampled_from(KINDS).flatmap(lambda kind: st.lists(st.sampled_from(kind), min_size=1, max_size=40))
_forms = st.sampled_from([("", ","), ("", " "), ("path,labels\n", ","), ("file\tkind\n", "\t")])


def read(source, last_build=None, **options):
    """The label and the split of each row that reads, by its key, and what a dataset would remember."""
    sources, recorded = resolve_sources(named_sources(source), ReadOptions(**options), last_build=last_build)
    rows = [row for one in sources for row in one.read() if isinstance(row, Sample) and not row.problem]
    return {row.key: (row.label, row.split) for row in rows}, LastBuild(recorded)


def listed(rows, form=("path,labels\n", ",")):
    header, mark = form
    for number, _ in rows:
        put(f"{number}.png", b"")
    return put("list.txt", header + "".join(f"{number}.png{mark}{label}\n" for number, label in rows))


def reading_or_choices(source):
    try:
        return read(source)[0]
    except Question as asked:
        return sorted(str(choice.options.keys() - {"max_rejects"}) for choice in asked.choices)


@pytest.mark.parametrize("odd", ["0.5", "cat", "1 2"])
def test_where_an_odd_row_lies_changes_no_reading(monkeypatch, odd):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 10)  # so that the first rows are not all that there are
    rows = [*((number, number % 3) for number in range(60)), *((number, odd) for number in range(60, 70))]
    assert reading_or_choices(listed(rows)) == reading_or_choices(listed(rows[::-1]))


@settings(max_examples=60)
@given(form=_forms, labels=_labels, more=_labels, seed=st.integers(0, 99))
def test_shuffling_changes_no_reading_and_growing_no_recorded_one(form, labels, more, seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "SAMPLE_ROWS", 10)  # so that short lists are sampled too
        rows = list(enumerate(labels))
        shuffled = random.Random(seed).sample(rows, len(rows))
        try:
            before, last_build = read(listed(rows, form))
        except Question:
            assert question(listed(shuffled, form)).choices
            return
        assert read(listed(shuffled, form))[0] == before
        label = last_build.recorded[0].description.roles.label
        if before and any(labels) and not (label and label.type == "blank"):  # a blank column is described anew
            grown = listed(rows + list(enumerate(more, len(rows))), form)
            assert before.items() <= read(grown, last_build)[0].items()


@pytest.mark.parametrize("count", [2, 49, 50, 1000])
@pytest.mark.parametrize("label", [int, "name{}".format])
def test_two_columns_are_a_path_and_a_label(count, label):
    put("a.png", b"")
    found = samples(put("list.txt", "".join(f"a.png {label(number % 5)}\n" for number in range(count))))
    assert [sample.label for sample in found] == [label(number % 5) for number in range(count)]


def test_a_label_that_is_mostly_blank_is_still_a_column():
    rows, _ = read(listed([(0, "cat"), (1, ""), (2, "")], ("", ",")))
    assert rows["0.png"] == ("cat", "train")


def test_a_mostly_blank_column_is_no_part_of_the_label():
    rows = [*((number, f"{label},") for number, label in enumerate(["cat", "dog"] * 9)), (18, "dog,blurry")]
    found = answered(listed(rows, ("", ",")), "column_2")
    assert {sample.label for sample in found} == {"cat", "dog"}


@pytest.mark.parametrize(("first", "late"), [({"label": 0}, {"split": "test"}), ({}, {"label": "cat"})])
def test_a_split_or_label_that_only_late_rows_have_is_no_feature(first, late):
    put("a.png", b"")
    rows = [{"path": "a.png", **first}] * 3
    _, last_build = read(put("l.jsonl", "\n".join(map(json.dumps, rows))))
    put("l.jsonl", "\n".join(map(json.dumps, [*rows, rows[0] | {"note": "new"}, rows[0] | late])))
    source = open_source(last_build.recorded[0].description)
    *_, noted, rejected = (row for row in source.read() if isinstance(row, Sample))
    assert noted.features == {"note": "new"} and f"described without a field {next(iter(late))!r}" in rejected.problem


def test_an_unlabelled_split_that_is_sorted_into_classes_outgrows_its_description():
    put("d/train/cat/1.png", b"1"), put("d/train/dog/2.png", b"2"), put("d/test/3.png", b"3")
    (source,) = readers("d")
    os.renames("d/test/3.png", "d/test/cat/3.png"), put("d/test/more/4.png", b"4")
    problems = {row.key: row.problem for row in open_source(source.description).read() if isinstance(row, Sample)}
    assert "described as having no labels" in problems["test/cat/3.png"] and not problems["test/more/4.png"]


def test_a_class_called_train():
    put("a.png", b"")
    found = samples(put("l.txt", "a.png train\n" * 19 + "a.png truck\n"))
    assert {sample.label for sample in found} == {"train", "truck"}


def fruit(count, header="path,labels"):
    for number in range(count):
        put_image(f"{number}.png", number)
    return put("list.csv", f"{header}\n" + "".join(f"{n}.png,{label}\n" for n, label in enumerate(FRUIT[:count])))


def test_classes_do_not_turn_into_multi_labels_overnight(cli):
    build(fruit(4))
    fruit(6)
    assert cli("rebuild", "out", "--workers", 1).status == 0
    assert sorted(manifest()["classes"]) == sorted(set(FRUIT))
    with pytest.raises(DataError, match=r"would now be a list .*--label-type multi"):
        build(fruit(6, "path,tags"))  # a changed header overrules the record
    build("list.csv", label_type="multi")
    assert manifest()["label"]["is_list"]


def test_the_found_folder_is_kept_when_a_rival_appears():
    put_image("set/images/a.png"), put("set/list.txt", "a.png 0\n")
    _, last_build = read("set/list.txt")
    put_image("set/masks/a.png", 1), put_image("set/more/a.png", 2)
    assert question("set/list.txt") and read("set/list.txt", last_build)[1] == last_build


def test_another_list_under_the_old_name_is_read_afresh():
    put_image("a.png")
    build(put("list.txt", "a.png 0\n"))
    with pytest.raises(DataError, match="were integers and now read as floats"):
        build(put("list.txt", "a.png 0.5\n"))


def pets():
    put_image("d/cat/1.png", 1), put_image("d/dog/2.png", 2)


def test_the_dataset_answers_a_question_but_not_a_new_one():
    pets(), put("d/one.mat", b"MATLAB 5.0")
    _, last_build = read("d", ignore="one.mat")
    assert read("d", last_build)[1] == last_build
    put("d/two.mat", b"MATLAB 5.0")
    with pytest.raises(Question, match=r"two\.mat"):
        read("d", last_build)


def test_a_glob_that_matches_nothing_stops_a_first_build_only():
    pets(), put_image("d/birds/3.png", 3)
    _, last_build = read("d", ignore="birds")
    shutil.rmtree("d/birds")
    assert len(read("d", last_build, ignore="birds")[0]) == 2
    with pytest.raises(UsageError, match="--ignore birds matches no file"):
        read("d", ignore="birds")


def splits(rows):
    return [split for _, split in rows.values()]


def test_a_split_column_that_was_blank_counts_once_it_is_filled():
    pets()
    _, last_build = read(put("l.csv", "path,label,split\nd/cat/1.png,0,\nd/dog/2.png,1,\n"))
    put("l.csv", "path,label,split\nd/cat/1.png,0,train\nd/dog/2.png,1,test\n")
    assert splits(read("l.csv", last_build)[0]) == ["train", "test"]


def of_release_1(source, words):
    return LastBuild(summaries={os.path.abspath(source): SourceInfo(source, "train", words)})


@pytest.mark.parametrize("source", ["testing.csv", "test*.csv"])
def test_an_older_datasets_rows_stay_in_train_until_a_column_says_otherwise(source):
    pets(), put("testing.csv", "path,label\nd/cat/1.png,0\nd/dog/2.png,1\n")
    last_build = of_release_1("testing.csv", "comma-separated, header; path: path; label: label (integer)")
    for _ in range(3):
        rows, last_build = read(source, last_build)
        assert splits(rows) == ["train", "train"]
    put("testing.csv", "path,label,split\nd/cat/1.png,0,train\nd/dog/2.png,1,val\n")
    assert splits(read(source, last_build)[0]) == ["train", "val"]


def test_an_older_datasets_folder_can_gain_splits():
    pets()
    old = of_release_1("d", "image files; label: the folder (class name)")
    _, upgraded = read("d", old)
    put_image("d/cat/val/3.png")
    with pytest.raises(Question, match="may name their split"):
        read("d", upgraded)
    shutil.rmtree("d/cat/val"), os.rename("d", "all"), os.renames("all", "d/train"), put_image("d/val/cat/3.png")
    for last_build in (old, upgraded):
        assert splits(read("d", last_build)[0]) == ["train", "train", "val"]
