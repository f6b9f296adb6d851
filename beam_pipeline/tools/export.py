"""Records back to image files and a label list."""

import io
import itertools
import json
import re

import numpy as np
from msgspec import Struct

from beam_pipeline import storage
from beam_pipeline.dataset.versions import Version
from beam_pipeline.errors import UsageError
from beam_pipeline.images.colour import Pixels, shape_of, to_pillow
from beam_pipeline.model.features import Value
from beam_pipeline.model.fields.label import LabelInfo
from beam_pipeline.model.formats import file_header, image_format
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.labels import json_label
from beam_pipeline.model.sample import IMAGE_EXTENSION
from beam_pipeline.readers.serving import prepare_image
from beam_pipeline.sources.escaping import list_text, names_text
from beam_pipeline.tools.export_annotations import CocoFiles
from beam_pipeline.tools.export_items import Contents, ExportOptions, contents_of

LIST, UNLABELLED, CLASSES = "labels.csv", "unlabelled.csv", "classes.txt"


class Exported(Struct):
    """The fields are the keys of `export --json`."""

    path: str
    lists: list[str]
    exported: int
    build_flags: list[str]
    splits: list[str] = []  # one for each list, where the lists do not say


def export(target: Version | list[str], folder: str, options: ExportOptions) -> Exported:
    store = storage.at(folder)
    if store.children(folder) or store.stat(folder):
        raise UsageError(f"{folder} is not empty, and nothing is ever overwritten; name a new folder with -o")
    contents = contents_of(target, options)
    label = contents.label
    taken: set[str] = set()
    rows: dict[str, list[dict[str, str]]] = {LIST: [], UNLABELLED: []}
    channels = set()
    info = contents.annotations
    coco = CocoFiles(info.class_ids().names if info else {}, info.keypoints if info else ())
    for item in itertools.islice(contents.items, options.limit):
        data = _file_bytes(item.image, options.format, contents.value_range)
        name = _free_name(item.name, ".jpg" if image_format(data) == "JPEG" else ".png", taken)
        if item.mask is not None:
            store.write(storage.join(folder, f"masks/{name}.png"), item.mask)
        row = {"path": name, "label": _label_cell(item.label, label), "mask": f"masks/{name}.png", "split": item.split}
        if item.mask is not None or item.objects is not None:
            row["path"] = name = f"images/{name}"
        store.write(storage.join(folder, name), data)
        if item.objects is not None and (header := file_header(data)):
            coco.add(item.split, name, Size(header.width, header.height), item.objects)
        # Among labelled rows, one without a label would be a reject.
        rows[UNLABELLED if label and not row["label"] else LIST].append(row)
        channels.add(3 if isinstance(item.image, bytes) else shape_of(item.image).channels)
    if files := coco.files():
        for split, data in files.items():
            store.write(storage.join(folder, f"{split}.json"), data)
        paths = [storage.join(folder, f"{split}.json") for split in files]
        return Exported(folder, paths, len(taken), ["--instance-masks"] * coco.has_masks, list(files))
    lists = {storage.join(folder, name): rows[name] for name in [name for name in rows if rows[name]] or [LIST]}
    columns = ["path", *["label"] * bool(label), *["mask"] * bool(info), "split"]
    for path, listed in lists.items():
        store.write(path, list_text(columns, listed, line_end="\r\n").encode())
    if info:
        return Exported(folder, list(lists), len(taken), ["--mask-column", "mask", *_class_flags(contents, folder)])
    flags = ["--size", "native"]
    if channels in ({1}, {4}):
        flags += ["--channels", str(channels.pop())]
    return Exported(folder, list(lists), len(taken), [*flags, *_label_flags(contents, folder)])


def _label_flags(contents: Contents, folder: str) -> list[str]:
    label = contents.label
    if label is None:
        return ["--label-type", "none"]
    flags = ["--label-type", "multi" if label.is_list and label.kind != "float" else label.kind]
    flags += _class_flags(contents, folder)
    if contents.classes and label.first_id:
        flags += ["--label-offset", str(label.first_id)]
    return flags


def _class_flags(contents: Contents, folder: str) -> list[str]:
    """Also writes the class list that they name."""
    if not contents.classes:
        return []
    path = storage.join(folder, CLASSES)
    storage.at(path).write(path, names_text(contents.classes).encode())
    return ["--classes", path]


def _label_cell(members: list[Value] | None, label: LabelInfo | None) -> str:
    if members is None or label is None:
        return ""
    if label.is_list or len(members) > 1:
        return json.dumps(json_label(tuple(members)), ensure_ascii=False)
    return "".join(str(json_label(member)) for member in members)


def _file_bytes(image: bytes | Pixels, wanted: str | None, value_range: tuple[float, float]) -> bytes:
    if isinstance(image, bytes):
        stored = str(image_format(image)).lower()
        if stored in ("jpeg", "png") and wanted in (None, stored):
            return image
        image = prepare_image(image, encoding="original", exif=False)
    if image.dtype != np.uint8:
        image = _whole_numbers(image, value_range, allows_16_bits=wanted != "jpeg")
    picture, file = to_pillow(image), io.BytesIO()
    if wanted == "jpeg":
        if picture.mode == "RGBA":
            picture = picture.convert("RGB")
        picture.save(file, "JPEG", quality=95)
    else:
        picture.save(file, "PNG", compress_level=3)
    return file.getvalue()


def _whole_numbers(image: Pixels, value_range: tuple[float, float], allows_16_bits: bool) -> Pixels:
    """16 bits for a grey image that 8 would not hold."""
    low, high = value_range
    unit = np.clip(np.nan_to_num((image.astype(np.float64) - low) / (high - low)), 0, 1)
    if allows_16_bits and shape_of(image).channels == 1 and np.abs(unit * 255 - np.rint(unit * 255)).max() > 1e-3:
        return np.asarray(np.rint(unit * 65535), np.uint16)
    return np.asarray(np.rint(unit * 255), np.uint8)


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
