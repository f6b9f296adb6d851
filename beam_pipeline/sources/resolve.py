"""From `[SPLIT=]SOURCE` arguments to sources, with the checks that need no full read."""

import re
import shlex
import uuid
from collections import defaultdict
from dataclasses import replace

from beam_pipeline import storage
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.annotation import DETECTION
from beam_pipeline.model.lots import BY_SOURCE
from beam_pipeline.model.refs import Form
from beam_pipeline.model.sample import DEFAULT_SPLIT
from beam_pipeline.sources.annotated.box_lists import open_box_list
from beam_pipeline.sources.annotated.coco import CocoSource, open_coco, takes_keypoints
from beam_pipeline.sources.annotated.masks import MaskedSource, mask_column, mask_pattern, with_masks
from beam_pipeline.sources.annotated.yolo import open_yolo
from beam_pipeline.sources.arguments import Argument, Sources, listed_paths, named_sources
from beam_pipeline.sources.arrays import ArraySource, open_arrays
from beam_pipeline.sources.cifar import open_cifar
from beam_pipeline.sources.folders import FolderSource
from beam_pipeline.sources.kinds import Kind, expanded, kind_of, with_member
from beam_pipeline.sources.lists.box_columns import box_columns
from beam_pipeline.sources.lists.draft import Draft, draft_list
from beam_pipeline.sources.lists.layout import Memory
from beam_pipeline.sources.lists.opening import open_lists
from beam_pipeline.sources.lists.source import ListSource
from beam_pipeline.sources.open_folder import open_folder, open_images
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.records import open_dataset, open_record_file
from beam_pipeline.sources.source import Source
from beam_pipeline.sources.splits import Opened, assign_splits
from beam_pipeline.sources.tables import image_column, open_table
from beam_pipeline.sources.unheeded import unheeded_flags
from beam_pipeline.storage import archives
from beam_pipeline.storage.archives import ENDINGS, ArchiveSetup


def resolve_sources(
    given: Sources,
    options: ReadOptions,
    out: str = "",
    is_divided: bool = False,
    memory: Memory | None = None,
    setup: ArchiveSetup | None = None,
) -> list[Source]:
    """`is_divided` says that --split will divide the training rows."""
    setup = setup or ArchiveSetup(encoding=options.list_encoding, build=uuid.uuid4().hex)
    before = archives.setup.set(setup)
    try:
        opened = _open_all(given, options, out, memory or Memory())
    finally:
        archives.setup.reset(before)
    assign_splits(opened, is_divided, are_batches=options.shard_by is not None)
    sources = _without_second_files([source for source, _ in opened])
    for number, source in enumerate(sources):
        source.number, source.archives = number, setup if setup.used else None
    _check_together(sources, options)
    sources[0].warnings += unheeded_flags(sources, options)
    if options.shard_column and (bare := next(filter(_has_no_columns, sources), None)):
        raise UsageError(f"--shard-by {options.shard_by}: {bare.name} has no columns; use --shard-by source or label")
    return sources


def _open_all(given: Sources, options: ReadOptions, out: str, memory: Memory) -> list[Opened]:
    exclude = out and out + "/"
    arguments = []
    for named in named_sources(given):
        own = replace(options, **{"labels": (), **named.own_options})
        arguments += [Argument(named.split, name, own) for name in expanded(named.name, own)]
    kinds = list(map(kind_of, arguments))
    arguments = [_without_labels(one) if one.options.masks is not None else one for one in arguments]
    arguments = _with_labels(arguments, kinds, listed_paths(options.labels))
    lists = [argument for argument, kind in zip(arguments, kinds, strict=True) if kind is Kind.LIST]
    open_ones = iter(_open_lists([draft_list(one, storage.absolute(one.name), memory, exclude) for one in lists]))
    opened: list[Opened] = []
    loose: dict[str | None, list[Argument]] = defaultdict(list)  # images that the shell has expanded from a glob
    tables: dict[object, list[Argument]] = defaultdict(list)  # the files of one split in one folder
    for argument, kind in zip(arguments, kinds, strict=True):
        if kind is Kind.IMAGE:
            loose[argument.split].append(argument)
        elif kind is Kind.TABLE:
            together = argument.name if options.shard_by == BY_SOURCE else storage.parent(argument.name)
            tables[argument.split, argument.likely_split, together, str(argument.options)].append(argument)
        elif kind is Kind.LIST:
            opened.append(Opened(_masked(next(open_ones), argument), argument.split))
        else:
            opened += [
                Opened(_masked(one, argument), argument.split) for one in _open_one(argument, kind, exclude, memory)
            ]
    opened += [Opened(_masked(open_images(images), images[0]), split) for split, images in loose.items()]
    for first, *others in tables.values():
        column = str(image_column(storage.absolute(first.name), first.options))
        opened.append(Opened(open_table([one.name for one in (first, *others)], column, first.options), first.split))
    return opened


def _without_labels(argument: Argument, **features: str) -> Argument:
    """A mask is all the label that an image has."""
    options = argument.options
    return argument._replace(options=replace(options, label_type="none", feature={**options.feature, **features}))


def _masked(source: Source, argument: Argument) -> Source:
    if argument.options.masks is None:
        return source
    if source.schema or source.form is not Form.ENCODED:
        raise UsageError(f"--masks goes with a folder or a list of image files, and {source.name} is neither")
    return with_masks(source, mask_pattern(source, storage.absolute(argument.options.masks)))


