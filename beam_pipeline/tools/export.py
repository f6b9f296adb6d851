"""Records back to image files and a label list."""

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import closing

from msgspec import Struct

from beam_pipeline import storage
from beam_pipeline.dataset.versions import Version
from beam_pipeline.errors import UsageError
from beam_pipeline.images.colour import Pixels, shape_of
from beam_pipeline.model.features import Value
from beam_pipeline.model.fields.label import LabelInfo
from beam_pipeline.model.formats import file_header, image_format
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.labels import json_label
from beam_pipeline.model.sample import IMAGE_EXTENSION
from beam_pipeline.readers.serving import prepare_image
from beam_pipeline.sources.escaping import list_text, names_text
from beam_pipeline.tools.export_annotations import CocoFiles
from beam_pipeline.tools.export_files import FileWriter, ImageFile
from beam_pipeline.tools.export_items import Contents, ExportOptions, Item, contents_of
from beam_pipeline.workers.capacity import usable_cores
from beam_pipeline.workers.pool import Crew, Pool

LIST, UNLABELLED, CLASSES = "labels.csv", "unlabelled.csv", "classes.txt"
_BATCH_BYTES, _BATCH_FILES = 2 << 20, 512
_BATCHES_WORTH_A_POOL = 4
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
        self._label, self._wanted = contents.label, wanted_format
        info = contents.annotations
        self.coco = CocoFiles(info.class_ids().names, info.keypoints) if info else CocoFiles({}, ())
        self.rows: dict[str, list[dict[str, str]]] = {LIST: [], UNLABELLED: []}
        self.taken: set[str] = set()
        self.channels: set[int] = set()

    def files(self, item: Item) -> list[ImageFile]:
        image, files = item.image, []
        is_jpeg = self._wanted == "jpeg" if self._wanted else isinstance(image, bytes) and image_format(image) == "JPEG"
        name = _free_name(item.name, ".jpg" if is_jpeg else ".png", self.taken)
        row = {"path": name, "label": _label_cell(item.label, self._label), "split": item.split}
        if item.mask is not None:
            row["mask"] = f"masks/{name}.png"
            files.append(ImageFile(row["mask"], item.mask))
        if item.mask is not None or item.objects is not None:
            row["path"] = name = f"images/{name}"
        if item.objects is not None:
            self.coco.add(item.split, name, _size_of(image), item.objects)
        # Among labelled rows, one without a label would be a reject.
        self.rows[UNLABELLED if self._label and not row["label"] else LIST].append(row)
        self.channels.add(3 if isinstance(image, bytes) else shape_of(image).channels)
        return [*files, ImageFile.of(name, image)]


def _size_of(image: bytes | Pixels) -> Size:
    if isinstance(image, bytes):
        if header := file_header(image):
            return Size(header.width, header.height)
        image = prepare_image(image, encoding="original", exif=False)
    return Size(shape_of(image).width, shape_of(image).height)


def _write_files(files: Iterator[ImageFile], writer: FileWriter) -> None:
    batches = _batches(files)
    first = list(itertools.islice(batches, _BATCHES_WORTH_A_POOL))
    workers = usable_cores() if len(first) == _BATCHES_WORTH_A_POOL else 1
    with closing(Pool(workers)) as pool:
        for _ in Crew(pool, writer).map(itertools.chain(first, batches)):
            pass


def _batches(files: Iterator[ImageFile]) -> Iterator[list[ImageFile]]:
    batch, size = [], 0
    for file in files:
        batch.append(file)
        size += len(file.data)
        if size >= _BATCH_BYTES or len(batch) == _BATCH_FILES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def export(target: Version | list[str], folder: str, options: ExportOptions) -> Exported:
    store = storage.at(folder)
    if store.children(folder) or store.stat(folder):
        raise UsageError(f"{folder} is not empty, and nothing is ever overwritten; name a new folder with -o")
    contents = contents_of(target, options)
    catalogue, items = _Catalogue(contents, options.format), itertools.islice(contents.items, options.limit)
    _write_files(itertools.chain.from_iterable(map(catalogue.files, items)), FileWriter(folder, contents.value_range))
    exported = _write_lists(catalogue, contents, folder)
    if contents.ignores_exif:
        exported.build_flags.append("--no-exif")
    return exported


def _write_lists(catalogue: _Catalogue, contents: Contents, folder: str) -> Exported:
    store, label, info = storage.at(folder), contents.label, contents.annotations
    coco, rows, taken, channels = catalogue.coco, catalogue.rows, catalogue.taken, catalogue.channels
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
