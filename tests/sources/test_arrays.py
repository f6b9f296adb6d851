import gzip
import struct

import numpy as np
import pytest

from beam_pipeline import DataError, UsageError
from beam_pipeline.sources.read import arrays
from tests.helpers import build, manifest, put, samples, tf_records

IMAGES = np.random.default_rng(0).integers(0, 256, (7, 6, 5, 3), np.uint8)
LABELS = np.array([2, 0, 1, 1, 0, 2, 2])


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.astype("u1").tobytes()


def stored(source, split="*", **options):
    build(source, size=None, shuffle=False, **options)
    records = tf_records(split=split)
    return b"".join(r["image_raw"][0] for r in records), [r["label"][0] for r in records if "label" in r]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_idx_in_several_ranges(pack, monkeypatch):
    monkeypatch.setattr(arrays, "_ROWS_PER_PART", 3)
    put("images", pack(idx(IMAGES[..., 0]))), put("labels", pack(idx(LABELS)))
    assert stored("images", labels="labels", shards=2) == (IMAGES[..., 0].tobytes(), LABELS.tolist())
    assert manifest()["image"]["shape"] == [6, 5, 1]
    assert tf_records()[4]["filename"] == [b"images#4"]


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (IMAGES, {}),
        (np.asfortranarray(IMAGES), {}),
        (IMAGES.transpose(0, 3, 1, 2).copy(), {}),
        (IMAGES.reshape(7, -1), {"shape": "6x5x3"}),
        (IMAGES.transpose(0, 3, 1, 2).reshape(7, -1), {"shape": "3x6x5"}),
        (IMAGES.astype(np.int64), {}),
        (IMAGES / 255, {}),
        ((IMAGES.astype(">u2") * 257).astype(">u2"), {}),
        (IMAGES / 127.5 - 1, {"value_range": "-1,1"}),
    ],
)
def test_npy_in_any_order_and_type(array, options):
    np.save("x.npy", array)
    assert stored("x.npy", **options) == (IMAGES.tobytes(), [])


@pytest.mark.parametrize(
    "labels", [LABELS, LABELS[:, None], LABELS * 1.0, np.eye(3)[LABELS], np.array(list("abc"))[LABELS]]
)
def test_labels_in_any_form(labels):
    np.save("x.npy", IMAGES), np.save("y.npy", labels)
    assert stored("x.npy", labels="y.npy")[1] == LABELS.tolist()


def test_labels_in_a_text_file():
    np.save("x.npy", IMAGES)
    assert stored("x.npy", labels=put("y.txt", "label\n" + "\n".join(map(str, LABELS))))[1] == LABELS.tolist()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_with_splits_as_keras_saves_them(save):
    save("all.npz", x_train=IMAGES[:5], y_train=LABELS[:5], x_test=IMAGES[5:], y_test=LABELS[5:])
    assert stored("all.npz", "test") == (IMAGES[5:].tobytes(), LABELS[5:].tolist())
    assert stored("all.npz:x_train") == (IMAGES[:5].tobytes(), LABELS[:5].tolist())


def test_arrays_resize_when_asked():
    np.save("x.npy", IMAGES)
    build("x.npy", size=4, channels=1, workers=2)
    assert {len(record["image_raw"][0]) for record in tf_records()} == {16}


def test_pickles_are_never_loaded():
    class Trap:
        def __reduce__(self):
            return open, ("sprung", "w")

    np.save("x.npy", np.array([Trap()]))
    with pytest.raises(DataError, match="never loaded"):
        build("x.npy")
    with pytest.raises(FileNotFoundError):
        open("sprung").close()


def test_faulty_arrays_are_explained():
    np.save("x.npy", IMAGES), np.save("few.npy", LABELS[:3]), np.save("flat.npy", IMAGES.reshape(7, -1))
    np.save("floats.npy", IMAGES * 1.0), np.savez("two.npz", a=IMAGES, b=IMAGES)
    put("cut", idx(IMAGES)[:-1]), put("cut.gz", gzip.compress(idx(IMAGES)[:-1]))
    for source, options, message in [
        ("x.npy", {"labels": "few.npy"}, "7 images, but .* 3 labels"),
        ("flat.npy", {}, "--shape"),
        ("two.npz", {}, "two.npz:b"),
        ("cut", {}, "truncated"),
        ("cut.gz", {}, "truncated"),
        ("floats.npy", {}, "--value-range"),
    ]:
        with pytest.raises(DataError, match=message):
            build(source, **options)
    with pytest.raises(UsageError, match="does not fit"):
        build("flat.npy", shape="28x28")


@pytest.mark.parametrize(
    ("images", "labels"), [("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"), ("x_test", "y_test")]
)
def test_labels_beside_the_images_are_read(images, labels):
    put(f"d/{images}", idx(IMAGES[..., 0])), put(f"d/{labels}", idx(LABELS))
    for source in ("d", f"d/{images}"):
        assert [(one.split, one.label) for one in samples(source)] == [("test", label) for label in LABELS]
    assert samples(f"d/{images}", label_type="none")[0].label is None
