"""A folder with a file for each image: which images those belong to, and which lists give the splits."""

import itertools
import os
import posixpath
import re
from collections import Counter, defaultdict
from typing import Any

from beam_pipeline import storage
from beam_pipeline.model.annotation import SEGMENTATION
from beam_pipeline.model.sample import Sample
from beam_pipeline.sources.description import ExportRules, PerImageDescription
from beam_pipeline.sources.detect.exports import unannotated_question, with_task
from beam_pipeline.sources.detect.inventory import Inventory, globs_for, globs_from
from beam_pipeline.sources.detect.pairs import has_role_word
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.signatures import export_format
from beam_pipeline.sources.detect.splits import with_split
from beam_pipeline.sources.names import is_training, split_in_any_spelling, stem_of
from beam_pipeline.sources.read.exports.table import FORMATS, KITTI, VOC
from beam_pipeline.sources.read.files import is_empty
from beam_pipeline.sources.read.per_image import read_file, stated_image
from beam_pipeline.wording import counted

_MASKS = "segmentationclass"
_SAMPLED = 200  # files


def is_of_devkit(name: str) -> bool:
    """The format's own folders, of which a build reads those for its task."""
    return any(part.lower().startswith(("imagesets", _MASKS, "segmentationobject")) for part in name.split("/")[:-1])


def devkit_masks(inventory: Inventory) -> list[str]:
    return [name for name in inventory.images if posixpath.basename(posixpath.dirname(name)).lower() == _MASKS]


def _split_of_list(name: str) -> str | None:
    """`cat_train.txt` is about one class, and `trainval.txt` keeps its name because it repeats two others."""
    stem = stem_of(posixpath.basename(name)).lower()
    if not name.endswith(".txt") or not re.fullmatch("[a-z]+[0-9]*", stem):
        return None
    return stem if stem == "trainval" else split_in_any_spelling(stem)


def set_lists(names: list[str]) -> list[str]:
    return list(filter(_split_of_list, names))


