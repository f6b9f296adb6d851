"""From `[SPLIT=]SOURCE` arguments to sources, with the checks that need no full read."""

import itertools
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.inputs.array_files import is_array
from beam_pipeline.inputs.streams import head
from beam_pipeline.model.formats import image_format
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.arguments import Argument, Sources, listed_paths, named_sources
from beam_pipeline.sources.arrays import ArrayName, open_arrays
from beam_pipeline.sources.beside import add_labels_beside
from beam_pipeline.sources.folder_layout import find_layout
from beam_pipeline.sources.folders import LISTING_ROUNDS, FolderSource
from beam_pipeline.sources.lists.draft import draft_list
from beam_pipeline.sources.lists.layout import Memory
from beam_pipeline.sources.lists.opening import open_lists
from beam_pipeline.sources.lists.source import ListSource
from beam_pipeline.sources.names import is_clutter
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.source import Source
from beam_pipeline.sources.splits import Opened, assign_splits
from beam_pipeline.sources.unreadable import refuse_if_known
from beam_pipeline.storage.base import PAGE

_FOLDER, _IMAGE, _ARRAY, _LIST = "folder", "image", "array", "list"


def resolve_sources(
    given: Sources, options: ReadOptions, out: str = "", is_divided: bool = False, memory: Memory | None = None
) -> list[Source]:
    """`is_divided` says that --split will divide the training rows."""
    exclude, memory = out and out + "/", memory or Memory()
    arguments = [
        Argument(named.split, name, replace(options, **{"labels": (), **named.own_options}))
        for named in named_sources(given)
        for name in _expanded(named.name)
    ]
    kinds = [_kind(argument.name) for argument in arguments]
    arguments = _with_labels(arguments, kinds, listed_paths(options.labels))
    lists = [argument for argument, kind in zip(arguments, kinds, strict=True) if kind == _LIST]
    open_ones = iter(open_lists([draft_list(one, storage.absolute(one.name), memory, exclude) for one in lists]))
    opened: list[Opened] = []
    loose: dict[str | None, list[Argument]] = {}  # images that the shell has expanded from a glob
    for argument, kind in zip(arguments, kinds, strict=True):
        if kind == _IMAGE:
            loose.setdefault(argument.split, []).append(argument)
        elif kind == _LIST:
            opened.append(Opened(next(open_ones), argument.split))
        elif kind == _FOLDER:
            opened.append(Opened(_open_folder(argument, exclude, memory), argument.split))
        else:
            opened += [Opened(array, argument.split) for array in _open_arrays(argument)]
    opened += [Opened(_open_images(images), split) for split, images in loose.items()]
    assign_splits(opened, is_divided)
    sources = [source for source, _ in opened]
    for number, source in enumerate(sources):
        source.number = number
    _check_together(sources, options)
    return sources


def _with_member(name: str) -> ArrayName:
    if found := re.fullmatch(r"(?P<file>.+\.npz):(?P<member>.+)", name, re.I):
        return ArrayName(storage.absolute(found["file"]), found["member"])
    return ArrayName(storage.absolute(name))


def _expanded(argument: str) -> Iterator[str]:
    """A glob of lists or arrays is several sources; a glob of images stays one."""
    if argument.startswith(("http://", "https://")):
        raise UsageError(f"{argument[:200]} is a web address, which is not fetched; download it first")
    path = storage.absolute(argument)
    if not storage.has_wildcard(argument) or storage.exists(path) or os.path.isdir(path) or has_image_extension(path):
        yield argument
        return
    base = storage.glob_base(path)
    matches: list[str] = []
    for match in storage.expand(path):
        if not is_clutter(match[len(base) + 1 :]):
            if has_image_extension(match) or (not matches and image_format(head(match))):
                matches = []
                break
            matches.append(match)
    if not matches:
        yield argument
    elif os.path.isabs(argument) or storage.is_remote(path):
        yield from matches
    else:
        yield from map(os.path.relpath, matches)


def _kind(name: str) -> str:
    path = _with_member(name).path
    if not storage.exists(path):
        return _FOLDER
    if has_image_extension(path) or image_format(start := head(path)):
        return _IMAGE
    refuse_if_known(name, start)
    return _ARRAY if is_array(start) else _LIST


