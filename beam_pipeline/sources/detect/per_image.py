"""A folder with a file for each image: which images those belong to, and which lists give the splits."""

import itertools
import os
import posixpath
import re
from collections import Counter, defaultdict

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
    descriptions = []
    for images, annotations in _folder_pairs(argument, files, photos, rules):
        base = posixpath.commonpath([images, annotations])
        has_lists_above = tool == KITTI and _has_lists_above(base, inventory)
        base = posixpath.dirname(base) if has_lists_above else base
        place, prefix = argument.inside(base), base and base + "/"
        inside = [
            name.removeprefix(images and images + "/") for name in photos if name.startswith(images and images + "/")
        ]
        sets = _sets(inventory.others, prefix, "segmentation" if is_segmentation else "main")
        if has_lists_above:
            sets.pop("test", None)
        unannotated = argument.options.unannotated or ("skip" if is_segmentation and own else "reject")
        description = PerImageDescription(
            path=place.path,
            split=argument.split,
            rules=rules,
            images=posixpath.relpath(images or ".", base or ".").removesuffix("."),
            annotations=posixpath.relpath(annotations or ".", base or ".").removesuffix("."),
            sets=sets,
            unannotated=unannotated,  # type: ignore[arg-type]
            ignore=globs_from(argument.options.ignored, prefix),
        )
        if not sets:
            if unannotated == "reject" and inventory.is_whole:
                _check_all_annotated(place, description, inside, files, annotations and annotations + "/")
            names = inside or [name.removeprefix(images and images + "/") for name in files]  # which hold the images
            samples = (Sample(name, posixpath.join(argument.path, images, name)) for name in names)
            description = with_split(description, place, samples)
        descriptions.append(description)
    return descriptions


def _has_lists_above(base: str, inventory: Inventory) -> bool:
    """KITTI's ImageSets lies beside `training`. Its test list is about `testing`, whose images have the same names."""
    above = posixpath.dirname(base)
    return posixpath.basename(base) == "training" and bool(_sets(inventory.others, above and above + "/", "main"))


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
        raise Ambiguous(
            f"{argument.name} holds {counted(len(strangers), 'file')} that {FORMATS[tool].title} has no labels in",
            [
                Answer(
                    f"files such as {strangers[0]} are no part of the dataset",
                    {"ignore": globs_for(strangers, inventory)},
                )
            ],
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
        shared = (os.path.commonprefix([ours[::step], theirs[::step]]) for step in (1, -1))  # noqa: RUF071 (of lists)
        return not has_role_word(other), sum(map(len, shared)), len(set(ours) & set(theirs))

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


def _sets(names: list[str], prefix: str, task_folder: str) -> dict[str, str]:
    lists = [name.removeprefix(prefix) for name in set_lists(names) if name.startswith(prefix)]
    for folder in (f"imagesets/{task_folder}", "imagesets", ""):
        if found := [name for name in lists if posixpath.dirname(name).lower() == folder]:
            in_order = sorted(found, key=lambda name: not is_training(_split_of_list(name)))
            return {str(_split_of_list(name)): name for name in in_order}
    return {}


def _check_all_annotated(
    argument: Argument, description: PerImageDescription, images: list[str], files: list[str], prefix: str
) -> None:
    own = {stem_of(name.removeprefix(prefix)) for name in files if name.startswith(prefix)}
    stems, folder = set(map(stem_of, images)), storage.join(argument.path, description.annotations)
    rules = description.rules
    has_masks = (rules.format, rules.task) == (VOC, SEGMENTATION)
    if not has_masks and not stems <= own:
        renamed = {stem: f"{folder.rstrip('/')}/{stem}{FORMATS[rules.format].ending}" for stem in own - stems}
        own |= {
            posixpath.join(posixpath.dirname(stem), _stated_stem(path, rules))
            for stem, path in renamed.items()
            if storage.exists(path)
        }
    if bare := [name for name in images if stem_of(name) not in own]:
        problem = f"{argument.name} has no annotations for {counted(len(bare), 'image')}, such as {bare[0]}"
        raise unannotated_question(problem, may_keep=not has_masks)
