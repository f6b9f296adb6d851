"""Labels that lie beside the images of a folder: use a metadata file, and name any other list."""

import itertools
import posixpath
import re
import shlex
from contextlib import suppress
from dataclasses import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError, ShardwrightError
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.arguments import Argument
from beam_pipeline.sources.folders import METADATA, FolderSource, split_of_folder
from beam_pipeline.sources.lists.draft import Draft, draft_list
from beam_pipeline.sources.lists.grid import LABEL_HEADERS, rank
from beam_pipeline.sources.lists.label_choice import WhichLabel
from beam_pipeline.sources.lists.layout import Memory
from beam_pipeline.sources.lists.opening import open_lists
from beam_pipeline.sources.lists.probe import probe
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.sidecars import CLASS, JSON, TEXT, find_sidecars
from beam_pipeline.wording import first_few

_may_be_list = re.compile(r"(?!readme|licen[cs]e|\.).*\.(csv|tsv|txt|lst|jsonl?|parquet)(\.gz)?", re.I).fullmatch
_TRIED_LISTS = 4
_LOCAL_NAMES, _REMOTE_NAMES = 200_000, 3000  # looked at, in one folder


def add_labels_beside(source: FolderSource, tops: list[str], options: ReadOptions, memory: Memory) -> None:
    """`tops` are the source's split folders, or one empty name."""
    if source.pattern or source.files or options.label_type in ("none", "folder"):
        return
    _add_sidecars(source, tops, options)
    if source.sidecars:
        labelled = source.sidecars.tops if source.sidecars.label else frozenset()
        _name_lists(source, tops, [top for top in tops if top not in labelled], options)
        return
    drafts: dict[str, Draft] = {}
    for top in dict.fromkeys(["", *tops]):
        for name in METADATA:
            path, shown = storage.join(source.path, posixpath.join(top, name)), posixpath.join(source.name, top, name)
            if top in drafts or not storage.exists(path):
                continue
            if top in source.labelled or (source.labelled and not top):
                source.warnings.append(
                    f"the labels come from the class folders, and {shown} is not read. To use it instead, name it "
                    "as the source; --label-type folder keeps the folders without this warning"
                )
                continue
            try:
                drafts[top] = draft_list(Argument(None, shown, replace(options, root=None)), path, memory)
            except DataError as error:
                source.warnings.append(f"{shown} is not read, so its labels are left out: {error}")
    try:
        source.tables = dict(zip(drafts, open_lists(list(drafts.values())), strict=True))
    except DataError as error:
        source.warnings.append(f"the metadata is not read, so the images get no labels: {error}")
    _describe_tables(source)
    unlabelled = [top for top in tops if top not in source.labelled and not {top, ""} & drafts.keys()]
    _name_lists(source, tops, unlabelled, options)


def _name_lists(source: FolderSource, tops: list[str], unlabelled: list[str], options: ReadOptions) -> None:
    if lists := {top: draft for top in unlabelled if (draft := _list_of(source, top, options))}:
        source.warnings.append(_advice(source, tops, lists))


def _first_images(source: FolderSource, top: str, most: int) -> list[str]:
    folder = storage.join(source.path, top).rstrip("/") if top else source.path
    names = (posixpath.join(top, name) for name, _ in storage.at(folder).walk(folder))
    return [storage.join(source.path, name) for name in itertools.islice(filter(source.is_sample, names), most)]


