"""Records back to image files and a label list."""

import csv
import io
import itertools
import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from beam_pipeline import storage
from beam_pipeline.dataset.manifest import Version
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.formats import image_format
from beam_pipeline.model.recipe import CHANNELS, FILE_ENCODINGS
from beam_pipeline.model.sample import DEFAULT_SPLIT, IMAGE_EXTENSION, split_in_name
from beam_pipeline.model.spec import parse_range
from beam_pipeline.readers.columns import columns_of
from beam_pipeline.readers.records import stored_pixels
from beam_pipeline.readers.serving import prepare_image
from beam_pipeline.sources.options import parse_shape
from beam_pipeline.tfrecord.example import BYTES
from beam_pipeline.tfrecord.parse import Parsed
from beam_pipeline.tools import foreign

LIST, UNLABELLED, CLASSES = "labels.csv", "unlabelled.csv", "classes.txt"
_RANGES = ((0, 1), (-0.5, 0.5), (-1, 1), (0, 255), (0, 65535))
_RANGE_SAMPLE = 200


class _Item(NamedTuple):
    image: bytes | NDArray[Any]  # a file, or pixels
    name: str
    label: list[Any] | None
    split: str


@dataclass(kw_only=True)
class ExportOptions:
    format: str | None = None  # None: stored files as they are, bare pixels as PNG
    limit: int | None = None
    split: str | None = None
    shape: str | None = None
    value_range: str | None = None
    image_feature: str | None = None
    label_feature: str | None = None


def export(target: Version | list[str], folder: str, options: ExportOptions) -> dict[str, Any]:
    store = storage.at(folder)
    if store.children(folder) or store.stat(folder):
        raise UsageError(f"{folder} is not empty, and nothing is ever overwritten; name a new folder with -o")
    if isinstance(target, Version):
        items, (low, high) = _dataset_items(target, options.split), (0.0, 1.0)
        label = target.manifest["label"]
    else:
        items, (low, high) = _foreign_items(target, options), _value_range(target, options)
        label = _foreign_label(target, options)
    taken: set[str] = set()
    rows: dict[str, list[list[str]]] = {LIST: []}
    channels = set()
    for item in itertools.islice(items, options.limit):
        data = _file_bytes(item.image, options.format, low, high)
        name = _free_name(item.name, ".jpg" if image_format(data) == "JPEG" else ".png", taken)
        store.write(storage.join(folder, name), data)
        cells = [_label_cell(item.label, label["is_list"])] if label else []
        # Among labelled rows, one without a label would be a reject.
        rows.setdefault(UNLABELLED if cells == [""] else LIST, []).append([name, *cells, item.split])
        channels.add(3 if isinstance(item.image, bytes) else item.image.shape[2])
    lists = [storage.join(folder, name) for name in rows if rows[name] or len(rows) == 1]
    for path in lists:
        text = io.StringIO()
        csv.writer(text).writerows([["path", *(["label"] if label else []), "split"], *rows[posixpath.basename(path)]])
        store.write(path, text.getvalue().encode())
    flags = ["--size", "native"] + (["--channels", str(channels.pop())] if channels in ({1}, {4}) else [])
    kind = "none" if not label else "multi" if label["is_list"] and label["kind"] != "float" else label["kind"]
    flags += ["--label-type", kind]
    if isinstance(target, Version) and label and target.manifest["classes"]:
        store.write(storage.join(folder, CLASSES), "".join(f"{name}\n" for name in target.manifest["classes"]).encode())
        flags += ["--classes", storage.join(folder, CLASSES)]
        flags += ["--label-offset", str(label["first_id"])] if label["first_id"] else []
    return {"path": folder, "lists": lists, "exported": len(taken), "build_flags": flags}


def _dataset_items(version: Version, split: str | None) -> Iterator[_Item]:
    manifest = version.manifest
    if not manifest["image"]:
        raise UsageError(f"{version.path} is a table, and has no images to export")
    numbers = itertools.count()
    for shard in version.shards_of(split):
        columns = columns_of(manifest, shard.split, None, None)
        roles = columns.roles
        for features, number in zip(foreign.examples(version.file(shard.name)), numbers, strict=False):
            is_file = columns.encoding in FILE_ENCODINGS
            image = features[roles["image"]][1][0] if is_file else stored_pixels(features, columns)
            label = list(features[roles["label"]][1]) if roles.get("label") in features else None
            if label and manifest["classes"]:
                label = [member - manifest["label"]["first_id"] for member in label]
                label = [manifest["classes"][i] for i in label] if manifest["label"]["kind"] == "name" else label
            name = features[roles["filename"]][1][0].decode() if "filename" in roles else f"{number:08d}"
            yield _Item(image, name, label, shard.split)


def _foreign_items(paths: Sequence[str], options: ExportOptions) -> Iterator[_Item]:
    splits = {path: split_in_name(posixpath.basename(path)) or DEFAULT_SPLIT for path in paths}
    if options.split not in (None, *splits.values()):
        found = ", ".join(sorted(set(splits.values())))
        raise UsageError(f"--split {options.split}: by their names, the files belong to {found}")
    numbers = itertools.count()
    for path in (path for path in paths if options.split in (None, splits[path])):
        image = options.image_feature
        for place, features in enumerate(foreign.examples(path)):
            image = image or foreign.guess_image(features)
            if image not in features:
                raise DataError(f"{path}: record {place} has no feature {image!r}; it has {', '.join(features)}")
            label = features.get(options.label_feature or foreign.guess_label(features) or "")
            pixels = _foreign_image(features, str(image), options, f"{path}: record {place}")
            yield _Item(pixels, f"{next(numbers):08d}", list(label[1]) if label else None, splits[path])


