"""Write exported images as files. Child processes do this, on every core."""

import io
import struct
import zlib
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from beam_pipeline import storage
from beam_pipeline.images.colour import Pixels, as_uint8, shape_of, to_pillow
from beam_pipeline.model.formats import image_format
from beam_pipeline.readers.serving import prepare_image
from beam_pipeline.workers.link import Link

_DISK_BLOCK = 4096
_PNG_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # by channels


class ImageFile(Struct, gc=False):
    name: str  # within the folder
    data: bytes  # a file, or else pixels
    dtype: str = ""  # of pixels, as is the shape
    shape: tuple[int, ...] = ()

    @classmethod
    def of(cls, name: str, image: bytes | Pixels) -> "ImageFile":
        if isinstance(image, bytes):
            return cls(name, image)
        return cls(name, image.tobytes(), image.dtype.str, image.shape)


@dataclass
class FileWriter:
    folder: str
    value_range: tuple[float, float]  # black and white, in pixels that are not uint8

    def __call__(self, tasks: list[ImageFile], link: Link) -> None:
        store = storage.at(self.folder)

        def write(file: ImageFile) -> None:
            store.write_lightly(f"{self.folder}/{file.name}", self._file_bytes(file))

        storage.in_parallel(self.folder, write, tasks)

    def _file_bytes(self, file: ImageFile) -> bytes:
        wanted = "JPEG" if file.name.endswith(".jpg") else "PNG"
        if file.shape:
            image = np.frombuffer(file.data, file.dtype).reshape(file.shape)
        elif image_format(file.data) == wanted:
            return file.data
        else:
            image = prepare_image(file.data, encoding="original", exif=False)
            image = image if wanted == "PNG" else as_uint8(image)
        if file.shape and image.dtype != np.uint8:
            image = _whole_numbers(image, self.value_range, allows_16_bits=wanted == "PNG")
        if wanted == "PNG":
            return png_bytes(image)
        picture, encoded = to_pillow(image), io.BytesIO()
        (picture.convert("RGB") if picture.mode == "RGBA" else picture).save(encoded, "JPEG", quality=95)
        return encoded.getvalue()


def png_bytes(image: Pixels) -> bytes:
    if image.dtype == np.uint8 and image.size < _DISK_BLOCK:
        return _tiny_png(image)
    to_pillow(image).save(encoded := io.BytesIO(), "PNG", compress_level=3)
    return encoded.getvalue()


def _tiny_png(image: Pixels) -> bytes:
    """Uncompressed, since it fills a disk block either way. For such a file, Pillow's set-up is most of the time."""
    height, width, channels = image.shape
    lines = np.zeros((height, 1 + width * channels), np.uint8)  # each starts with its filter, and 0 is none
    lines[:, 1:] = image.reshape(height, -1)
    header = struct.pack(">IIBB3x", width, height, 8, _PNG_COLOUR_TYPES[channels])
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(lines.data, 0), b"IEND"
    framed = ((len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _whole_numbers(image: Pixels, value_range: tuple[float, float], allows_16_bits: bool) -> Pixels:
    """16 bits for a grey image that 8 would not hold."""
    low, high = value_range
    unit = np.clip(np.nan_to_num((image.astype(np.float64) - low) / (high - low)), 0, 1)
    if allows_16_bits and shape_of(image).channels == 1 and np.abs(unit * 255 - np.rint(unit * 255)).max() > 1e-3:
        return np.asarray(np.rint(unit * 65535), np.uint16)
    return np.asarray(np.rint(unit * 255), np.uint8)
