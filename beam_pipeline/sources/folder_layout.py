"""Work out which of a source's folders are splits, and which are classes."""

import fnmatch
import itertools
import posixpath
import shlex
from collections.abc import Callable, Iterable

from beam_pipeline import storage
from beam_pipeline.errors import DataError, StorageError
from beam_pipeline.model.sample import DEFAULT_SPLIT, has_image_extension
from beam_pipeline.sources.annotated.voc import has_xml_beside
from beam_pipeline.sources.folders import METADATA, FolderSource, split_of_folder
from beam_pipeline.sources.labels import folder_rule, is_numbered
from beam_pipeline.sources.names import is_clutter, is_plain_folder, parent_folder
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.unreadable import no_images
from beam_pipeline.wording import first_few

_LOOKED_AT = 5000  # names in a folder of a bucket


def _first_part(name: str) -> str:
    part, slash, _ = name.partition("/")
    return part + slash


class _Tree:
    """The folders of a source, by their relative names."""

    def __init__(self, source: FolderSource) -> None:
        self._source = source
        self._listed = None
        self._glob = storage.RemoteGlob(source.pattern) if source.pattern and storage.is_remote(source.path) else None
        if source.files or (source.pattern and not self._glob):
            self._listed = [name for name in source.names() if not is_clutter(name)]

    def folders_in(self, top: str) -> list[str]:
        """Without folders that hold no image, wherever those would change the reading of the others."""
        names = self._all_folders_in(top)
        kinds: tuple[Callable[[str], object], ...] = (is_numbered, split_of_folder, is_plain_folder, lambda _: False)
        for is_usual in kinds:
            odd = [name for name in names if not is_usual(name)]
            if not any(self._holds_images(posixpath.join(top, name)) for name in odd):
                return [name for name in names if is_usual(name)]
        if len(names) == 2:  # one may be a wrapper
            return [name for name in names if self._holds_images(posixpath.join(top, name))]
        return names

    def _all_folders_in(self, top: str) -> list[str]:
        folder, prefix = storage.join(self._source.path, top).rstrip("/"), top and top + "/"
        if self._listed is None and storage.is_remote(folder):
            names = [name for name in self._telling_children(folder, prefix) if self._may_match(prefix + name)]
        elif self._listed is None:
            names = storage.at(folder).children(folder)
        else:
            names = [_first_part(name[len(prefix) :]) for name in self._listed if name.startswith(prefix)]
        kept = {name for name in names if name.endswith("/") and storage.join(folder, name) != self._source.exclude}
        return sorted(name[:-1] for name in kept if not is_clutter(name[:-1]))

    def _telling_children(self, folder: str, prefix: str) -> list[str]:
        """Of a large folder in a bucket, only as many as it takes to settle the layout."""
        store = storage.at(folder)
        names = store.some_children(folder, _LOOKED_AT)
        if len(names) < _LOOKED_AT:
            return names
        if self._glob:
            matches = itertools.islice(self._source.names(), _LOOKED_AT)
            names += [_first_part(name[len(prefix) :]) for name in matches if name.startswith(prefix)]
        folders = [name[:-1] for name in names if name.endswith("/")]
        if not folders and not any(map(has_image_extension, names)):
            return store.children(folder)
        if folders and all(map(is_numbered, folders)):  # names sort after numbers
            names += [_first_part(name) for name, _ in itertools.islice(store.walk_range(folder, ":"), _LOOKED_AT)]
        return names

    def _may_match(self, folder: str) -> bool:
        if not self._glob:
            return True
        *wanted, _ = self._glob.rest.split("/")
        for part, pattern in itertools.zip_longest(folder.rstrip("/").split("/"), wanted):
            if part is None or "**" in (pattern or self._glob.rest):
                return True
            if pattern is None or not fnmatch.fnmatchcase(part, pattern):
                return False
        return True

    def _holds_images(self, top: str) -> bool:
        folder = storage.join(self._source.path, top)
        names: Iterable[str] = (f"{top}/{name}" for name, _ in storage.at(folder).walk(folder))
        if self._listed is not None:
            names = (name for name in self._listed if name.startswith(top + "/"))
        elif self._glob:
            names = list(itertools.islice(names, _LOOKED_AT))
            if len(names) == _LOOKED_AT:
                return True
            names = filter(self._glob.matches, names)
        try:
            return any(map(self._source.is_sample, names))
        except StorageError:  # it may be full of them, and reading will say so
            return True


