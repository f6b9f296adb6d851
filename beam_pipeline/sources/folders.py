"""Folders and globs of images: DIR/CLASS/..., DIR/SPLIT/CLASS/..., or no classes at all."""

import posixpath
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected, StorageError
from beam_pipeline.model.formats import image_format
from beam_pipeline.model.sample import (
    DEFAULT_SPLIT,
    PassedOver,
    Sample,
    has_image_extension,
    normal_text,
    split_in_name,
)
from beam_pipeline.sources.labels import LabelRule
from beam_pipeline.sources.lists.roles import SPLIT_LIKE, folder_rule, is_plain_folder, parent_folder
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.source import Source

_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "lost+found", "system volume information"}
_NOT_IMAGES = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".md", ".py", ".zip", ".npy", ".tfrecord", ".idx")


def is_clutter(relative_name: str) -> bool:
    return any(part.startswith(".") or part.lower() in _CLUTTER for part in relative_name.split("/"))


def is_image_file(path: str) -> bool:
    """A file named as an image is a sample, to be rejected if it is none; any other is judged by its content."""
    if storage.is_special(path):  # reading a FIFO would wait for ever
        return False
    if has_image_extension(path):
        return True
    try:
        return not path.lower().endswith(_NOT_IMAGES) and bool(image_format(storage.at(path).read(path, 0, 64)))
    except FileNotFoundError:
        return False


@dataclass(kw_only=True)
class FolderSource(Source):
    pattern: str | None = None  # only the files that match this glob...
    files: tuple[str, ...] = ()  # ...or only these
    exclude: str = ""  # the build's own output
    root: str = ""
    has_split_folders: bool = False
    labelled: frozenset[str] = frozenset()  # the split folders that hold class folders; "" if the source itself does
    label: LabelRule | None = None
    label_is_parent: bool = False

    def names(self) -> Iterable[str]:
        if self.pattern or self.files:
            paths = storage.expand(self.pattern) if self.pattern else self.files
            return (path[len(self.path.rstrip("/")) + 1 :] for path in paths)
        return (name for name, _ in storage.at(self.path).walk(self.path))

    def is_sample(self, name: str) -> bool:
        path = storage.join(self.path, name)
        if is_clutter(name) or (self.exclude and path.startswith(self.exclude)):
            return False
        if name.endswith("/"):  # it may be full of samples
            raise StorageError(f"cannot read {path}: Permission denied")
        return is_image_file(path)

    def read(self, part: int) -> Iterator[Sample | PassedOver]:
        line = passed_over = 0
        for name in self.names():
            if self.is_sample(name):
                line += 1
                yield self._sample(name, line)
            elif not (self.exclude and storage.join(self.path, name).startswith(self.exclude)):
                passed_over += 1
        yield PassedOver(passed_over)

    def _sample(self, name: str, line: int) -> Sample:
        path = storage.join(self.path, name)
        key = normal_text(path.removeprefix(self.root) if path.startswith(self.root) else name)
        sample = Sample(key, path, None, self.split or DEFAULT_SPLIT, None, None, self.name, line, None, self.number)
        folders = name.split("/")[:-1]
        try:
            top = ""
            if self.has_split_folders:
                if not folders or not _split_of(folders[0]):
                    raise Rejected("the image lies outside the split folders; move it into one")
                top = folders.pop(0)
                sample = sample._replace(split=self.split or str(_split_of(top)))
            if self.label and self.label_is_parent:
                return sample._replace(label=self.label.parse(parent_folder(path)))
            if self.label and top in self.labelled:
                if not folders:
                    raise Rejected("the image lies outside the class folders; move it into one")
                return sample._replace(label=self.label.parse(folders[0]))
        except Rejected as reason:
            return sample._replace(problem=str(reason))
        return sample


def _split_of(folder: str) -> str | None:
    if folder.lower() in SPLIT_LIKE:
        return folder.lower()
    return split_in_name(folder)


def open_folder(source: FolderSource, options: ReadOptions) -> FolderSource:
    """Fill in the layout of a source that so far only says which files it covers."""
    source.root = (source.path if options.root is None else storage.absolute(options.root)).rstrip("/") + "/"
    first = next(filter(source.is_sample, source.names()), None)
    if first is None:
        raise DataError(f"{source.name}: there are no images in {source.pattern or source.path}")
    listed = [name for name in source.names() if not is_clutter(name)] if source.pattern or source.files else None

    def folders_in(top: str) -> list[str]:
        folder, prefix = storage.join(source.path, top).rstrip("/"), top and top + "/"
        if listed is None:
            names = storage.at(folder).children(folder)
        else:
            names = ["".join(name[len(prefix) :].partition("/")[:2]) for name in listed if name.startswith(prefix)]
        kept = {name for name in names if name.endswith("/") and storage.join(folder, name) != source.exclude}
        return sorted(name[:-1] for name in kept if not is_clutter(name[:-1]))

    tops = folders_in("")
    splits = [top for top in tops if _split_of(top)]
    source.has_split_folders = bool(splits) and splits == tops
    if source.has_split_folders and not any(map(folders_in, tops)):  # freight_train/ may be a class
        source.has_split_folders = options.label_type in ("auto", "none")
        if options.label_type == "auto" and len(set(map(_split_of, tops))) < len(tops):
            raise DataError(
                f"{source.name}: {', '.join(tops[:4])} may be classes or splits; use --label-type name if they are "
                "classes, else --label-type none"
            )
    if splits and splits != tops and (len(splits) > 1 or folders_in(splits[0])) and options.label_type == "auto":
        example = shlex.join(f"{_split_of(top)}={posixpath.join(source.name, top)}" for top in splits)
        other = next(top for top in tops if top not in splits)
        raise DataError(
            f"{source.name}: {splits[0]}/ looks like a split and {other}/ does not. Name each split, as in "
            f"`{example}`, or use --label-type name if these folders are classes"
        )
    classes = {top: folders_in(top) for top in (tops if source.has_split_folders else [""])}
    telling = {top: names for top, names in classes.items() if not all(map(is_plain_folder, names))}
    classes = telling if telling or options.label_type == "auto" else {top: n for top, n in classes.items() if n}
    names = [name for names in classes.values() for name in names]
    source.label_is_parent = options.label_type == "folder"
    if source.label_is_parent:
        sampled = (name for name, _ in zip(filter(source.is_sample, source.names()), range(1000), strict=False))
        names = [parent_folder(storage.join(source.path, name)) for name in sampled]
    if names and options.label_type != "none":
        source.labelled, source.label = frozenset(classes), folder_rule(names, options.label_type)
        source.label_type = source.label.kind
    source.split = None if source.has_split_folders else DEFAULT_SPLIT
    kind = "split folders" if source.has_split_folders else "image files"
    source.layout = f"{kind}; " + (f"label: the folder ({source.label.describe()})" if source.label else "no labels")
    return source
