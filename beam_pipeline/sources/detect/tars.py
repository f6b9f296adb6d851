"""A tar is described by reading all of it. Of many in a bucket the launcher reads a few, and workers check the rest."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.sources.description import Description, FolderDescription
from beam_pipeline.sources.detect.question import Ambiguous, Argument, Context, DescribeFiles
from beam_pipeline.sources.detect.splits import split_in_file_name
from beam_pipeline.storage import archives

_SAMPLED = 4


def assumed_descriptions(arguments: list[Argument], describe: DescribeFiles) -> dict[str, Description]:
    """By path, for the tars that are taken to be like those that were sampled."""
    assumed: dict[str, Description] = {}
    for group in _groups(arguments):
        sample = [group[place * (len(group) - 1) // (_SAMPLED - 1)] for place in range(_SAMPLED)]
        first, *others = (_pathless(one, describe) for one in sample)
        if first and all(other == first for other in others):
            for one in group:
                assumed[one.path] = description = replace(first, path=one.path)
                alone = dataclasses.replace(one, context=Context(one.context.output))
                one.context.checks[_key(description)] = functools.partial(_check, alone, describe, first)
    return assumed


def check_of(description: Description, context: Context) -> Callable[[], None] | None:
    """What a worker must call before it reads by a description that was only assumed."""
    return context.checks.get(_key(description))


def _key(description: Description) -> str:
    """Without what `across_sources` may change."""
    return str(replace(description, split=None, group_pattern=""))


def _groups(arguments: list[Argument]) -> Iterator[list[Argument]]:
    """Those of one glob or folder that have no index yet. A kept index is what mends a wrong assumption."""
    setup, groups = archives.setup.get(), defaultdict(list)
    tars = [one for one in arguments if storage.is_remote(one.path) and one.path.lower().endswith(".tar")]
    if len(tars) > _SAMPLED and setup.index_folder:
        indexes = set(storage.at(setup.index_folder).children(setup.index_folder))
        for one in tars:
            if storage.base_name(setup.index_path(one.path)) not in indexes:
                groups[one.origin, storage.parent(one.path), one.split, split_in_file_name(one)].append(one)
    return (group for group in groups.values() if len(group) > _SAMPLED)


def _pathless(argument: Argument, describe: DescribeFiles) -> Description | None:
    """A description without its path. None, if it names files or needs an answer."""
    try:
        found = describe([argument])
    except Ambiguous:
        return None
    match found:
        case [FolderDescription(lists=(), masks=None, key_root="") as one] if one.path == argument.path:
            return replace(one, path="")
    return None


def _check(argument: Argument, describe: DescribeFiles, assumed: Description) -> None:
    if _pathless(argument, describe) != assumed:
        raise DataError(
            f"{argument.name} is not laid out like the tars that were sampled; run the build again, which will "
            "describe it by itself, or name it as a source of its own"
        )
