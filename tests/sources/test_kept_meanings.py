"""A label means in a dataset what it meant in its source."""

import numpy as np
import pytest
from PIL import Image

from beam_pipeline import DataError, Question, Records, Sample, UsageError
from beam_pipeline.model.where import Where
from tests.annotated import scenes
from tests.helpers import answered, build, encoded, offered, pixels, put, put_image, readers, samples
from tests.sources.test_class_names import table
from tests.transforms.planning import plan_of, rows_of


def put_records(path, rows):
    import tensorflow as tf

    with tf.io.TFRecordWriter(path) as writer:
        for row in rows:
            example = tf.train.Example()
            for name, values in {"image": [encoded(pixels(0))], **row}.items():
                kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0])]
                getattr(example.features.feature[name], kind).value.extend(values)
            writer.write(example.SerializeToString())
    return path


def put_table(path, header, rows):
    for row in rows:
        put_image(row.split(",")[0])
    return str(put(path, "\n".join([header, *rows]) + "\n"))


def labels(sources, **options):
    return [one.problem or one.label for one in sorted(samples(sources, **options), key=lambda one: one.key)]


def test_integer_lists_in_records_may_be_flags():
    hot = put_records("hot.tfrecord", [{"label": [0, 0, 1]}, {"label": [1, 1, 0]}])
    assert labels(hot) == labels(hot, label_type="multi-hot") == [(2,), (0, 1)]
    pairs = put_records("pairs.tfrecord", [{"label": [0, 1]}, {"label": [1, 0]}])
    assert offered(pairs) == [{"label_type": kind} for kind in ("multi-hot", "multi", "float")]


def test_a_label_that_only_later_records_have_is_not_lost():
    late = put_records("late.tfrecord", [{}] * 200 + [{"label": [3]}])
    assert "--label-column label" in samples(late)[-1].problem
    assert samples(late, label_column="label")[-1].label == 3
    assert not samples(late, label_type="none")[-1].problem


def test_records_keep_the_names_of_their_keypoints():
    def row(*names):
        box = {
            f"image/object/bbox/{side}": [0.1 if "min" in side else 0.9] for side in ("xmin", "ymin", "xmax", "ymax")
        }
        points = {"x": [0.2, 0.4], "y": [0.2, 0.4], "text": list(names)}
        return box | {f"image/object/keypoint/{name}": values for name, values in points.items()}

    first = put_records("a.tfrecord", [row(b"head", b"tail"), row(b"tail", b"head")])
    assert readers(first)[0].keypoint_names == ("head", "tail")
    assert [bool(one.problem) for one in samples(first)] == [False, True]
    with pytest.raises(DataError, match="has the keypoint 'head'"):
        readers([first, put_records("b.tfrecord", [row(b"tail", b"head")])])


def test_the_label_may_be_the_group():
    source = put_table("a.csv", "file,label,note", ["a.png,cat,x", "b.png,dog,y"])
    assert labels(source, split_by="label") == ["cat", "dog"]


def test_the_order_of_a_vector_is_not_guessed():
    source = put_table("a.csv", "file,label2,label1", ["a.png,7.5,0.25"])
    assert offered(source) == [{"label_column": "label1,label2"}, {"label_column": "label2,label1"}]


def test_a_vector_has_one_order_in_all_lists_and_versions():
    first, second = put_table("a.csv", "file,x,y", ["a.png,1.5,2"]), put_table("b.csv", "file,y,x", ["a.png,2,1.5"])
    orders = [{"label_column": "x,y"}, {"label_column": "y,x"}]
    assert offered([first, second], label_type="float") == orders
    build(first, label_type="float")
    with pytest.raises(Question, match="not in the order x, y"):
        build(put(first, "file,y,x\na.png,2,1.5\n"), label_type="float")


def test_originals_whose_exif_was_ignored_stay_unturned_in_the_next_dataset():
    turned = Image.Exif()
    turned[0x0112] = 6
    build(put("cat/a.jpg", encoded(pixels(0), "JPEG", exif=turned)).parent, size=None, encoding="original", exif=False)
    build("out", "next", size="native")
    assert Records("next", as_dict=True)[0]["image_raw"].shape == (16, 20, 3)


