"""Datasets of releases 1.0 and 1.1 go on being read as they were.

Release 1.1 recorded how it read each list, and that becomes a description. Of any other source both left only a line
of words, the `summaries` of a `LastBuild`. Those serve for one build, which then records descriptions in their place.
"""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from beam_pipeline import storage
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.sample import DEFAULT_SPLIT
from beam_pipeline.sources import description as kinds
from beam_pipeline.sources.detect.last_build import LastBuild, Recorded
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument, DescribeFiles
from beam_pipeline.sources.read.dialect import NO_QUOTE, WHOLE_LINE
from beam_pipeline.sources.read.rows import titles_of
from beam_pipeline.sources.read.source import Source

_FORMATS: dict[str, kinds.ListFormat] = {"JSON Lines": "json-lines", "JSON array": "json-array", "Parquet": "parquet"}
_TARGET = re.compile(r"label: [^;]*?\)(?=[;)]|$)|masks:|with objects|COCO|VOC|YOLO|a box in|boxes after")
_BOX_CLASS = re.compile("class: [^;]*")


def migrated_lists(lists: Mapping[str, Any]) -> Iterator[Recorded]:
    for path, old in lists.items():
        with suppress(KeyError, TypeError, IndexError, ValueError):  # the list is described afresh
            if "file" not in old:  # of COCO files and lists of boxes, only the images' folder was recorded
                images = kinds.ImagePaths(column="", root=old["paths"]["rule"]["root"].rstrip("/"))
                yield Recorded(path, old["flags"], kinds.CocoDescription(path=path, images=images))
            elif not old["joined_header"] and "labels" not in old["flags"]:  # a join was not recorded
                yield Recorded(path, old["flags"], _list(old))


def _list(old: dict[str, Any]) -> kinds.ListDescription:
    file = old["file"]
    titles = titles_of(file["header"] or [""] * file["width"])
    dialect = {} if isinstance(file["syntax"], str) else file["syntax"]
    syntax = kinds.ListSyntax(
        format="text" if dialect else _FORMATS[file["syntax"]],
        encoding=file["encoding"],
        columns=titles,
        has_header=bool(file["header"]),
        delimiter=dialect.get("delimiter", "").replace(WHOLE_LINE, ""),
        quote=dialect.get("quote", '"').replace(NO_QUOTE, ""),
        path_at=dialect.get("path_at"),
        after_path=dialect.get("after_path"),
        last=dialect.get("last"),
    )
    return kinds.ListDescription(
        path=file["path"],
        syntax=syntax,
        images=old["paths"] and _images(old["paths"], titles),
        pixels=old["pixels"] and _pixels(old["pixels"], titles),
        roles=_roles(old["roles"], titles),
    )


def _pixels(old: dict[str, Any], titles: tuple[str, ...]) -> kinds.PixelColumns:
    return kinds.PixelColumns(
        first=titles[old["start"]],
        count=old["stop"] - old["start"],
        shape=tuple(old["shape"]),
        is_channels_first=old["is_channels_first"],
        dtype=old["dtype"],
    )


def _roles(old: dict[str, Any], titles: tuple[str, ...]) -> kinds.Roles:
    features = {
        one["name"]: kinds.FeatureRule(one["kind"] or "typed", one["is_list"], _notation(one["notation"]))
        for one in old["features"]
    }
    return kinds.Roles(
        label=old["label"] and _label(old["label"], tuple(titles[place] for place in old["labels"])),
        split=None if old["split"] is None else kinds.SplitColumn(titles[old["split"]], {}, old["any_split_name"]),
        group=None if old["group"] is None else titles[old["group"]],
        features=features,
        left_out=tuple(titles[place] for place in old["ignored"]),
    )


def _images(paths: dict[str, Any], titles: tuple[str, ...]) -> kinds.ImagePaths:
    rule, gaps = paths["rule"], {place: f"{{{title}}}" for place, title in enumerate(titles)} | {paths["column"]: "{}"}
    pattern = "".join(gaps.get(part, part) for part in paths["pattern"])
    return kinds.ImagePaths(
        column=titles[paths["column"]],
        root=rule["root"].rstrip("/"),
        pattern=f"**/{pattern or '{}'}" if rule["is_spread"] else pattern,
        prefixes=dict(rule["prefixes"]),
        slash_is_root=rule["is_root_given"],
    )


