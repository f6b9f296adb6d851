"""Account for every file of a folder or an archive, and describe what it holds."""

import dataclasses
import glob
import itertools
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from beam_pipeline import storage
from beam_pipeline.errors import UsageError
from beam_pipeline.model.annotation import DETECTION, SEGMENTATION
from beam_pipeline.sources.description import (
    CocoDescription,
    Description,
    ListDescription,
    PerImageDescription,
    YoloDescription,
)
from beam_pipeline.sources.detect.arrays import sibling_labels
from beam_pipeline.sources.detect.class_lists import class_lists_in
from beam_pipeline.sources.detect.contents import FolderContents, by_format, list_argument, sort_contents
from beam_pipeline.sources.detect.images import describe_images, listed_images
from beam_pipeline.sources.detect.inventory import Inventory, globs_for, globs_from, take_inventory
from beam_pipeline.sources.detect.pairs import check_unpaired, mask_answers
from beam_pipeline.sources.detect.per_image import describe_per_image, devkit_masks, is_of_devkit, set_lists
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.roles import NO_LABEL
from beam_pipeline.sources.detect.sidecars import sidecar_files
from beam_pipeline.sources.detect.splits import named_split
from beam_pipeline.sources.detect.subsets import find_branches
from beam_pipeline.sources.detect.yolo import class_list_of_folder, describe_label_folder
from beam_pipeline.sources.names import split_of_folder
from beam_pipeline.sources.read.exports.labelled import ExportFormat
from beam_pipeline.sources.read.exports.table import FORMATS, VOC
from beam_pipeline.sources.read.files import ignore_rule
from beam_pipeline.sources.read.yolo import label_file
from beam_pipeline.wording import counted, first_few

DescribeFiles = Callable[[list[Argument]], list[Description]]


def describe_folder(argument: Argument, describe_files: DescribeFiles) -> list[Description]:
    """`describe_files` describes files of the folder as if the user had named them."""
    split, options, inside = named_split(argument), argument.options, argument.path.rstrip("/") + "/"
    if own := [glob.escape(path.removeprefix(inside)) for path in options.curation_files if path.startswith(inside)]:
        argument = argument.with_options(ignore=(*options.ignored, *own))
    argument, inventory = _inside_wrapper(argument, take_inventory(argument))
    if inventory.images and argument.options.label_type in ("none", "folder"):  # no file has anything to say
        return [describe_images(argument, inventory, split, unread=inventory.others)]
    contents = sort_contents(argument, inventory)
    passed_over = contents.class_tables + contents.yaml
    exports = by_format(argument, contents.exports)
    if not inventory.images and not any(FORMATS[name].ending for name in exports):  # those may hold their images
        return _describe_packed(argument, inventory, contents, describe_files)
    formats = _formats(argument, inventory, contents, exports)
    if len(formats) > 1:
        raise _which_format(argument, inventory, formats)
    chosen, files = next(iter(formats.items()), ("", []))
    unread = set(contents.unread + contents.packed + contents.yolo_rows + contents.yaml + contents.exports) - set(files)
    sidecars = sidecar_files(inventory, sorted(unread - set(contents.yolo_rows))) if chosen in ("", "lists") else []
    if not chosen and argument.options.masks is None:  # its answer may leave the other files behind
        check_unpaired(argument, inventory, is_glob=False)
    _check_all_read(argument, inventory, contents, sorted(unread - set(sidecars)))
    if chosen in FORMATS and FORMATS[chosen].ending:
        found: list[Description] = list(describe_per_image(argument, inventory, chosen, exports.get(chosen, [])))
    elif chosen == "YOLO" and not contents.yaml:
        found = [describe_label_folder(argument, inventory, contents.yolo_rows, set_lists(contents.lists))]
    else:
        named = {"COCO": contents.coco, "YOLO": contents.yaml, "lists": contents.lists, **exports}.get(chosen, [])
        argument_of = list_argument if chosen == "lists" else Argument.inside
        with _about_folder(argument, inventory, contents):
            found = describe_files([argument_of(argument, name) for name in named])
    lists = [one for one in found if isinstance(one, ListDescription) and not (one.mask_column or one.roles.objects)]
    if len(lists) == len(found):
        _check_no_overlap(argument, lists)
        argument = argument.with_options(ignore=(*argument.options.ignored, *map(glob.escape, passed_over)))
        return [describe_images(argument, inventory, split, lists=lists, sidecars=sidecars)]
    _check_all_read(argument, inventory, contents, sidecars)
    _check_no_overlap(argument, [one for one in found if not isinstance(one, PerImageDescription | YoloDescription)])
    _check_all_images_used(argument, inventory, found)
    return found