def _with_labels(arguments: list[Argument], kinds: list[str], files: list[str]) -> list[Argument]:
    """Hand out the files of --labels: one to each array, in order, and then one to each list, or one to them all."""
    labels = [listed_paths(argument.options.labels) for argument in arguments]
    arrays, lists = ([n for n, own in enumerate(labels) if kinds[n] == kind and not own] for kind in (_ARRAY, _LIST))
    for_lists = files[len(arrays) :]
    if for_lists and not lists and _FOLDER in kinds:
        folder = arguments[kinds.index(_FOLDER)].name
        raise UsageError(
            f"--labels goes with an array or a list. If {files[-1]} names the images, build from it: "
            f"`{shlex.join([files[-1], '--root', folder])}`; for class names use --classes"
        )
    if len(for_lists) == 1 and lists:
        for_lists *= len(lists)
    if len(for_lists) not in (0, len(lists)) or any(len(own) > 1 for own in labels):
        raise UsageError("--labels goes with arrays and lists, once for each, in their order; for names use --classes")
    for place, file in [*zip(arrays, files, strict=False), *zip(lists, for_lists, strict=False)]:
        labels[place] = [file]
    return [
        argument._replace(options=replace(argument.options, labels=tuple(map(storage.absolute, own))))
        for argument, own in zip(arguments, labels, strict=True)
    ]


def _open_arrays(argument: Argument) -> list[Source]:
    labels = next(map(_with_member, listed_paths(argument.options.labels)), None)
    return open_arrays(argument.name, _with_member(argument.name), labels, argument.options)


def _open_images(images: list[Argument]) -> Source:
    files = [storage.absolute(image.name) for image in images]
    base = storage.parent(os.path.commonprefix(files)) or "/"  # noqa: RUF071 (commonpath would spoil a URL)
    source = FolderSource(name=base, path=base, layout="", split=None, files=tuple(files))
    find_layout(source, images[0].options)
    return source


def _open_folder(argument: Argument, exclude: str, memory: Memory) -> Source:
    name, path = argument.name, _with_member(argument.name).path
    source = FolderSource(name=name, path=path, layout="", split=None, exclude=exclude)
    if not storage.at(path).is_folder(path):
        if not storage.has_wildcard(name):
            what = "is no regular file; save it to one" if os.path.exists(path) else "does not exist"
            raise DataError(f"{name} {what} (looked for {path})")
        source.path, source.pattern = storage.glob_base(path), path
    if exclude == source.path + "/":
        raise UsageError(f"the output folder is the source {name} itself; choose another with -o")
    add_labels_beside(source, find_layout(source, argument.options), argument.options, memory)
    if (
        storage.lists_ranges(source.path)
        and not source.tables
        and any(itertools.islice(source.names(), PAGE - 1, PAGE))
    ):
        source.rounds = LISTING_ROUNDS
    return source


def _check_together(sources: list[Source], options: ReadOptions) -> None:
    by_type = {source.label_type: source.name for source in sources if source.label_type not in ("none", "blank")}
    if len(by_type) > 1 and set(by_type) != {"int", "float"}:
        (first, one), (second, other) = list(by_type.items())[:2]
        raise DataError(
            f"{one} has {first} labels and {other} has {second} labels; make them agree, "
            "or read them all alike with --label-type"
        )
    lists = [source for source in sources if isinstance(source, ListSource)]
    if len(lists) < len(sources) and (options.split_by is not None or not options.image):
        raise UsageError("--split-by and --no-image need columns, so every source must be a list")
    lists += [table for source in sources if isinstance(source, FolderSource) for table in source.tables.values()]
    headers = [(*(one.reading.file.header or ()), *(one.reading.joined_header or ())) for one in lists]
    titles = {title.casefold() for header in headers for title in header}
    for column in options.feature:
        if column.casefold() not in titles and not re.fullmatch(r"(column_)?[0-9]+", column):
            raise UsageError(f"--feature {column}: no list has such a column")
