"""A reading depends on neither the order nor the number of rows, and a dataset remembers it."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_pipeline import DataError, Sample
from beam_pipeline.sources.arguments import named_sources
from beam_pipeline.sources.detect import sampling
from beam_pipeline.sources.detect.memory import Memory
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.resolve import resolve_sources
from tests.helpers import build, manifest, put, put_image, samples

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


def write(form, rows):
    header, mark = form
    for number, _ in rows:
        put(f"{number}.png", b"")
    put("list.txt", header + "".join(f"{number}.png{mark}{label}\n" for number, label in rows))


def reading(memory=None):
    try:
        (source,), recorded = resolve_sources(named_sources("list.txt"), ReadOptions(), memory=memory)
    except DataError:
        return None, None
    found = {s.key: (s.label, s.split, s.features) for s in source.read() if isinstance(s, Sample) and not s.problem}
    return found, Memory(recorded)


@settings(max_examples=200)
@given(form=_forms, labels=_labels, more=_labels, seed=st.integers(0, 99))
def test_shuffling_changes_no_reading_and_growing_no_recorded_one(form, labels, more, seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "SAMPLE_ROWS", 10)  # so that short lists are sampled too
        rows = list(enumerate(labels))
        write(form, rows)
        before, memory = reading()
        write(form, random.Random(seed).sample(rows, len(rows)))
        assert reading()[0] == before
        if before and any(labels) and "blank" not in str(memory.recorded):
            write(form, rows + list(enumerate(more, len(rows))))
            assert before.items() <= reading(memory)[0].items()


@pytest.mark.parametrize("count", [2, 49, 50, 1000])
@pytest.mark.parametrize("label", [int, "name{}".format])
def test_two_columns_are_a_path_and_a_label(count, label):
    put("a.png", b"")
    found = samples(put("list.txt", "".join(f"a.png {label(number % 5)}\n" for number in range(count))))
    assert [sample.label for sample in found] == [label(number % 5) for number in range(count)]


def test_a_class_called_train():
    put("a.png", b"")
    assert {sample.label for sample in samples(put("l.txt", "a.png train\n" * 19 + "a.png truck\n"))} == {
        "train",
        "truck",
    }


def fruit(count, header="path,labels", name="list.csv"):
    for number in range(count):
        put_image(f"{number}.png", number)
    return put(name, f"{header}\n" + "".join(f"{n}.png,{label}\n" for n, label in enumerate(FRUIT[:count])))


def test_classes_do_not_turn_into_multi_labels_overnight(cli):
    build(fruit(4))
    fruit(6)
    assert cli("rebuild", "out").status == 0
    assert sorted(manifest()["classes"]) == sorted(set(FRUIT))
    build("list.csv", label_type="multi")
    assert manifest()["label"]["is_list"]


def test_a_changed_header_overrules_the_record():
    build(fruit(4))
    with pytest.raises(DataError, match=r"would now be a list .*--label-type multi"):
        build(fruit(4, "path,tags"))


def test_the_found_folder_is_kept_when_a_rival_appears():
    put_image("set/images/a.png"), put("set/list.txt", "a.png 0\n")
    build("set/list.txt")
    put_image("set/masks/a.png", 1)
    assert not build("set/list.txt").changed


def test_another_list_under_the_old_name_is_read_afresh():
    put_image("a.png")
    build(put("list.txt", "a.png 0\n"))
    with pytest.raises(DataError, match="were integers and now read as floats"):
        build(put("list.txt", "a.png 0.5\n"))
    build("list.txt", label_type="float")
    assert manifest()["label"]["kind"] == "float"
