"""YOLO's folders or lists of images: those that a YAML file or Darknet's `obj.data` names, or that are simply there."""

import glob
import itertools
import re
from typing import Any

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.model.annotation import DETECTION
from beam_pipeline.model.sample import DEFAULT_SPLIT
from beam_pipeline.sources.description import ImageSet, YoloDescription
from beam_pipeline.sources.detect.class_lists import check_lists_fit, find_class_list
from beam_pipeline.sources.detect.inventory import Inventory
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.roles import BY_FOLDER, NO_LABEL
from beam_pipeline.sources.detect.splits import named_split
from beam_pipeline.sources.detect.subsets import find_branches
from beam_pipeline.sources.names import SPLIT_LIKE, is_training, split_in_any_spelling
from beam_pipeline.sources.read.files import ignore_rule
from beam_pipeline.sources.read.text import read_lines, read_names
from beam_pipeline.sources.read.yolo import (
    holds_yolo_rows,
    home_of,
    images_in,
    joined_path,
    label_file,
    label_path,
    listed_path,
    read_yaml,
)

_NO_SETS = ("path", "names", "download")
_USUAL_ORDER = ("train", "val", "valid", "test")
_DARKNET_SETTINGS = ("classes", "backup", "results", "eval", "map", "labels", "top")  # `eval` names a metric there
_TRIED_PATHS = 20


def describe_yolo(argument: Argument) -> YoloDescription:
    options, has_yaml = argument.options, argument.path.lower().endswith((".yaml", ".yml"))
    document = read_yaml(argument.path) if has_yaml else _darknet_settings(argument)
    home = storage.parent(argument.path) or "/"
    folders = [storage.absolute(options.root or home)]
    if isinstance(base := document.get("path"), str) and base and "://" not in base:
        folders.insert(1 if options.root else 0, joined_path(folders[0], base.replace("\\", "/")))
    sets = _named_sets(argument, document, folders, has_yaml)
    if has_yaml:
        label_folders = (storage.parent(label_path(storage.join(one.path, "x.jpg"))) for one in sets)
        check_lists_fit(argument, document.get("names"), label_folders)
        return _description(argument, sets, None)
    entry = document.get("names", "")
    names = (entry and _place(folders, entry)) or find_class_list(argument, [home])
    if entry and not names and not options.has_classes:
        raise DataError(
            f"{argument.name}: `names` names {entry}, which does not exist; put it there, or give --classes"
        )
    return _description(argument, sets, names)


def _named_sets(argument: Argument, document: dict[str, Any], folders: list[str], has_yaml: bool) -> list[ImageSet]:
    """`folders` are where the document's paths may start."""
    name, is_ignored = argument.name, ignore_rule(argument.options.ignored, storage.parent(argument.path) or "/")
    sets, missing = [], {}
    keys = [key for key in document if key not in _NO_SETS and _names_images(key, document[key], folders)]
    for key in sorted(keys, key=lambda key: [*_USUAL_ORDER, key].index(key)):
        for entry in document[key] if isinstance(document[key], list) else [document[key]]:
            if entry in ("", "null", "~") or is_ignored(_without_dots(str(entry))):
                continue
            if isinstance(entry, str) and ("://" not in entry or not has_yaml) and (place := _place(folders, entry)):
                sets.append(_image_set(_split_of(key), place, folders, bool(argument.options.root)))
            else:
                missing[key] = str(entry)
    if not sets:
        raise DataError(f"{name}: none of the folders that it names lies beside it; say where they start with --root")
    if missing:
        key, entry = next(iter(missing.items()))
        answer = Answer(f"{' and '.join(missing)} is left out", {"ignore": list(map(_as_glob, missing.values()))})
        raise Ambiguous(f"{name}: `{key}` names {entry}, which does not exist", [answer])
    return sets


def class_list_of_folder(argument: Argument, label_files: list[str]) -> str:
    """It lies with the label files, or above them."""
    folders = {storage.parent(name).rstrip("/") if "/" in name else "" for name in label_files}
    above = {"/".join(one.split("/")[:depth]) for one in folders for depth in range(one.count("/") + 2)}
    return find_class_list(argument, (argument.inside(one).path for one in above))


def describe_label_folder(
    argument: Argument, inventory: Inventory, files: list[str], lists: list[str]
) -> YoloDescription:
    """With no file that names the sets, they are the lists such as `train.txt`, or else the folders."""
    folders = [storage.absolute(argument.options.root or argument.path)]
    sets = [
        _image_set(str(split_in_any_spelling(storage.base_name(path))), path, folders, bool(argument.options.root))
        for path in (argument.inside(name).path for name in lists)
    ]
    for branch in () if sets else find_branches(argument, inventory.images, "none"):
        split = branch.split or named_split(argument) or DEFAULT_SPLIT
        sets.append(ImageSet(split, argument.inside(branch.folder.rstrip("/")).path))
    return _description(argument, sets, class_list_of_folder(argument, files))


def describe_darknet_list(argument: Argument) -> YoloDescription | None:
    """A `train.txt` that was named by itself, if its images have label files."""
    options, home = argument.options, storage.parent(argument.path)
    has_label = options.label_type != "auto" or options.label_column is not None
    if has_label or options.schema not in (None, "standard", "tfds", DETECTION):
        return None
    images = _image_set(DEFAULT_SPLIT, argument.path, [storage.absolute(options.root or home)], bool(options.root))
    paths = (listed_path(images, line.text) for line in read_lines(argument.path, None, _TRIED_PATHS))
    if not (labels := next((one for one in map(label_file, paths) if one and holds_yolo_rows(one)), None)):
        return None
    if options.schema != DETECTION:
        raise Ambiguous(
            f"{argument.name} names images that have YOLO's label files, such as {storage.shortened(labels)}",
            [Answer("those are read, for a detector", {"schema": DETECTION}), NO_LABEL, BY_FOLDER],
        )
    images = replace(images, split=named_split(argument) or DEFAULT_SPLIT)
    return _description(argument, [images], find_class_list(argument, [home, storage.parent(labels)]))


