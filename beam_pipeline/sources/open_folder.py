"""Open a folder, an archive or a glob of images as what its contents show it to be."""

import itertools
import os
import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

from beam_pipeline import storage
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.annotation import DETECTION
from beam_pipeline.sources.annotated.voc import has_xml_beside, open_beside, open_devkit, years_in_devkit
from beam_pipeline.sources.annotated.yolo import YAML_NAMES, has_yolo_labels, is_yolo, open_yolo
from beam_pipeline.sources.arguments import Argument
from beam_pipeline.sources.beside import add_labels_beside
from beam_pipeline.sources.folder_layout import find_layout, sole_wrapper
from beam_pipeline.sources.folders import LISTING_ROUNDS, FolderSource
from beam_pipeline.sources.lists.layout import Memory
from beam_pipeline.sources.source import Source
from beam_pipeline.storage.base import PAGE


def _annotated_layout(argument: Argument, path: str) -> Source | None:
    for name in YAML_NAMES:
        if storage.exists(file := storage.join(path, name)) and is_yolo(file):
            with suppress(DataError):  # class folders have such a file too, but no label files
                return open_yolo(argument._replace(name=posixpath.join(argument.name, name)), file)
    name = argument.name
    if len(years := years_in_devkit(path)) == 1:
        name, path = posixpath.join(name, years[0]), storage.join(path, years[0])
    return open_devkit(name, path, argument.options.schema)


def _images_and_masks(path: str) -> list[str] | None:
    """The two folders, if their names say that they are such a pair."""
    folders = sorted(name[:-1] for name in storage.at(path).some_children(path, 20) if name.endswith("/"))
    return folders if re.fullmatch(r"im(age|g)s?/(label|mask)s?", "/".join(folders), re.I) else None


def _unread_annotations(source: FolderSource) -> Iterator[str]:
    name, path = source.name, source.path
    if not source.labelled:
        if has_yolo_labels(path):
            yield (
                f"{name}: its YOLO label files are not read. For that, build from a data.yaml beside them, with lines "
                "such as `train: images` and `names: [cat, dog]`"
            )
        return
    if has_xml_beside(path):
        yield f"{name}: the XML files in its class folders are not read; for that, use --schema detection"
    if pair := _images_and_masks(path):
        images, masks = (shlex.quote(posixpath.join(name, folder)) for folder in pair)
        yield (
            f"{name}: its two folders are taken for classes. If one holds masks, build from `{images} --masks {masks}`"
        )
    if years := years_in_devkit(path):
        folders = shlex.join(posixpath.join(name, year) for year in years)
        yield f"{name}: its folders are taken for classes. To read them as Pascal VOC, build from `{folders}`"


def open_images(images: list[Argument]) -> Source:
    files = [storage.absolute(image.name) for image in images]
    base = storage.parent(os.path.commonprefix(files)) or "/"  # noqa: RUF071 (commonpath would spoil a URL)
    source = FolderSource(name=base, path=base, layout="", split=None, files=tuple(files))
    find_layout(source, images[0].options)
    return source


def open_folder(argument: Argument, exclude: str, memory: Memory) -> Source:
    name, path = argument.name, storage.absolute(argument.name)
    if storage.exists(path) and (wrapper := sole_wrapper(path, argument.options)):
        name, path = posixpath.join(name, wrapper), storage.join(path, wrapper)
    source = FolderSource(name=name, path=path, layout="", split=None, exclude=exclude)
    if not storage.at(path).is_folder(path):
        if not storage.has_wildcard(name):
            what = "is no regular file; save it to one" if os.path.exists(path) else "does not exist"
            raise DataError(f"{name} {what} (looked for {path})")
        source.path, source.pattern = storage.glob_base(path), path
    if exclude == source.path + "/":
        raise UsageError(f"the output folder is the source {name} itself; choose another with -o")
    options = argument.options
    wants_annotations = options.wants_annotations and not source.pattern
    if wants_annotations and (laid_out := _annotated_layout(argument._replace(name=name), path)):
        return laid_out
    tops = find_layout(source, options)
    if wants_annotations and (not source.labelled or options.schema == DETECTION) and has_xml_beside(path):
        return open_beside(name, path, source.has_split_folders)
    add_labels_beside(source, tops, options, memory)
    if wants_annotations:
        source.warnings += _unread_annotations(source)
    if (
        storage.lists_ranges(source.path)
        and not source.tables
        and any(itertools.islice(source.names(), PAGE - 1, PAGE))
    ):
        source.rounds = LISTING_ROUNDS
    return source
