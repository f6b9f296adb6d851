"""Stored bytes may change only together with PIXEL_RULES, or rebuilds would mix old and new pixels."""

import hashlib

import numpy as np
import pytest

from beam_pipeline import Spec
from beam_pipeline.images.codecs import PIXEL_RULES
from beam_pipeline.images.convert import convert_file
from tests.helpers import encoded

DIGESTS = {
    "1": {
        "raw stretch 3": "254642b3d4ffcbce",
        "raw crop 3": "38641c1818ba97d7",
        "raw pad 3": "6523eebd6bc22fbf",
        "float32 stretch 3": "3d27b17489f4739f",
        "jpeg stretch 3": "40e8d5265eb9bf39",
        "jpeg stretch 1": "ca138fcd508eda0e",
    }
}
PNG_LEVELS = {"1": 3}


def stored(encoding, fit="stretch", channels=3):
    y, x = np.mgrid[:24, :32]
    data = b"P6 32 24 255 " + np.stack([x * 8, y * 10, x * y * 7 % 256], 2).astype(np.uint8).tobytes()
    return convert_file(data, Spec(size=16, encoding=encoding, fit=fit, channels=int(channels)).recipe()).data


@pytest.mark.parametrize("case", DIGESTS[PIXEL_RULES])
def test_encoded_bytes(case):
    assert hashlib.sha256(stored(*case.split())).hexdigest()[:16] == DIGESTS[PIXEL_RULES][case]


def test_png_bytes():
    """Against Pillow itself, since its deflate differs from one build to another."""
    raw = np.frombuffer(stored("raw"), np.uint8).reshape(16, 16, 3)
    assert stored("png") == encoded(raw, compress_level=PNG_LEVELS[PIXEL_RULES])
