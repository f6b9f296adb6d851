"""A call of `build` as a `Request`, which can be made again from any folder, and back."""

import dataclasses
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset.requests import Request, read_request
from beam_pipeline.dataset.spec import Spec
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.errors import DataError, Question, ShardwrightError, StorageError
from beam_pipeline.sources.arguments import READING_OPTIONS, Named, listed_paths, named_sources
from beam_pipeline.sources.description import with_paths
from beam_pipeline.sources.detect.last_build import LastBuild, Recorded
from beam_pipeline.sources.detect.upgrade import migrated_lists
from beam_pipeline.sources.options import ReadOptions, is_mask_suffix
from beam_pipeline.steps.run import Run

_OF_THE_RUN = ("checksum", "max_shrink", "keep", "fail_on_leakage")
_OF_ONE_RUN = ("full", "dry_run", "workers", "renumber_classes")  # these are never recorded
_RECORDED = {*_OF_THE_RUN, *READING_OPTIONS, *(field.name for field in dataclasses.fields(Spec))}


def request_of(named: list[Named], reading: ReadOptions, files: Mapping[str, str], run: Run) -> Request:
    """Settings that came in `files` are recorded by their paths, so that a rebuild follows an edit."""
    given = not_at_default(reading) | not_at_default(run.spec) | options_of_run(run)
    options = {name: value for name, value in given.items() if name in _RECORDED}
    if options.get("max_shrink") == "100%":  # this lets one build through, and must not switch the guard off for good
        del options["max_shrink"]
    options |= files
    if step := run.spec.recipe().preprocess:
        options["preprocess"] = step.recorded()
    return Request(
        sources=msgspec.to_builtins(list(map(_as_absolute, named)), enc_hook=_plain),
        options=msgspec.to_builtins(_with_absolute_paths(options), enc_hook=_plain),
        working_folder=os.getcwd(),
    )


def files_among(options: Mapping[str, Any]) -> dict[str, str]:
    """The settings that are given as files, with their whole paths."""
    given = {name: options.get(name) for name in ("classes", "class_map", "corrections")}
    paths = {name: storage.absolute(one) for name, one in given.items() if isinstance(one, str | os.PathLike)}
    if "=" in str(given["class_map"]) and "class_map" in paths and not storage.exists(paths["class_map"]):
        del paths["class_map"]
    return paths


def with_descriptions(request: Request, recorded: list[Recorded]) -> Request:
    return msgspec.structs.replace(request, descriptions=msgspec.to_builtins(recorded), layouts=[], lists={})


def options_of_run(run: Run) -> dict[str, object]:
    return {name: value for name, value in not_at_default(run).items() if name in _OF_THE_RUN + _OF_ONE_RUN}


def with_absolute_choices(question: Question) -> Question:
    """For commands that will be run from another folder."""
    choices = [
        choice._replace(
            sources=list(map(_as_absolute, named_sources(choice.sources))), options=_with_absolute_paths(choice.options)
        )
        for choice in question.choices
    ]
    return question.with_choices(choices)


def _as_absolute(one: Named) -> str | dict[str, Any]:
    description = with_paths(one.description, storage.absolute)
    return Named(one.split, storage.absolute(one.name), _with_absolute_paths(one.own_options), description).as_given()


def _with_absolute_paths(given: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(given)
    for name in ("root", "masks"):
        if options.get(name) is not None and not is_mask_suffix(options[name]):
            options[name] = storage.absolute(options[name])
    if options.get("labels"):
        options["labels"] = [storage.absolute(path) for path in listed_paths(options["labels"])]
    return options


def last_build_of(out: str, followed: Request | None = None) -> LastBuild:
    """A dataset that cannot be opened remembers nothing; the build says what is wrong with it."""
    try:
        version = open_version(out)
    except StorageError:
        raise
    except ShardwrightError:
        return LastBuild()
    request = Request(sources=[], options={}, layouts=version.manifest.sources)
    with suppress(DataError):
        request = followed or read_request(out, version, is_followed=False)
    if request.descriptions:
        with suppress(msgspec.ValidationError):
            return LastBuild(msgspec.convert(request.descriptions, list[Recorded]))
    folder = request.working_folder or os.getcwd()
    names = (os.path.expanduser(one.source) for one in request.layouts)
    paths = (name if storage.is_remote(name) else os.path.join(folder, name) for name in names)
    return LastBuild(
        list(migrated_lists(request.lists)), dict(zip(map(storage.absolute, paths), request.layouts, strict=True))
    )


def not_at_default(settings: Any) -> dict[str, object]:
    values = {field: getattr(settings, field.name) for field in dataclasses.fields(settings)}
    return {field.name: value for field, value in values.items() if value != field.default and value != {}}


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy
        return value.tolist()
    return str(value)


def options_of(request: Request) -> dict[str, Any]:
    if unknown := request.options.keys() - _RECORDED:
        raise DataError(
            f"the dataset records the option {min(unknown)!r}, which this release lacks; upgrade shardwright"
        )
    return dict(request.options)
