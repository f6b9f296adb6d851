"""Tell what each argument is, by its content."""

import enum
import fnmatch
import os
import posixpath
import re
from collections.abc import Iterator

from beam_pipeline import storage
from beam_pipeline.dataset.head import is_dataset
from beam_pipeline.errors import UsageError
from beam_pipeline.inputs.array_files import is_array
from beam_pipeline.inputs.streams import head
from beam_pipeline.model.formats import image_format
from beam_pipeline.model.lots import BY_SOURCE
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources import cifar, tables
from beam_pipeline.sources.annotated.coco import coco_files_in, is_coco
from beam_pipeline.sources.annotated.yolo import is_yolo
from beam_pipeline.sources.arguments import Argument
from beam_pipeline.sources.arrays import ArrayName
from beam_pipeline.sources.names import is_clutter
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.unreadable import refuse_if_known
from beam_pipeline.storage import archives
from beam_pipeline.tfrecord.files import is_record_name
from beam_pipeline.tfrecord.framing import is_record_start

_LOOKED_AT = 1000  # files of a folder


class Kind(enum.Enum):
    FOLDER = enum.auto()  # or an archive, or a glob of images
    IMAGE = enum.auto()
    ARRAY = enum.auto()
    LIST = enum.auto()
    TABLE = enum.auto()  # that holds the images
    RECORDS = enum.auto()
    DATASET = enum.auto()
    CIFAR = enum.auto()
    COCO = enum.auto()
    YOLO = enum.auto()


def with_member(name: str) -> ArrayName:
    if found := re.fullmatch(r"(?P<file>.+\.npz):(?P<member>.+)", name, re.I):
        return ArrayName(storage.absolute(found["file"]), found["member"])
    return ArrayName(storage.absolute(name))


def _is_file(path: str) -> bool:
    """An archive counts as a folder."""
    return storage.exists(path) and not (
        archives.ENDINGS.search(storage.base_name(path)) and storage.at(path).is_folder(path)
    )


def kind_of(argument: Argument) -> Kind:
    path = with_member(argument.name).path
    if not _is_file(path):
        return Kind.DATASET if not storage.has_wildcard(argument.name) and is_dataset(path) else Kind.FOLDER
    if has_image_extension(path):
        return Kind.IMAGE
    if cifar.label_bytes(path):
        return Kind.CIFAR
    start = head(path)
    if is_record_start(start):
        return Kind.RECORDS
    if image_format(start):
        return Kind.IMAGE
    refuse_if_known(argument.name, start)
    if is_yolo(path):
        return Kind.YOLO
    if argument.options.image and is_coco(path, start):
        return Kind.COCO
    if start.startswith(b"PAR1") and tables.image_column(path, argument.options):
        return Kind.TABLE
    return Kind.ARRAY if is_array(start) else Kind.LIST


def expanded(argument: str, options: ReadOptions) -> Iterator[str]:
    """A glob or a folder of tables, records, archives or COCO files is several sources; one of images stays one."""
    if argument.startswith(("http://", "https://")):
        raise UsageError(f"{argument[:200]} is a web address, which is not fetched; download it first")
    path = storage.absolute(argument)
    if has_image_extension(path) or _is_file(path):
        yield argument
    elif options.wants_annotations and not storage.has_wildcard(argument) and (names := _coco_files(path)):
        yield from (posixpath.join(argument, name) for name in names)
    elif not storage.has_wildcard(argument) or storage.exists(path) or os.path.isdir(path):
        yield from [posixpath.join(argument, name) for name in _packed_files(path)] or [argument]
    elif options.shard_by == BY_SOURCE and (folders := _matching_folders(path)):
        for batch in _as_given(sorted([*folders, *_archives_beside_folders(argument, path)]), argument):
            yield from expanded(batch, options)
    else:
        matches = _matches(path)
        _check_no_folder_is_lost(argument, path, matches)
        yield from _as_given(matches, argument) or [argument]


def _coco_files(folder: str) -> list[str]:
    """Packing a folder puts its name before every member."""
    names = coco_files_in(folder)
    if not names and storage.exists(folder):
        match [name for name in storage.at(folder).children(folder) if not is_clutter(name)]:
            case [top] if top.endswith("/"):
                return [top + name for name in coco_files_in(storage.join(folder, top.removesuffix("/")))]
    return names


def _check_no_folder_is_lost(argument: str, pattern: str, matches: list[str]) -> None:
    """A folder beside an archive may hold more images, or the same ones unpacked."""
    archive = next((match for match in matches if archives.ENDINGS.search(storage.base_name(match))), None)
    if archive and (folder := next(filter(_holds_images, sorted(_matching_folders(pattern))), None)):
        raise UsageError(
            f"{argument} matches both the archive {storage.shortened(archive)} and the folder "
            f"{storage.shortened(folder)}; narrow the pattern to the archives, or name each source, or use "
            "--shard-by source to take them all"
        )


def _holds_images(folder: str) -> bool:
    """Loose or packed. A dataset does not count, since it may be this build's own output."""
    if is_dataset(folder):
        return False
    names = (name for name, _ in storage.at(folder).walk(folder) if not is_clutter(name))
    return any(map(has_image_extension, names)) or bool(_packed_files(folder))


def _as_given(paths: list[str], argument: str) -> list[str]:
    if os.path.isabs(argument) or storage.is_remote(argument):
        return paths
    return list(map(os.path.relpath, paths))


def _matches(pattern: str) -> list[str]:
    """None, if they are images."""
    base = storage.glob_base(pattern)
    matches: list[str] = []
    for match in storage.expand(pattern):
        if not is_clutter(match[len(base) + 1 :]):
            if has_image_extension(match) or (not matches and _is_file(match) and image_format(head(match))):
                return []
            matches.append(match)
    return matches


def _matching_folders(pattern: str) -> list[str]:
    """As in batches/* or batches/*/images. A pattern with ** is one for files."""
    base = storage.glob_base(pattern)
    folders = [] if "**" in pattern else [base]
    for wanted in pattern[len(base) :].strip("/").split("/"):
        folders = [
            storage.join(folder, name.removesuffix("/"))
            for folder in folders
            for name in storage.at(folder).children(folder)
            if fnmatch.fnmatchcase(name, wanted + "/") and not is_clutter(name.removesuffix("/"))
        ]
    return folders


def _archives_beside_folders(argument: str, pattern: str) -> list[str]:
    files = [match for match in storage.expand(pattern) if not is_clutter(storage.base_name(match))]
    for file in files:
        if not archives.ENDINGS.search(storage.base_name(file)):
            raise UsageError(
                f"{argument} matches both folders and the file {storage.shortened(file)}, so it is not clear which are "
                "the sources of --shard-by source; narrow the pattern to one kind, as in 'days/2*' or 'days/*.csv'"
            )
    return files


def _is_archive(path: str, folder: str) -> bool:
    return bool(archives.ENDINGS.search(storage.base_name(path))) and not storage.is_in_archive(folder)


def _packed_files(folder: str) -> list[str]:
    """The files that hold the images of a folder which has no loose ones."""
    if is_dataset(folder):
        return []
    names = (name for name, _ in storage.at(folder).walk(folder) if not is_clutter(name))
    found: list[str] = []
    for count, name in enumerate(names):
        path = storage.join(folder, name)
        if has_image_extension(name) or (count == _LOOKED_AT and not found):
            return []
        if is_record_name(name) or name.endswith(".parquet") or cifar.label_bytes(path) or _is_archive(path, folder):
            found.append(name)
    return found
