"""Local paths as a dataset records them: so that a project can be copied, and without the user's home folder."""

import functools
import glob
import json
import os
import re
import shlex
from pathlib import PurePath

from beam_pipeline import storage
from beam_pipeline.dataset.names import MANIFEST
from beam_pipeline.errors import UsageError

_HOME, _DATASET = "{home}", "{dataset}"
_PATH_START = r'(?<=["=])'  # in JSON: a string, or what follows SPLIT=
_RELATIVE = re.compile(_PATH_START + r'\{dataset\}(?P<up>(?:/\.\.(?=[/"\\]))*)(?=(?P<down>[^"\\]*))')


def home_folder() -> str:
    """Empty where the home is the root, as in some containers."""
    return os.path.expanduser("~").rstrip("/")


def without_home(text: str, home: str) -> str:
    """For paths and messages that are only shown."""
    return _home_pattern(home).sub("~", text) if home and home in text else text


@functools.cache
def _home_pattern(home: str) -> re.Pattern[str]:
    """It starts with plain text, and looks behind only then, since that is much quicker to search for."""
    return re.compile(rf"{re.escape(home)}(?<![\w./:-]{re.escape(home)})(?![\w.-])")


def real_place(out: str) -> str:
    return os.path.realpath(out) if os.path.islink(out) else out


def made_portable(document: str, out: str) -> str:
    """In JSON, start each path at the dataset if the two share a folder, and else at the home folder."""
    place = PurePath(real_place(out))
    shared = [] if storage.is_remote(out) else [place, *place.parents][:-1]
    starts = {str(folder): _DATASET + "/.." * depth for depth, folder in enumerate(shared)}
    if home := home_folder():
        starts.setdefault(home, _HOME)
    for folder in sorted(starts, key=len, reverse=True):
        # Keys are left alone: those of --replace-prefix are text in a list, which stays as it is.
        path = rf'{_PATH_START}{re.escape(_in_json(folder))}(?=[/"\\])(?![^"]*":)'
        document = re.sub(path, starts[folder], document)
    return document


def made_absolute(document: str, sources: str, out: str, first_place: str) -> str:
    """Paths start at the dataset, unless it left their files behind at its `first_place`. `sources` is JSON too."""
    places = real_place(out), first_place
    main = list(_RELATIVE.finditer(sources))
    is_moved = first_place not in ("", places[0]) and bool(_RELATIVE.search(document))
    start = _start_of(main[0], *places, is_source=True) if is_moved and main else None

    def whole(path: re.Match[str]) -> str:
        place = places[0]
        if is_moved:  # a folder above the dataset is always there, so it can only follow the sources
            place = _start_of(path, *places) if path["down"] else start or first_place
        return _in_json(os.path.normpath(place + path["up"]))

    return re.sub(_PATH_START + _HOME, lambda _: _in_json(home_folder()), _RELATIVE.sub(whole, document))


def _start_of(path: re.Match[str], place: str, first_place: str, is_source: bool = False) -> str:
    here, there = (os.path.normpath(start + path["up"] + path["down"]) for start in (place, first_place))
    if storage.is_remote(place):
        return first_place
    if here == there or not _is_present(there):
        return place
    is_here, is_copy = _is_present(here), storage.exists(storage.join(first_place, MANIFEST))
    if is_source and is_here != is_copy:
        event = f"was copied from {first_place}, but there is no {here}"
        if is_here:
            event = f"was moved from {first_place}, so its source could be {here} or {there}"
        raise UsageError(
            f"{place} {event}. Run your usual `shardwright build SOURCE -o {shlex.quote(place)} ...` once, with the "
            "source that you mean; it decodes only what differs"
        )
    return place if is_here else first_place


def _is_present(path: str) -> bool:
    if storage.at(path).is_folder(path) or storage.exists(path):
        return True
    return storage.has_wildcard(path) and bool(glob.glob(path, recursive=True))


def _in_json(path: str) -> str:
    return json.dumps(path)[1:-1]
