"""Describe a list: of labels, of boxes or of masks."""

import re
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected, UsageError
from beam_pipeline.model.annotation import DETECTION
from beam_pipeline.sources.arguments import Named
from beam_pipeline.sources.description import BoxesDescription, Description, ListDescription, ListSyntax, Roles
from beam_pipeline.sources.detect.box_columns import LINE_FORMATS, box_headers
from beam_pipeline.sources.detect.boxes import (
    CLASS_FIRST,
    as_box_lines,
    describe_boxes,
    has_box_lines,
    has_plain_box_lines,
    image_of,
    unnamed_table,
)
from beam_pipeline.sources.detect.class_lists import class_list_of_boxes
from beam_pipeline.sources.detect.draft import Draft, draft_list
from beam_pipeline.sources.detect.grid import Grid
from beam_pipeline.sources.detect.label_choice import as_label
from beam_pipeline.sources.detect.masks import find_mask_column, find_masks
from beam_pipeline.sources.detect.objects import object_roles
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.roles import Clues, assign_roles, label_columns
from beam_pipeline.sources.detect.split_column import is_split_like
from beam_pipeline.sources.detect.splits import split_in_file_name, with_split
from beam_pipeline.sources.detect.yolo import describe_darknet_list
from beam_pipeline.sources.names import LABEL_HEADERS
from beam_pipeline.sources.read.cells import parse_feature, parse_label
from beam_pipeline.sources.values import RawCell, is_number

_is_submission = re.compile(r"sample[_-]?submission", re.I).match
_MAX_SIBLINGS = 20  # more are batches, and no competition's
_AS_BOXES = Answer("the rows hold boxes, for a detector", {"schema": DETECTION})


def describe_list(argument: Argument, siblings: Sequence[Argument] = ()) -> Description:
    """`siblings` are the build's other lists. A test list and its training list say much about each other."""
    draft = draft_list(argument)
    if _has_only_paths(draft) and (darknet := describe_darknet_list(argument)):
        return darknet
    description = _as_before(draft)
    if description is None:
        draft = draft_list(argument, afresh=True) if draft.known else draft
        description = _describe_afresh(draft, siblings)
    label_column = None
    if isinstance(description, ListDescription):
        has_splits, label = description.roles.split is not None, description.roles.label
        label_column = label.columns[0] if label and label.columns else None
    else:
        has_splits = description.split_column is not None
    description = replace(description, split=argument.split, split_folders="ignore", id_salt="")
    return description if has_splits else with_split(description, argument, draft.samples(label_column))


def _describe_afresh(draft: Draft, siblings: Sequence[Argument]) -> ListDescription | BoxesDescription:
    if draft.images and not draft.second_list:
        roles = object_roles(draft.grid, draft.path_column, draft.argument, image_of(draft))
        if roles:
            return ListDescription(path=draft.argument.path, syntax=draft.syntax, images=draft.images, roles=roles)
    return describe_boxes(draft) if _holds_boxes(draft) else _describe_labels(draft, siblings)


def _has_only_paths(draft: Draft) -> bool:
    options = draft.argument.options
    syntax = replace(draft.syntax, encoding="utf-8", delimiter="", path_at=None)  # these may be anything
    is_plain = syntax == ListSyntax(columns=("column_1",)) and draft.grid.width == 1
    return is_plain and not options.list_encoding and options.masks is None


def _as_before(draft: Draft) -> ListDescription | BoxesDescription | None:
    """A list that has grown is read as it was. One that has no row that reads is another list under the old name."""
    if draft.known is None:
        return None
    known = replace(draft.known, syntax=draft.syntax, images=draft.images)
    if isinstance(known, BoxesDescription):
        if draft.argument.options.has_classes and not known.syntax.has_header:
            known = replace(known, names_path=class_list_of_boxes(draft.argument))
        has_lost_names = known.names_path and not storage.exists(known.names_path)
        return known if _may_be_boxes(draft) and not has_lost_names else None
    if objects := known.roles.objects:
        return known if objects.box_format and _may_be_boxes(draft) else None
    if draft.argument.options.schema != DETECTION and _still_fit(known.roles, draft.grid):
        return replace(known, second_list=draft.second_list)
    return None


def _still_fit(roles: Roles, grid: Grid) -> bool:
    label = roles.label
    if not {*(label.columns if label else ()), *roles.features} <= set(grid.titles):
        return False
    if not label and grid.width == 1:  # its folders may have become classes
        return False
    if label and label.type == "blank":
        return False
    were_blank = [grid.place(name) for name, rule in roles.features.items() if rule.type == "any"]
    if any(is_split_like(grid, index) for index in were_blank):
        return False
    rows = [dict(zip(grid.titles, row, strict=False)) for row in grid.full_rows()]
    if label and label.type == "name" and label.is_inferred and all(is_number(row[label.columns[0]]) for row in rows):
        return False
    return any(_reads(roles, row) for row in rows)


def _reads(roles: Roles, row: dict[str, RawCell]) -> bool:
    try:
        if roles.label and (cells := [row[column] for column in roles.label.columns]):
            parse_label(roles.label, cells if len(cells) > 1 else cells[0])
        for name, rule in roles.features.items():
            parse_feature(name, rule, row[name])
    except Rejected:
        return False
    return True


def _may_be_boxes(draft: Draft) -> bool:
    options = draft.argument.options
    is_plain = options.label_type != "auto" or options.masks is not None or options.mask_column is not None
    return options.schema == DETECTION or (options.schema in (None, "standard", "tfds") and not is_plain)


