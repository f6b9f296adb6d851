import pickle
import shutil
from contextlib import chdir

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from beam_pipeline import DataError, Records, Spec, UsageError, load, prepare_image
from tests.helpers import build, encoded, flip_byte, labelled_images, pixels, put, put_image, put_list, shard_paths

LAYOUTS = [
    {"schema": "img_raw", "channels": 1, "compression": "gzip"},
    {"schema": "prefixed", "encoding": "float32", "size": "6x4"},
    {"schema": "imagenet"},
    {"schema": "tfds", "encoding": "png", "channels": 4, "rename": {"image": "x/y"}},
    {"encoding": "float-list"},
    {"fit": "inside"},
    {"fit": "inside", "encoding": "float-list"},
    {"schema": "tfds", "encoding": "original", "size": None},
]


@pytest.mark.parametrize("options", LAYOUTS, ids=str)
def test_both_readers_give_what_serving_gives(options):
    for number in range(5):
        put_image(f"data/{number}.jpg", number, width=16 + 8 * (number % 2), height=20)
    build(put_list((f"{number}.jpg", number) for number in range(5)), shards=2, shuffle=False, **options)
    expected = [prepare_image(f"data/{number}.jpg", Spec.of("out")) for number in range(5)]
    dataset = load("out")
    assert len(dataset) == len(Records("out")) == 5
    for pairs in (list(dataset.as_numpy_iterator()), list(Records("out"))):
        assert [label for _, label in pairs] == list(range(5))
        for (image, _), wanted in zip(pairs, expected, strict=True):
            assert image.dtype == wanted.dtype and np.array_equal(image, wanted)
    batches = load("out", batch_size=2)
    images, labels = next(iter(batches))
    assert (len(batches), labels.numpy().tolist()) == (3, [0, 1])
    height, width, _ = expected[0].shape
    assert np.array_equal(images[0, :height, :width], expected[0])
    assert len(load("out", batch_size=2, drop_remainder=True)) == 2
    if options.get("schema") in ("img_raw", "prefixed"):  # bytes, and floats
        check_scaling(expected[0] / (255 if expected[0].dtype == np.uint8 else 1))


def test_original_files_of_mixed_kinds_all_decode_to_colour():
    picture = Image.fromarray(pixels(0))
    files = [
        encoded(picture.convert(mode), kind)
        for mode, kind in [("L", "JPEG"), ("P", "PNG"), ("RGBA", "PNG"), ("RGB", "BMP")]
    ]
    files.append(encoded(pixels(0)[..., 0].astype(np.uint16) * 257))
    for number, data in enumerate(files):
        put(f"data/{number}.png", data)
    build(put_list((f"{number}.png", 0) for number in range(5)), size=None, encoding="original")
    for (ours, _), (theirs, _) in zip(Records("out"), load("out").as_numpy_iterator(), strict=True):
        assert ours.shape == (16, 20, 3) and np.array_equal(ours, theirs)


def check_scaling(unit):
    scaled = {"unit": unit, "centered": unit - 0.5, "standardize": (unit - unit.mean()) / unit.std()}
    for scale, expected in scaled.items():
        batched = next(iter(load("out", scale=scale, batch_size=1)))[0][0]
        served = prepare_image("data/0.jpg", Spec.of("out"), scale=scale)
        for image in (batched, next(iter(Records("out", scale=scale)))[0], served):
            np.testing.assert_allclose(image, expected, atol=1e-4)


@pytest.fixture(scope="module")
def _numbered(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("numbered")):
        labelled_images(23, classes=23)
        build(shards=4, split="train=0.9999,val=0.0001"), build(out="gzip", shards=4, compression="gzip")
    return folder


@pytest.fixture
def numbered(_numbered):
    """A copy of two datasets, out/ and gzip/, whose 23 records in 4 shards each have a label of their own."""
    shutil.copytree(_numbered, ".", symlinks=True, dirs_exist_ok=True)


def labels_of(dataset):
    return [int(label) for _, label in dataset]


def test_shuffling_and_sharding(numbered):
    stored = labels_of(load("out"))
    dataset = load("out", shuffle=True, seed=1)
    first, second = labels_of(dataset), labels_of(dataset)
    assert first == labels_of(load("out", shuffle=True, seed=1)) and sorted(first) == sorted(second) == list(range(23))
    assert len({tuple(order) for order in (stored, first, second, labels_of(load("out", shuffle=True, seed=2)))}) == 4
    for count in (2, 5):  # fewer and more workers than shards
        parts = [load("out", shard=(index, count), shuffle=True) for index in range(count)]
        assert sorted(label for part in parts for label in labels_of(part)) == list(range(23))
        assert sum(map(len, parts)) == 23


