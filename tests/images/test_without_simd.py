"""On Linux for ARM there is no cykooz.resizer, and Pillow resizes."""

import sys

import numpy as np
import pytest

from beam_pipeline import Records
from beam_pipeline.images import fit, simd
from beam_pipeline.model.geometry import Box, Size
from tests.helpers import build, labelled_images, manifest, pixels, psnr, spawn

WITHOUT = "import sys; sys.modules['cykooz_resizer'] = None; from beam_pipeline.cli import main; main()"


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("name", ["bicubic", "bilinear", "lanczos", "box", "nearest"])
def test_both_resizers_agree(channels, dtype, name):
    scale = np.iinfo(dtype).max // 255
    given = pixels(1, 90, 70, channels).astype(dtype) * dtype(scale), Box(3.5, 2, 80, 60), Size(30, 20), name
    ours, theirs = fit._scale_with_pillow(*given), simd.scale(*given)
    assert ours.dtype == dtype and psnr(ours / scale, theirs / scale) > 40


def test_a_build_names_its_resizer_and_another_machine_redoes_the_images():
    labelled_images(3)
    words = "build", "data/list.txt", "-o", "out", "--size", 8, "--workers", 1
    assert spawn(*words, command=[sys.executable, "-c", WITHOUT]).status == 0
    assert manifest()["codecs"]["resizer"] == "pillow" and "cykooz-resizer" not in manifest()["codecs"]
    before = Records("out")[0][0]
    assert build().encoded == 3 and psnr(before, Records("out")[0][0]) > 40