def _holds_boxes(draft: Draft) -> bool:
    options, grid = draft.argument.options, draft.grid
    if not _may_be_boxes(draft):
        return False
    if options.schema == DETECTION or options.box_format or options.box_units:
        return True
    if not draft.images or draft.second_list:
        return False
    if options.label_column is None and not draft.argument.context.last_build.summaries and has_plain_box_lines(draft):
        return True
    if not (headers := box_headers(grid)):
        return False
    if not grid.title(headers.columns[0]).lower().startswith("roi"):
        return True
    if options.label_column is not None:
        return False
    raise Ambiguous(
        f"{grid.name} has a region of interest in each row, which may be a box to detect or a further feature",
        [*(as_label(grid, index) for index in grid.named(LABEL_HEADERS)), _AS_BOXES],
    )


def _describe_labels(draft: Draft, siblings: Sequence[Argument]) -> ListDescription:
    argument, grid, options = draft.argument, draft.grid, draft.argument.options
    mask_column = find_mask_column(draft)
    masks = find_masks(argument, draft.samples()) if options.masks is not None and draft.images else None
    clues = _clues(draft, siblings)
    if mask_column:
        clues.image_columns.append(grid.place(mask_column.column))
    if mask_column or masks or (options.label_column == "none" and not grid.has("none")):
        argument = argument.with_options(label_type="none")  # a mask is all the label that an image has
    is_label_open = argument.options.label_type == "auto" and options.label_column is None
    try:
        roles = assign_roles(grid, clues, argument)
    except Ambiguous as question:
        if is_label_open:
            question.answers = _as_boxes(draft) + question.answers
        raise
    if is_label_open and roles.label and roles.label.columns and _is_submission(storage.base_name(argument.path)):
        raise _placeholders(argument, roles.label.columns)
    if is_label_open and roles.label and not roles.label.flags and has_box_lines(draft):
        kinds = ("float", "multi") if roles.label.several else ("name", "text")
        others = [Answer(f"the rest of each row is a label of the type {kind}", {"label_type": kind}) for kind in kinds]
        raise Ambiguous(f"{grid.name}:{grid.first_line}: what follows the path may be boxes", _as_boxes(draft) + others)
    return ListDescription(
        path=argument.path,
        syntax=draft.syntax,
        images=draft.images,
        pixels=draft.pixels,
        second_list=draft.second_list,
        roles=roles,
        masks=masks,
        mask_column=mask_column,
    )


def _placeholders(argument: Argument, columns: tuple[str, ...]) -> Ambiguous:
    unread = {"label_type": "none", "feature": dict.fromkeys(columns, "skip")}
    as_test = Named(argument.split or "test", argument.name, unread)
    as_labelled = Named(argument.split, argument.name, {"label_column": ",".join(columns)})
    return Ambiguous(
        f"{argument.name} is named like a sample submission, whose labels are only placeholders",
        [
            Answer("it lists unlabelled test images", sources=[as_test]),
            Answer("its labels are true", sources=[as_labelled]),
        ],
    )


def _as_boxes(draft: Draft) -> list[Answer]:
    """The ways in which a list without a header could hold boxes."""
    if not has_box_lines(draft):
        return [_AS_BOXES] if unnamed_table(draft) else []
    try:
        answers = [as_box_lines(describe_boxes(draft).box_format)]
    except (DataError, UsageError):  # the sizes of the images do not settle it
        answers = list(map(as_box_lines, LINE_FORMATS))
    if draft.grid.width == 6 and all(map(str.isdecimal, draft.grid.values(1))):  # a path, a class and a box
        answers.append(CLASS_FIRST)
    return answers


def _titles(draft: Draft) -> set[str]:
    return {title.casefold() for title in draft.grid.header or ()}


def _is_test(argument: Argument) -> bool:
    return (argument.split or split_in_file_name(argument)) == "test"


def _has_label(draft: Draft) -> bool:
    grid, given = draft.grid, draft.argument.options.label_column
    return bool(grid.named(LABEL_HEADERS)) if given is None else any(map(grid.has, label_columns(grid, given)))


def _clues(draft: Draft, siblings: Sequence[Argument]) -> Clues:
    grid, clues, own = draft.grid, Clues(image_columns=[]), _titles(draft)
    if draft.images:
        clues.image_columns = [draft.path_column]
        clues.paths = [text.replace("\\", "/") for text in grid.texts(draft.path_column)]
    if draft.pixels:
        start = grid.place(draft.pixels.first)
        clues.image_columns = list(range(start, start + draft.pixels.count))
    if draft.second_list:
        clues.joined = range(len(draft.syntax.columns), grid.width)
        clues.join_id = grid.place(draft.second_list.own_id)
    is_given = draft.argument.options.label_column is not None
    if _has_label(draft) or not (own or is_given) or len(siblings) > _MAX_SIBLINGS:
        return clues
    for sibling in siblings:
        with suppress(DataError):  # it will say so itself
            other = draft_list(sibling)
            theirs = _titles(other)
            if _is_test(sibling) and theirs and theirs < own:
                clues.not_in_test = [index for index, name in enumerate(grid.titles) if name.casefold() not in theirs]
            if own < theirs and (is_given or grid.width > 1):
                clues.has_no_label |= _has_label(other) or (_is_test(draft.argument) and not is_given)
    return clues
