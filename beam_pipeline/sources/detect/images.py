"""Describe loose images, whose labels come from their folders, from lists or from sidecars."""

import dataclasses
import glob
import posixpath
from collections.abc import Sequence

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.model.sample import DEFAULT_SPLIT, Sample, normal_text
from beam_pipeline.sources.description import (
    Description,
    FolderDescription,
    LabelOrigin,
    LabelRule,
    ListDescription,
    SplitFolders,
    Subset,
)
from beam_pipeline.sources.detect.inventory import Inventory, globs_for, take_inventory
from beam_pipeline.sources.detect.labels import folder_rule
from beam_pipeline.sources.detect.masks import find_masks
from beam_pipeline.sources.detect.pairs import check_unpaired
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.sidecars import describe_sidecars, sidecar_files, with_sidecars
from beam_pipeline.sources.detect.splits import split_folders_question, split_in_file_name
from beam_pipeline.sources.detect.subsets import Branch, find_branches
from beam_pipeline.sources.names import is_training, names_only_a_split, parent_folder, split_of_folder
from beam_pipeline.sources.read.kinds import open_source
from beam_pipeline.sources.read.masks import could_be_mask, mask_folder
from beam_pipeline.wording import counted, first_few


def describe_images(
    argument: Argument,
    inventory: Inventory,
    split: str | None,
    lists: Sequence[ListDescription] = (),
    sidecars: Sequence[str] = (),
    unread: Sequence[str] = (),
    is_glob: bool = False,
) -> FolderDescription:
    """`split` is the one that the source's name gives, and `unread` are files that the flags leave no use for."""
    options, ignore = argument.options, argument.options.ignored
    key_root = storage.absolute(options.root) if options.root is not None else ""
    if unread and options.label_type == "none" and storage.is_in_archive(argument.path):
        sidecars = [name for name in sidecar_files(inventory, list(unread)) if name.endswith(".json")]
    ignore += tuple(dict.fromkeys(map(_glob_of_kind, sorted(set(unread) - set(sidecars)))))
    masks = None
    if options.masks is not None:
        masks = find_masks(argument, _samples(argument, inventory.images, key_root))
        photos = (name for name in inventory.images if not could_be_mask(storage.join(argument.path, name), masks))
        if masks.image_folder and (folder := mask_folder(masks)).startswith(argument.path + "/"):
            ignore += (glob.escape(folder.removeprefix(argument.path + "/")),)  # with its previews and instance maps
            photos = (name for name in photos if not storage.join(argument.path, name).startswith(folder + "/"))
        inventory = inventory._replace(images=list(photos))
        if not inventory.images:
            raise DataError(f"{argument.name}: --masks {options.masks} takes every image for a mask; narrow it")
    rows = _listed_rows(argument, lists)
    if not rows.keys() >= set(inventory.images):
        check_unpaired(argument, inventory, is_glob)
    given = options.label_type
    if masks:
        given = "none"
    elif lists or sidecars:
        given = "auto"
    branches = find_branches(argument, inventory.images, "none" if rows or sidecars else given)
    if lists and _repeat_the_folders(branches, rows):
        ignore += tuple(glob.escape(one.path.removeprefix(argument.path + "/")) for one in lists)
        lists, rows = (), {}
    label, sidecar_rule = None, None
    if sidecars:
        answer = Answer("they are no part of the dataset", {"ignore": globs_for(sidecars, inventory)})
        if masks and options.label_type != "none":
            raise Ambiguous(f"{argument.name} has masks, and also files such as {sidecars[0]}", [answer])
        if lists:
            problem = f"{argument.name} has both lists and files beside the images, such as {sidecars[0]}"
            raise Ambiguous(problem, [answer._replace(reading="only the lists are read"), _without(argument, lists)])
        has_classes = any(len(branch.classes) > 1 for branch in branches)
        sidecar_rule, label = describe_sidecars(argument, inventory, list(sidecars), answer, has_classes)
    subsets = [
        Subset(
            folder=branch.folder,
            split=branch.split or split or DEFAULT_SPLIT,
            labels=_labels_of(argument, inventory, branch, given, lists, rows, list(sidecars)),
        )
        for branch in branches
    ]
    own_splits = [_has_own_split(argument, one) for one in lists]
    has_one_split = all(branch.split is None for branch in branches) and not any(own_splits)
    split_folders = _deeper_splits(argument, branches, subsets)
    return FolderDescription(
        path=argument.path,
        split=argument.split or (subsets[0].split if has_one_split and split_folders != "follow" else None),
        split_folders=split_folders,
        key_root=key_root,
        ignore=ignore,
        subsets=tuple(subsets),
        label=label or _folder_label(argument, branches, subsets),
        sidecars=sidecar_rule,
        lists=tuple(
            one if has_own else replace(one, split=None, split_folders="ignore")
            for one, has_own in zip(lists, own_splits, strict=True)
        ),
        masks=masks,
        paired_images=options.paired_images,
    )


def _glob_of_kind(name: str) -> str:
    ending = posixpath.splitext(name)[1]
    return "*" + glob.escape(ending) if ending else glob.escape(name)


