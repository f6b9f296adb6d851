import shutil
from contextlib import chdir

import pytest
import tensorflow as tf

from tests.helpers import build, labelled_images


@pytest.fixture(scope="session")
def _six_images(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("six")):
        labelled_images(6), build()
    return folder


@pytest.fixture
def six_images(_six_images):
    """A copy of data/ and of its dataset in out/, which has one shard and is built only once."""
    shutil.copytree(_six_images, ".", symlinks=True, dirs_exist_ok=True)


@pytest.fixture
def foreign():
    """Write records as another tool would: with TensorFlow."""

    def write(path, records, compression=""):
        with tf.io.TFRecordWriter(str(path), compression) as writer:
            for record in records:
                example = tf.train.Example()
                for name, value in record.items():
                    values = value if isinstance(value, list) else [value]
                    kind = {bytes: "bytes_list", float: "float_list", int: "int64_list"}[type(values[0])]
                    getattr(example.features.feature[name], kind).value.extend(values)
                writer.write(example.SerializeToString())
        return path

    return write
