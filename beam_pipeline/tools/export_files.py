"""Write exported images as files. Child processes do this, on every core."""

import io
import itertools
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import imagecodecs
import numpy as np

from beam_pipeline import storage
from beam_pipeline.images.colour import Pixels, as_uint8, shape_of, to_pillow
from beam_pipeline.model.formats import image_format
from beam_pipeline.readers.serving import prepare_image
from beam_pipeline.steps.packing import batches
from beam_pipeline.workers.capacity import usable_cores
from beam_pipeline.workers.link import Link
from beam_pipeline.workers.pool import Crew, Pool

_DISK_BLOCK = 4096
_BATCH_FILES, _BATCH_BYTES = 512, 2 << 20
_BATCHES_WORTH_A_POOL = 4


class ImageFile(NamedTuple):
    name: str  # within the folder
    image: bytes | Pixels

    def size(self) -> int:
        return len(self.image) if isinstance(self.image, bytes) else self.image.nbytes


def write_files(files: Iterator[ImageFile], folder: str, value_range: tuple[float, float]) -> None:
    tasks = batches(files, ImageFile.size, _BATCH_BYTES, _BATCH_FILES)
    first = list(itertools.islice(tasks, _BATCHES_WORTH_A_POOL))
    workers = usable_cores() if len(first) == _BATCHES_WORTH_A_POOL else 1
    with closing(Pool(workers)) as pool:
        for _ in Crew(pool, _FileWriter(folder, value_range)).map(itertools.chain(first, tasks)):
            pass


@dataclass
class _FileWriter:
    folder: str
    value_range: tuple[float, float]  # black and white, in pixels that are not uint8

    def __call__(self, files: list[ImageFile], link: Link) -> None:
        store = storage.at(self.folder)

        def write(file: ImageFile) -> None:
            store.write_lightly(f"{self.folder}/{file.name}", self._file_bytes(file))

        storage.in_parallel(self.folder, write, files)

    def _file_bytes(self, file: ImageFile) -> bytes:
        image, wanted = file.image, "JPEG" if file.name.endswith(".jpg") else "PNG"
        if isinstance(image, bytes):
            if image_format(image) == wanted:
                return image
            image = prepare_image(image, encoding="original", exif=False)
        elif image.dtype != np.uint8:
            image = _whole_numbers(image, self.value_range, allows_16_bits=wanted == "PNG")
        return png_bytes(image) if wanted == "PNG" else _jpeg_bytes(as_uint8(image))


def png_bytes(image: Pixels) -> bytes:
    """A tiny one is left uncompressed, since it fills a disk block either way."""
    return bytes(imagecodecs.spng_encode(image, level=0 if image.nbytes < _DISK_BLOCK else 3))


def _jpeg_bytes(image: Pixels) -> bytes:
    file = io.BytesIO()
    to_pillow(image[..., :3]).save(file, "JPEG", quality=95)
    return file.getvalue()


def _whole_numbers(image: Pixels, value_range: tuple[float, float], allows_16_bits: bool) -> Pixels:
    """16 bits for a grey image that 8 would not hold."""
    low, high = value_range
    unit = np.clip(np.nan_to_num((image.astype(np.float64) - low) / (high - low)), 0, 1)
    if allows_16_bits and shape_of(image).channels == 1 and np.abs(unit * 255 - np.rint(unit * 255)).max() > 1e-3:
        return np.asarray(np.rint(unit * 65535), np.uint16)
    return np.asarray(np.rint(unit * 255), np.uint8)