def find_layout(source: FolderSource, options: ReadOptions) -> list[str]:
    """Fill in a source that so far only says which files it covers. Returns its split folders, or one empty name."""
    source.root = (source.path if options.root is None else storage.absolute(options.root)).rstrip("/") + "/"
    if not any(map(source.is_sample, source.names())):
        if source.pattern:
            raise DataError(f"{source.name}: there are no images in {source.pattern}")
        raise no_images(source.name, source.path)
    tree, given = _Tree(source), options.label_type
    if given not in ("auto", "folder", "none") and _has_metadata(source, tree):
        given = "auto"  # the type is that of the metadata's labels, and says nothing of the folders
    tops = _split_folders(source, tree, given)
    source.has_split_folders = bool(tops)
    classes = {top: tree.folders_in(top) for top in tops or [""]}
    if given == "auto":
        source.warnings += _wrapper_warnings(source, tree, classes)
    labelled = {top: names for top, names in classes.items() if not all(map(is_plain_folder, names))}
    if not labelled and given != "auto":
        labelled = {top: names for top, names in classes.items() if names}
    names = [name for names in labelled.values() for name in names]
    source.label_is_parent = given == "folder"
    if source.label_is_parent:
        sampled = itertools.islice(filter(source.is_sample, source.names()), 1000)
        names = [parent_folder(storage.join(source.path, name)) for name in sampled]
    if names and given != "none":
        source.labelled, source.label = frozenset(labelled), folder_rule(names, options.label_type)
        source.label_type = source.label.kind
        if source.label.doubt:
            source.warnings.append(f"{source.name}: {source.label.doubt}")
    source.split = None if tops else DEFAULT_SPLIT
    source.layout = "split folders; " if tops else "image files; "
    source.layout += f"label: the folder ({source.label.describe()})" if source.label else "no labels"
    return list(classes)


def sole_wrapper(archive: str, options: ReadOptions) -> str | None:
    """Packing a folder puts its name before every member. One class's folder would not hold several folders."""
    store = storage.at(archive)
    match [name for name in store.children(archive) if not is_clutter(name)]:
        case [only] if only.endswith("/") and not split_of_folder(only[:-1]):
            inner = store.children(storage.join(archive, only))
            if sum(name.endswith("/") and not is_clutter(name) for name in inner) > 1 or set(METADATA) & set(inner):
                return only[:-1]
            if options.wants_annotations and has_xml_beside(storage.join(archive, only[:-1])):
                return only[:-1]
    return None


def _has_metadata(source: FolderSource, tree: _Tree) -> bool:
    tops = ["", *filter(split_of_folder, tree.folders_in(""))]
    return any(
        storage.exists(storage.join(source.path, posixpath.join(top, name))) for top in tops for name in METADATA
    )


def _split_folders(source: FolderSource, tree: _Tree, given: str) -> list[str]:
    tops = tree.folders_in("")
    splits = list(filter(split_of_folder, tops))
    if splits != tops:
        if splits and (len(splits) > 1 or tree.folders_in(splits[0])) and given == "auto":
            example = shlex.join(f"{split_of_folder(top)}={posixpath.join(source.name, top)}" for top in splits)
            other = next(top for top in tops if top not in splits)
            raise DataError(
                f"{source.name}: {splits[0]}/ looks like a split and {other}/ does not. Name each split, as in "
                f"`{example}`, or use --label-type name if these folders are classes"
            )
        return []
    if any(map(tree.folders_in, tops)):
        return tops
    if given == "auto" and len(set(map(split_of_folder, tops))) < len(tops):  # freight_train/ may be a class
        raise DataError(
            f"{source.name}: {', '.join(tops[:4])} may be classes or splits; use --label-type name if they are "
            "classes, else --label-type none"
        )
    return tops if given in ("auto", "none") else []


def _wrapper_warnings(source: FolderSource, tree: _Tree, classes: dict[str, list[str]]) -> list[str]:
    for top, names in classes.items():
        wrapper = posixpath.join(top, *names[:1])
        if len(names) == 1 and len(inner := tree.folders_in(wrapper)) > 1:
            path = shlex.quote(posixpath.join(source.name, wrapper))
            cure = "use --label-type folder" if top else f"build from {path}"
            return [f"all images lie in {path}. If its folders ({first_few(inner, 3)}) are classes or splits, {cure}"]
    return []
