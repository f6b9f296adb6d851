import io
import zlib

import numpy as np
import pytest
from PIL import Image

from beam_pipeline.images.masks import as_png
from beam_pipeline.images.mend import png_chunks


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (400, 500)])
@pytest.mark.parametrize("values", [1, 2, 256])
def test_a_mask_is_a_grey_png_of_its_own_values(shape, values):
    import tensorflow as tf

    mask = np.random.default_rng(0).integers(0, values, shape, np.uint8).T
    stored = as_png(mask)
    np.testing.assert_array_equal(tf.io.decode_png(stored), mask[..., None])
    assert Image.open(io.BytesIO(stored)).mode == "L"
    Image.open(io.BytesIO(stored)).verify()


def test_rows_are_stored_without_a_filter():
    """Another way needs new PIXEL_RULES, or rebuilds would mix old and new masks."""
    mask = np.tile(np.arange(40, dtype=np.uint8), (3, 1))
    packed = b"".join(chunk[8:-4] for kind, chunk in png_chunks(as_png(mask)) if kind == b"IDAT")
    assert zlib.decompress(packed) == (b"\0" + bytes(range(40))) * 3
