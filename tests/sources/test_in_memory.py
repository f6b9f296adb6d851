"""Images and labels that the caller holds."""

import numpy as np
import pandas
import pytest
from PIL import Image

from beam_pipeline import Records, UsageError
from tests.helpers import build, pixels

IMAGES = np.stack([pixels(seed) for seed in range(3)])


@pytest.mark.parametrize("labels", [["cat", None, "dog"], pandas.Series(["cat", None, "dog"], dtype="string")])
def test_a_missing_label_is_no_class(labels):
    assert build((IMAGES, labels), max_rejects=1).rejected == 1
    assert Records("out").classes == {0: "cat", 1: "dog"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ((IMAGES, [[0], [0, 1], [2]]), "differ in length"),
        ((IMAGES, pandas.Series([[0], [0, 1], [2]])), "differ in length"),
        ((list(IMAGES), [0, 1, 0]), "as one array"),
        ([Image.fromarray(IMAGES[0])], "as one array"),
    ],
)
def test_what_is_no_array_is_refused(given, message):
    with pytest.raises(UsageError, match=message):
        build(given)
