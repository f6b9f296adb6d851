import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_pipeline import DataError, make_example
from beam_pipeline.tfrecord import example
from beam_pipeline.tfrecord.parse import parse_example
from tests.helpers import tf_features

_kinds = [st.integers(-(2**63), 2**63 - 1), st.floats(width=32, allow_nan=False), st.binary(max_size=200), st.text()]
_values = st.one_of(st.none(), *_kinds, *(st.lists(kind, max_size=20) for kind in _kinds))


@settings(max_examples=60)
@given(st.dictionaries(st.text(), _values, max_size=6))
def test_any_features_round_trip_through_tensorflow(features):
    lists = {
        name: value if isinstance(value, list) else [value] for name, value in features.items() if value is not None
    }
    expected = {name: [v.encode() if isinstance(v, str) else v for v in values] for name, values in lists.items()}
    payload = make_example(features)
    assert tf_features(payload) == expected
    assert {name: list(values) for name, (_, values) in parse_example(payload).items()} == expected
    assert make_example(dict(reversed(features.items()))) == payload


@pytest.mark.parametrize("size", [1, 127, 128, 16383, 16384, 2**21])
def test_the_bytes_are_those_that_protobuf_writes(size):
    image = bytes(size)
    theirs = tf.train.Example()
    theirs.features.feature["x"].bytes_list.value.append(image)
    assert (
        b"".join(example.around_entries(0, "x", "bytes", len(image))) + image
        == make_example({"x": image})
        == theirs.SerializeToString()
    )


def test_the_rules_hold_for_tensorflows_own_parser():
    payload = make_example(
        {"mixed": [1, 2.5], "flag": True, "grid": np.eye(2), "absent": None, "empty": [], "n": np.int8(3)}
    )
    spec = {
        "mixed": tf.io.FixedLenFeature([2], tf.float32),
        "flag": tf.io.FixedLenFeature([], tf.int64),
        "grid": tf.io.FixedLenFeature([4], tf.float32),
        "absent": tf.io.FixedLenFeature([], tf.int64, -7),
        "empty": tf.io.RaggedFeature(tf.float32),
        "n": tf.io.FixedLenFeature([], tf.int64),
    }
    parsed = {name: value.numpy().tolist() for name, value in tf.io.parse_single_example(payload, spec).items()}
    assert parsed == {"mixed": [1, 2.5], "flag": 1, "grid": [1, 0, 0, 1], "absent": -7, "empty": [], "n": 3}


@pytest.mark.parametrize("value", [[1, "a"], 2**63, 1e39, {"a": 1}, [[1]], [None], "\ud800"])
def test_what_an_example_cannot_hold_is_named(value):
    with pytest.raises(DataError, match="feature 'odd'"):
        make_example({"odd": value})