def _description(argument: Argument, sets: list[ImageSet], names_path: str | None) -> YoloDescription:
    """`names_path` is None if a YAML file has the names."""
    _check_labels(argument, sets)
    return YoloDescription(
        path=argument.path,
        split=argument.split,
        sets=tuple(sets),
        has_yaml=names_path is None,
        names_path=names_path or "",
        ignore=argument.options.ignored,
        unannotated="skip" if argument.options.unannotated == "skip" else "keep",
    )


def _darknet_settings(argument: Argument) -> dict[str, Any]:
    """Its paths start where Darknet was run, which is often above the file, or on another machine."""
    settings, home = {}, storage.parent(argument.path)
    folders = [*([storage.absolute(argument.options.root)] if argument.options.root else []), home, *_above(home)]
    for key, entry in re.findall(r"^(\w+)[ \t]*=[ \t]*(.+)", "\n".join(read_names(argument.path)), re.M):
        parts = entry.replace("\\", "/").replace("://", "/").split("/")  # no address is followed
        paths = (joined_path(folder, "/".join(parts[cut:])) for folder in folders for cut in range(len(parts)))
        if (key := key.lower()) not in _DARKNET_SETTINGS:
            settings[key] = next(filter(storage.exists, paths), entry.replace("://", "/"))
    # Yolo_mark names the training list for validation too, which is no second split.
    return {key: entry for key, entry in settings.items() if key == "train" or entry != settings.get("train")}


def _above(folder: str) -> list[str]:
    parent = storage.parent(folder)
    return [parent] if parent.strip("/") and not parent.endswith(("://", ":/")) else []


def _image_set(split: str, place: str, folders: list[str], has_root: bool) -> ImageSet:
    """A list may start each path with folders that only its own machine had, as CVAT's does."""
    if storage.at(place).is_folder(place):
        return ImageSet(split, place)
    lines, home = [line.text for line in read_lines(place, None, _TRIED_PATHS)], storage.parent(place)
    roots = [*(folders[:1] if has_root else []), home, *folders, *_above(home)]
    depth = len(re.split(r"[/\\]", lines[0])) if lines else 0
    for root, cut in itertools.product(dict.fromkeys(roots), range(depth)):
        found = ImageSet(split, place, "" if root == home else root, cut)
        if any(storage.exists(listed_path(found, line)) for line in lines):
            return found
    return ImageSet(split, place)


def _names_images(key: str, value: object, folders: list[str]) -> bool:
    """By its name, or because it leads to images that have label files."""
    if key.lower() in SPLIT_LIKE:
        return True
    place = _place(folders, value) if isinstance(value, str) and value.strip("./") and "\n" not in value else None
    if place is None or not (place.endswith(".txt") or storage.at(place).is_folder(place)):
        return False
    images = list(itertools.islice(images_in(_image_set(key, place, folders, False), lambda _: False), 100))
    return any(map(label_file if not split_in_any_spelling(key) else storage.exists, images))


def _split_of(key: str) -> str:
    return (key.lower() in SPLIT_LIKE and split_in_any_spelling(key)) or re.sub(r"\W", "_", key.lower(), flags=re.A)


def _without_dots(entry: str) -> str:
    return "/".join(part for part in entry.replace("\\", "/").split("/") if part not in ("", ".", ".."))


def _as_glob(entry: str) -> str:
    return glob.escape(_without_dots(entry))


def _place(folders: list[str], entry: str) -> str | None:
    """Exports often name another machine's folder, or start with a `../` that leads nowhere."""
    entry = entry.replace("\\", "/")
    parts, is_foreign = entry.split("/"), entry[:1] == "/" or ":" in entry
    tails = ["/".join(parts[cut:]) for cut in range(1, len(parts)) if is_foreign or parts[cut - 1] == ".."]
    names = [entry, *filter(None, tails)]
    possible = [joined_path(folder, name) for name in names for folder in folders]
    # A path such as `datasets/set/images/train` starts above the file.
    possible += [joined_path(folders[-1], "/".join(parts[cut:])) for cut in range(1, len(parts) - 1)]
    return next((path for path in possible if storage.exists(path) or storage.at(path).is_folder(path)), None)


def _check_labels(argument: Argument, sets: list[ImageSet]) -> None:
    """An image without a label file has no objects. A whole set without any has more likely lost them."""
    is_ignored, bare = ignore_rule(argument.options.ignored, home_of(argument.path)), {}
    for one in sets:
        images = list(itertools.islice(images_in(one, is_ignored), 1000))
        if not any(map(storage.exists, images)):
            raise DataError(f"{argument.name}: no image of {storage.shortened(one.path)} is there")
        if not any(map(label_file, images)):
            bare[one] = storage.shortened(label_path(images[0]))
    if not bare or (len(bare) < len(sets) and argument.options.unannotated):
        return
    one, example = next(iter(bare.items()))
    problem = f"{argument.name}: in {one.split}, no image has a label file, such as {example}"
    if len(bare) == len(sets):
        raise DataError(problem)
    answers = [Answer("those images are kept, without objects", {"unannotated": "keep"})]
    if not any(is_training(one.split) for one in bare):
        home = home_of(argument.path) + "/"
        answers.append(Answer("they are left out", {"ignore": [_as_glob(one.path.removeprefix(home)) for one in bare]}))
    raise Ambiguous(problem, answers)