def _add_sidecars(source: FolderSource, tops: list[str], options: ReadOptions) -> None:
    """Outside a tar, text and JSON beside images are more often annotations."""
    is_tar = storage.is_in_archive(source.path) and ".zip" not in source.path.lower()
    if source.labelled and not is_tar:
        return
    most = 200 if is_tar or not storage.is_remote(source.path) else 3
    images = {top: _first_images(source, top, most) for top in tops}
    found = find_sidecars(images, (CLASS, TEXT, JSON) if is_tar else (CLASS,), options)
    if not found or (source.labelled and CLASS not in found.endings):
        return
    names = (posixpath.join(top, name) for top in dict.fromkeys(["", *tops]) for name in METADATA)
    metadata = [name for name in names if storage.exists(storage.join(source.path, name))]
    has_sure_label = found.label and (found.label_field != "txt" or options.label_column is not None)
    if metadata and not has_sure_label:
        source.warnings.append(
            f"{source.name}: the {', '.join(found.endings)} files beside the images are not read, since there is "
            f"{metadata[0]}. To read them instead, give --label-column with one of {first_few(found.fields, 5)}"
        )
        return
    if found.label_field and not found.label:
        raise DataError(
            f"--label-column {found.label_field}: the files beside the images have only {', '.join(found.fields)}"
        )
    source.sidecars, source.label_type = found, found.label.kind if found.label else "none"
    source.layout = f"{source.layout.partition(';')[0]} {found.describe()}"
    source.warnings = [f"{source.name}: {found.label.doubt}"] if found.label and found.label.doubt else []
    source.warnings += [
        f"the labels come from the files beside the images, and {posixpath.join(source.name, name)} is not read. To "
        "use it instead, name it as the source"
        for name in metadata
    ]


def _describe_tables(source: FolderSource) -> None:
    for top, table in source.tables.items():
        source.layout = source.layout.removesuffix("; no labels") + f"; {table.name.removeprefix(source.name + '/')}"
        source.layout += f" ({table.layout})"
        source.warnings += table.warnings
        header, labels = table.reading.file.header or (), table.reading.roles.labels
        is_guess = table.reading.flags.keys().isdisjoint(("label_type", "label_column"))
        if is_guess and header and len(labels) == 1 and rank(header[labels[0]], LABEL_HEADERS) is None:
            source.warnings.append(
                f"{table.name}: the column {header[labels[0]]!r} is taken for the label; use --label-type none if it "
                "is none, or --label-type text for captions"
            )
        source.classes += table.classes
        if table.label_type not in ("none", "blank"):
            source.label_type = table.label_type
        if table.split is None and not top:
            source.split = None


def _list_of(source: FolderSource, top: str, options: ReadOptions) -> Draft | None:
    """A list in a split folder, or beside it, that names its images and has more columns."""
    folder = storage.join(source.path, top).rstrip("/")
    names, most = [], _REMOTE_NAMES if storage.is_remote(folder) else _LOCAL_NAMES
    for place in dict.fromkeys([top, ""]):
        children = storage.at(folder).some_children(storage.join(source.path, place), most)
        images = {posixpath.splitext(name)[0] for name in children if has_image_extension(name)}
        lists = [name for name in children if _may_be_list(name) and name not in METADATA]
        lists.sort(key=lambda name: posixpath.splitext(name)[0] in images)  # 7.json is about 7.jpg, so it is tried last
        names += [posixpath.join(place, name) for name in lists]
    for name in [name for name in names if "submission" not in name.lower()][:_TRIED_LISTS]:  # its labels are made up
        shown = posixpath.normpath(posixpath.join(source.name, name))
        if storage.is_remote(source.name):
            shown = storage.join(source.name, name)
        with suppress(ShardwrightError):  # it is no list of these images
            argument = Argument(split_of_folder(top), shown, ReadOptions(list_encoding=options.list_encoding))
            draft = draft_list(argument, storage.join(source.path, name), Memory(), source.exclude)
            files = probe(draft.grid, draft.paths).files if draft.paths else set()
            if draft.file.width > 1 and any(file.startswith(folder + "/") for file in files):
                return draft
    return None


def _advice(source: FolderSource, tops: list[str], lists: dict[str, Draft]) -> str:
    names = {top: posixpath.join(source.name, top) for top in tops}
    names |= {top: draft.argument.name for top, draft in lists.items()}
    words = ["=".join(filter(None, (split_of_folder(top), name))) for top, name in names.items()]
    try:
        open_lists(list(lists.values()))
    except WhichLabel as question:
        words += ["--label-column", question.likeliest]
    except DataError:
        words += ["--label-type", "name"]
    first = next(iter(lists.values())).argument.name
    return f"some images get no labels, but {first} lists them. To use it, build from `{shlex.join(words)}`"