@contextmanager
def _about_folder(argument: Argument, inventory: Inventory, contents: FolderContents) -> Iterator[None]:
    """Two flags mean something else for a folder than for a list in it."""
    try:
        yield
    except Ambiguous as question:
        is_about_root = contents.lists and any("root" in answer.options for answer in question.answers)
        for place, answer in enumerate(question.answers if contents.lists else ()):
            if answer.options == NO_LABEL.options:
                question.answers[place] = answer._replace(options={"label_column": "none"})
            elif "root" in answer.options and not answer.sources:
                lists = [argument.inside(name).named() for name in contents.lists]
                question.answers[place] = answer._replace(sources=lists)
        if is_about_root and (masks := list(mask_answers(argument, inventory))):  # a list's ids match the masks too
            question.answers = masks if argument.options.schema == SEGMENTATION else masks + question.answers
        raise


def _inside_wrapper(argument: Argument, inventory: Inventory) -> tuple[Argument, Inventory]:
    """Packing a folder puts its name before every member. One class's folder would hold only images."""
    names = [*inventory.images, *inventory.others]
    shared = os.path.commonprefix([min(names, default="").split("/")[:-1], max(names, default="").split("/")[:-1]])  # noqa: RUF071
    wrapper = "/".join(itertools.takewhile(lambda folder: not split_of_folder(folder), shared))
    if wrapper and any(name.endswith(".txt") for name in inventory.others):  # obj.names lies above obj/
        above = ("/".join(shared[:depth]) for depth in range(wrapper.count("/") + 1))
        wrapper = next((one for one in above if class_lists_in(argument.inside(one).path)), wrapper)
    inner = inventory.below(wrapper)
    tops = {name.partition("/")[0] if "/" in name else "" for name in inner.images}
    has_structure = inner.others or ("" not in tops and (len(tops) > 1 or any(map(split_of_folder, tops))))
    if not wrapper or not has_structure or argument.options.masks is not None:
        return argument, inventory
    return argument.inside(wrapper).with_options(ignore=globs_from(argument.options.ignored, wrapper + "/")), inner


def _describe_packed(
    argument: Argument, inventory: Inventory, contents: FolderContents, describe_files: DescribeFiles
) -> list[Description]:
    """A folder without loose images holds them in archives, tables, arrays or records."""
    labels = {sibling_labels(storage.join(argument.path, name)) for name in contents.packed}
    names = [name for name in contents.packed if storage.join(argument.path, name) not in labels]
    of_records = ("features.json", "manifest.json", "_stats.json", "_info.json", ".labels.txt")
    if not names:
        held = f"; it holds other files, such as {first_few(list(map(repr, inventory.others)), 4)}" * bool(
            inventory.others
        )
        files = (
            argument.inside(name) for name in (*contents.coco, *contents.exports, *contents.yaml, *contents.lists)[:8]
        )
        answers = (Answer(f"{one.name} names the images", sources=[one.named()]) for one in files)
        raise Ambiguous(f"{argument.name}: there are no images in {argument.path}{held}", answers)
    others = (*contents.unread, *contents.coco, *contents.exports, *contents.yaml, *contents.yolo_rows, *contents.lists)
    unread = [one for one in others if not one.endswith(of_records) and storage.join(argument.path, one) not in labels]
    _check_all_read(argument, inventory, contents, unread)
    return describe_files([argument.inside(name) for name in names])


def _formats(
    argument: Argument, inventory: Inventory, contents: FolderContents, exports: dict[str, list[str]]
) -> dict[str, list[str]]:
    """Each way in which the folder is annotated, with its files."""
    formats, lists = {}, contents.lists
    if contents.yaml and contents.yolo_rows:
        texts = [*(name for name in lists if name.endswith(".txt")), *set_lists(contents.unread)]
        formats["YOLO"] = contents.yaml + contents.yolo_rows + texts
    elif _has_label_files(argument, inventory, contents):
        formats["YOLO"] = contents.yolo_rows + set_lists(lists)
    else:
        contents.yaml = []  # class folders have such a file too
    if devkit_masks(inventory) and argument.options.masks is None:
        exports = {VOC: [], **exports}
    for name, files in exports.items():
        formats[name] = list(files)
        if FORMATS[name].ending:
            formats[name] += [*filter(is_of_devkit, inventory.others), *set_lists(inventory.others)]
            _check_no_classes(argument, inventory, FORMATS[name], files)
    if contents.coco:
        formats["COCO"] = contents.coco
    taken = {name for files in formats.values() for name in files}
    if own := [name for name in lists if name not in taken]:
        formats["lists"], contents.lists = own, own
    return formats


def _has_label_files(argument: Argument, inventory: Inventory, contents: FolderContents) -> bool:
    """Rows of numbers may be anything, unless a class list or a flag says that they are YOLO's."""
    if not contents.yolo_rows or not any(label_file(storage.join(argument.path, name)) for name in inventory.images):
        return False
    return argument.options.schema == DETECTION or bool(class_list_of_folder(argument, contents.yolo_rows))


