"""From the sources that the user named to their descriptions."""

import dataclasses
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.dataset.head import is_dataset
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.partitions import BY_SOURCE
from beam_pipeline.sources.arguments import Named, listed_paths
from beam_pipeline.sources.description import (
    CocoDescription,
    Description,
    FolderDescription,
    LabelRule,
    ListDescription,
)
from beam_pipeline.sources.detect.arrays import describe_arrays, with_member
from beam_pipeline.sources.detect.coco import describe_coco, takes_keypoints
from beam_pipeline.sources.detect.exports import describe_export
from beam_pipeline.sources.detect.file_kinds import Kind, kind_of_file
from beam_pipeline.sources.detect.folders import describe_folder
from beam_pipeline.sources.detect.globs import expanded
from beam_pipeline.sources.detect.images import check_pinned_folder, describe_images
from beam_pipeline.sources.detect.inventory import Inventory, take_inventory
from beam_pipeline.sources.detect.lists import describe_list
from beam_pipeline.sources.detect.own_export import describe_own_export
from beam_pipeline.sources.detect.packed import describe_dataset, describe_packed
from beam_pipeline.sources.detect.parquet import describe_parquet, holds_its_images
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument, Context, Described
from beam_pipeline.sources.detect.signatures import export_format, foreign_kind
from beam_pipeline.sources.detect.splits import named_split, split_in_file_name
from beam_pipeline.sources.detect.tars import assumed_descriptions
from beam_pipeline.sources.detect.upgrade import with_kept_split
from beam_pipeline.sources.detect.yolo import describe_yolo
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read.exports.table import FORMATS

_OF_FOLDERS = "if it matches folders, end it with /** to take their images, or give --shard-by source"
# The kinds of which one file is one source.
_DETECTORS: dict[Kind, Callable[[Argument], Description]] = {
    Kind.COCO: describe_coco,
    Kind.EXPORT: describe_export,
    Kind.YOLO: describe_yolo,
    Kind.PACKED: describe_packed,
    Kind.DATASET: describe_dataset,
}


def describe_sources(named: list[Named], options: ReadOptions, context: Context) -> list[Described]:
    arguments, pinned = [], []
    for origin, one in enumerate(named):
        own = dataclasses.replace(options, **{"labels": (), **one.own_options})
        for name in [one.name] if one.description else expanded(one.name, own):
            path, member = with_member(name)
            argument = Argument(name, path, one.split, own, context, origin, member)
            if isinstance(one.description, FolderDescription):
                check_pinned_folder(argument, one.description)
            if one.description:
                pinned.append((argument, one.description))
            else:
                arguments.append(argument)
    arguments = _with_labels(arguments, listed_paths(options.labels))
    found = _describe([with_kept_split(argument, _describe_files) for argument in arguments])
    return sorted(found + pinned, key=lambda pair: pair[0].origin) if pinned else found


def _kind_of(argument: Argument) -> Kind:
    path = argument.path
    if not storage.exists(path):
        return Kind.DATASET if not storage.has_wildcard(argument.name) and is_dataset(path) else Kind.FOLDER
    kind = kind_of_file(argument)
    if kind is Kind.FOREIGN:
        raise DataError(f"{argument.name} is {foreign_kind(path)}")
    if kind is Kind.EXPORT and (found := FORMATS[str(export_format(path))]).ending:
        folder = os.path.dirname(argument.name) or "."
        names = folder, os.path.normpath(os.path.join(folder, ".."))
        answers = [Answer(f"the folder {name} is read", sources=[Named(argument.split, name, {})]) for name in names]
        what = f"one of {found.title}'s {found.ending[1:].upper()} files"
        raise Ambiguous(f"{argument.name} is {what}; name the folder that holds the set", answers)
    if (kind is Kind.PARQUET and not holds_its_images(argument)) or (kind is Kind.COCO and not argument.options.image):
        return Kind.LIST
    return kind


def _describe(arguments: list[Argument]) -> list[Described]:
    with_kinds = []
    for argument in arguments:
        with _asked_about([argument], arguments):
            with_kinds.append((argument, _kind_of(argument)))
    lists = [argument for argument, kind in with_kinds if kind is Kind.LIST]
    assumed = assumed_descriptions([argument for argument, kind in with_kinds if kind is Kind.FOLDER], _describe_files)
    found: list[Described] = []
    # Files that make one source together.
    loose_images, parquet_files = defaultdict(list), defaultdict(list)
    for argument, kind in with_kinds:
        if argument.path in assumed:
            found.append((argument, assumed[argument.path]))
        elif kind is Kind.IMAGE:  # the shell has expanded a glob
            loose_images[argument.split].append(argument)
        elif kind is Kind.PARQUET:
            place = argument.path if argument.options.shard_by == BY_SOURCE else storage.parent(argument.path)
            parquet_files[argument.split, split_in_file_name(argument), place, str(argument.options)].append(argument)
        else:
            with _asked_about([argument], arguments):
                found += [(argument, one) for one in _describe_one(argument, kind, lists)]
    for describe, groups in ((_describe_loose, loose_images.values()), (describe_parquet, parquet_files.values())):
        for group in groups:
            with _asked_about(group, arguments):
                found.append((group[0], describe(group)))
    return _split_labels_alike(_with_keypoints(found))


