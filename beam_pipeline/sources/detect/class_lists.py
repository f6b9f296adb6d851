"""The list of class names that lies with annotations which have only numbers."""

import functools
import itertools
import re
from collections.abc import Iterable

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.sources.description import FolderDescription, PerImageDescription
from beam_pipeline.sources.detect.question import Argument
from beam_pipeline.sources.names import is_clutter
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read.class_files import names_by_line, read_class_file
from beam_pipeline.sources.read.class_names import has_bare_numbers
from beam_pipeline.sources.read.files import ignore_rule
from beam_pipeline.sources.read.source import Source
from beam_pipeline.sources.read.text import read_names
from beam_pipeline.storage.archives import ENDINGS

_Numbering = tuple[tuple[int, str], ...]

_is_class_list = re.compile(r"(.*[_-])?classes\.txt|.+\.names|_darknet\.labels", re.I).fullmatch
_is_other_list = re.compile(r"class_?names\.txt|label_?map\.(pb)?txt", re.I).fullmatch  # of labels or masks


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
        if list(argument.options.given_classes) in filter(None, lists.values()):
            return ""
        raise DataError(
            f"{storage.shortened(longest)} and {storage.shortened(other)} number the classes differently; "
            "name each batch as a source of its own, or give one list as --classes if it is right for all the images"
        )
    return longest if lists.get(longest) else ""


def check_lists_fit(argument: Argument, names: object, label_folders: Iterable[str]) -> None:
    """A list among the label files may spell a YAML file's `names` otherwise, but must move none of them."""
    if isinstance(names, list):
        names = dict(enumerate(names))
    by_number = {str(number): name for number, name in names.items()} if isinstance(names, dict) else {}
    is_ignored = ignore_rule(argument.options.ignored, storage.parent(argument.path) or "/")
    tops = [top for top in dict.fromkeys(label_folders) if storage.at(top).is_folder(top)]
    inner = [storage.join(top, one[:-1]) for top in tops for one in storage.at(top).children(top) if one[-1] == "/"]
    paths = (path for folder in [*tops, *inner] for path in class_lists_in(folder))
    for path in itertools.filterfalse(is_ignored, paths):
        for number, name in enumerate(read_names(path)):
            if by_number.get(str(number)) != name and name in by_number.values():
                raise DataError(
                    f"{storage.shortened(path)} gives {name!r} the number {number}, and {argument.name} another; name "
                    "each batch as a source of its own, or delete the list if it is out of date"
                )


def check_lists_beside(sources: list[Source], options: ReadOptions) -> None:
    """Integer labels and masks are merged by number, even under --classes, so their own lists must agree."""
    homes = list(dict.fromkeys(_home(source) for source in sources if has_bare_numbers(source)))
    if len(homes) < 2:
        return
    lists_in = functools.cache(lambda folder: _numberings_in(folder, options))
    found = storage.in_parallel(homes[0], lambda home: lists_in(home) or lists_in(storage.parent(home)), homes)
    distinct = {tuple(lists.values()): lists for lists in found if lists}
    for some, others in itertools.combinations(distinct.values(), 2):
        clashes = [_clash(*one, *other) for one in some.items() for other in others.items()]
        if all(clashes):
            raise DataError(
                f"{clashes[0]}, and their sources would be merged by number; give both the same numbers and list, "
                "or build them apart"
            )


def _home(source: Source) -> str:
    is_folder = isinstance(source.description, FolderDescription | PerImageDescription)
    is_archive = ENDINGS.search(storage.base_name(source.path))  # listing each of many shards would be slow
    return source.path if is_folder and not is_archive else storage.parent(source.path)


def _numberings_in(folder: str, options: ReadOptions) -> dict[str, _Numbering]:
    try:
        names = storage.at(folder).children(folder) if folder else []
    except OSError:  # a source needs no right to list the folder above it
        return {}
    is_ignored = ignore_rule(options.ignored, folder)
    lists = (name for name in names if (_is_class_list(name) or _is_other_list(name)) and not is_clutter(name))
    paths = (storage.join(folder, name) for name in lists)
    return {path: _numbering(path, options.list_encoding) for path in paths if not is_ignored(path)}


def _numbering(path: str, encoding: str | None) -> _Numbering:
    try:
        names, _, first, _ = read_class_file(path, encoding)
    except DataError:  # lines that --classes would refuse can still be compared
        names, first = read_names(path, encoding or "latin-1"), 0
    return tuple(enumerate(names, first or 0))


def _clash(path: str, numbering: _Numbering, other_path: str, other_numbering: _Numbering) -> str:
    others = dict(other_numbering)
    for number, name in numbering:
        if name and (other := others.get(number)) and other.casefold() != name.casefold():
            files = storage.shortened(path), storage.shortened(other_path)
            return f"the class {number} is {name!r} in {files[0]}, but {other!r} in {files[1]}"
    return ""


def class_list_of_boxes(argument: Argument) -> str:
    """It says what the numbers mean, and --classes then gives the ids. If both are one list, --classes does both."""
    path = find_class_list(argument, [storage.parent(argument.path)])
    return "" if path and tuple(names_by_line(path)) == argument.options.given_classes else path
