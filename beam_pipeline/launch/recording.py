"""A call of `build` as a `Request`, which can be made again from any folder, and back."""

import dataclasses
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset.requests import Request, read_request
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.errors import DataError, ShardwrightError, StorageError
from beam_pipeline.model.spec import Spec
from beam_pipeline.sources.arguments import Named, Sources, listed_paths, named_sources
from beam_pipeline.sources.lists.layout import Memory
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.steps.run import Run

_OF_THE_RUN = ("checksum", "max_shrink", "keep", "fail_on_leakage")
_RECORDED = {*_OF_THE_RUN, *(field.name for kind in (Spec, ReadOptions) for field in dataclasses.fields(kind))}


def request_of(sources: Sources, reading: ReadOptions, classes: object, run: Run) -> Request:
    """`classes` is as it was given, so that a rebuild follows a class file that is edited."""
    options = _not_at_default(run.spec) | _not_at_default(reading)
    options |= {name: value for name, value in _not_at_default(run).items() if name in _OF_THE_RUN}
    if options.get("max_shrink") == "100%":  # this lets one build through, and must not switch the guard off for good
        del options["max_shrink"]
    if isinstance(classes, str | os.PathLike):
        options["classes"] = storage.absolute(classes)
    if step := run.spec.recipe().preprocess:
        options["preprocess"] = step.recorded()
    named = [
        Named(one.split, storage.absolute(one.name), _with_absolute_paths(one.own_options)).as_given()
        for one in named_sources(sources)
    ]
    return Request(
        sources=msgspec.to_builtins(named, enc_hook=_plain),
        options=msgspec.to_builtins(_with_absolute_paths(options), enc_hook=_plain),
        working_folder=os.getcwd(),
    )


def _with_absolute_paths(given: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(given)
    for name in ("root", "masks"):
        if options.get(name) is not None:
            options[name] = storage.absolute(options[name])
    if options.get("labels"):
        options["labels"] = [storage.absolute(path) for path in listed_paths(options["labels"])]
    return options


def memory_of(out: str) -> Memory:
    """A dataset that cannot be opened remembers nothing; the build says what is wrong with it."""
    try:
        version = open_version(out)
    except StorageError:
        raise
    except ShardwrightError:
        return Memory()
    label, layouts = version.manifest.label, {}
    with suppress(DataError):
        layouts = read_request(out, version).lists
    return Memory(layouts, had_single_names=bool(label and label.kind == "name" and not label.is_list))


def _not_at_default(settings: Any) -> dict[str, object]:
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
