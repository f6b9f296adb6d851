import io

import numpy as np
import pytest
from PIL import Image

from beam_pipeline.images.masks import as_png


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (400, 500)])
@pytest.mark.parametrize("values", [1, 2, 256])
def test_a_mask_is_a_grey_png_of_its_own_values(shape, values):
    import tensorflow as tf

    mask = np.random.default_rng(0).integers(0, values, shape, np.uint8).T
    stored = as_png(mask)
    np.testing.assert_array_equal(tf.io.decode_png(stored), mask[..., None])
    assert Image.open(io.BytesIO(stored)).mode == "L"
    Image.open(io.BytesIO(stored)).verify()
