import io
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from beam_pipeline import DataError
from beam_pipeline.images.masks import as_png, class_mask, object_mask
from beam_pipeline.images.repair import png_chunks
from beam_pipeline.model.annotation import POLYGONS, Instance, Outline
from beam_pipeline.model.geometry import Size
from tests.helpers import encoded, spawn
from tests.images.test_bands import STACK, TWELVE, deep_png, tiff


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


CAPPED = """
import resource
import numpy as np
from beam_pipeline.errors import Rejected
from beam_pipeline.images import masks
from beam_pipeline.model.annotation import POLYGONS, Instance, Outline
from beam_pipeline.model.geometry import Size
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + 300_000_000,) * 2)
"""


def under_a_cap(code):
    """With 300 MB more than the imports take."""
    done = spawn(CAPPED + code, command=[sys.executable, "-c"])
    assert done.status == 0, done.err
    return done.out.strip()


def test_the_values_of_a_large_mask_are_mapped_in_little_memory():
    code = ""
    for mode, values in (("L", "0=0,255=1"), ("RGB", "#000000=0,#ff0000=1")):
        image = Image.new(mode, (6000, 6000))
        image.paste(255, (0, 5000, 3000, 6000))
        image.save(f"{mode}.png", compress_level=1)
        mask = f"masks.class_mask(open('{mode}.png', 'rb').read(), Size(6000, 6000), {values!r})"
        code += f"print(masks.class_areas({mask}))\n"
    assert under_a_cap(code).splitlines() == ["{0: 33000000, 1: 3000000}"] * 2


def test_a_zigzag_is_drawn_up_to_the_limit_and_refused_beyond():
    drawn, refused = under_a_cap("""
for points in (1_900, 100_000):
    zigzag = [number for step in range(points) for number in (step % 2 * 1000, step * 1000 / points)]
    instance = Instance(7, outline=Outline(POLYGONS, (str(zigzag).encode(),)))
    try:
        print(masks.object_mask(instance, Size(1000, 1000), False, "a.json").shape)
    except Rejected as reason:
        print(reason)
""").splitlines()
    assert drawn == "(1000, 1000)" and "at a.json:7 is 100,000,000 pixels long, over the limit" in refused


def test_an_object_of_many_polygons_is_their_union():
    squares = [str([x, 0, x + 2, 0, x + 2, 2, x, 2]).encode() for x in range(70)]
    mask = object_mask(Instance(1, outline=Outline(POLYGONS, tuple(squares))), Size(80, 2), False, "a.json")
    assert mask.tolist() == [[1] * 71 + [0] * 9] * 2


def test_a_mask_is_never_read_in_part():
    size, stack = Size(8, 6), tiff(STACK, "minisblack")
    assert np.array_equal(class_mask(stack, size, None, page=3), STACK[2])
    fractions = encoded(np.full((6, 8), 0.5, np.float32), "TIFF")
    for data, reason in ((stack, "5 pages"), (deep_png(TWELVE % 3), "over 8 bits"), (fractions, "fractions")):
        with pytest.raises(DataError, match=reason):
            class_mask(data, size, None)