def _samples(argument: Argument, images: list[str], key_root: str) -> list[Sample]:
    paths = {name: storage.join(argument.path, name) for name in images}
    prefix = (key_root or argument.path).rstrip("/") + "/"
    return [
        Sample(normal_text(path.removeprefix(prefix) if path.startswith(prefix) else name), path)
        for name, path in paths.items()
    ]


def listed_images(argument: Argument, description: Description) -> list[Sample]:
    return argument.context.once(("listed", str(description)), lambda: list(open_source(description).listed_images()))


def _listed_rows(argument: Argument, lists: Sequence[ListDescription]) -> dict[str, Sample]:
    """By the image's relative name. A row's split is blank if only its folder gives it one."""
    rows = {}
    for one in lists:
        has_own = _has_own_split(argument, one)
        for sample in listed_images(argument, one):
            rows[sample.path.removeprefix(argument.path + "/")] = sample if has_own else sample._replace(split="")
    return rows


def _has_own_split(argument: Argument, description: ListDescription) -> bool:
    return description.split is None or bool(split_in_file_name(dataclasses.replace(argument, path=description.path)))


def _repeat_the_folders(branches: list[Branch], rows: dict[str, Sample]) -> bool:
    """Whether the lists say of every image only what its folders say."""
    for branch in branches:
        for name in branch.images:
            row = rows.get(name)
            if not branch.classes or not row or row.features or row.split not in ("", branch.split or DEFAULT_SPLIT):
                return False
    return all(_labels_are_folders(branch, rows) for branch in branches)


def _labels_are_folders(branch: Branch, rows: dict[str, Sample]) -> bool:
    return all(name.removeprefix(branch.folder).partition("/")[0] == str(rows[name].label) for name in branch.images)


def _without(argument: Argument, lists: Sequence[ListDescription]) -> Answer:
    names = [one.path.removeprefix(argument.path + "/") for one in lists]
    return Answer(f"{first_few(names, 3)} is not read", {"ignore": list(map(glob.escape, names))})


def _labels_of(
    argument: Argument,
    inventory: Inventory,
    branch: Branch,
    given: str,
    lists: Sequence[ListDescription],
    rows: dict[str, Sample],
    sidecars: list[str],
) -> LabelOrigin:
    if given == "folder":
        return "parent folder"
    if sidecars and with_sidecars(branch.images, sidecars):
        return "sidecars"
    if not any(name in rows for name in branch.images):
        return "class folders" if branch.classes and given != "none" and not sidecars else "none"
    sources = [dataclasses.replace(argument, name=storage.shortened(one.path)).named() for one in lists]
    names = first_few([one.name for one in sources], 3)
    if unlisted := [name for name in branch.images if name not in rows]:
        globs, reading = globs_for(unlisted, inventory), "those images are left out"
        left_out = Answer(reading, {"ignore": globs}) if globs else Answer(reading, sources=sources)
        problem = f"{argument.name}: {names} does not name {counted(len(unlisted), 'image')}, such as {unlisted[0]}"
        raise Ambiguous(problem, [left_out, _without(argument, lists)], needs_user=True)
    if len(branch.classes) > 1 and not _labels_are_folders(branch, rows):
        raise Ambiguous(
            f"{argument.name}: the labels could come from {names}, or from the folders {first_few(branch.classes, 3)}",
            [Answer(f"{names} gives the labels", sources=sources), _without(argument, lists)],
        )
    return "lists"


def _folder_label(argument: Argument, branches: list[Branch], subsets: list[Subset]) -> LabelRule | None:
    names = []
    for branch, subset in zip(branches, subsets, strict=True):
        if subset.labels == "class folders":
            names += branch.classes
        elif subset.labels == "parent folder":
            names += {parent_folder(storage.join(argument.path, name)) for name in branch.images}
    return folder_rule(names, argument.options.label_type) if names else None


def _deeper_splits(argument: Argument, branches: list[Branch], subsets: list[Subset]) -> SplitFolders:
    """As in cat/val/1.jpg."""
    given = argument.options.split_column
    if argument.split or given == "none":
        return "ignore"
    if given == "folder":
        return "follow"
    for branch, subset in zip(branches, subsets, strict=True):
        if is_training(subset.split) and subset.labels != "lists":
            depth = branch.folder.count("/")
            examples = {posixpath.dirname(name): name for name in branch.images}
            for place, example in examples.items():
                folder = next(filter(names_only_a_split, place.split("/")[depth:]), None)
                if folder and not is_training(split_of_folder(folder)):
                    raise split_folders_question(argument, [folder], example)
    return "reject"


def check_pinned_folder(argument: Argument, description: FolderDescription) -> None:
    """Masks that have been added since would become photos."""
    if description.paired_images or description.files or description.lists or description.masks:
        return
    argument = argument.with_options(ignore=description.ignore)
    try:
        check_unpaired(argument, take_inventory(argument, description.glob), is_glob=True)
    except Ambiguous as question:
        raise DataError(f"{question}; renew its description with `shardwright describe`") from None
