"""The settings of `build` from a TOML file."""

import argparse
import difflib
import os
import reprlib
import tomllib
from typing import Any

from beam_pipeline import storage
from beam_pipeline.errors import UsageError
from beam_pipeline.sources.arguments import READING_OPTIONS, Named, named_sources
from beam_pipeline.sources.description import with_paths
from beam_pipeline.sources.options import is_mask_suffix

PAIRS = ("rename", "replace_prefix", "feature")
_SWITCH = argparse.BooleanOptionalAction
_PATHS = ("out", "root", "classes", "corrections", "labels", "masks")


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
    return _from_folder(_checked(name, document, actions), storage.parent(path))


def _checked(name: str, document: dict[str, Any], actions: dict[str, argparse.Action]) -> dict[str, Any]:
    options = {}
    for key, value in document.items():
        option = key.replace("-", "_")
        if option.startswith("no_") and isinstance(actions.get(option[3:]), _SWITCH) and isinstance(value, bool):
            option, value = option[3:], not value
        if option not in actions and option != "beam_args":
            close = difflib.get_close_matches(option, [*actions, "beam_args"], 1)
            raise UsageError(f"{name}: unknown key {key!r}" + "".join(f"; did you mean {near!r}?" for near in close))
        if option == "sources" and isinstance(value, list) and all(isinstance(one, str | dict) for one in value):
            value = [_source(name, one, actions) for one in value]
        elif not _has_right_type(option, actions.get(option), value):
            raise UsageError(f"{name}: {key} cannot be {reprlib.repr(value)}; see docs/rebuilds.md")
        options[option] = value
    return options


def _source(name: str, given: str | dict[str, Any], actions: dict[str, argparse.Action]) -> str | dict[str, Any]:
    if isinstance(given, str) or "kind" in given:  # a description is checked as it is read
        return given
    place = {key: given.pop(key) for key in ("path", "split") if key in given}
    if "path" not in place or not all(isinstance(value, str) for value in place.values()):
        raise UsageError(f"{name}: each [[sources]] table needs a path, and may have a split; both are text")
    return place | _checked(name, given, {option: actions[option] for option in READING_OPTIONS})


def _has_right_type(option: str, action: argparse.Action | None, value: object) -> bool:
    members = [value]
    if isinstance(value, dict):
        members = list(value.values())
    elif isinstance(value, list):
        members = value
    are_texts = all(isinstance(member, str) for member in members)
    if isinstance(action, _SWITCH) or isinstance(value, bool):
        return isinstance(action, _SWITCH) and isinstance(value, bool)
    if option in PAIRS:
        return isinstance(value, dict) and are_texts
    if option in ("sources", "labels", "classes", "ignore", "beam_args"):
        return are_texts and (isinstance(value, list) or (isinstance(value, str) and option != "beam_args"))
    if action and action.type is int:
        return isinstance(value, int)
    if option in ("bands", "value_range") and isinstance(value, list):
        return all(isinstance(member, int | float) for member in members)
    takes_number = option in ("bands", "size", "limit", "max_rejects", "split_by") or option.endswith("_column")
    return (
        isinstance(value, str)
        or (takes_number and isinstance(value, int))
        or (option in ("split", "class_map") and isinstance(value, dict))
    )


def _from_folder(options: dict[str, Any], folder: str) -> dict[str, Any]:
    """A scheduler starts anywhere, so relative paths start at the file."""

    def resolve(path: str) -> str:
        if storage.is_remote(path):
            return path
        return os.path.join(folder, os.path.expanduser(path))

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
        options["sources"] = [
            Named(
                one.split,
                resolve(one.name),
                _from_folder(one.own_options, folder),
                with_paths(one.description, resolve),
            ).as_given()
            for one in named_sources(options["sources"])
        ]
    return options
