"""The build's own decode and resize, for serving."""

import dataclasses
import os
from typing import Any

from beam_pipeline import storage
from beam_pipeline.images.colour import Pixels
from beam_pipeline.images.convert import convert_file
from beam_pipeline.model.spec import Spec
from beam_pipeline.readers.columns import check_scale
from beam_pipeline.readers.pixels import decode_stored, scaled


def prepare_image(
    image: bytes | str | os.PathLike[str], spec: Spec | None = None, *, scale: str | None = None, **options: Any
) -> Pixels:
    """Decode and resize one image file exactly as a build with `spec` would, and as `load` would return it.

    `image` is a path or a file's bytes. `options` overrule fields of `spec`, and `Spec.of(out)` gives a dataset's
    own. Raises `DataError` for anything that a build would reject.
    """
    check_scale(scale)
    if not isinstance(image, bytes | bytearray | memoryview):
        path = storage.absolute(image)
        image = storage.at(path).read(path)
    spec = dataclasses.replace(spec, **options) if spec else Spec(**options)
    stored = convert_file(bytes(image), spec.recipe())
    return scaled(decode_stored(stored.data, stored.format, stored.shape), scale)