def _check_no_classes(argument: Argument, inventory: Inventory, tool: ExportFormat, files: list[str]) -> None:
    are_beside = set(map(posixpath.dirname, files)) <= set(map(posixpath.dirname, inventory.images))
    if not files or not are_beside or argument.options.schema in (DETECTION, SEGMENTATION):
        return
    if any(len(branch.classes) > 1 for branch in find_branches(argument, inventory.images, "none")):
        kind = tool.ending[1:].upper()
        raise Ambiguous(
            f"{argument.name} has both class folders and {tool.title}'s {kind} files",
            [
                Answer(f"the {kind} files are read, for a detector", {"schema": DETECTION}),
                Answer("the folders are the classes", {"ignore": globs_for(files, inventory)}),
            ],
            needs_user=True,
        )


def _which_format(argument: Argument, inventory: Inventory, formats: dict[str, list[str]]) -> Ambiguous:
    answers, titled = [], {FORMATS[name].title if name in FORMATS else name: files for name, files in formats.items()}
    for title, files in titled.items():
        others = {name for some in formats.values() for name in some} - set(files)
        answers.append(Answer(f"{title} ({first_few(files, 2)}) is read", {"ignore": globs_for(others, inventory)}))
    return Ambiguous(f"{argument.name} is annotated in several ways: {', '.join(titled)}", answers)


def _check_all_read(argument: Argument, inventory: Inventory, contents: FolderContents, unread: list[str]) -> None:
    if not unread:
        return
    answers = [Answer(f"{first_few(unread, 3)} is no part of the dataset", {"ignore": globs_for(unread, inventory)})]
    if packed := [name for name in unread if name in contents.packed]:
        sources = [argument.inside(name).named() for name in packed[:200]]
        answers.append(Answer(f"only {first_few(packed, 3)} is read", sources=sources))
    evidence = [f"{name}: {contents.reasons.get(name, 'it is not read')[:300]}" for name in unread[:4]]
    if set(unread) & set(contents.yolo_rows):
        evidence.append(
            "YOLO's label files need a data.yaml, or a classes.txt with a name on each line, to name their classes"
        )
        answers.insert(0, Answer("they are YOLO's label files, and the classes have numbers", {"schema": DETECTION}))
    may_be_labels = any(
        name.endswith((".txt", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".mat", ".xlsx")) for name in unread
    )
    problem = f"{argument.name} holds {counted(len(unread), 'file')} that the build cannot use"
    may_be_labels &= not contents.coco  # such as its captions, which a detector has no use for
    raise Ambiguous(problem, answers, evidence, needs_user=may_be_labels and bool(inventory.images))


def _paths_of(argument: Argument, description: Description) -> set[str]:
    samples = listed_images(argument, description)
    return {one.path for one in samples} | {one.annotation.mask for one in samples if one.annotation} - {""}


def _check_no_overlap(argument: Argument, descriptions: Iterable[Description]) -> None:
    """Two files about the same images are two versions of the labels, or one of them repeats the others."""
    paths = {one.path: _paths_of(argument, one) - {""} for one in descriptions}
    names = {path: storage.shortened(path) for path in paths}
    pairs = itertools.combinations(paths, 2)
    if not (
        pair := next(
            (pair for pair in pairs if len(paths[pair[0]] & paths[pair[1]]) * 2 > min(len(paths[one]) for one in pair)),
            None,
        )
    ):
        return

    def only(files: Iterable[str], **options: object) -> Iterator[Answer]:
        sources = [dataclasses.replace(argument, name=names[path]).named(**options) for path in files]  # type: ignore[arg-type]
        yield Answer(f"only {first_few([one.name for one in sources], 4)} is read", sources=sources)

    disjoint: list[str] = []
    for path in sorted(paths, key=lambda path: len(paths[path])):
        if all(paths[path].isdisjoint(paths[other]) for other in disjoint):
            disjoint.append(path)
    answers = [*only(sorted(disjoint)), *(answer for path in list(paths)[:8] for answer in only([path]))]
    raise Ambiguous(f"{names[pair[0]]} and {names[pair[1]]} are about the same images", answers, needs_user=True)


def _check_all_images_used(argument: Argument, inventory: Inventory, descriptions: list[Description]) -> None:
    used = set().union(*(_paths_of(argument, one) for one in descriptions))
    is_per_image, is_ignored = (
        isinstance(descriptions[0], PerImageDescription),
        ignore_rule(argument.options.ignored, argument.path),
    )
    if isinstance(descriptions[0], CocoDescription) and (listed := min(filter(is_ignored, used), default=None)):
        raise UsageError(f"--ignore matches {storage.shortened(listed)}, which the annotations name; narrow it")
    images = (name for name in inventory.images if not (is_per_image and is_of_devkit(name)))
    if not (unused := [name for name in images if storage.join(argument.path, name) not in used]):
        return
    answer = Answer("those images are left out", {"ignore": globs_for(unused, inventory)})
    if not answer.options["ignore"] and not is_per_image:
        files = [path for one in descriptions for path in (one.path, getattr(one, "keypoints_path", "")) if path]
        sources = [dataclasses.replace(argument, name=storage.shortened(path)).named() for path in files]
        answer = Answer(answer.reading, sources=sources)
    raise Ambiguous(
        f"{argument.name}: no annotation names {counted(len(unused), 'image')}, such as {unused[0]}", [answer]
    )
