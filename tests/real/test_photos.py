import statistics

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from beam_pipeline import prepare_image
from tests.helpers import SHARED, build, by_filename, psnr

IMAGES = SHARED / "images"


@pytest.mark.parametrize("size", [224, 32])
def test_photos_are_close_to_pillows_full_decode_and_bicubic_resize(size):
    result = build(SHARED / "photos/train.txt", size=size, workers=2)
    scores = [
        psnr(
            np.frombuffer(record["image_raw"][0], np.uint8).reshape(size, size, 3),
            Image.open(SHARED / "photos" / name).convert("RGB").resize((size, size), Image.BICUBIC),
        )
        for name, record in by_filename().items()
    ]
    print(f"{len(scores)} photos at {size}: median {statistics.median(scores):.1f} dB, worst {min(scores):.1f}")
    assert len(scores) == result.listed > 100 and statistics.median(scores) >= 50 and min(scores) >= 42


def test_every_awkward_file_is_stored_but_one_of_floats():
    result = build(f"{IMAGES}/*/*", label_type="none", size=48, max_rejects=1, page=1)
    (grey,) = result.rejects
    assert grey.path.endswith("float32_grey.tiff") and "--value-range" in grey.reason
    assert np.ptp(prepare_image(grey.path, size="native", value_range="-3.15,3.15")) > 250
    lengths = [len(record["image_raw"][0]) for record in by_filename().values()]
    assert lengths == [48 * 48 * 3] * (len(list(IMAGES.glob("*/*"))) - 1)


def test_pngsuite_agrees_with_tensorflows_decoder():
    paths = [path for path in IMAGES.glob("pngsuite/*.png") if not path.name.startswith("exif")]
    assert len(paths) > 40
    for path in paths:
        data = path.read_bytes()
        depth, top = (tf.uint16, 65535) if data[24] == 16 else (tf.uint8, 255)
        has_alpha = data[25] & 4 or b"tRNS" in data  # the alpha that TensorFlow makes up is wrong below 8 bits
        values = tf.io.decode_png(data, 4 if has_alpha else 3, depth).numpy() / top
        alpha = values[..., 3:] if has_alpha else 1
        on_white = (values[..., :3] * alpha + 1 - alpha) * 255
        assert np.abs(prepare_image(path, size="native") - on_white).max() <= 2, path.name
        if top == 65535:
            assert np.abs(prepare_image(path, size="native", encoding="float32") - on_white / 255).max() < 1e-6


@pytest.mark.parametrize(
    "pattern", ["exif/*", "camera/*", "webp/*", "gif/*", "bmp/*", "mpo/*", "avif/*", "jpeg/ycck_no*", "jpeg/icc*"]
)
def test_upright_on_white_and_the_first_frame(pattern):
    paths = list(IMAGES.glob(pattern))
    assert paths
    for path in paths:
        upright = ImageOps.exif_transpose(Image.open(path)).convert("RGBA")
        expected = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")
        assert psnr(prepare_image(path, size=64), expected.resize((64, 64), Image.BICUBIC)) > 42, path.name


def test_sixteen_bit_grey_keeps_its_depth_as_floats():
    path = IMAGES / "pngsuite/basn0g16.png"
    stored = prepare_image(path, size="native", channels=1, encoding="float32")
    assert np.array_equal(np.rint(stored * 65535), tf.io.decode_png(path.read_bytes(), 1, tf.uint16))
