"""Which split a source goes to, where no column says."""

import os
from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.model.sample import DEFAULT_SPLIT, Sample, split_in_name
from beam_pipeline.sources.description import Description
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.names import (
    is_plain_folder,
    is_training,
    names_only_a_split,
    names_several_splits,
    split_in_any_spelling,
    split_of_folder,
)
from beam_pipeline.sources.read.source import split_folder
from beam_pipeline.storage.archives import ENDINGS
from beam_pipeline.wording import first_few

_D = TypeVar("_D", bound=Description)
_OF_LABELS = ("labels", "annotations", "lists", "meta")


def split_in_file_name(argument: Argument) -> str | None:
    for name in (argument.member, storage.base_name(argument.path)):
        if split := split_in_name(name) or (not names_several_splits(name) and split_in_any_spelling(name)):
            return split
    return None


def named_split(argument: Argument) -> str | None:
    """By the source's own name, or else by that of the folder it lies in."""
    if split := argument.split or split_in_file_name(argument):
        return split
    folder = storage.parent(argument.path)
    name = storage.base_name(folder)
    if name.lower() in _OF_LABELS or (is_plain_folder(name) and not names_only_a_split(name)):
        folder = storage.parent(folder)
    name = ENDINGS.sub("", storage.base_name(folder))
    if not names_only_a_split(name) or argument.options.split_column == "none":
        return None
    split, above = split_in_any_spelling(name), storage.parent(folder) or "/"
    siblings = (ENDINGS.sub("", other.rstrip("/")) for other in storage.at(above).some_children(above, 200))
    if split != "test" or any(names_only_a_split(one) and split_in_any_spelling(one) != split for one in siblings):
        return split
    if (os.getcwd() + "/").startswith(folder + "/"):  # people try things out in a folder called test
        return None
    raise Ambiguous(
        f"{argument.name} lies in {name}/, which may name its split",
        [Answer(f"its rows go to {one}", sources=[argument.named(one)]) for one in (split, DEFAULT_SPLIT)],
    )


def with_split(description: _D, argument: Argument, samples: Iterable[Sample] = ()) -> _D:
    """`samples` are some of its rows, whose folders may name splits."""
    named, given = named_split(argument), argument.options.split_column
    if given == "folder" and not argument.split:
        return replace(description, split=None, split_folders="follow")
    if argument.split or given == "none" or (named and not is_training(named)):
        return replace(description, split=named or DEFAULT_SPLIT)
    examples = {split_folder(description.path, one.key, one.path, one.label): one.key for one in samples}
    splits = {folder: split_of_folder(folder) for folder in examples if folder}
    held_out = sorted(folder for folder, split in splits.items() if not is_training(split))
    if not held_out:
        return replace(description, split=DEFAULT_SPLIT, split_folders="reject" if examples else "ignore")
    has_training = len(held_out) < len(splits)
    are_splits = len(set(splits.values())) == len(splits) and (has_training or all(map(names_only_a_split, splits)))
    if are_splits and not named and None not in examples and (has_training or not argument.options.is_divided):
        return replace(description, split=None, split_folders="follow")
    raise split_folders_question(argument, held_out, examples[held_out[0]])


def split_folders_question(argument: Argument, folders: list[str], example: str) -> Ambiguous:
    return Ambiguous(
        f"{argument.name}: some images, such as {example}, lie in {first_few(folders, 3)}, which may name their split",
        [
            Answer("such a folder names the split of its images", {"split_column": "folder"}),
            Answer("all rows go to train", sources=[argument.named(DEFAULT_SPLIT)]),
        ],
    )
