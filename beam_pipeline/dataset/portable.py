"""Local paths as a dataset records them: so that a project can be copied, and without the user's home folder."""

import json
import os
import re
from collections import defaultdict
from pathlib import PurePath

from beam_pipeline import storage

_HOME, _DATASET = "{home}", "{dataset}"
_PATH_START = r'(?<=["=])'  # in JSON: a string, or what follows SPLIT=
_RELATIVE = re.compile(_PATH_START + r'\{dataset\}(?P<up>(?:/\.\.(?=[/"\\]))*)(?=(?P<down>[^"\\]*))')


def home_folder() -> str:
    """Empty where the home is the root, as in some containers."""
    return os.path.expanduser("~").rstrip("/")


def without_home(text: str, home: str) -> str:
    """For paths and messages that are only shown."""
    return re.sub(rf"(?<![\w./:-]){re.escape(home)}(?![\w.-])", "~", text) if home and home in text else text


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


def made_absolute(document: str, out: str, first_place: str) -> str:
    """Paths start at the dataset, unless it was moved from its `first_place` and left their files behind."""
    place = real_place(out)
    came_along: dict[str, list[bool]] = defaultdict(list)  # by how far up a path goes
    for path in _RELATIVE.finditer(document):
        if path["down"] and path["up"]:
            whole = os.path.normpath(place + path["up"] + path["down"])
            fixed = storage.glob_base(whole) if storage.has_wildcard(whole) else whole
            came_along[path["up"]].append(storage.at(fixed).is_folder(fixed) or storage.exists(fixed))
    is_alone = bool(came_along) and not any(map(any, came_along.values()))

    def start(path: re.Match[str]) -> str:
        is_left = is_alone or storage.is_remote(out) or not any(came_along.get(path["up"], [True]))
        return _in_json(os.path.normpath((first_place if is_left else place) + path["up"]))

    return re.sub(_PATH_START + _HOME, lambda _: _in_json(home_folder()), _RELATIVE.sub(start, document))


def _in_json(path: str) -> str:
    return json.dumps(path)[1:-1]
