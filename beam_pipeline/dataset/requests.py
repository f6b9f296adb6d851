"""What `build` was asked to do for each version, which `rebuild` does again.

These lie beside the versions and not in them, because a build that changes no record may still change them.
"""

import filecmp
import json
import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from beam_pipeline import storage
from beam_pipeline.dataset.documents import GENERATOR, from_json, to_json
from beam_pipeline.dataset.manifest import SourceInfo
from beam_pipeline.dataset.names import BUILDS
from beam_pipeline.dataset.portable import home_folder, made_absolute, made_portable, real_place, without_home
from beam_pipeline.dataset.versions import Version
from beam_pipeline.errors import DataError


class Request(Struct, kw_only=True):
    generator: str = GENERATOR
    created: str = ""  # as in the version's manifest: a number that was never published may be taken again
    sources: list[str | dict[str, Any]]  # as `build` takes them, with absolute paths
    options: dict[str, Any]  # its keyword arguments
    working_folder: str = ""
    descriptions: list[object] = []  # how each source was read
    place: str = ""  # where the dataset lay, for the case that it is moved without its sources
    # Release 1.1 wrote these two instead.
    layouts: list[SourceInfo] = []
    lists: dict[str, object] = {}


def request_path(out: str, name: str) -> str:
    return storage.join(out, BUILDS, f"{name}.json")


def recorded_form(request: Request, out: str) -> Request:
    """Only the launcher knows the user's home folder."""
    portable = from_json(made_portable(json.dumps(msgspec.to_builtins(request)), out).encode(), Request)
    return msgspec.structs.replace(portable, place=without_home(real_place(out), home_folder()))


def write_request(out: str, name: str, request: Request) -> None:
    store, path, data = storage.at(out), request_path(out, name), to_json(request)
    if store.read_if_present(path) != data:
        store.write(path, data)


def read_request(out: str, version: Version, is_followed: bool = True) -> Request:
    """`is_followed` says that its sources will be read, so that there must be no doubt where they are."""
    path = request_path(out, version.name)
    advice = (
        f"run your usual `shardwright build SOURCE -o {shlex.quote(out)} ...` once. It decodes only what has "
        "changed, and records its sources and options for `rebuild`"
    )
    try:
        request = from_json(storage.at(out).read(path), Request)
    except ValueError as error:
        raise DataError(f"{path} is damaged ({error}); {advice}") from None
    except FileNotFoundError:
        request = None
    if request is None or request.created != version.manifest.created:
        raise DataError(
            f"{version.name} does not record how it was built, as happens with shardwright 1.0, WriteDataset and "
            f"data in memory. Repeat that call from Python, or {advice}"
        )
    document, sources = (json.dumps(msgspec.to_builtins(part)) for part in (request, request.sources))
    first_place = os.path.expanduser(request.place) if is_followed else ""
    if is_followed and not request.place and (first_place := _original_of(out, version.name, request)):
        document, sources = made_portable(document, first_place), made_portable(sources, first_place)
    return from_json(made_absolute(document, sources, out, first_place).encode(), Request)


def _original_of(out: str, name: str, request: Request) -> str:
    """Release 1.1 recorded whole paths. A copy of its project is known by the same record in the working folder."""
    if storage.is_remote(out) or not request.working_folder:
        return ""
    for project in Path(out).parents:
        original = Path(request.working_folder, Path(out).relative_to(project))
        with suppress(OSError):
            is_same = filecmp.cmp(request_path(out, name), request_path(str(original), name), shallow=False)
            if is_same and not original.samefile(out):
                return str(original)
    return ""
