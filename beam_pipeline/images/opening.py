"""Recognise a raster format by content, and open it within the limits."""

import functools
import importlib
import io
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, ImageFile, PngImagePlugin, UnidentifiedImageError

from beam_pipeline.errors import Rejected, ShardwrightError
from beam_pipeline.images.repair import has_right_checksum, lacks_rows, png_chunks
from beam_pipeline.model.formats import image_format
from beam_pipeline.model.recipe import MAX_PIXELS, MAX_SIDE
from beam_pipeline.shared_context import SharedContext

# Only these plugins ever see a file. EPS, for one, would start Ghostscript.
_PLUGINS = {
    "JPEG": "Jpeg",
    "PNG": "Png",
    "GIF": "Gif",
    "BMP": "Bmp",
    "TIFF": "Tiff",
    "WEBP": "WebP",
    "AVIF": "Avif",
    "PPM": "Ppm",
}
_LOOKALIKES = {
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
    b"<!doctype html": "a web page, probably from a failed download",
    b"<html": "a web page, probably from a failed download",
    b"<svg": "SVG; convert it to PNG",
    b"%pdf": "a PDF; convert it to PNG",
    b"%!ps": "PostScript; convert it to PNG",
}
_MAX_CHUNK_BYTES = 16 << 20  # of a PNG's profile or text, unpacked
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels; shrink it first"


@SharedContext
@contextmanager
def strict_pillow() -> Iterator[None]:
    """Holds Pillow's global switches where we need them, and gives them back to the host program after."""
    saved = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, PngImagePlugin.MAX_TEXT_CHUNK
    PngImagePlugin.MAX_TEXT_CHUNK = _MAX_CHUNK_BYTES
    Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = MAX_PIXELS, False
    yield
    Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, PngImagePlugin.MAX_TEXT_CHUNK = saved


@contextmanager
def decoder_verdict(format_name: str | None) -> Iterator[None]:
    """Around a call that parses the user's bytes, and nothing else: what it raises is a reject, and is remembered."""
    try:
        yield
    except (ShardwrightError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise Rejected(f"the image is {TOO_LARGE}") from None
    except Exception as error:  # decoders raise all sorts; the bytes are in memory, so no disk is to blame
        raise Rejected(f"truncated or damaged {format_name or 'image'}: {error or type(error).__name__}") from None


@functools.cache
def _load_plugin(name: str) -> None:
    if name != "HEIF":
        importlib.import_module(f"PIL.{_PLUGINS[name]}ImagePlugin")
        return
    try:
        import pillow_heif
    except ImportError:
        raise Rejected("HEIC needs the heic extra: pip install 'shardwright[heic]'") from None
    pillow_heif.register_heif_opener()


def open_image(data: bytes, index: int = 0) -> tuple[Image.Image, str]:
    """Read an image's header; `index` is a page's place in a TIFF. Call this inside `strict_pillow`."""
    name = image_format(data)
    if name is None:
        raise Rejected(_not_an_image(data))
    _load_plugin(name)
    with decoder_verdict(name):
        try:
            image = Image.open(io.BytesIO(data), formats=(name,))
        except UnidentifiedImageError:
            other_cause = ", or is of a kind that is not supported" if name == "TIFF" else ""
            raise Rejected(f"truncated or damaged {name}: its header cannot be read{other_cause}") from None
        if index:
            image.seek(index)
    check_size(image.width, image.height)
    if name == "PNG":
        _check_png(data)
    return image, name


def load_image(image: Image.Image, name: str, data: bytes) -> None:
    with decoder_verdict(name):
        image.load()
        if name == "PNG" and _may_lack_rows(image) and lacks_rows(data):
            raise Rejected("truncated PNG: its last rows are missing")


def _may_lack_rows(image: Image.Image) -> bool:
    """If the pixel data ends cleanly but early, Pillow leaves the rest at zero."""
    last_row = image.crop((0, image.height - 1, image.width, image.height)).tobytes()
    return bool(image.info.get("interlace")) or not any(last_row)


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Rejected(f"{width}x{height} is {TOO_LARGE}")
    if max(width, height) > MAX_SIDE:
        raise Rejected(f"{width}x{height} is over the limit of {MAX_SIDE:,} pixels a side; cut it into pieces first")


def _not_an_image(data: bytes) -> str:
    if not data:
        return "the file is empty"
    start = data[:64].lstrip().lower()
    for mark, what in _LOOKALIKES.items():
        if start.startswith(mark):
            return f"not an image: it is {what}"
    return "not an image in a format that can be read (JPEG, PNG, GIF, BMP, TIFF, WebP, AVIF, HEIC, PNM)"


def _check_png(data: bytes) -> None:
    """Pillow's load skips the checksums of the pixel data, and its verify needs the file opened twice."""
    for kind, chunk in png_chunks(data):
        if kind == b"IEND":
            return
        if kind == b"IDAT" and not has_right_checksum(chunk):
            raise Rejected("damaged PNG: the pixel data fails its checksum")
    raise Rejected("truncated PNG: the file ends early")
