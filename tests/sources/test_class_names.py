"""Integer labels that come with names: an id must mean one class in every source and every version."""

import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from beam_pipeline import DataError, Records
from beam_pipeline.sources.read.class_names import known_classes
from tests.helpers import build, encoded, manifest, pixels, put, put_image, readers, samples


def table(path, names, prefix):
    """One image of each class, named after it."""
    images = [{"bytes": encoded(pixels(len(name))), "path": f"{prefix}-{name}.png"} for name in names]
    features = {"info": {"features": {"label": {"names": names, "_type": "ClassLabel"}}}}
    rows = pa.table({"image": images, "label": range(len(names))})
    parquet.write_table(rows.replace_schema_metadata({"huggingface": json.dumps(features)}), put(path, b""))
    return path


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    """Each class list is built once."""
    top = tmp_path_factory.mktemp("datasets")

    def dataset(names, prefix):
        folder = top / "-".join([prefix, *names])
        if not folder.exists():
            for number, name in enumerate(names):
                put_image(f"{folder}-files/{number}/{prefix}-{name}.png", number)
            build(f"{folder}-files", str(folder), classes=names)
        return str(folder)

    return lambda first, second: [dataset(first, "a"), dataset(second, "b")]


@pytest.fixture(params=["datasets", "splits", "files of one split"])
def make(request, datasets):
    """Two sources, each with its own class list."""
    return {"datasets": datasets, "splits": splits, "files of one split": files_of_one_split}[request.param]


def splits(first, second):
    return [table("hf/train.parquet", first, "a"), table("hf/test.parquet", second, "b")]


def files_of_one_split(first, second):
    return [table("hf/train-0.parquet", first, "a"), table("hf/train-1.parquet", second, "b")]


def assert_named_rightly(count):
    records = [record for split in manifest()["splits"] for record in Records("out", split, as_dict=True)]
    classes = manifest()["classes"]
    assert len(records) == count
    for record in records:
        assert f"-{classes[record['label']]}.png" in str(record["filename"])


def test_sources_that_number_their_classes_differently_are_refused_with_a_cure(make):
    sources = make(["cat", "dog"], ["dog", "hen"])
    with pytest.raises(DataError, match="--label-type name"):
        build(sources)
    named = sorted((sample.key.rpartition("/")[2], sample.label) for sample in samples(sources, label_type="name"))
    assert named == [("a-cat.png", "cat"), ("a-dog.png", "dog"), ("b-dog.png", "dog"), ("b-hen.png", "hen")]


def test_classes_says_that_only_the_spelling_differs(make):
    sources = make(["cat", "dog"], ["dog", "hen"])
    assert len(known_classes(readers(sources), has_classes=True)) == 2
    assert sorted(sample.label for sample in samples(sources)) == [0, 0, 1, 1]


def test_a_longer_class_list_continues_a_shorter_one(make):
    sources = make(["cat", "dog"], ["cat", "dog", "ant"])
    classes = known_classes(readers(sources), has_classes=False)
    assert classes == ("cat", "dog", "ant")
    assert [sample.key.endswith(f"-{classes[sample.label]}.png") for sample in samples(sources)] == [True] * 5


def test_a_build_takes_the_classes_of_its_sources_or_those_that_are_given():
    build(splits(["dog", "cat"], ["dog", "cat", "ant"]))
    assert_named_rightly(5)
    assert build(splits(["cat", "dog"], ["chat", "chien"]), "renamed", classes=["a", "b"]).written == 4


def test_a_repeated_name_keeps_its_ids():
    build(table("t.parquet", ["crane", "crane", "ox"], "a"))
    assert Records("out").classes == {0: "crane", 1: "crane", 2: "ox"}


def test_a_source_that_renumbers_its_classes_stops_the_rebuild():
    build(table("t.parquet", ["cat", "dog"], "a"))
    with pytest.raises(DataError, match="'cat' had the id 0"):
        build(table("t.parquet", ["ant", "cat", "dog"], "a"))
    build("t.parquet", label_type="name")
    assert_named_rightly(3)
    assert manifest()["classes"] == ["cat", "dog", "ant"]


def test_a_renamed_class_keeps_its_id():
    build(table("t.parquet", ["cat", "dog"], "a"))
    assert "'cat' is now called 'kitten'" in "".join(build(table("t.parquet", ["kitten", "dog"], "a")).warnings)
    assert manifest()["classes"] == ["kitten", "dog"]
    assert not build("t.parquet", classes=["young", "old"]).warnings


def test_the_numbers_of_multi_hot_flags_do_not_replace_names():
    names = ["2", "0", "1"]  # even if they look like such numbers
    put_image("a.png"), put_image("b.png", 1), put("l.csv", "path,label\na.png,0 1 0\nb.png,1 0 1\n")
    build("l.csv", label_type="multi-hot", classes=names)
    result = build("l.csv", label_type="multi-hot")
    assert (result.changed, manifest()["classes"]) == (False, names)


@pytest.mark.parametrize("before", [["1", "2", "3"], ["0", "1", "3", "2"]])
def test_classes_that_are_called_by_digits_are_not_renumbered(before):
    build(table("t.parquet", before, "a"))
    with pytest.raises(DataError, match="would now get"):
        build(table("t.parquet", ["0", "1", "2", "3"], "a"))
    assert manifest()["classes"] == before