def _notation(old: dict[str, Any]) -> kinds.Notation:
    return kinds.Notation("," if old["decimal_comma"] else ".", old["thousands"].replace("\u202f", "\u00a0"))


def _label(old: dict[str, Any], columns: tuple[str, ...]) -> kinds.LabelRule:
    return kinds.LabelRule(
        type=old["kind"],
        columns=columns,
        several=old["is_list"],
        on_spaces=old["on_spaces"],
        flags=tuple(old["hot"]),
        notation=_notation(old["notation"]),
        allows_blank=old["allows_blank"],
        is_positional=old["is_positional"],
        is_inferred=old["is_guess"],
    )


def with_kept_split(argument: Argument, describe_files: DescribeFiles) -> Argument:
    """Rows that went to train stay there, although a name such as `testing.csv` now means another split.

    Those releases did follow a split column and split folders, so a source that gains one is let go.
    """
    last_build, path = argument.context.last_build, argument.path
    was_kept = any(one.keeps_train and path in (one.source, one.description.path) for one in last_build.recorded)
    was_train = path in last_build.summaries and last_build.summaries[path].split == DEFAULT_SPLIT
    if argument.split or not (was_kept or was_train):
        return argument
    with suppress(DataError, UsageError):
        if not any(map(_is_split_by_names, describe_files([argument]))):
            return argument
    return dataclasses.replace(argument, split=DEFAULT_SPLIT)


def _is_split_by_names(description: kinds.Description) -> bool:
    """By the source's own name, or by the folders in its images' paths. Of a list's paths only some were seen."""
    minding_folders = ("follow",) if isinstance(description, kinds.FolderDescription) else ("follow", "reject")
    return description.split not in (None, DEFAULT_SPLIT) or description.split_folders in minding_folders


def summaries_confirm(last_build: LastBuild, sources: list[Source], recorded: list[Recorded]) -> bool:
    """Whether every source is read as the words say that it was."""
    for source, one in zip(sources, recorded, strict=True):
        summary = last_build.summaries.get(source.path) or last_build.summaries.get(one.source)
        if not summary or not _agrees(summary.layout, source):
            return False
    return True


def _agrees(old: str, source: Source) -> bool:
    new = source.in_words()
    if isinstance(source.description, kinds.BoxesDescription):
        return (
            source.description.box_format == ("xywh" if "x, y, width and height" in old else "xyxy")
            and ("from 0 to 1" in old or "in fractions" in old) == ("in fractions" in new)
            and _BOX_CLASS.findall(old) == _BOX_CLASS.findall(new)
        )
    return _targets(old) == _targets(new) and ("; split: " in old) == ("; split: " in new)


def _targets(words: str) -> set[str]:
    return set(_TARGET.findall(words))


def check_no_labels_were_dropped(argument: Argument, source: Source) -> None:
    """Labels that an earlier release passed over would change the dataset, so that takes the user's word."""
    options, summary = argument.options, argument.context.last_build.summaries.get(argument.path)
    is_told = options.label_type != "auto" or options.schema not in (None, "standard") or options.masks is not None
    if not summary or is_told:
        return
    was, now = _targets(summary.layout), _targets(source.in_words())
    had_objects = bool(was) and not any(target.startswith("label") for target in was)
    if _starts_in_a_subfolder(argument, source.description):
        inner = argument.inside(source.path.removeprefix(argument.path + "/"))
        answers = [Answer("they are read", sources=[inner.named()])]
        evidence = [f"all images lie in {inner.name}, and the folders inside that were not taken for classes"]
    elif (now and not was) or (source.schema and not had_objects):
        to_read = {"schema": source.schema} if source.schema else {"label_type": source.label_type}
        to_leave = {"label_type": "folder" if any("the folder" in target for target in was) else "none"}
        answers = [Answer("they are read", to_read), Answer("they stay unread", to_leave)]
        evidence = [f"it was read as: {summary.layout}", f"it would be read as: {source.in_words()}"]
    else:
        return
    problem = f"{argument.name} has labels that the last build did not read"
    raise Ambiguous(problem, answers, evidence, needs_user=True, origin=argument.origin)


def _starts_in_a_subfolder(argument: Argument, description: kinds.Description) -> bool:
    is_folder = isinstance(description, kinds.FolderDescription) and not description.glob
    return is_folder and description.path != argument.path and not storage.is_in_archive(argument.path)
