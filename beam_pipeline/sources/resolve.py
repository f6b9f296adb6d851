"""From `[SPLIT=]SOURCE` arguments to sources, with the checks that need no full read."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from beam_pipeline import storage
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.inputs.array_files import is_array
from beam_pipeline.inputs.streams import head
from beam_pipeline.model.formats import image_format
from beam_pipeline.model.refs import Form
from beam_pipeline.model.sample import DEFAULT_SPLIT, check_split_name, has_image_extension, split_in_name
from beam_pipeline.sources.arrays import ArrayName, open_arrays
from beam_pipeline.sources.folders import FolderSource, is_clutter, open_folder
from beam_pipeline.sources.lists.source import ListSource, open_list
from beam_pipeline.sources.options import PathLike, ReadOptions
from beam_pipeline.sources.source import Source

Sources = PathLike | Sequence[PathLike] | Mapping[str, PathLike | Sequence[PathLike]]


def listed_paths(given: PathLike | Sequence[PathLike]) -> list[str]:
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)]
    return [os.fspath(item) for item in given]


def split_arguments(given: Sources) -> list[tuple[str | None, str]]:
    if isinstance(given, Mapping):
        return [(check_split_name(split), name) for split, names in given.items() for name in listed_paths(names)]
    pairs: list[tuple[str | None, str]] = []
    for argument in listed_paths(given):
        split, equals, name = argument.partition("=")
        is_named = equals and "/" not in split and not os.path.exists(argument)
        if is_named:
            pairs.append((check_split_name(split), name))
        else:
            pairs.append((None, argument))
    if not pairs or not all(name for _, name in pairs):
        raise UsageError("name a source: a label list, a folder, a glob or an array")
    return pairs


def _with_member(name: str) -> ArrayName:
    if found := re.fullmatch(r"(?P<file>.+\.npz):(?P<member>.+)", name, re.I):
        return ArrayName(storage.absolute(found["file"]), found["member"])
    return ArrayName(storage.absolute(name))


def resolve_sources(given: Sources, options: ReadOptions, out: str = "", is_divided: bool = False) -> list[Source]:
    """`is_divided` says that --split will divide the training rows."""
    labels = iter(map(_with_member, listed_paths(options.labels)))
    exclude = out and out + "/"
    found: list[tuple[str | None, Source]] = []
    loose: dict[str | None, list[str]] = {}  # images that the shell has expanded from a glob
    for split, argument in split_arguments(given):
        for name in _expanded(argument):
            where = _with_member(name)
            path = where.path
            if not storage.exists(path):
                found.append((split, _open_folder(name, path, exclude, options)))
            elif has_image_extension(path) or image_format(start := head(path)):
                loose.setdefault(split, []).append(path)
            elif is_array(start):
                found += [(split, array) for array in open_arrays(name, where, next(labels, None), options)]
            else:
                found.append((split, open_list(name, path, start, options)))
    for split, files in loose.items():
        base = storage.parent(os.path.commonprefix(files)) or "/"  # noqa: RUF071 (commonpath would spoil a URL)
        folder = FolderSource(name=base, path=base, layout="", split=None, files=tuple(files))
        found.append((split, open_folder(folder, options)))
    if next(labels, None):
        raise UsageError("--labels goes with arrays, once for each, in their order; for class names use --classes")
    _assign_splits(found, is_divided)
    sources = [source for _, source in found]
    for number, source in enumerate(sources):
        source.number = number
    _check_together(sources, options)
    _split_labels_alike([source for source in sources if isinstance(source, ListSource)])
    return sources


def _expanded(argument: str) -> Iterator[str]:
    """A glob of lists or arrays is several sources; a glob of images stays one."""
    path = storage.absolute(argument)
    if not storage.has_wildcard(argument) or storage.exists(path) or os.path.isdir(path) or has_image_extension(path):
        yield argument
        return
    base = storage.glob_base(path)
    matches = [match for match in storage.expand(path) if not is_clutter(match[len(base) + 1 :])]
    if not matches or any(map(has_image_extension, matches)) or image_format(head(matches[0])):
        yield argument
    elif os.path.isabs(argument) or storage.is_remote(path):
        yield from matches
    else:
        yield from map(os.path.relpath, matches)


def _open_folder(name: str, path: str, exclude: str, options: ReadOptions) -> Source:
    source = FolderSource(name=name, path=path, layout="", split=None, exclude=exclude)
    if not storage.at(path).is_folder(path):
        if not storage.has_wildcard(name):
            what = "is no regular file; save it to one" if os.path.exists(path) else "does not exist"
            raise DataError(f"{name} {what} (looked for {path})")
        source.path, source.pattern = storage.glob_base(path), path
    if exclude == source.path + "/":
        raise UsageError(f"the output folder is the source {name} itself; choose another with -o")
    return open_folder(source, options)


def _assign_splits(found: list[tuple[str | None, Source]], is_divided: bool) -> None:
    for split, source in found:
        if split:
            if source.split is None:
                source.layout += "; its own splits are overruled"
            source.split = split
        elif source.split:
            file_name = posixpath.basename(source.name if source.form is Form.PIXELS else source.path)
            stem, _, member = file_name.partition(":")
            source.split = split_in_name(member) or split_in_name(stem) or DEFAULT_SPLIT
    if is_divided and not any(source.split in (None, DEFAULT_SPLIT) for _, source in found):
        if all(split for split, _ in found):
            raise UsageError("--split divides the rows of train, and no source goes there; drop a SPLIT= or --split")
        for split, source in found:
            source.split = split or DEFAULT_SPLIT


def _split_labels_alike(lists: list[ListSource]) -> None:
    """If one list has `sea lion|dog`, then `sea lion` in another is one class too."""
    several = [
        (roles, rule)
        for roles in (source.roles for source in lists if len(source.roles.labels) == 1)
        if (rule := roles.label) and rule.kind == "name" and rule.is_list and not rule.hot
    ]
    if not all(rule.on_spaces for _, rule in several):
        for roles, rule in several:
            roles.label = rule._replace(on_spaces=False)


def _check_together(sources: list[Source], options: ReadOptions) -> None:
    by_type = {source.label_type: source.name for source in sources if source.label_type not in ("none", "blank")}
    if len(by_type) > 1 and set(by_type) != {"int", "float"}:
        (first, one), (second, other) = list(by_type.items())[:2]
        raise DataError(
            f"{one} has {first} labels and {other} has {second} labels; make them agree, "
            "or read them all alike with --label-type"
        )
    lists = [source for source in sources if isinstance(source, ListSource)]
    if len(lists) < len(sources) and (options.split_by is not None or not options.image):
        raise UsageError("--split-by and --no-image need columns, so every source must be a list")
    for column in options.feature:
        titles = {title.casefold() for source in lists for title in source.header or ()}
        if column.casefold() not in titles and not re.fullmatch(r"(column_)?[0-9]+", column):
            raise UsageError(f"--feature {column}: no list has such a column")