@pytest.mark.parametrize("encoding", ["raw", "png"])
def test_further_features_with_defaults_and_varying_lengths(encoding):
    labelled_images(2)
    rows = '{"path": "0.png", "label": ["b", "a"], "age": 3, "box": [1, 2.5], "tags2": ["x"]}\n'
    rows += '{"path": "1.png", "label": [], "box": [3, 4], "tags2": []}\n'
    build(put("data/list.txt", rows), shuffle=False, encoding=encoding)
    batch = next(iter(load("out", as_dict=True, batch_size=2, defaults={"age": -1})))
    assert batch["age"].numpy().tolist() == [3, -1] and batch["box"].numpy().tolist() == [[1, 2.5], [3, 4]]
    assert batch["tags2"].to_list() == [[b"x"], []] and batch["label"].numpy().tolist() == [[1, 1], [0, 0]]
    second = Records("out", as_dict=True, defaults={"age": -1})[1]
    assert {name: np.asarray(value).tolist() for name, value in second.items() if name != "image_raw"} == {
        **{"age": -1, "box": [3, 4], "tags2": [], "label": [0, 0]},
        **{"filename": b"1.png", "height": 8, "width": 8, "depth": 3},
    }


def test_text_labels_and_unlabelled_splits():
    labelled_images(2)
    build(put_list([("0.png", "héllo you")]), "text", label_type="text")
    assert next(load("text").as_numpy_iterator())[1] == Records("text")[0][1] == "héllo you".encode()
    build([put_list([("0.png", 4)]), put_list([("1.png",)], "data/test.txt")], "partly")
    assert labels_of(load("partly", "test")) == labels_of(Records("partly", "test")) == [-1]
    build("data/test.txt", "bare")
    assert load("bare", "test").element_spec == tf.TensorSpec((8, 8, 3), tf.uint8)
    with pytest.raises(UsageError, match="it has test"):
        load("bare")


def test_an_empty_split_is_an_empty_dataset(numbered):
    assert list(load("out", "val", shuffle=True, batch_size=2)) == list(Records("out", "val")) == []


def test_random_access():
    labelled_images(9, classes=9)
    build(shards=12, classes=list("abcdefghi"))  # some are empty
    records = pickle.loads(pickle.dumps(Records("out")))
    assert [records[place][1] for place in range(-9, 9)] == labels_of(records) * 2
    assert (records.classes[8], records.num_classes) == ("i", 9)
    with pytest.raises(IndexError):
        records[9]
    flip_byte(next(path for path in shard_paths() if path.stat().st_size), 50)
    for read in (lambda: records[0], lambda: list(records)):
        with pytest.raises(DataError, match="record 0 at offset 0"):
            read()


def test_gzip_has_no_random_access(numbered):
    with pytest.raises(UsageError, match="only be read in order"):
        Records("gzip")[0]


def test_a_sequence_label_keeps_its_order_and_repeats():
    labelled_images(2)
    build(put_list([("0.png", "5 3 5"), ("1.png", "2")]), label_type="multi", shuffle=False)
    assert next(iter(load("out", multi_hot=False, batch_size=2)))[1].to_list() == [[5, 3, 5], [2]]
    assert Records("out", multi_hot=False)[0][1].tolist() == [5, 3, 5]


def test_a_table_and_a_default_of_the_wrong_length():
    build(put("t.jsonl", '{"n": 1, "s": "x", "pair": [1, 2]}\n{"n": 2, "s": "y"}\n'), image=False, shuffle=False)
    for first in (next(load("out").as_numpy_iterator()), Records("out")[0]):
        assert (first["n"], first["s"], first["pair"].tolist()) == (1, b"x", [1, 2])
    for reader in (load, Records):
        with pytest.raises(UsageError, match="has 3 values, and the feature has 2"):
            reader("out", defaults={"pair": [1, 2, 3]})


def test_serving_brings_a_file_to_the_shape_of_a_dataset_of_arrays():
    labelled_images(1), np.save("x.npy", np.zeros((2, 8, 6), np.uint8))
    build("x.npy", size=None)
    assert prepare_image("data/0.png", Spec.of("out")).shape == Records("out")[0].shape == (8, 6, 1)


@pytest.mark.parametrize("out", ["out", "gzip"])
def test_workers_get_equal_parts_and_read_only_their_own(numbered, out):
    stored = labels_of(load(out))
    parts = [labels_of(load(out, shard=(index, 5))) for index in range(5)]
    assert [label for part in parts for label in part] == stored and set(map(len, parts)) == {4, 5}
    if out == "out":
        for path in shard_paths(split="train"):
            if path.stat().st_size:
                flip_byte(path, 3)
        assert labels_of(load(out, shard=(22, 23))) == stored[22:]


def test_the_shuffle_buffer_is_sized_from_uncompressed_records(monkeypatch):
    np.save("x.npy", np.zeros((4, 1000, 1000), np.uint8))
    build("x.npy", size=None, compression="gzip")
    sizes, shuffle = [], tf.data.Dataset.shuffle
    monkeypatch.setattr(
        tf.data.Dataset, "shuffle", lambda self, size, seed: sizes.append(size) or shuffle(self, size, seed)
    )
    load("out", shuffle=True)
    assert 250 < sizes[-1] < 270
