"""Records back to image files and a label list."""

import itertools
import json
import re
from collections.abc import Iterator

from msgspec import Struct

from beam_pipeline import storage
from beam_pipeline.dataset.versions import Version
from beam_pipeline.errors import UsageError
from beam_pipeline.images.colour import Pixels, shape_of
from beam_pipeline.model.features import Value
from beam_pipeline.model.fields.label import LabelInfo
from beam_pipeline.model.formats import file_header, image_format
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.labels import json_label, kind_of
from beam_pipeline.model.sample import IMAGE_EXTENSION
from beam_pipeline.readers.serving import prepare_image
from beam_pipeline.sources.escaping import list_text, names_text
from beam_pipeline.tools.export_annotations import CocoFiles
from beam_pipeline.tools.export_files import ImageFile, write_files
from beam_pipeline.tools.export_items import Contents, ExportOptions, Item, contents_of

LIST, UNLABELLED, CLASSES = "labels.csv", "unlabelled.csv", "classes.txt"
_UNSAFE = re.compile(r"[^\w .+=@-]|^[ .-]|[ .]$")
_FILE_ENDING = re.compile(r"\.(?=(png|jpg|csv|txt)$)", re.I)
_IMAGE_ENDING = re.compile(IMAGE_EXTENSION + "$")


class Exported(Struct):
    """The fields are the keys of `export --json`."""

    path: str
    lists: list[str]
    exported: int
    build_flags: list[str]
    splits: list[str] = []  # one for each list, where the lists do not say
    shards: int = 0  # of a container, as is the next
    shards_written: int = 0  # the others were there already


class _Catalogue:
    """Names each image's file, and notes what the lists will say of it."""

    def __init__(self, contents: Contents, wanted_format: str | None) -> None:
        self._wanted = wanted_format
        info = contents.annotations
        self.coco = CocoFiles(info.class_ids().names, info.keypoints) if info else CocoFiles({}, ())
        self.rows: list[dict[str, str]] = []
        self.labels: list[list[Value] | None] = []  # one for each row
        self.channels: set[int] = set()
        self._taken: set[str] = set()

    def files(self, item: Item) -> Iterator[ImageFile]:
        image = item.image
        is_jpeg = self._wanted == "jpeg" if self._wanted else isinstance(image, bytes) and image_format(image) == "JPEG"
        name = _free_name(item.name, ".jpg" if is_jpeg else ".png", self._taken)
        path = name if item.mask is None and item.objects is None else f"images/{name}"
        row = {"path": path, "split": item.split}
        if item.mask is not None:
            row["mask"] = f"masks/{name}.png"
            yield ImageFile(row["mask"], item.mask)
        if item.objects is not None:
            self.coco.add(item.split, path, _size_of(image), item.objects)
        self.rows.append(row)
        self.labels.append(item.label)
        self.channels.add(3 if isinstance(image, bytes) else shape_of(image).channels)
        yield ImageFile(path, image)


def _size_of(image: bytes | Pixels) -> Size:
    if isinstance(image, bytes):
        if header := file_header(image):
            return Size(header.width, header.height)
        image = prepare_image(image, encoding="original", exif=False)
    return Size(shape_of(image).width, shape_of(image).height)


def export(target: Version | list[str], folder: str, options: ExportOptions) -> Exported:
    store = storage.at(folder)
    if store.children(folder) or store.stat(folder):
        raise UsageError(f"{folder} is not empty, and nothing is ever overwritten; name a new folder with -o")
    contents = contents_of(target, options)
    catalogue = _Catalogue(contents, options.format)
    items = itertools.islice(contents.items, options.limit)
    write_files(itertools.chain.from_iterable(map(catalogue.files, items)), folder, contents.value_range)
    done = Exported(folder, lists=[], exported=len(catalogue.rows), build_flags=[])
    if documents := catalogue.coco.files():
        done.splits = list(documents)
        done.lists = [_write(folder, f"{split}.json", data) for split, data in documents.items()]
        done.build_flags = ["--instance-masks"] if catalogue.coco.has_masks else []
    else:
        label = target.manifest.label if isinstance(target, Version) else _foreign_label(catalogue.labels)
        done.lists = _write_lists(catalogue, label, folder, has_masks=bool(contents.annotations))
        done.build_flags = ["--mask-column", "mask"] if contents.annotations else _list_flags(catalogue, label)
        done.build_flags += _class_flags(contents, label, folder)
    if contents.ignores_exif:
        done.build_flags.append("--no-exif")
    return done


def _write(folder: str, name: str, data: bytes) -> str:
    path = storage.join(folder, name)
    storage.at(path).write(path, data)
    return path


def _foreign_label(labels: list[list[Value] | None]) -> LabelInfo | None:
    """From every record, since the first may well be of an unlabelled split."""
    given = [label for label in labels if label is not None]
    kind = kind_of(next(itertools.chain.from_iterable(given), None))
    if kind is None:
        return None
    if kind == "text":  # a record cannot tell a class name from free text
        kind = "name"
    return LabelInfo(kind=kind, is_list=any(len(label) != 1 for label in given))


def _write_lists(catalogue: _Catalogue, label: LabelInfo | None, folder: str, has_masks: bool) -> list[str]:
    lists: dict[str, list[dict[str, str]]] = {LIST: [], UNLABELLED: []}
    for row, members in zip(catalogue.rows, catalogue.labels, strict=True):
        row["label"] = _label_cell(members, label)
        # Among labelled rows, one without a label would be a reject.
        lists[UNLABELLED if label and not row["label"] else LIST].append(row)
    columns = ["path", *["label"] * bool(label), *["mask"] * has_masks, "split"]
    names = [name for name, rows in lists.items() if rows] or [LIST]
    return [_write(folder, name, list_text(columns, lists[name], line_end="\r\n").encode()) for name in names]


def _list_flags(catalogue: _Catalogue, label: LabelInfo | None) -> list[str]:
    flags = ["--size", "native"]
    if catalogue.channels in ({1}, {4}):
        flags += ["--channels", str(*catalogue.channels)]
    if label is None:
        return [*flags, "--label-type", "none"]
    return [*flags, "--label-type", "multi" if label.is_list and label.kind != "float" else label.kind]


def _class_flags(contents: Contents, label: LabelInfo | None, folder: str) -> list[str]:
    """Also writes the class list that they name."""
    if not contents.classes or not (label or contents.annotations):
        return []
    flags = ["--classes", _write(folder, CLASSES, names_text(contents.classes).encode())]
    if label and label.first_id and not contents.annotations:
        flags += ["--label-offset", str(label.first_id)]
    return flags


def _label_cell(members: list[Value] | None, label: LabelInfo | None) -> str:
    if members is None or label is None:
        return ""
    if label.is_list or len(members) > 1:
        return json.dumps(json_label(tuple(members)), ensure_ascii=False)
    return "".join(str(json_label(member)) for member in members)


def _free_name(key: str, extension: str, taken: set[str]) -> str:
    """A relative name that stays inside the folder and is new even on a disk that ignores letter case."""
    parts = [_UNSAFE.sub("_", part[:60]) for part in key.replace("\\", "/").split("/") if part.strip(".")]
    *folders, stem = parts[-8:] or ["image"]
    # Only files end like files, so a folder never takes a file's name.
    folders = [_FILE_ENDING.sub("_", folder) for folder in folders]
    base = "/".join([*folders, _IMAGE_ENDING.sub("", stem) or "image"])
    name = base + extension
    if name.casefold() in taken:
        name = f"{base}~{len(taken)}{extension}"  # no other name holds a tilde
    taken.add(name.casefold())
    return name