def test_a_corrected_vector_keeps_its_length():
    rows = samples(put_table("a.csv", "file,label1,label2", ["a.png,7.5,0.25"]))
    assert rows_of(rows, corrections=put("c.csv", "key,label\na.png,3|4\n"))["a.png"].label == (3, 4)
    with pytest.raises(DataError, match=r"c\.csv:2.*has 2 numbers"):
        rows_of(rows, corrections=put("c.csv", "key,label\na.png,3\n"))


def test_a_float32_is_compared_as_it_was_written():
    assert Where("w <= 0.2 and w in (0.2, 1) and not w > 0.2").holds({"w": float(np.float32(0.2))})
    assert not Where("w <= 0.2").holds({"w": 0.200000001})


def test_declared_classes_are_neither_swapped_nor_stored_as_digits():
    table("a.parquet", ["dog", "cat"], "a")
    with pytest.raises(DataError, match=r"'dog' has the number 0 in .*a\.parquet, but 1 in --classes"):
        build("a.parquet", classes=["cat", "dog"])
    with pytest.raises(UsageError, match="use --label-type name"):
        readers("a.parquet", label_type="text")


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (("0", "1"), {}, [0, 1, None]),
        (("0", "1"), {"classes": ["cat", "dog"]}, [0, 1, None]),
        (("0", "0|1"), {"label_type": "multi"}, [(0,), (0, 1), None]),
    ],
)
def test_a_dataset_and_its_exports_read_as_their_source_did(cli, cells, options, expected):
    source = put_table("a.csv", "file,label,fold", [f"a.png,{cells[0]},train", f"b.png,{cells[1]},val"])
    bare = put_table("b.csv", "file", ["c.png"])
    build([source, bare], split_column="none", shards=1, **options)
    assert labels("out") == expected
    for container in ("parquet", "webdataset"):
        assert not cli("export", "out", "-o", container, "--format", container).status
        assert sorted(labels(container), key=str) == sorted(expected, key=str)
        assert readers(container)[0].classes == tuple(options.get("classes", ()))
        assert {(one.features or {}).get("fold") for one in samples(container)} == {"train", "val", None}
        if "classes" in options:
            assert set(labels(container, label_type="name")) == {"cat", "dog", None}


def test_exported_masks_keep_their_class_names(cli):
    scenes.build_annotated(scenes.as_masks(), classes=["ground", "red", "green", "blue"])
    assert not cli("export", "out", "-o", "copy", "--format", "parquet").status
    names = Records("out").classes
    assert readers("copy")[0].class_ids == names
    with pytest.raises(DataError, match="in --classes"):
        build("copy", "again", classes=list(names.values())[::-1])


def test_a_sample_submission_has_no_labels_unless_the_user_says_so():
    source = put_table("sample_submission.csv", "id,label", ["a.png,0", "b.png,0"])
    found = answered(source, "unlabelled test images")
    assert {(one.label, one.split, not one.features) for one in found} == {(None, "test", True)}
    assert [one.label for one in answered(source, "labels are true")] == [0, 0]


def test_cifar_joins_class_folders_by_name():
    put("cifar/data_batch_1.bin", b"\1" + bytes(3072)), put("cifar/batches.meta.txt", "dog\ncat\n")
    put_image("own/cat/a.png"), put_image("own/owl/b.png")
    assert sorted(one.label for one in samples(["cifar", "own"], label_type="name")) == ["cat", "cat", "owl"]


def test_a_lists_own_image_folder_outranks_a_neighbouring_batch():
    put_image("set/one/images/a.png"), put_image("set/two/a.png", 1)
    (found,) = samples(put("set/one/labels.csv", "file,label\na.png,0\n"))
    assert found.path.endswith("one/images/a.png")


def test_a_cap_counts_rows_that_share_a_key():
    rows = [Sample(f"{key}.png", f"{n}/{key}.png", "cat", source_number=n) for n in range(4) for key in range(3)]
    assert plan_of(rows, max_per_class=3).rows == {"train": 3}


def test_a_map_by_name_cannot_pass_over_objects_that_have_only_numbers():
    rows = scenes.read_samples(scenes.as_lines())
    with pytest.raises(UsageError, match="have only numbers, so write the number of 'blue'"):
        rows_of(rows, classes=scenes.NAMES, class_map="blue=red")
