"""What releases 1.0 and 1.1 recorded of their sources, as descriptions and as answers.

Both wrote a line of words about each source. Release 1.1 also recorded the layout of each list.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from beam_pipeline import storage
from beam_pipeline.dataset.manifest import SourceInfo
from beam_pipeline.sources import description as kinds
from beam_pipeline.sources.detect.memory import Recorded
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.read.dialect import NO_QUOTE, WHOLE_LINE
from beam_pipeline.sources.read.rows import titles_of
from beam_pipeline.sources.read.source import Source

_FORMATS: dict[str, kinds.ListFormat] = {"JSON Lines": "json-lines", "JSON array": "json-array", "Parquet": "parquet"}
_TARGET = re.compile(r"label: [^;]*?\)(?=[;)]|$)|masks:|with objects|COCO|VOC|YOLO|a box in|boxes after")


def recorded_layouts(layouts: Mapping[str, Any]) -> Iterator[Recorded]:
    for path, layout in layouts.items():
        with suppress(KeyError, TypeError, IndexError, ValueError):  # the list is described afresh
            yield Recorded(path, layout["flags"], _list(layout) if "file" in layout else _place(path, layout["paths"]))


def _place(path: str, paths: dict[str, Any]) -> kinds.CocoDescription:
    """Of COCO files and lists of boxes, only the images' folder was recorded."""
    return kinds.CocoDescription(path=path, images=kinds.ImagePaths(column="", root=paths["rule"]["root"].rstrip("/")))


def _list(layout: dict[str, Any]) -> kinds.ListDescription:
    file, roles, paths, pixels = layout["file"], layout["roles"], layout["paths"], layout["pixels"]
    if layout["joined_header"] or "labels" in layout["flags"]:
        raise ValueError("the join was not recorded")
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
    features = {
        one["name"]: kinds.FeatureRule(one["kind"] or "typed", one["is_list"], _notation(one["notation"]))
        for one in roles["features"]
    }
    return kinds.ListDescription(
        path=file["path"],
        syntax=syntax,
        images=paths and _images(paths, titles),
        pixels=pixels
        and kinds.PixelColumns(
            first=titles[pixels["start"]],
            count=pixels["stop"] - pixels["start"],
            shape=tuple(pixels["shape"]),
            is_channels_first=pixels["is_channels_first"],
            dtype=pixels["dtype"],
        ),
        roles=kinds.Roles(
            label=roles["label"] and _label(roles["label"], tuple(titles[place] for place in roles["labels"])),
            split=None
            if roles["split"] is None
            else kinds.SplitColumn(titles[roles["split"]], {}, roles["any_split_name"]),
            group=None if roles["group"] is None else titles[roles["group"]],
            features=features,
            left_out=tuple(titles[place] for place in roles["ignored"]),
        ),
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


def _targets(words: str) -> set[str]:
    return set(_TARGET.findall(words))


def agrees(summary: SourceInfo, source: Source) -> bool:
    """Whether a source is read as the words say that it was."""
    old, new = summary.layout.replace("from 0 to 1", "in fractions"), source.in_words()
    if isinstance(source.description, kinds.BoxesDescription):
        is_extent = "x, y, width and height" in old
        if source.description.box_format != ("xywh" if is_extent else "xyxy"):
            return False
        return ("in fractions" in old) == ("in fractions" in new) and re.findall("class: [^;]*", old) == re.findall(
            "class: [^;]*", new
        )
    has_split_column = ["; split: " in words for words in (old, new)]
    return _targets(old) == _targets(new) and has_split_column[0] == has_split_column[1]


def check_nothing_was_dropped(argument: Argument, summary: SourceInfo, sources: list[Source]) -> None:
    """Labels that an earlier release passed over would change the dataset, so that takes the user's word."""
    options, first = argument.options, sources[0]
    if options.label_type != "auto" or options.schema not in (None, "standard") or options.masks is not None:
        return
    was, now = _targets(summary.layout), _targets(first.in_words())
    is_entered = isinstance(first.description, kinds.FolderDescription) and first.path != argument.path
    is_entered = is_entered and not storage.is_in_archive(argument.path) and not first.description.glob  # type: ignore[attr-defined]
    had_objects = bool(was) and not any(target.startswith("label") for target in was)
    if not is_entered and not (now and not was) and not (first.schema and not had_objects):
        return
    to_read = Answer("they are read", {"schema": first.schema} if first.schema else {"label_type": first.label_type})
    kind = "folder" if any("the folder" in target for target in was) else "none"
    answers = [to_read, Answer("they stay unread", {"label_type": kind})]
    evidence = [f"it was read as: {summary.layout}", f"it would be read as: {first.in_words()}"]
    if is_entered:
        inner = argument.inside(first.path.removeprefix(argument.path + "/"))
        answers = [Answer("they are read", sources=[inner.named()])]
        evidence = [f"all images lie in {inner.name}, and the folders inside that were not taken for classes"]
    question = Ambiguous(
        f"{argument.name} has labels that the last build did not read", answers, evidence, needs_user=True
    )
    question.origin = argument.origin
    raise question
