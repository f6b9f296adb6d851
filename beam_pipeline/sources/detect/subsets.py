"""Which of a source's folders are splits, and which are classes."""

import glob
import posixpath
import re
from collections import defaultdict
from typing import NamedTuple

from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.roles import NO_LABEL
from beam_pipeline.sources.names import is_plain_folder, is_training, names_only_a_split, split_of_folder
from beam_pipeline.wording import first_few

_MOST_SPLITS = 6  # more folders than this are classes


class Branch(NamedTuple):
    folder: str  # relative to the source; it ends in a slash
    split: str | None
    classes: list[str]  # its subfolders, if they can be classes
    images: list[str]  # relative to the source


def find_branches(
    argument: Argument, images: list[str], given: str, folder: str = "", split: str | None = None
) -> list[Branch]:
    """`given` is --label-type, where that is about the folders."""
    by_top = defaultdict(list)
    for name in images:
        top, is_folder, _ = name.removeprefix(folder).partition("/")
        by_top[top if is_folder else ""].append(name)
    loose, tops = by_top.pop("", []), list(by_top)
    nested = [top for top in tops if any("/" in name.removeprefix(f"{folder}{top}/") for name in by_top[top])]
    if split is None and _are_splits(argument, folder, tops, nested, given):
        return [
            branch
            for top in tops
            for branch in find_branches(argument, by_top[top], given, f"{folder}{top}/", split_of_folder(top))
        ]
    if len(tops) == 1 and nested and not loose:  # a wrapper, as in seg_train/seg_train/ or images/cat/
        inner = find_branches(argument, images, given, f"{folder}{tops[0]}/", split)
        if len(inner) > 1 or len(inner[0].classes) > 1 or is_plain_folder(tops[0]):
            return inner
    if not all(map(is_plain_folder, tops)) or given not in ("auto", "none"):
        return [Branch(folder, split, tops, images)]
    inner_folders = {posixpath.basename(posixpath.dirname(name)) for top in nested for name in by_top[top]}
    if given == "auto" and (possible := sorted(name for name in inner_folders if not is_plain_folder(name))):
        raise Ambiguous(
            f"{argument.name}: the folders {first_few(possible, 3)} may be classes",
            [Answer("each image's folder is its class", {"label_type": "folder"}), NO_LABEL],
        )
    return [Branch(folder, split, [], images)]


def _are_splits(argument: Argument, folder: str, tops: list[str], nested: list[str], given: str) -> bool:
    splits = list(filter(split_of_folder, tops))
    as_classes = Answer("the folders are classes", {"label_type": "name"})
    if not splits or (given not in ("auto", "none", "folder") and not set(splits) & set(nested)):
        return False
    if splits == tops:
        if given == "auto" and not nested and len(set(map(split_of_folder, tops))) < len(tops):  # freight_train/
            raise Ambiguous(f"{argument.name}: {first_few(tops, 4)} may be classes or splits", [as_classes, NO_LABEL])
        return given != "folder" or bool(nested)
    is_held_out = names_only_a_split(splits[0]) and not is_training(split_of_folder(splits[0]))
    if argument.split or given == "folder" or (len(splits) == 1 and splits[0] not in nested and not is_held_out):
        return False
    if not any(map(names_only_a_split, splits)) and len(splits) < len(tops) / 2:  # `bullet train` and `test tube`
        return False
    others = [top for top in tops if top not in splits]

    def without(some: list[str]) -> Answer:
        return Answer(f"{first_few(some, 3)} is left out", {"ignore": [glob.escape(folder + top) for top in some]})

    answers = [without(splits)]
    if len(tops) <= _MOST_SPLITS:
        names = {top: split_of_folder(top) or re.sub(r"\W", "_", top, flags=re.A) for top in tops}
        each = [argument.inside(folder + top).named(split) for top, split in names.items()]
        answers = [Answer("each folder is a split", sources=each), without(others)]
    answers.append(as_classes._replace(sources=[argument.named("train")]))
    raise Ambiguous(f"{argument.name}: {splits[0]}/ looks like a split and {others[0]}/ does not", answers)
