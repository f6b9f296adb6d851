"""Sort the files of a folder that are no images by what they hold."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass, field

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.sources.detect.coco import holds_objects
from beam_pipeline.sources.detect.draft import draft_list
from beam_pipeline.sources.detect.inventory import Inventory
from beam_pipeline.sources.detect.question import Ambiguous, Argument
from beam_pipeline.sources.detect.signatures import Kind, foreign_kind, kind_of_file
from beam_pipeline.sources.names import stem_of
from beam_pipeline.sources.read.dialect import mentions_image
from beam_pipeline.sources.read.files import is_empty, is_note
from beam_pipeline.sources.read.text import read_names
from beam_pipeline.sources.read.yolo import holds_yolo_rows

_ALIKE = 40  # of more files than this with one ending, a few stand for all
_MAX_LISTS = 24
_CLASS_TABLE = re.compile(r"classes|class_?(names|index|dict|list|map)|names|wnids|label_?map|_to_|batches\.meta", re.I)
_PACKED = (Kind.FOLDER, Kind.ARRAY, Kind.CIFAR, Kind.PARQUET, Kind.RECORDS)


@dataclass
class Contents:
    """Names are relative to the folder. Notes and empty files are left out."""

    coco: list[str] = field(default_factory=list)
    voc: list[str] = field(default_factory=list)
    yaml: list[str] = field(default_factory=list)
    yolo_rows: list[str] = field(default_factory=list)
    lists: list[str] = field(default_factory=list)  # that name images
    class_tables: list[str] = field(default_factory=list)
    packed: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)  # why some of those cannot be read


def sort_contents(argument: Argument, inventory: Inventory) -> Contents:
    contents, groups = Contents(), defaultdict(list)
    stems = {stem_of(posixpath.basename(name)) for name in inventory.images} if inventory.others else set()
    for name in inventory.others:
        base, ending = posixpath.splitext(posixpath.basename(name))
        groups[ending.lower(), base in stems or base.partition(".")[0] in stems].append(name)
    for (_, is_paired), names in groups.items():
        if len(names) <= _ALIKE and not is_paired:
            for name in names:
                _place_of(argument, name, contents, inventory, stems).append(name)
            continue
        some = [name for name in names[:: len(names) // _ALIKE + 1] if not is_empty(storage.join(argument.path, name))]
        places = [_place_of(argument, name, contents, inventory, stems, is_one_of_many=True) for name in some[:8]]
        known = next((place for place in places if place is not contents.unread), contents.unread if some else [])
        known += names
    return contents


def _place_of(
    argument: Argument,
    name: str,
    contents: Contents,
    inventory: Inventory,
    stems: set[str],
    is_one_of_many: bool = False,
) -> list[str]:
    """The list of `contents` that a file belongs in."""
    path = storage.join(argument.path, name)
    try:
        if is_empty(path):
            return []
        kind = argument.context.once(("kind", path), lambda: kind_of_file(path))
        if kind is Kind.COCO and holds_objects(path):
            return contents.coco
        if kind in (Kind.VOC, Kind.YOLO):
            return contents.voc if kind is Kind.VOC else contents.yaml
        if kind in _PACKED:
            return contents.packed
        if kind is not Kind.LIST:
            raise DataError(f"it is {foreign_kind(path) or 'a COCO file of captions or of panoptic segments'}")
        if is_one_of_many or name.endswith(".txt"):
            if name.endswith(".txt") and holds_yolo_rows(path):
                return contents.yolo_rows
            if is_one_of_many:
                return contents.unread
        is_a_note = is_note(path)
        if (is_a_note or _is_class_table(path, inventory)) and not _may_be_about_images(path, inventory, stems):
            return [] if is_a_note else contents.class_tables
        if len(contents.lists) < _MAX_LISTS and _names_images(list_argument(argument, name)):
            return contents.lists
    except (DataError, Rejected) as error:
        contents.reasons[name] = str(error)
    return contents.unread


def list_argument(argument: Argument, name: str) -> Argument:
    """For a folder, --root says where the keys start, and not where a list's paths do."""
    return argument.inside(name).with_options(root=None, masks=None, labels=(), ignore=())


def _is_class_table(path: str, inventory: Inventory) -> bool:
    """It explains the classes and labels no image, as its name shows, or its row for each class folder."""
    folders = {posixpath.basename(posixpath.dirname(name)) for name in inventory.images}
    start = storage.at(path).read(path, 0, 1 << 20).decode(errors="replace")
    firsts = [re.split(r"[\s,;:]+", line.strip(' "'))[0].strip('"') for line in start.splitlines() if line.strip()]
    has_row_for_each = len(folders) > 1 and folders <= set(firsts) and len(set(firsts)) == len(firsts)
    return bool(has_row_for_each or _CLASS_TABLE.search(storage.base_name(path))) and not mentions_image(start)


def _may_be_about_images(path: str, inventory: Inventory, stems: set[str]) -> bool:
    """Ids without an extension read like a list of names, and so does a label for each image."""
    try:
        lines = read_names(path)
    except DataError:
        return False
    words = (re.split(r"[\s,;]+", line.replace("\\", "/"))[:2] for line in lines[:200])
    words = (list(map(posixpath.basename, some)) for some in words)
    if sum(not stems.isdisjoint(some) for some in words) * 2 > len(lines[:200]) >= min(len(stems), 200) / 10:
        return True
    return len(lines) == len(inventory.images) > len(set(lines))


def _names_images(argument: Argument) -> bool:
    try:
        return draft_list(argument).images is not None
    except Ambiguous as question:
        if any(answer.options.get("image", True) and "shape" not in answer.options for answer in question.answers):
            return True
        raise
