"""Which split each source goes to, where its rows do not say."""

import os
import posixpath
import re
import shlex
from typing import NamedTuple

from beam_pipeline.errors import UsageError
from beam_pipeline.model.refs import Form
from beam_pipeline.model.sample import DEFAULT_SPLIT, split_in_name
from beam_pipeline.sources.names import split_in_any_spelling
from beam_pipeline.sources.source import Source
from beam_pipeline.wording import first_few

_SHARD_NUMBER = re.compile(r"[0-9]+(-of-[0-9]+|(?=\.(tar|tgz|bin|tfrec)))")  # the shards of one set


class Opened(NamedTuple):
    source: Source
    given_split: str | None


def assign_splits(opened: list[Opened], is_divided: bool, are_batches: bool) -> None:
    """`is_divided` says that --split will divide the training rows, and `are_batches` that --shard-by is given."""
    sources = [source for source, _ in opened]
    shared_depth = len(os.path.commonprefix([_folders(source) for source in sources]))  # noqa: RUF071 (of lists)
    by_default: list[Source] = []
    for source, given in opened:
        if given:
            if source.split is None:
                source.layout += "; its own splits are overruled"
            source.split = given
        elif source.split:
            named = _split_by_name(source, shared_depth, is_alone=len(sources) == 1)
            source.split = named or DEFAULT_SPLIT
            if not named:
                by_default.append(source)
    if is_divided and not any(source.split in (None, DEFAULT_SPLIT) for source in sources):
        by_default = [source for source, given in opened if not given]
        if not by_default:
            raise UsageError("--split divides the rows of train, and no source goes there; drop a SPLIT= or --split")
        for source in by_default:
            source.layout += f"; --split divides it, although its name says {source.split}"
            source.split = DEFAULT_SPLIT
    in_train = {_SHARD_NUMBER.sub("", source.path) for source in sources if source.split == DEFAULT_SPLIT}
    if by_default and len(in_train) > 1 and not are_batches:
        names = [source.name for source in by_default]
        by_default[0].warnings.append(
            f"several sources go to train, and no split is named for {first_few(names, 4)}. Put a split before each, "
            f"as in test={shlex.quote(names[-1])} if it is held out, or train={shlex.quote(names[-1])} if it is not"
        )


def _split_by_name(source: Source, shared_depth: int, is_alone: bool) -> str | None:
    file_name = posixpath.basename(source.name if source.form is Form.PIXELS else source.path)
    stem, _, member = file_name.partition(":")
    exact = split_in_name(member) or split_in_name(stem)
    if exact or (is_alone and not source.schema):  # shardwright 1.0 read no annotations, and instances_val2017 is val
        return exact
    # A folder that holds all the sources, such as ~/test/, says nothing about any of them.
    own_folders = _folders(source)[shared_depth:]
    return next(filter(None, map(split_in_any_spelling, (member, stem, *reversed(own_folders)))), None)


def _folders(source: Source) -> list[str]:
    return source.path.split("/")[:-1]
