"""The settings of `build` from a TOML file."""

import argparse
import difflib
import os
import reprlib
import tomllib
from typing import Any

import msgspec

from beam_pipeline import storage
from beam_pipeline.errors import UsageError
from beam_pipeline.sources.arguments import READING_OPTIONS, Named, named_sources
from beam_pipeline.sources.description import with_paths
from beam_pipeline.sources.options import is_mask_suffix

PAIRS = ("rename", "replace_prefix", "feature")
_PATHS = ("out", "root", "classes", "corrections", "labels", "masks")
# Any other key is a switch, a whole number or text, as its flag is.
_TYPES: dict[str, Any] = {
    "sources": str | list[str | dict[str, Any]],
    "bands": str | int | list[int],
    "value_range": str | list[float],
    **dict.fromkeys(PAIRS, dict[str, str]),
    **dict.fromkeys(("split", "class_map"), str | dict[str, Any]),
    **dict.fromkeys(("labels", "classes", "ignore"), str | list[str]),
    **dict.fromkeys(("size", "limit", "max_rejects"), str | int),
    **dict.fromkeys(("path_column", "label_column", "split_column", "mask_column", "split_by"), str | int),
}


def read_config(name: str, actions: dict[str, argparse.Action]) -> dict[str, Any]:
    path = storage.absolute(name)
    try:
        document = tomllib.loads(storage.at(path).read(path).decode("utf-8-sig"))
    except FileNotFoundError:
        raise UsageError(f"--config {name} does not exist (looked for {path})") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{name} is not valid TOML: {error}") from None
    except RecursionError:
        raise UsageError(f"{name} is nested too deeply; no setting needs more than one level") from None
    types = {option: _type_of(action) for option, action in actions.items()}
    options = _checked(name, document, types | {"beam_args": list[str]})
    if isinstance(options.get("sources"), list):
        options["sources"] = [_checked_source(name, one, types) for one in options["sources"]]
    return _from_folder(options, storage.parent(path))


def _type_of(action: argparse.Action) -> Any:
    if isinstance(action, argparse.BooleanOptionalAction):
        return bool
    return _TYPES.get(action.dest, action.type or str)


def _checked(name: str, table: dict[str, Any], types: dict[str, Any]) -> dict[str, Any]:
    """By the names of `build`'s keywords."""
    options = {}
    for key, value in table.items():
        spelled = key.replace("-", "_")
        option = spelled.removeprefix("no_")
        if types.get(option) is not bool:
            option = spelled
        if option not in types:
            close = difflib.get_close_matches(option, types, 1)
            advice = (
                f"did you mean {close[0]!r}?" if close else "the keys are the flags in `shardwright build --help-all`"
            )
            raise UsageError(f"{name}: unknown key {key!r}; {advice}")
        if option in options:
            raise UsageError(f"{name}: {key} sets {option} a second time; keep one of the two")
        try:
            msgspec.convert(value, types[option])
        except msgspec.ValidationError as error:
            raise UsageError(
                f"{name}: {key} cannot be {reprlib.repr(value)} ({error}); write it as docs/rebuilds.md shows"
            ) from None
        options[option] = value if option == spelled else not value
    return options


def _checked_source(name: str, given: str | dict[str, Any], types: dict[str, Any]) -> str | dict[str, Any]:
    if isinstance(given, str) or "kind" in given:  # a description is checked as it is read
        return given
    if "path" not in given:
        raise UsageError(f'{name}: a [[sources]] table has no path; add one, as in path = "train.csv"')
    return _checked(name, given, {"path": str, "split": str} | {option: types[option] for option in READING_OPTIONS})


def _from_folder(options: dict[str, Any], folder: str) -> dict[str, Any]:
    """A scheduler starts anywhere, so relative paths start at the file."""

    def resolve(path: str) -> str:
        return path if storage.is_remote(path) else os.path.join(folder, os.path.expanduser(path))

    def resolve_source(one: Named) -> object:
        own_options, description = _from_folder(one.own_options, folder), with_paths(one.description, resolve)
        return Named(one.split, resolve(one.name), own_options, description).as_given()

    for option in _PATHS:
        if isinstance(options.get(option), str) and not is_mask_suffix(options[option]):
            options[option] = resolve(options[option])
    if isinstance(given := options.get("class_map"), str) and storage.exists(resolve(given)):
        options["class_map"] = resolve(given)
    if ".py:" in options.get("preprocess", ""):
        options["preprocess"] = resolve(options["preprocess"])
    if isinstance(options.get("labels"), list):
        options["labels"] = [resolve(path) for path in options["labels"]]
    if "sources" in options:
        options["sources"] = list(map(resolve_source, named_sources(options["sources"])))
    return options