def _foreign_image(features: Parsed, name: str, options: ExportOptions, where: str) -> bytes | NDArray[Any]:
    kind, values = features[name]
    sides = [*parse_shape(options.shape), None][:3] if options.shape else foreign.declared_sides(features)
    channels_first = sides[2] not in (None, *CHANNELS) and sides[0] in CHANNELS
    sides = [*sides[1:], sides[0]] if channels_first else sides
    size = foreign.size_of(kind, values)
    shapes = foreign.likely_shapes(kind, size, sides) if kind != BYTES or len(values) == 1 else []
    is_file = kind == BYTES and len(values) == 1 and image_format(values[0])
    if is_file and not (options.shape and shapes):
        return bytes(values[0])
    if not sides[0] or len(shapes) != 1 or shapes[0][0][2] not in CHANNELS:
        likely = shapes if sides[0] and len(shapes) > 1 else foreign.likely_shapes(kind, size, [None] * 3)
        guesses = " or ".join(f"{'x'.join(map(str, shape))} ({dtype})" for shape, dtype in likely)
        problem = f"cannot be told from --shape {options.shape}" if options.shape else "is not known"
        raise UsageError(
            f"{where}: the shape of {name!r} ({size:,} {'bytes' if kind == BYTES else 'values'}) {problem}; "
            f"give --shape HEIGHTxWIDTHxCHANNELS{guesses and f', perhaps {guesses}'}"
        )
    (height, width, channels), dtype = shapes[0]
    flat = np.frombuffer(values[0], dtype) if kind == BYTES else np.array(values, dtype)
    if kind == BYTES and flat.itemsize > 1 and (whole := flat.view(f"u{flat.itemsize}")).max() < 2**16:
        flat = whole  # as floats these would be under 1e-40, so they are integers
    if channels_first:
        return flat.reshape(channels, height, width).transpose(1, 2, 0)
    return flat.reshape(height, width, channels)


def _value_range(paths: list[str], options: ExportOptions) -> tuple[float, float]:
    """One range for all records, since a dark image alone does not show its scale."""
    if options.value_range:
        return parse_range(options.value_range)
    first = [item.image for item in itertools.islice(_foreign_items(paths, options), _RANGE_SAMPLE)]
    arrays = [image for image in first if not isinstance(image, bytes) and image.dtype != np.uint8]
    if not arrays:
        return 0, 1
    least, most = min(float(a.min()) for a in arrays), max(float(a.max()) for a in arrays)
    for low, high in _RANGES:
        if low - 1e-3 <= least and most <= high + 1e-3:
            return low, high
    raise UsageError(
        f"the pixels run from {least:g} to {most:g}; say what is black and white with --value-range=LOW,HIGH"
    )


def _foreign_label(paths: list[str], options: ExportOptions) -> dict[str, Any] | None:
    labels = [item.label for item in itertools.islice(_foreign_items(paths, options), _RANGE_SAMPLE)]
    members = [member for label in labels for member in label or ()]
    if not members:
        if options.label_feature:
            raise UsageError(f"--label-feature {options.label_feature}: the records have no such feature")
        return None
    kind = {int: "int", float: "float"}.get(type(members[0]), "name")
    return {"kind": kind, "is_list": any(len(label) != 1 for label in labels if label is not None)}


def _label_cell(label: list[Any] | None, is_list: bool) -> str:
    if label is None:
        return ""
    members = [m.decode(errors="replace") if isinstance(m, bytes) else m for m in label]
    return (
        json.dumps(members, ensure_ascii=False) if is_list or len(members) > 1 else str(members[0]) if members else ""
    )


def _file_bytes(image: bytes | NDArray[Any], wanted: str | None, low: float, high: float) -> bytes:
    if isinstance(image, bytes):
        if str(image_format(image)).lower() in ((wanted,) if wanted else ("jpeg", "png")):
            return image
        image = prepare_image(image, encoding="original", exif=False)
    if image.dtype != np.uint8:
        unit = np.clip(np.nan_to_num((image.astype(np.float64) - low) / (high - low)), 0, 1)
        is_deep = image.shape[2] == 1 and wanted != "jpeg" and np.abs(unit * 255 - np.rint(unit * 255)).max() > 1e-3
        image = np.rint(unit * 65535).astype(np.uint16) if is_deep else np.rint(unit * 255).astype(np.uint8)
    picture, file = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image), io.BytesIO()
    if wanted == "jpeg":
        picture.convert("L" if picture.mode == "L" else "RGB").save(file, "JPEG", quality=95)
    else:
        picture.save(file, "PNG", compress_level=3)
    return file.getvalue()


def _free_name(key: str, extension: str, taken: set[str]) -> str:
    """A relative name that stays inside the folder and is new even on a disk that ignores letter case."""
    parts = [re.sub(r"[^\w .+=@-]|^[ .-]|[ .]$", "_", part[:60]) for part in re.split(r"[/\\]", key) if part.strip(".")]
    *folders, stem = parts[-8:] or ["image"]
    # Only files end like files, so a folder never takes a file's name.
    folders = [re.sub(r"\.(?=(png|jpg|csv|txt)$)", "_", folder, flags=re.I) for folder in folders]
    base = "/".join([*folders, re.sub(IMAGE_EXTENSION + "$", "", stem) or "image"])
    name = base + extension
    if name.casefold() in taken:
        name = f"{base}~{len(taken)}{extension}"  # no other name holds a tilde
    taken.add(name.casefold())
    return name
