"""Describe a list: of labels, of boxes or of masks."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected, UsageError
from beam_pipeline.model.annotation import DETECTION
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
from beam_pipeline.sources.detect.draft import Draft, draft_list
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
    argument, grid, images = draft.argument, draft.grid, draft.images
    if (
        images
        and not draft.second_list
        and (roles := object_roles(grid, grid.titles.index(images.column), argument, image_of(draft)))
    ):
        return ListDescription(path=argument.path, syntax=draft.syntax, images=images, roles=roles)
    return describe_boxes(draft) if _holds_boxes(draft) else _describe_labels(draft, siblings)


def _has_only_paths(draft: Draft) -> bool:
    syntax = draft.syntax
    is_plain = syntax == ListSyntax(
        columns=("column_1",), encoding=syntax.encoding, delimiter=syntax.delimiter, path_at=syntax.path_at
    )
    return (
        is_plain
        and draft.grid.width == 1
        and not draft.argument.options.list_encoding
        and draft.argument.options.masks is None
    )


def _as_before(draft: Draft) -> ListDescription | BoxesDescription | None:
    """A list that has grown is read as it was. One that has no row that reads is another list under the old name."""
    known, schema = draft.known, draft.argument.options.schema
    if known is None:
        return None
    if isinstance(known, BoxesDescription):
        has_lost_names = known.names_path and (
            draft.argument.options.has_classes or not storage.exists(known.names_path)
        )
        return (
            replace(known, syntax=draft.syntax, images=draft.images)
            if _may_be_boxes(draft) and not has_lost_names
            else None
        )
    if objects := known.roles.objects:
        return (
            replace(known, syntax=draft.syntax, images=draft.images)
            if objects.box_format and _may_be_boxes(draft)
            else None
        )
    label, titles = known.roles.label, draft.grid.titles
    if schema == DETECTION or (label and label.type == "blank"):
        return None
    blanks = [
        titles.index(name) for name, rule in known.roles.features.items() if rule.type == "any" and name in titles
    ]
    is_bare = not label and len(titles) == 1  # its folders may have become classes
    if is_bare or any(is_split_like(draft.grid, place) for place in blanks):
        return None
    if not {*(label.columns if label else ()), *known.roles.features} <= set(titles):
        return None
    rows = [dict(zip(titles, row, strict=False)) for row in draft.grid.full_rows()]
    if label and label.type == "name" and label.is_inferred and all(is_number(row[label.columns[0]]) for row in rows):
        return None
    if not any(_reads(known.roles, row) for row in rows):
        return None
    return replace(known, syntax=draft.syntax, images=draft.images, second_list=draft.second_list)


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
    if options.schema == DETECTION or (_may_be_boxes(draft) and (options.box_format or options.box_units)):
        return True
    is_new = options.label_column is None and not draft.argument.context.memory.summaries
    if is_new and _may_be_boxes(draft) and not draft.second_list and has_plain_box_lines(draft):
        return True
    if not draft.images or draft.second_list or not _may_be_boxes(draft) or not (headers := box_headers(grid)):
        return False
    if not grid.title(headers.columns[0]).lower().startswith("roi"):
        return True
    if options.label_column is not None:
        return False
    raise Ambiguous(
        f"{grid.name} has a region of interest in each row, which may be a box to detect or a further feature",
        [
            *(Answer(f"{grid.title(one)} is the label", {"label_column": grid.title(one)}) for one in _labels(draft)),
            _AS_BOXES,
        ],
    )


def _labels(draft: Draft) -> list[int]:
    return draft.grid.named(LABEL_HEADERS, list(range(draft.grid.width)))


def _describe_labels(draft: Draft, siblings: Sequence[Argument]) -> ListDescription:
    argument, grid, options = draft.argument, draft.grid, draft.argument.options
    mask_column = find_mask_column(draft)
    masks = find_masks(argument, draft.samples()) if options.masks is not None and draft.images else None
    clues = _clues(draft, siblings)
    if mask_column or masks or (options.label_column == "none" and not grid.has("none")):
        argument = argument.with_options(label_type="none")  # a mask is all the label that an image has
        clues.image_columns += [grid.titles.index(mask_column.column)] if mask_column else []
    may_be_boxes = argument.options.label_type == "auto" and options.label_column is None and has_box_lines(draft)
    try:
        roles = assign_roles(grid, clues, argument)
    except Ambiguous as question:
        question.answers[:0] = (
            _as_boxes(draft) if argument.options.label_type == "auto" and options.label_column is None else []
        )
        raise
    if may_be_boxes and roles.label and not roles.label.flags:
        kinds = ("float", "multi") if roles.label.several else ("name", "text")
        others = (Answer(f"the rest of each row is a label of the type {kind}", {"label_type": kind}) for kind in kinds)
        raise Ambiguous(
            f"{grid.name}:{grid.first_line}: what follows the path may be boxes", [*_as_boxes(draft), *others]
        )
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


def _as_boxes(draft: Draft) -> list[Answer]:
    """The ways in which a list without a header could hold boxes."""
    if not has_box_lines(draft):
        return [_AS_BOXES] if unnamed_table(draft) else []
    try:
        answers = [as_box_lines(describe_boxes(draft).box_format)]
    except (DataError, UsageError):  # the sizes of the images do not settle it
        answers = list(map(as_box_lines, LINE_FORMATS))
    has_room = draft.grid.width == 6 and all(text.isdecimal() for text in draft.grid.texts(1) if text)
    return answers + [CLASS_FIRST] * has_room


def _titles(draft: Draft) -> set[str]:
    return {title.casefold() for title in draft.grid.header or ()}


def _is_test(argument: Argument) -> bool:
    return (argument.split or split_in_file_name(argument)) == "test"


def _has_label(draft: Draft) -> bool:
    given = draft.argument.options.label_column
    return bool(_labels(draft)) if given is None else any(map(draft.grid.has, label_columns(draft.grid, given)))


def _clues(draft: Draft, siblings: Sequence[Argument]) -> Clues:
    grid, clues, own = draft.grid, Clues(image_columns=[]), _titles(draft)
    if draft.images:
        clues.image_columns = [grid.titles.index(draft.images.column)]
        clues.paths = [text.replace("\\", "/") for text in grid.texts(clues.image_columns[0])]
    if draft.pixels:
        start = grid.titles.index(draft.pixels.first)
        clues.image_columns = list(range(start, start + draft.pixels.count))
    if draft.second_list:
        clues.joined = range(len(draft.syntax.columns), grid.width)
        clues.join_id = grid.titles.index(draft.second_list.own_id)
    is_given = draft.argument.options.label_column is not None
    if _has_label(draft) or not (own or is_given) or len(siblings) > _MAX_SIBLINGS:
        return clues
    for sibling in siblings:
        with suppress(DataError):  # it will say so itself
            other = draft_list(sibling)
            theirs = _titles(other)
            if _is_test(sibling) and theirs and theirs < own:
                clues.held_back = [index for index, title in enumerate(grid.titles) if title.casefold() not in theirs]
            if own < theirs and (is_given or (own and grid.width > 1)):
                clues.has_no_label |= _has_label(other) or (_is_test(draft.argument) and not is_given)
    return clues
