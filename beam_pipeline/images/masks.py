"""Masks follow their image's geometry by taking the nearest value. They are never interpolated."""

import io
import struct
import zlib

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask as coco

from beam_pipeline.errors import Rejected
from beam_pipeline.images.bands import header_of
from beam_pipeline.images.opening import load_image, open_image, strict_pillow
from beam_pipeline.images.repair import png_chunks
from beam_pipeline.model.annotation import IGNORED, PACKED_RUNS, PICTURE, POLYGONS, Instance
from beam_pipeline.model.geometry import Geometry, Size
from beam_pipeline.model.recipe import mask_ids

Mask = NDArray[np.uint8]  # height, width
MAX_OUTLINE = 2_000_000  # pixels; pycocotools takes 80 bytes for each
_STRIP_PIXELS = 1 << 20
_MERGED_AT_ONCE = 32
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\r"  # with the length of the header
_GREY = 0
_FULL_PALETTE = bytes(3 * 256)  # with fewer colours, Pillow would pack several pixels into a byte


def fitted(mask: Mask, geometry: Geometry, border: int) -> Mask:
    if geometry.resizes:
        crop, scaled = geometry.crop, geometry.scaled
        rows = crop.top + (np.arange(scaled.height) + 0.5) * crop.height / scaled.height
        columns = crop.left + (np.arange(scaled.width) + 0.5) * crop.width / scaled.width
        mask = mask.take(rows.astype(int), axis=0, mode="clip").take(columns.astype(int), axis=1, mode="clip")
    if geometry.stored == geometry.scaled:
        return mask
    canvas = np.full((geometry.stored.height, geometry.stored.width), border, np.uint8)
    top, left = geometry.top_margin, geometry.left_margin
    canvas[top : top + geometry.scaled.height, left : left + geometry.scaled.width] = mask
    return canvas


def as_png(mask: Mask) -> bytes:
    """Run-length coding suits a mask. Choosing a filter for each row would take half as long again, and gain little."""
    height, width = mask.shape
    indices = Image.fromarray(np.ascontiguousarray(mask))
    indices.putpalette(_FULL_PALETTE)
    indices.save(file := io.BytesIO(), "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    # Pillow leaves the rows of only a palette image unfiltered, so they get a grey image's header here.
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, _GREY, 0, 0, 0)
    rest = (chunk for kind, chunk in png_chunks(file.getvalue()) if kind in (b"IDAT", b"IEND"))
    return b"".join([_PNG_START, header, zlib.crc32(header).to_bytes(4), *rest])


def from_png(data: bytes) -> Mask:
    with strict_pillow:
        return np.asarray(Image.open(io.BytesIO(data), formats=("PNG",)).convert("L"))


def segment_ids(data: bytes, upright: Size) -> NDArray[np.int32]:
    """Red holds the lowest byte of each."""
    with strict_pillow:
        image, name = open_image(data)
        if name == "JPEG" or image.size != upright:
            raise Rejected(f"the picture of its segments must be a PNG of {upright.width}x{upright.height} pixels")
        load_image(image, name, data)
        channels = image.convert("RGB").split()
    red, green, blue = (np.asarray(one).astype(np.int32) for one in channels)
    return red | green << 8 | blue << 16


def class_mask(data: bytes, upright: Size, mask_values: str | None, page: int | None = None) -> Mask:
    """The indices of a palette, and never its colours. A mask of one page serves for any page of its image."""
    try:
        header = header_of(data)
        if header.pages > 1:
            if not page:
                raise Rejected(f"it has {header.pages:,} pages; choose one with --page N")
            header = header_of(data, page)
        if header.white or header.is_beyond_pillow:
            raise Rejected("it has colour of over 8 bits, or further bands; save it with one band of whole numbers")
        with strict_pillow:
            image, name = open_image(data, header.place)
            if name == "JPEG":
                raise Rejected("it is a JPEG, whose compression changes values; save masks as PNG")
            if image.size != upright:
                raise Rejected(
                    f"it is {image.width}x{image.height}, and the upright image {upright.width}x{upright.height}"
                )
            load_image(image, name, data)
        return _class_ids(image, mask_ids(mask_values))
    except Rejected as reason:
        raise Rejected(f"the mask cannot be used: {reason}") from None


def _class_ids(image: Image.Image, ids: dict[str, int]) -> Mask:
    if image.mode in ("LA", "RGBA") and all(band.getcolors(1) for band in image.split()[:-1]):
        alpha = image.getchannel("A")
        image = image if alpha.getcolors(1) else alpha  # the shapes may be drawn in it alone
    if image.mode in ("L", "P") and not ids:
        return np.asarray(image)
    mask, rows = np.empty((image.height, image.width), np.uint8), max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):  # looking values up takes many bytes for each
        with strict_pillow:
            strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        mask[top : top + rows] = _ids_of_strip(strip, ids)
    return mask


