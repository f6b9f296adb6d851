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


def stored(sources, **options):
    """The pixels and the labels of each split."""
    splits = build(sources, size=None, shuffle=False, **options).splits
    records = {split: tf_records(split=split) for split in splits}
    return {
        split: (b"".join(one["image_raw"][0] for one in some), [one["label"][0] for one in some if "label" in one])
        for split, some in records.items()
    }


def test_idx_in_several_ranges(monkeypatch):
    monkeypatch.setattr(arrays, "_ROWS_PER_PART", 3)
    for name, pack in (("plain", bytes), ("packed", gzip.compress)):
        put(f"{name}-x", pack(idx(IMAGES[..., 0]))), put(f"{name}-labels", pack(idx(LABELS)))
    found = stored({"plain": "plain-x", "packed": "packed-x"}, labels=["plain-labels", "packed-labels"], shards=2)
    assert found == dict.fromkeys(("plain", "packed"), (IMAGES[..., 0].tobytes(), LABELS.tolist()))
    assert manifest()["image"]["shape"] == [6, 5, 1]
    assert tf_records(split="plain")[4]["filename"] == [b"plain-x#4"]


def test_npy_in_any_order_and_type():
    channels_first = IMAGES.transpose(0, 3, 1, 2).copy()
    forms = {
        "plain": (IMAGES, None),
        "fortran": (np.asfortranarray(IMAGES), None),
        "channels_first": (channels_first, None),
        "flat": (IMAGES.reshape(7, -1), "6x5x3"),
        "flat_channels_first": (channels_first.reshape(7, -1), "3x6x5"),
        "int64": (IMAGES.astype(np.int64), None),
        "floats": (IMAGES / 255, None),
        "big_endian": ((IMAGES.astype(">u2") * 257).astype(">u2"), None),
    }
    for name, (array, _) in forms.items():
        np.save(f"{name}.npy", array)
    sources = {name: {"path": f"{name}.npy", "shape": shape} for name, (_, shape) in forms.items()}
    assert stored(sources) == dict.fromkeys(forms, (IMAGES.tobytes(), []))


def test_a_range_of_values():
    np.save("x.npy", IMAGES / 127.5 - 1)
    assert stored("x.npy", value_range="-1,1") == {"train": (IMAGES.tobytes(), [])}


@pytest.mark.parametrize("labels", [LABELS, LABELS[:, None], LABELS * 1.0, np.eye(3)[LABELS], LABELS.astype("S1")])
def test_labels_in_any_form(labels):
    np.save("x.npy", IMAGES), np.save("given.npy", labels)
    assert repr([one.label for one in samples("x.npy", labels="given.npy")]) == repr(LABELS.tolist())


def test_names_in_an_array_or_a_text_file():
    names = np.array(list("abc"))[LABELS]
    np.save("x.npy", IMAGES), np.save("given.npy", names), put("given.txt", "\n".join(["label", *names]))
    for labels in ("given.npy", "given.txt"):
        assert [one.label for one in samples("x.npy", labels=labels)] == names.tolist()


def test_npz_with_splits_as_keras_saves_them():
    np.savez("all.npz", x_train=IMAGES[:5], y_train=LABELS[:5], x_test=IMAGES[5:], y_test=LABELS[5:])
    np.savez_compressed("more.npz", x_train=IMAGES, y_train=LABELS, x_val=IMAGES[:2], y_val=LABELS[:2])
    expected = {"train": slice(5), "test": slice(5, None), "val": slice(2)}
    assert stored(["all.npz", "more.npz:x_val"]) == {
        split: (IMAGES[rows].tobytes(), LABELS[rows].tolist()) for split, rows in expected.items()
    }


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
