"""Sources as the user names them, each with its split and its reading options."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from beam_pipeline.errors import UsageError
from beam_pipeline.model.sample import check_split_name
from beam_pipeline.sources.names import split_in_any_spelling
from beam_pipeline.sources.options import PathLike, ReadOptions

OneSource = PathLike | Mapping[str, Any]  # a dict has a `path`, and perhaps a `split` and reading options
Sources = PathLike | Sequence[OneSource] | Mapping[str, OneSource | Sequence[OneSource]]

OF_THE_SPEC = ("schema", "instance_masks", "has_classes", "shard_by")
READING_OPTIONS = tuple(field.name for field in dataclasses.fields(ReadOptions) if field.name not in OF_THE_SPEC)


class Named(NamedTuple):
    split: str | None
    name: str
    own_options: dict[str, Any]

    def as_given(self) -> str | dict[str, Any]:
        """In a form that `named_sources` takes again."""
        if not self.own_options:
            return "=".join(filter(None, (self.split, self.name)))
        return {"path": self.name, "split": self.split, **self.own_options}


class Argument(NamedTuple):
    """One file or folder, with all the options that apply to it."""

    split: str | None
    name: str
    options: ReadOptions

    @property
    def likely_split(self) -> str | None:
        return self.split or split_in_any_spelling(os.path.basename(self.name))


def listed_paths(given: PathLike | Sequence[PathLike]) -> list[str]:
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)]
    return [os.fspath(item) for item in given]


def named_sources(given: Sources) -> list[Named]:
    if isinstance(given, Mapping):
        named = [_named(one, check_split_name(split)) for split, some in given.items() for one in _as_list(some)]
    else:
        named = [_named(one, None) for one in _as_list(given)]
    if not named or not all(one.name for one in named):
        raise UsageError("name a source: a label list, a folder, a glob or an array")
    return named


def _as_list(given: OneSource | Sequence[OneSource]) -> list[OneSource]:
    if isinstance(given, str | os.PathLike | Mapping):
        return [given]
    return list(given)


def _named(given: OneSource, split: str | None) -> Named:
    if isinstance(given, Mapping):
        options = dict(given)
        name, split = options.pop("path", None), options.pop("split", None) or split
        if not isinstance(name, str | os.PathLike):
            raise UsageError("a source with options of its own needs a `path`")
        if unknown := options.keys() - READING_OPTIONS:
            raise UsageError(f"{name} cannot have its own {min(unknown)!r}, only {', '.join(READING_OPTIONS)}")
        return Named(split and check_split_name(split), os.fspath(name), options)
    argument = os.fspath(given)
    before, equals, name = argument.partition("=")
    if not split and equals and "/" not in before and not os.path.exists(argument):
        return Named(check_split_name(before), name, {})
    return Named(split, argument, {})