def _ids_of_strip(image: Image.Image, ids: dict[str, int]) -> Mask:
    colours = {int(old[1:], 16): new for old, new in ids.items() if old.startswith("#")}
    if len(image.getbands()) > 1 or colours:
        red, green, blue = np.moveaxis(np.asarray(image.convert("RGB")).astype(np.int32), 2, 0)
        if colours or (red != green).any() or (red != blue).any():
            return _looked_up(red << 16 | green << 8 | blue, colours, "the colour #{:06x}")
        values = red
    else:
        given = np.asarray(image)
        if image.mode == "F" and (given != np.floor(given)).any():
            raise Rejected("it holds fractions, which are no class ids")
        values = given.astype(np.int32)
        if image.mode == "1" and "255" in ids and "1" not in ids:
            values *= 255
    if ids:
        return _looked_up(values, {int(old): new for old, new in ids.items()}, "the value {}")
    if not 0 <= values.min() <= values.max() <= IGNORED:
        raise Rejected(f"it holds values from {values.min()} to {values.max()}; give each an id with --mask-values")
    return np.asarray(values, np.uint8)


def _looked_up(values: NDArray[np.int32], ids: dict[int, int], what: str) -> Mask:
    known = np.array(sorted(ids), np.int32)
    if (unknown := values[~np.isin(values, known)]).size:
        raise Rejected(f"it holds {what.format(unknown.min())}; give that an id with --mask-values")
    return np.array([ids[value] for value in known.tolist()], np.uint8)[np.searchsorted(known, values)]


def with_new_ids(mask: Mask, pairs: tuple[tuple[int, int], ...]) -> Mask:
    if not pairs:
        return mask
    new = dict(pairs)
    return np.asarray(Image.fromarray(mask).point([new.get(old, old) for old in range(256)]))


def class_areas(mask: Mask) -> dict[int, int]:
    """NumPy's bincount would take eight bytes for each pixel."""
    return {class_id: area for class_id, area in enumerate(Image.fromarray(mask).histogram()) if area}


def _filled(polygons: list[NDArray[np.float64]], upright: Size, place: str) -> object:
    """pycocotools walks along every edge, so its time and memory follow the length of the outline."""
    polygons = [np.clip(one, -max(upright), 2 * max(upright)) for one in polygons]
    length = sum(np.abs(one - np.roll(one, 1, axis=0)).max(axis=1).sum() for one in polygons)
    if length > MAX_OUTLINE:
        raise Rejected(
            f"the outline of the object at {place} is {length:,.0f} pixels long, over the limit of {MAX_OUTLINE:,}; "
            "simplify the polygon"
        )
    parts = coco.frPyObjects([one.ravel().tolist() for one in polygons], upright.height, upright.width)
    while len(parts) > 1:  # all at once, the time would be quadratic
        parts = [coco.merge(parts[start : start + _MERGED_AT_ONCE]) for start in range(0, len(parts), _MERGED_AT_ONCE)]
    return parts[0]


def object_mask(instance: Instance, upright: Size, is_relative: bool, source: str) -> Mask:
    """Of 0 and 1. An object without an outline gets an empty one."""
    outline, (width, height) = instance.outline, upright
    if outline is None:
        return np.zeros((height, width), np.uint8)
    if outline.kind == PICTURE:
        return np.asarray(from_png(outline.pieces[0]) > 0, np.uint8)
    if outline.kind == POLYGONS:
        unit = np.array(upright if is_relative else (1, 1))
        polygons = [np.reshape(msgspec.json.decode(piece), (-1, 2)) * unit for piece in outline.pieces]
        packed = _filled(polygons, upright, f"{source}:{instance.line}")
    elif outline.kind == PACKED_RUNS:
        packed = {"size": [height, width], "counts": outline.pieces[0]}
    else:
        runs = np.frombuffer(outline.pieces[0], np.uint32).tolist()
        packed = coco.frPyObjects({"size": [height, width], "counts": runs}, height, width)
    # pycocotools gives columns, and turning only the object's own part into rows is several times quicker.
    left, top, across, down = map(int, coco.toBbox(packed))
    mask, part = np.zeros((height, width), np.uint8), np.s_[top : top + down, left : left + across]
    mask[part] = coco.decode(packed)[part]
    return mask
