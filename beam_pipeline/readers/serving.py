"""The build's own decode and resize, for serving."""

import dataclasses
import os
from typing import Any

from beam_pipeline import storage
from beam_pipeline.dataset.spec import Spec
from beam_pipeline.errors import Rejected
from beam_pipeline.images.colour import Pixels
from beam_pipeline.images.convert import convert_file, lost_bands, lost_pages
from beam_pipeline.images.preprocessing import preprocessor
from beam_pipeline.images.stored import decode_stored
from beam_pipeline.model.entry import PixelFacts
from beam_pipeline.model.sample import Sample
from beam_pipeline.readers.scaling import check_scale, scaled


def prepare_image(
    image: bytes | str | os.PathLike[str],
    spec: Spec | None = None,
    *,
    scale: str | None = None,
    sample: Sample | None = None,
    **options: Any,
) -> Pixels:
    """Decode and resize one image file exactly as a build with `spec` would, and as `load` would return it.

    `image` is a path or a file's bytes. `options` overrule fields of `spec`, and `Spec.of(out)` gives a dataset's
    own. A `preprocess` function gets `sample`, or an empty one.
    Raises `DataError` for anything that a build would reject.
    """
    check_scale(scale)
    if not isinstance(image, bytes | bytearray | memoryview):
        path = storage.absolute(image)
        image = storage.at(path).read(path)
    spec = dataclasses.replace(spec, **options) if spec else Spec(**options)
    recipe, step = spec.recipe(), None
    if recipe.preprocess:
        recipe.preprocess.check_has_code()
        step = preprocessor(recipe.preprocess, sample or Sample("the image", features={}))
    stored = convert_file(bytes(image), recipe, step=step)
    facts = stored.facts or PixelFacts()
    if facts.pages or facts.bands:
        raise Rejected(f"the image {lost_pages(facts.pages) if facts.pages else lost_bands(facts.bands)}")
    return scaled(decode_stored(bytes(stored.data), stored.format, stored.shape, facts.is_deep_grey), scale)
