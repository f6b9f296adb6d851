"""Sources as the user names them, each with its split and its reading options."""

import dataclasses
import os
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from beam_pipeline.errors import UsageError
from beam_pipeline.model.sample import check_split_name
from beam_pipeline.sources.description import AnyDescription, Description
from beam_pipeline.sources.options import PathLike, ReadOptions

# A dict has a `path`, and perhaps a `split` and reading options. If it has a `kind`, it is a whole description.
OneSource = PathLike | Mapping[str, Any]
Sources = PathLike | Sequence[OneSource] | Mapping[str, OneSource | Sequence[OneSource]]

OF_THE_SPEC = ("schema", "instance_masks", "mask_values", "exif", "max_rejects", "shard_by")
_FROM_THE_SPEC = (
    *OF_THE_SPEC,
    "given_classes",
    "first_class_number",
    "classes_state_zero",
    "class_aliases",
    "curation_files",
    "is_divided",
)
READING_OPTIONS = tuple(field.name for field in dataclasses.fields(ReadOptions) if field.name not in _FROM_THE_SPEC)


class Named(NamedTuple):
    split: str | None
    name: str
    own_options: dict[str, Any]
    description: Description | None = None  # if the user has pinned one

    def as_given(self) -> str | dict[str, Any]:
        """In a form that `named_sources` takes again."""
        if self.description:
            table: dict[str, Any] = msgspec.to_builtins(self.description)
            return table
        if self.own_options or (not self.split and _split_before(self.name)):
            return {"path": self.name, "split": self.split, **self.own_options}
        return "=".join(filter(None, (self.split, self.name)))


def listed_paths(given: PathLike | Sequence[PathLike]) -> list[str]:
    return list(map(os.fspath, _as_list(given)))


def named_sources(given: Sources) -> list[Named]:
    if isinstance(given, Mapping):
        named = [_named(one, check_split_name(split)) for split, some in given.items() for one in _as_list(some)]
    else:
        named = [_named(one, None) for one in _as_list(given)]
    if not named or not all(one.name for one in named):
        raise UsageError("name a source: a label list, a folder, a glob or an array")
    return named


def _as_list(given: OneSource | Sequence[OneSource]) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike | Mapping) else list(given)


def _named(given: OneSource, split: str | None) -> Named:
    if isinstance(given, Mapping):
        return _from_table(dict(given), split)
    argument = os.fspath(given)
    if argument.startswith("{") and "=" in argument and not os.path.exists(argument):
        try:
            return _from_table(tomllib.loads(f"source = {argument}")["source"], split)
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{argument} is neither a file nor a TOML table ({error})") from None
    if not split and (before := _split_before(argument)):
        return Named(check_split_name(before), argument.removeprefix(before + "="), {})
    return Named(split, argument, {})


def _split_before(argument: str) -> str | None:
    before, equals, _ = argument.partition("=")
    return before if equals and "/" not in before and not os.path.exists(argument) else None


def _from_table(table: dict[str, Any], split: str | None) -> Named:
    name, split = table.pop("path", None), table.pop("split", None) or split
    if not isinstance(name, str | os.PathLike):
        raise UsageError("a source with options of its own needs a `path`")
    name, split = os.fspath(name), split and check_split_name(split)
    if "kind" in table:
        try:
            return Named(split, name, {}, msgspec.convert(table | {"path": name, "split": split}, AnyDescription))
        except msgspec.ValidationError as error:
            raise UsageError(f"the description of {name} is faulty ({error}); see `shardwright describe`") from None
    if unknown := table.keys() - READING_OPTIONS:
        raise UsageError(f"{name} cannot have its own {min(unknown)!r}, only {', '.join(READING_OPTIONS)}")
    return Named(split, name, table)
