"""What Pillow passes over or cannot open: colour of more than 8 bits, bands that are no colour, and stacks of pages."""

import io
import itertools
import logging
import math
import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from beam_pipeline.errors import Rejected
from beam_pipeline.images.colour import Pixels, pnm_header
from beam_pipeline.images.opening import check_size, decoder_verdict
from beam_pipeline.model.formats import image_format
from beam_pipeline.model.recipe import MAX_PIXELS, Recipe

_DEEP_COLOUR_PNG = re.compile(rb".{24}\x10[\x02\x04\x06]", re.S).match
_WHITE_IS_ZERO, _GREY, _RGB, _CMYK = 0, 1, 2, 5  # TIFF's photometric interpretations
_COLOUR_BANDS = {_WHITE_IS_ZERO: 1, _GREY: 1, 3: 1, _CMYK: 4}  # any other has three
_UNSPECIFIED, _PREMULTIPLIED = 0, 1  # what TIFF says of an extra band; any other is plain alpha
_ORIENTATION_TAG, _UNCOMPRESSED, _PLANES = 274, 1, 2
_ODD_TYPES = ("int8", "int64", "uint64", "float16", "float64")
_MAX_PAGES_COUNTED = 10_000
_MAX_BYTES = 4 * MAX_PIXELS

for _library in ("tifffile", "imagecodecs"):  # or they would print their remarks on odd tags
    logging.getLogger(_library).addHandler(logging.NullHandler())


class Header(NamedTuple):
    """Of an ordinary file, every field is at its default."""

    pages: int = 1  # without thumbnails
    bands: int = 0  # all that it has, if one is neither colour nor alpha
    white: int = 0  # the highest possible value, if it has colour of more than 8 bits
    is_deep_grey: bool = False  # of a TIFF or a PNM
    is_beyond_pillow: bool = False
    tiff: Any = None  # tifffile's page

    @property
    def place(self) -> int:
        """The place of the chosen page in its file, thumbnails and all."""
        return int(self.tiff.index) if self.tiff is not None else 0

    def needs_own_decoder(self, recipe: Recipe) -> bool:
        """Else Pillow's top 8 bits of each colour are all that will be stored."""
        return self.is_beyond_pillow or bool(self.white and recipe.wants_depth)


def header_of(data: bytes, page: int | None = None) -> Header:
    """A header that cannot be read counts as ordinary, and Pillow then says what is wrong with it."""
    name, header = image_format(data), Header()
    with suppress(Exception):  # parsers raise all sorts
        if name == "TIFF":
            header = _tiff_header(data, page or 1)
        elif name == "PNG" and _DEEP_COLOUR_PNG(data):
            header = Header(white=65535)
        elif name == "PPM" and data[1:2] in b"2356" and (white := pnm_header(data)[2]) > 255:
            header = Header(white=white) if data[1:2] in b"36" else Header(is_deep_grey=True)
    if page and page > header.pages:
        raise Rejected(f"it has no page {page}, only {header.pages}")
    return header


def _tiff_header(data: bytes, number: int) -> Header:
    import tifffile

    file = tifffile.TiffFile(io.BytesIO(data), is_ome=False, is_lsm=False, is_ndpi=False, is_scanimage=False)
    first = file.pages.first
    pages: list[Any] = [first]
    with suppress(Exception):  # a broken link to a further page spoils none before it
        for other in itertools.islice(file.pages, 1, max(number, _MAX_PAGES_COUNTED)):
            if not _is_thumbnail(other, first):
                pages.append(other)
    slices = int((file.imagej_metadata or {}).get("images", 1))  # ImageJ gives a large stack only one page
    page = pages[min(number, len(pages)) - 1]
    if len(pages) < number <= slices:
        page.dataoffsets = tuple(start + (number - 1) * page.nbytes for start in page.dataoffsets)
    count, extras = page.samplesperpixel, page.extrasamples
    colours = _COLOUR_BANDS.get(page.photometric, 3)
    # A fourth band of which the file says nothing is alpha, as some writers mean it.
    has_alpha = extras[0] != _UNSPECIFIED if extras else (colours, count) == (3, 4)
    bands = count if count > colours + has_alpha else 0
    is_deep = page.dtype.itemsize > 1
    is_deep_colour = is_deep and count > 1 and page.photometric in (_WHITE_IS_ZERO, _GREY, _RGB)
    is_plain = (page.photometric, page.bitspersample, page.dtype.kind) == (_RGB, 16, "u")
    is_misread = (page.planarconfig, page.compression) == (_PLANES, _UNCOMPRESSED)  # Pillow takes those for 8 bits
    is_odd = page.dtype.name in _ODD_TYPES or (is_deep_colour and (is_misread or not is_plain))
    return Header(
        pages=max(len(pages), first.imagedepth, slices),
        bands=bands,
        white=2 ** min(page.bitspersample, 16) - 1 if is_deep_colour else 0,
        is_deep_grey=is_deep and count == 1,
        is_beyond_pillow=bool(bands or first.imagedepth > 1 or is_odd or len(pages) < number <= slices),
        tiff=page,
    )


def _is_thumbnail(page: Any, first: Any) -> bool:
    """Or a level of a pyramid, which not every writer marks as reduced."""
    is_small = 2 * page.imagewidth * page.imagelength < first.imagewidth * first.imagelength
    return bool(page.is_reduced or page.is_mask or is_small)


class Values(NamedTuple):
    """A file's own numbers."""

    bands: Pixels
    white: int
    is_inverted: bool = False
    is_premultiplied: bool = False
    orientation: int = 1
    profile: object = None


def tiff_weight(page: Any) -> int:
    """As how many ordinary pixels a page counts in memory. One that is past the limits is rejected."""
    with decoder_verdict("TIFF"):
        check_size(page.imagewidth, page.imagelength)
        size = int(max(page.size, math.prod(page.chunks)) * page.dtype.itemsize)
    if size > _MAX_BYTES:
        raise Rejected(f"its bands unpack to over the limit of {_MAX_BYTES / 1e9:g} GB; cut it into pieces first")
    return size


def tiff_values(page: Any, data: bytes, number: int) -> Values:
    with decoder_verdict("TIFF"):
        ends = [start + size for start, size in zip(page.dataoffsets, page.databytecounts, strict=True)]
        if len(ends) < math.prod(page.chunked) or max(ends) > len(data):  # tifffile would fill the gap with zeros
            raise Rejected("truncated or damaged TIFF: some of its pixels are missing")
        planes = page.asarray(squeeze=False, maxworkers=1)[:, min(number, page.imagedepth) - 1]
        return Values(
            np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, page.samplesperpixel),
            white=2 ** min(page.bitspersample, 16) - 1,
            is_inverted=page.photometric == _WHITE_IS_ZERO,
            is_premultiplied=tuple(page.extrasamples[:1]) == (_PREMULTIPLIED,),
            orientation=int(page.tags.valueof(_ORIENTATION_TAG, 1)),
            profile=page.iccprofile,
        )


def deep_colour_values(data: bytes, name: str) -> Values:
    """Of a PNG or a PNM that Pillow has found sound."""
    import imagecodecs

    with decoder_verdict(name):
        if name == "PNG":
            return Values(imagecodecs.png_decode(data), 65535)
        width, height, white, start = pnm_header(data)
        if data.startswith(b"P6"):
            numbers = np.frombuffer(data, ">u2", width * height * 3, start)
        else:
            numbers = np.fromstring(re.sub(rb"#[^\r\n]*", b"", data[start:]), np.uint16, width * height * 3, sep=" ")
        return Values(numbers.reshape(height, width, 3), white)