@contextmanager
def _asked_about(subjects: list[Argument], arguments: list[Argument]) -> Iterator[None]:
    """An answer that replaces one of a glob's or a folder's files keeps the others."""
    try:
        yield
    except Ambiguous as question:
        question.origin = subjects[0].origin
        others = [one.named() for one in arguments if one.origin == question.origin and one not in subjects]
        question.answers = [
            answer._replace(sources=[*answer.sources, *others]) if answer.sources else answer
            for answer in question.answers
        ]
        raise


def _describe_one(argument: Argument, kind: Kind, lists: list[Argument]) -> Sequence[Description]:
    if argument.context.output == argument.path:
        raise UsageError(f"the output folder is the source {argument.name} itself; choose another with -o")
    if kind in _DETECTORS:
        return [_DETECTORS[kind](argument)]
    if kind is Kind.LIST:
        return [describe_list(argument, [other for other in lists if other is not argument])]
    if kind is Kind.ARRAY:
        return describe_arrays(argument)
    if storage.at(argument.path).is_folder(argument.path):
        return describe_own_export(argument, _describe_files) or describe_folder(argument, _describe_files)
    if not storage.has_wildcard(argument.name):
        what = "is no regular file; save it to one" if os.path.exists(argument.path) else "does not exist"
        raise DataError(f"{argument.name} {what} (looked for {argument.path})")
    base = dataclasses.replace(argument, path=storage.glob_base(argument.path))
    pattern = argument.path[len(base.path) :].lstrip("/")
    if not (inventory := take_inventory(base, pattern)).images:
        raise DataError(f"{argument.name}: there are no images in {argument.path}; {_OF_FOLDERS}")
    return [replace(describe_images(base, inventory, named_split(base), is_glob=True), glob=pattern)]


def _describe_files(files: list[Argument]) -> list[Description]:
    return [description for _, description in _describe(files)]


def _describe_loose(images: list[Argument]) -> Description:
    files = tuple(image.path for image in images)
    folder = storage.parent(os.path.commonprefix(files)) or "/"  # noqa: RUF071 (commonpath would spoil a URL)
    base = dataclasses.replace(images[0], name=storage.shortened(folder), path=folder)
    inventory = Inventory([file[len(folder) :].lstrip("/") for file in files], [])
    return replace(describe_images(base, inventory, named_split(base), is_glob=True), files=files)


def _with_keypoints(found: list[Described]) -> list[Described]:
    """COCO's keypoints join its instances."""
    cocos = [pair for pair in found if isinstance(pair[1], CocoDescription)]
    for (argument, first), (_, second) in itertools.permutations(cocos, 2):
        if joined := takes_keypoints(argument, first, second):
            return _with_keypoints([(one, joined if its is first else its) for one, its in found if its is not second])
    return found


def _split_labels_alike(found: list[Described]) -> list[Described]:
    """If one list has `sea lion|dog`, then `sea lion` in another is one class too."""
    lists = {place: one for place, (_, one) in enumerate(found) if isinstance(one, ListDescription)}
    rules = {place: rule for place, one in lists.items() if (rule := one.roles.label) and _lists_names(rule)}
    if not all(rule.on_spaces for rule in rules.values()):
        for place, rule in rules.items():
            roles = replace(lists[place].roles, label=replace(rule, on_spaces=False))
            found[place] = found[place][0], replace(lists[place], roles=roles)
    return found


def _lists_names(rule: LabelRule) -> bool:
    return rule.type == "name" and rule.several and len(rule.columns) == 1 and not rule.flags


def _with_labels(arguments: list[Argument], files: list[str]) -> list[Argument]:
    """Hand out the files of --labels: one to each array, in order, and then one to each list, or one to them all."""
    labels = [listed_paths(argument.options.labels) for argument in arguments]
    kinds = [_kind_of(argument) if files and not own else None for argument, own in zip(arguments, labels, strict=True)]
    arrays, lists = ([place for place, one in enumerate(kinds) if one is kind] for kind in (Kind.ARRAY, Kind.LIST))
    for_lists = files[len(arrays) :]
    if for_lists and not lists and Kind.FOLDER in kinds:
        folder = arguments[kinds.index(Kind.FOLDER)]
        as_list = Named(folder.split, files[-1], {"root": folder.name})
        raise Ambiguous(
            "--labels goes with an array or a list; for class names use --classes",
            [Answer(f"{files[-1]} names the images", {"labels": ()}, [as_list])],
            origin=folder.origin,
        )
    if len(for_lists) == 1 and lists:
        for_lists *= len(lists)
    if len(for_lists) not in (0, len(lists)) or any(len(own) > 1 for own in labels):
        raise UsageError("--labels goes with arrays and lists, once for each, in their order; for names use --classes")
    for place, file in [*zip(arrays, files, strict=False), *zip(lists, for_lists, strict=False)]:
        labels[place] = [file]
    return [
        one.with_options(labels=tuple(map(storage.absolute, own))) for one, own in zip(arguments, labels, strict=True)
    ]
