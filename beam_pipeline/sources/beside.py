"""Labels that lie beside the images of a folder: use a metadata file, and name any other list."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError, ShardwrightError
from beam_pipeline.sources.arguments import Argument
from beam_pipeline.sources.folders import FolderSource, split_of_folder
from beam_pipeline.sources.lists.draft import Draft, draft_list
from beam_pipeline.sources.lists.layout import Memory
from beam_pipeline.sources.lists.opening import open_lists
from beam_pipeline.sources.lists.probe import probe
from beam_pipeline.sources.options import ReadOptions

_METADATA = ("metadata.csv", "metadata.jsonl")
_may_be_list = re.compile(r"(?!readme|licen[cs]e|\.).*\.(csv|tsv|txt|lst|jsonl?|parquet)(\.gz)?", re.I).fullmatch
_TRIED_LISTS = 4
_LOOKED_AT = 20_000  # names in a folder


def add_labels_beside(source: FolderSource, tops: list[str], options: ReadOptions, memory: Memory) -> None:
    """`tops` are the source's split folders, or one empty name."""
    if source.pattern or source.files or options.label_type in ("none", "folder"):
        return
    drafts: dict[str, Draft] = {}
    for top in dict.fromkeys(["", *tops]):
        for name in _METADATA:
            path, shown = storage.join(source.path, posixpath.join(top, name)), posixpath.join(source.name, top, name)
            if top in drafts or not storage.exists(path):
                continue
            if top in source.labelled or (source.labelled and not top):
                if options.label_type == "auto":
                    source.warnings.append(
                        f"the labels come from the class folders, and {shown} is not read. To use it instead, name it "
                        "as the source; --label-type folder keeps the folders without this warning"
                    )
                continue
            try:
                drafts[top] = draft_list(Argument(None, shown, replace(options, root=None)), path, memory)
            except DataError as error:
                source.warnings.append(f"{shown} is not read, so its labels are left out: {error}")
    _use(source, drafts)
    unlabelled = [top for top in tops if top not in source.labelled and not {top, ""} & drafts.keys()]
    source.warnings += [warning for top in unlabelled for warning in _other_lists(source, top, options)][:3]


def _use(source: FolderSource, drafts: dict[str, Draft]) -> None:
    source.tables = dict(zip(drafts, open_lists(list(drafts.values())), strict=True))
    for top, table in source.tables.items():
        source.layout = source.layout.removesuffix("; no labels") + f"; {table.name.removeprefix(source.name + '/')}"
        source.layout += f" ({table.layout})"
        source.warnings += table.warnings
        source.classes += table.classes
        if table.label_type not in ("none", "blank"):
            source.label_type = table.label_type
        if table.split is None and not top:
            source.split = None


def _other_lists(source: FolderSource, top: str, options: ReadOptions) -> Iterator[str]:
    folder = storage.join(source.path, top).rstrip("/")
    names = []
    for place in dict.fromkeys([top, ""]):
        children = storage.at(folder).some_children(storage.join(source.path, place), _LOOKED_AT)
        names += [posixpath.join(place, name) for name in children if _may_be_list(name) and name not in _METADATA]
    for name in names[:_TRIED_LISTS]:
        shown = posixpath.join(source.name, name)
        with suppress(ShardwrightError):  # it is no list of these images
            argument = Argument(split_of_folder(top), shown, ReadOptions(list_encoding=options.list_encoding))
            draft = draft_list(argument, storage.join(source.path, name), Memory(), source.exclude)
            files = probe(draft.grid, draft.paths).files if draft.paths else set()
            if draft.file.width > 1 and any(file.startswith(folder + "/") for file in files):
                words = [f"{split_of_folder(other)}={posixpath.join(source.name, other)}" for other in source.labelled]
                words = [*sorted(words), f"{split_of_folder(top)}={shown}" if top else shown]
                yield (
                    f"the images in {posixpath.join(source.name, top)} get no labels, but {shown} lists them. To use "
                    f"it, build from `{shlex.join(words)}`"
                )
                return
