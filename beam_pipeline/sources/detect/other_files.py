"""Sort the files of a folder that are no images by what they hold."""

import itertools
import posixpath
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.sources.detect.coco import holds_objects
from beam_pipeline.sources.detect.draft import draft_list
from beam_pipeline.sources.detect.file_kinds import Kind, kind_of_file
from beam_pipeline.sources.detect.inventory import Inventory
from beam_pipeline.sources.detect.question import Ambiguous, Argument
from beam_pipeline.sources.detect.signatures import export_format, foreign_kind
from beam_pipeline.sources.names import stem_of
from beam_pipeline.sources.read.dialect import mentions_image
from beam_pipeline.sources.read.files import is_empty, is_note
from beam_pipeline.sources.read.text import read_lines
from beam_pipeline.sources.read.yolo import holds_yolo_rows

_ALIKE = 40  # of more files than this with one ending, a few stand for all
_TRIED = 8
_CLASS_TABLE = re.compile(
    r"classes|class_?(names|index|dict|list|map)|names|wnids|label_?map|_to_|batches\.meta|darknet\.labels", re.I
)
_OF_LABELS = (".csv", ".json", ".jsonl", ".tsv", ".xlsx", ".xml")
_PACKED = (Kind.FOLDER, Kind.ARRAY, Kind.PARQUET, Kind.PACKED)

Content = Literal["coco", "exports", "yaml", "yolo_rows", "lists", "class_tables", "packed", "unread", "notes"]
_OF_KIND: dict[Kind, Content] = {Kind.EXPORT: "exports", Kind.YOLO: "yaml", **dict.fromkeys(_PACKED, "packed")}


@dataclass
class OtherFiles:
    """Names are relative to the folder."""

    coco: list[str] = field(default_factory=list)
    exports: list[str] = field(default_factory=list)  # of labelling tools
    yaml: list[str] = field(default_factory=list)
    yolo_rows: list[str] = field(default_factory=list)
    lists: list[str] = field(default_factory=list)  # that name images
    class_tables: list[str] = field(default_factory=list)
    packed: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # and empty files
    reasons: dict[str, str] = field(default_factory=dict)  # why some files cannot be read


def sort_other_files(argument: Argument, inventory: Inventory) -> OtherFiles:
    others, groups = OtherFiles(), defaultdict(list)
    stems = {stem_of(posixpath.basename(name)) for name in inventory.images} if inventory.others else set()
    for name in inventory.others:
        base, ending = posixpath.splitext(posixpath.basename(name))
        groups[ending.lower(), base in stems or base.partition(".")[0] in stems].append(name)

    def content_of(name: str, is_paired: bool) -> Content:
        try:
            return _content_of(argument, name, inventory, stems, is_paired)
        except (DataError, Rejected) as error:
            others.reasons[name] = str(error)
            return "unread"

    for (ending, is_paired), names in groups.items():
        if len(names) <= _ALIKE and not is_paired:
            for name in names:
                getattr(others, content_of(name, is_paired)).append(name)
            continue
        spread = itertools.chain(names[:: len(names) // _TRIED + 1], names)
        filled = (name for name in spread if not is_empty(argument.path_of(name)))
        seen = [content_of(name, is_paired) for name in itertools.islice(filled, _TRIED)]
        are_all_blank = not seen and ending == ".txt"  # as YOLO's are for images without objects
        known = (content for content in seen if content not in ("unread", "notes", "class_tables"))
        getattr(others, next(known, "notes" if are_all_blank else "unread")).extend(names)
    return others


def by_format(argument: Argument, exports: list[str]) -> dict[str, list[str]]:
    """Of many files with one ending, the first that shows its format speaks for all."""
    formats, by_ending = defaultdict(list), defaultdict(list)
    for name in exports:
        by_ending[posixpath.splitext(name)[1].lower()].append(name)
    for names in by_ending.values():
        paths = [argument.path_of(name) for name in names]
        usual = next(filter(None, map(export_format, paths)))
        for name, path in zip(names, paths, strict=True):
            formats[(len(names) <= _ALIKE and export_format(path)) or usual].append(name)
    return formats


def _content_of(argument: Argument, name: str, inventory: Inventory, stems: set[str], is_paired: bool) -> Content:
    """`is_paired` says that an image has its name."""
    path = argument.path_of(name)
    if is_empty(path):
        if name.lower().endswith(_OF_LABELS):
            raise DataError("it is empty, as after an export that was cut short")
        return "notes"
    kind = kind_of_file(argument.inside(name))
    if kind is Kind.COCO and holds_objects(path):
        return "coco"
    if kind in _OF_KIND:
        return _OF_KIND[kind]
    if kind is not Kind.LIST:
        raise DataError(f"it is {foreign_kind(path) or 'a COCO file of captions'}")
    if name.endswith(".txt") and holds_yolo_rows(path):
        return "yolo_rows"
    if is_paired:
        return "unread"
    is_a_note = is_note(path)
    if (is_a_note or _is_class_table(path, inventory)) and not _may_be_about_images(path, inventory, stems):
        return "notes" if is_a_note else "class_tables"
    return "lists" if _names_images(list_argument(argument, name)) else "unread"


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
        lines = [line.text for line in read_lines(path, None, most=len(inventory.images) + 200)]
    except DataError:
        return False
    words = [re.findall(r"[^\s,;:\"'{}[\]]+", line.replace("\\", "/")) for line in lines[:200]]
    starts = (some if len(lines) == 1 else some[:2] for some in words)  # JSON may be all on one line
    if sum(not stems.isdisjoint(map(posixpath.basename, some)) for some in starts) * 2 >= max(1, len(words) - 2):
        return len(lines) == 1 or len(words) >= min(len(stems), 200) / 10
    return len(lines) == len(inventory.images) > len(set(lines))


def _names_images(argument: Argument) -> bool:
    try:
        return draft_list(argument).images is not None
    except Ambiguous as question:
        if sheets := [answer.options["sheet"] for answer in question.answers if "sheet" in answer.options]:
            for sheet in sheets:
                with suppress(DataError):
                    return _names_images(argument.with_options(sheet=sheet))
            return False
        if any(answer.options.get("image", True) and "shape" not in answer.options for answer in question.answers):
            return True
        raise
