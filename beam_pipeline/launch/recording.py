"""A call of `build` as a `Request`, which can be made again from any folder, and back."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset.requests import Request
from beam_pipeline.errors import DataError
from beam_pipeline.model.spec import Spec
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.resolve import Sources, listed_paths, split_arguments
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
    if reading.root is not None:
        options["root"] = storage.absolute(reading.root)
    if reading.labels:
        options["labels"] = [storage.absolute(path) for path in listed_paths(reading.labels)]
    return Request(
        sources=["=".join(filter(None, (split, storage.absolute(name)))) for split, name in split_arguments(sources)],
        options=msgspec.to_builtins(options, enc_hook=_plain),
        working_folder=os.getcwd(),
    )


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