def describe_per_image(
    argument: Argument, inventory: Inventory, tool: str, own: list[str]
) -> list[PerImageDescription]:
    """One for each pair of a folder of images and a folder of annotations. `own` are the files of the tool."""
    masks = devkit_masks(inventory) if tool == VOC else []
    is_segmentation = bool(masks) and (argument.options.schema == SEGMENTATION or not own)
    files, photos = masks if is_segmentation else own, [one for one in inventory.images if not is_of_devkit(one)]
    rules = ExportRules(format=tool, task="segmentation" if is_segmentation else "detection")
    if tool != VOC:  # which has no classes of whole images, and no outlines
        _check_folders(argument, inventory, tool, own)
        paths = [storage.join(argument.path, name) for name in own[:: len(own) // _SAMPLED + 1]]
        sampled = storage.in_parallel(argument.path, lambda path: read_file(path, rules)._replace(data=None), paths)
        rules = with_task(rules, sampled, argument)
    unannotated: Any = argument.options.unannotated or ("skip" if is_segmentation and own else "reject")
    descriptions = []
    for images, annotations in _folder_pairs(argument, files, photos, rules):
        base, sets = _base_and_sets(posixpath.commonpath([images, annotations]), inventory, rules, is_segmentation)
        place = argument.inside(base)
        description = PerImageDescription(
            path=place.path,
            split=argument.split,
            rules=rules,
            images=images.removeprefix(base).removeprefix("/"),
            annotations=annotations.removeprefix(base).removeprefix("/"),
            sets=sets,
            unannotated=unannotated,
            ignore=globs_from(argument.options.ignored, base and base + "/"),
        )
        if not sets:
            names = _below(images, photos)
            if unannotated == "reject" and inventory.is_whole:
                _check_all_annotated(place, description, names, _below(annotations, files))
            names = names or _below(images, files)  # which hold the images
            samples = (Sample(name, posixpath.join(argument.path, images, name)) for name in names)
            description = with_split(description, place, samples)
        descriptions.append(description)
    return descriptions


def _below(folder: str, names: list[str]) -> list[str]:
    """The names that lie in a folder, as they are called from there."""
    prefix = folder and folder + "/"
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]


def _base_and_sets(
    folder: str, inventory: Inventory, rules: ExportRules, has_masks: bool
) -> tuple[str, dict[str, str]]:
    """KITTI's ImageSets lies beside `training`. Its test list is about `testing`, whose images have the same names."""
    above, name = posixpath.split(folder)
    if rules.format == KITTI and name == "training" and (sets := _sets(_below(above, inventory.others), "main")):
        return above, {split: path for split, path in sets.items() if split != "test"}
    return folder, _sets(_below(folder, inventory.others), "segmentation" if has_masks else "main")


def _check_folders(argument: Argument, inventory: Inventory, tool: str, files: list[str]) -> None:
    """Other files may be named after the images too, as KITTI's calibrations are."""
    strangers = []
    for _, group in itertools.groupby(sorted(files, key=posixpath.dirname), posixpath.dirname):
        names = list(group)
        paths = (storage.join(argument.path, name) for name in names)
        filled = list(itertools.islice(itertools.filterfalse(is_empty, paths), 20))
        if filled and tool not in map(export_format, filled):
            strangers += names
    if strangers:
        problem = f"{argument.name} holds {counted(len(strangers), 'file')} that {FORMATS[tool].title} has no labels in"
        ignore = globs_for(strangers, inventory)
        raise Ambiguous(
            problem, [Answer(f"files such as {strangers[0]} are no part of the dataset", {"ignore": ignore})]
        )


def _folder_pairs(argument: Argument, files: list[str], photos: list[str], rules: ExportRules) -> list[tuple[str, str]]:
    holders = defaultdict(list)
    for name in photos:
        holders[stem_of(posixpath.basename(name))].append(posixpath.dirname(name))
    by_folder = defaultdict(list)
    for name in files:
        by_folder[posixpath.dirname(name)].append(name)
    pairs = set()
    for folder, names in by_folder.items():
        stems = [stem_of(posixpath.basename(name)) for name in names[:200]]
        if not any(stem in holders for stem in stems):
            stems = [_stated_stem(storage.join(argument.path, name), rules) for name in names[:20]]
        if counts := Counter(holder for stem in stems for holder in holders.get(stem, ())):
            pairs.add(_without_shared_subfolders(_nearest(argument, folder, counts), folder))
        else:
            pairs.add(("" if rules.format == VOC else folder, folder))  # its files hold their images, or are rejected
    if all(images == annotations for images, annotations in pairs):
        return [("", "")]
    return sorted(pairs)


def _stated_stem(path: str, rules: ExportRules) -> str:
    return stem_of(stated_image(read_file(path, rules)))


def _nearest(argument: Argument, folder: str, counts: Counter[str]) -> str:
    def nearness(other: str) -> tuple[bool, int, int]:
        ours, theirs = folder.split("/"), other.split("/")
        same_start = os.path.commonprefix([ours, theirs])  # noqa: RUF071 (of lists)
        same_end = os.path.commonprefix([ours[::-1], theirs[::-1]])  # noqa: RUF071
        return not has_role_word(other), len(same_start) + len(same_end), len(set(ours) & set(theirs))

    if folder in counts:
        return folder
    most = max(counts.values())
    likely = {other: nearness(other) for other, count in counts.items() if count * 2 > most}
    nearest = max(likely.values())
    best = [other for other in likely if likely[other] == nearest]
    if len(best) > 1:
        raise Ambiguous(
            f"{argument.name}: the files in {folder or '.'} could be about the images in {' or '.join(best[:4])}",
            [Answer(f"they are about {one}", {"ignore": sorted(set(best) - {one})}) for one in best[:4]],
        )
    return best[0]


def _without_shared_subfolders(images: str, annotations: str) -> tuple[str, str]:
    while images and annotations and posixpath.basename(images) == posixpath.basename(annotations):
        images, annotations = posixpath.dirname(images), posixpath.dirname(annotations)
    return images, annotations


def _sets(names: list[str], task_folder: str) -> dict[str, str]:
    lists = set_lists(names)
    for folder in (f"imagesets/{task_folder}", "imagesets", ""):
        if found := [name for name in lists if posixpath.dirname(name).lower() == folder]:
            in_order = sorted(found, key=lambda name: not is_training(_split_of_list(name)))
            return {str(_split_of_list(name)): name for name in in_order}
    return {}


def _check_all_annotated(
    argument: Argument, description: PerImageDescription, images: list[str], files: list[str]
) -> None:
    rules, annotated, stems = description.rules, set(map(stem_of, files)), set(map(stem_of, images))
    has_masks = (rules.format, rules.task) == (VOC, SEGMENTATION)
    if not has_masks and not stems <= annotated:
        for name in (name for name in files if stem_of(name) not in stems):  # it may name one of the other images
            stated = _stated_stem(posixpath.join(argument.path, description.annotations, name), rules)
            annotated.add(posixpath.join(posixpath.dirname(name), stated))
    if bare := [name for name in images if stem_of(name) not in annotated]:
        problem = f"{argument.name} has no annotations for {counted(len(bare), 'image')}, such as {bare[0]}"
        raise unannotated_question(problem, may_keep=not has_masks)
