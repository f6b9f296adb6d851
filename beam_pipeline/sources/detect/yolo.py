"""YOLO's YAML file: which folders or lists of images it names."""

import glob
import itertools
import re

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.sources.description import ImageSet, YoloDescription
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.names import SPLIT_LIKE, is_training, split_in_any_spelling
from beam_pipeline.sources.read.files import ignore_rule
from beam_pipeline.sources.read.yolo import images_in, joined_path, label_file, label_path, read_yaml

_NO_SETS = ("path", "names", "download")
_USUAL_ORDER = ("train", "val", "valid", "test")


def describe_yolo(argument: Argument) -> YoloDescription:
    name, options, document = argument.name, argument.options, read_yaml(argument.path)
    home = storage.parent(argument.path) or "/"
    folders, is_ignored = [storage.absolute(options.root or home)], ignore_rule(options.ignored, home)
    if isinstance(base := document.get("path"), str) and base and "://" not in base:
        folders.insert(1 if options.root else 0, joined_path(folders[0], base.replace("\\", "/")))
    sets, missing = [], {}
    keys = [key for key in document if key not in _NO_SETS and _names_images(key, document[key], folders)]
    for key in sorted(keys, key=lambda key: [*_USUAL_ORDER, key].index(key)):
        for entry in document[key] if isinstance(document[key], list) else [document[key]]:
            if entry in ("", "null", "~") or is_ignored(_as_glob(str(entry), escape=False)):
                continue
            if isinstance(entry, str) and "://" not in entry and (place := _place(folders, entry)):
                sets.append(ImageSet(_split_of(key), place))
            else:
                missing[key] = str(entry)
    if not sets:
        raise DataError(f"{name}: none of the folders that it names lies beside it; say where they start with --root")
    if missing:
        key, entry = next(iter(missing.items()))
        answer = Answer(f"{' and '.join(missing)} is left out", {"ignore": list(map(_as_glob, missing.values()))})
        raise Ambiguous(f"{name}: `{key}` names {entry}, which does not exist", [answer])
    _check_labels(argument, sets)
    return YoloDescription(
        path=argument.path,
        split=argument.split,
        sets=tuple(sets),
        ignore=options.ignored,
        unannotated="skip" if options.unannotated == "skip" else "keep",
    )


def _names_images(key: str, value: object, folders: list[str]) -> bool:
    """By its name, or because it leads to images that have label files."""
    if key.lower() in SPLIT_LIKE:
        return True
    place = _place(folders, value) if isinstance(value, str) and value.strip("./") and "\n" not in value else None
    if place is None or not (place.endswith(".txt") or storage.at(place).is_folder(place)):
        return False
    images = list(itertools.islice(images_in(place, lambda _: False), 100))
    return any(map(label_file if not split_in_any_spelling(key) else storage.exists, images))


def _split_of(key: str) -> str:
    return (key.lower() in SPLIT_LIKE and split_in_any_spelling(key)) or re.sub(r"\W", "_", key.lower(), flags=re.A)


def _as_glob(entry: str, escape: bool = True) -> str:
    inside = "/".join(part for part in entry.replace("\\", "/").split("/") if part not in ("", ".", ".."))
    return glob.escape(inside) if escape else inside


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
    is_ignored, bare = ignore_rule(argument.options.ignored, storage.parent(argument.path)), {}
    for one in sets:
        images = list(itertools.islice(images_in(one.path, is_ignored), 1000))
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
        home = storage.parent(argument.path) + "/"
        answers.append(Answer("they are left out", {"ignore": [_as_glob(one.path.removeprefix(home)) for one in bare]}))
    raise Ambiguous(problem, answers)
