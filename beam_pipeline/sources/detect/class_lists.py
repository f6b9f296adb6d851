"""The list of class names that lies with annotations which have only numbers."""

import re
from collections.abc import Iterable

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.sources.detect.question import Argument
from beam_pipeline.sources.names import is_clutter
from beam_pipeline.sources.read.class_files import names_by_line
from beam_pipeline.sources.read.files import ignore_rule

_is_class_list = re.compile(r"(.*[_-])?classes\.txt|.+\.names|_darknet\.labels", re.I).fullmatch


def class_lists_in(folder: str) -> list[str]:
    names = filter(_is_class_list, storage.at(folder).children(folder))
    return [storage.join(folder, name) for name in sorted(names) if not is_clutter(name)]


def find_class_list(argument: Argument, folders: Iterable[str]) -> str:
    """Its path, or nothing. Of several it is the longest, since labelImg's list grows as classes are added."""
    is_ignored = ignore_rule(argument.options.ignored, argument.path)
    paths = (path for folder in sorted(set(folders)) for path in class_lists_in(folder))
    lists = {path: names_by_line(path) for path in paths if not is_ignored(path)}
    longest = max(lists, key=lambda path: len(lists[path]), default="")
    if other := next((path for path, names in lists.items() if names != lists[longest][: len(names)]), None):
        if argument.options.has_classes:
            return ""
        raise DataError(
            f"{storage.shortened(longest)} and {storage.shortened(other)} number the classes differently; "
            "if one of them is right for all the images, give it as --classes"
        )
    return longest if lists.get(longest) else ""


def class_list_of_boxes(argument: Argument) -> str:
    """It says what the numbers mean, and --classes then gives the ids. If both are one list, --classes does both."""
    path = find_class_list(argument, [storage.parent(argument.path)])
    return "" if path and tuple(names_by_line(path)) == argument.options.given_classes else path