def _open_lists(drafts: list[Draft]) -> list[Source]:
    """As lists of labels, of boxes or of masks."""
    boxes = {id(one): open_box_list(one) for one in drafts if one.argument.options.schema == DETECTION}
    others = [draft for draft in drafts if id(draft) not in boxes]
    masks = {id(draft): column for draft in others if (column := mask_column(draft))}
    for draft in (draft for draft in others if id(draft) in masks):
        draft.argument, draft.roles = _without_labels(draft.argument, **{masks[id(draft)].title: "bytes"}), None
    found: dict[int, Source] = dict(boxes)
    for draft, source in zip(others, open_lists(others), strict=True):
        if draft.paths and box_columns(draft.grid):
            source.warnings.append(f"{source.name} has boxes, which are kept as plain features; use --schema detection")
        found[id(draft)] = with_masks(source, masks[id(draft)]) if id(draft) in masks else source
    return [found[id(draft)] for draft in drafts]


def _without_second_files(sources: list[Source]) -> list[Source]:
    """COCO's keypoints join its instances."""
    cocos = [source for source in sources if isinstance(source, CocoSource)]
    joined = [second for second in cocos if any(takes_keypoints(first, second) for first in cocos)]
    if joined:
        for source in cocos:
            source.warnings = [warning for warning in source.warnings if "several sources" not in warning]
    return [source for source in sources if not any(source is second for second in joined)]


def _open_one(argument: Argument, kind: Kind, exclude: str, memory: Memory) -> list[Source]:
    name, where, options = argument.name, with_member(argument.name), argument.options
    if exclude == where.path + "/":
        raise UsageError(f"the output folder is the source {name} itself; choose another with -o")
    if kind is Kind.ARRAY:
        return open_arrays(name, where, next(map(with_member, listed_paths(options.labels)), None), options)
    if kind is Kind.DATASET:
        return [open_dataset(name, open_version(where.path), options)]
    if kind is Kind.RECORDS:
        return [open_record_file(name, where.path, options)]
    if kind is Kind.COCO:
        return [open_coco(argument, where.path, exclude, memory)]
    if kind is Kind.YOLO:
        return [open_yolo(argument, where.path)]
    if kind is Kind.CIFAR:
        return [open_cifar(name, where.path, options)]
    return [open_folder(argument, exclude, memory)]


def _with_labels(arguments: list[Argument], kinds: list[Kind], files: list[str]) -> list[Argument]:
    """Hand out the files of --labels: one to each array, in order, and then one to each list, or one to them all."""
    labels = [listed_paths(argument.options.labels) for argument in arguments]
    arrays, lists = (
        [n for n, own in enumerate(labels) if kinds[n] == kind and not own] for kind in (Kind.ARRAY, Kind.LIST)
    )
    for_lists = files[len(arrays) :]
    if for_lists and not lists and Kind.FOLDER in kinds:
        folder = arguments[kinds.index(Kind.FOLDER)].name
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


def _has_no_columns(source: Source) -> bool:
    if isinstance(source, MaskedSource):
        return _has_no_columns(source.images)
    if isinstance(source, FolderSource):
        return not source.tables and not storage.is_in_archive(source.path)  # a WebDataset's JSON files are features
    return source.schema == DETECTION or isinstance(source, ArraySource)


def _check_together(sources: list[Source], options: ReadOptions) -> None:
    bare = [
        one for one in sources if one.split == DEFAULT_SPLIT and ENDINGS.search(one.name) and one.label_type == "none"
    ]
    if len(bare) > 1 and options.label_type == "auto":
        bare[0].warnings.append(
            f"{bare[0].name} and others have no labels; if each is a class, use --label-type folder"
        )
    by_type = {source.label_type: source.name for source in sources if source.label_type not in ("none", "blank")}
    if len(by_type) > 1 and set(by_type) != {"int", "float"}:
        (first, one), (second, other) = list(by_type.items())[:2]
        raise DataError(
            f"{one} has {first} labels and {other} has {second} labels; make them agree, "
            "or read them all alike with --label-type"
        )
    names: dict[int, str] = {}
    for source in sources:
        for number, name in source.class_ids.items():
            if names.setdefault(number, name) != name and not options.has_classes:
                raise DataError(
                    f"the class id {number} is {name!r} in {source.name}, but {names[number]!r} in an earlier source; "
                    "number the names yourself with --classes"
                )
    plain = [source.images if isinstance(source, MaskedSource) else source for source in sources]
    lists = [source for source in plain if isinstance(source, ListSource)]
    if len(lists) < len(sources) and (options.split_by is not None or not options.image):
        raise UsageError("--split-by and --no-image need columns, so every source must be a list")
    lists += [table for source in sources if isinstance(source, FolderSource) for table in source.tables.values()]
    headers = [(*(one.reading.file.header or ()), *(one.reading.joined_header or ())) for one in lists]
    titles = {title.casefold() for header in headers for title in header}
    has_only_lists = all(isinstance(source, ListSource) for source in sources)
    for column, kind in options.feature.items():
        if (
            (has_only_lists or kind != "skip")
            and column.casefold() not in titles
            and not re.fullmatch(r"(column_)?[0-9]+", column)
        ):
            raise UsageError(f"--feature {column}: no list has such a column")
