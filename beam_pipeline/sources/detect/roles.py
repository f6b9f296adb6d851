"""Decide what each column of a list is for."""

import re
import shlex
from dataclasses import dataclass, field

from msgspec.structs import replace

from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.partitions import names_column
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.description import LabelRule, Roles
from beam_pipeline.sources.detect.features import feature_rule
from beam_pipeline.sources.detect.grid import Grid
from beam_pipeline.sources.detect.label_choice import check_vector_order, choose_label, numbered_labels
from beam_pipeline.sources.detect.labels import KINDS, MEANINGS, LabelColumn, are_flags, folder_rule, label_rule
from beam_pipeline.sources.detect.notation import notations, only_notation
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.split_column import find_split_column
from beam_pipeline.sources.names import CLASS_HEADERS, INDEX_HEADERS, is_plain_folder, parent_folder, plain_name
from beam_pipeline.sources.values import is_blank, is_number, plain_number, whole_number

NO_LABEL = Answer("there is no label", {"label_type": "none"})
BY_FOLDER = Answer("each image's folder is its class", {"label_type": "folder"})
_UNNAMED = ("", "unnamed_0")  # as pandas writes its index


@dataclass(kw_only=True)
class Clues:
    """What is known of a list besides its cells."""

    image_columns: list[int]  # none for a table; a mask's column is among them
    paths: list[str] = field(default_factory=list)  # as each row spells it
    joined: range = range(0)  # the columns that come from --labels
    join_id: int | None = None
    not_in_test: list[int] = field(default_factory=list)  # columns that the build's test list lacks
    has_no_label: bool = False


def label_columns(grid: Grid, given: str | int) -> list[str]:
    return [str(given)] if grid.has(given) else str(given).split(",")


def assign_roles(grid: Grid, clues: Clues, argument: Argument) -> Roles:
    options, given = argument.options, argument.options.label_type
    if repeated := next((title for title in grid.titles if grid.header and grid.titles.count(title) > 1), None):
        raise DataError(f"{grid.name}: two columns are called {repeated!r}; rename one in the header")
    declared = {grid.find("--feature", name): kind for name, kind in options.feature.items() if grid.has(name)}
    group = None if options.group_column is None else grid.find("--split-by", options.group_column)
    labels = []
    if options.label_column is not None and not clues.has_no_label and given not in ("none", "folder"):
        labels = [grid.find("--label-column", name) for name in label_columns(grid, options.label_column)]
    free = [index for index in range(grid.width) if index not in (*clues.image_columns, *labels)]
    only_groups = group is not None and not grid.named(CLASS_HEADERS, [group])
    undeclared = [index for index in free if index not in declared and not (index == group and only_groups)]
    split = find_split_column(grid, undeclared, argument, has_images=bool(clues.image_columns))
    free = [index for index in free if not split or grid.title(index) != split.column]
    candidates = [index for index in undeclared if index in free]
    partitions = [grid.find("--shard-by", options.shard_column)] if options.shard_column else []
    if len(candidates) > len(partitions) or labels:  # it is a feature, unless only it can be the label
        candidates = [index for index in candidates if index not in partitions]
    left_out = _ids(grid, candidates, clues, has_label=bool(labels) or given in ("none", "folder"))
    left_out += [index for index in free if declared.get(index) == "skip"]
    if given in ("none", "folder"):
        left_out += grid.named(("label",), candidates) if clues.image_columns else []
    elif not labels and (clues.image_columns or clues.joined) and not clues.has_no_label:
        candidates = [one for one in candidates if one not in left_out and (one in clues.joined or not clues.joined)]
        labels = choose_label(grid, candidates, clues.not_in_test, clues.paths, given)
    label = None if clues.has_no_label or given == "none" else _label_rule(grid, labels, clues, argument)
    if label and label.is_positional and options.label_column is None:
        check_vector_order(grid, labels, argument.context.last_build.description_of(argument.path, options))
    types = dict.fromkeys(partitions, "bytes") | declared
    others = [index for index in free if index not in (*labels, *left_out)]
    features = {grid.title(index): feature_rule(grid, index, types.get(index), options) for index in others}
    roles = Roles(
        label=label and replace(label, columns=tuple(map(grid.title, labels))),
        split=split,
        group=None if group is None else grid.title(group),
        features=features,
        left_out=tuple(map(grid.title, left_out)),
    )
    for index in partitions:
        _check_shard_column(grid, grid.title(index), roles, str(options.shard_column))
    return roles


def _check_shard_column(grid: Grid, name: str, roles: Roles, given: str) -> None:
    """The feature that `given` names is each row's partition. It is text, so no later build can change its type."""
    if name in roles.features:
        if not names_column(given, name):
            raise UsageError(f"--shard-by {given}: give that column's name, as in --shard-by {shlex.quote(name)}")
        return
    if roles.split and name == roles.split.column:
        raise UsageError(f"--shard-by {given}: that is the split, and each split has its own shards anyway; drop it")
    raise UsageError(
        f"--shard-by {given}: that column of {grid.name} is not stored as a feature. If it is the label, use "
        "--shard-by label; otherwise name the label with --label-column, or use --label-type none"
    )


def _ids(grid: Grid, columns: list[int], clues: Clues, has_label: bool) -> list[int]:
    """Row numbers, leading ids and empty margins: they change as the list is sorted and say nothing of the image."""
    if clues.join_id in columns:
        return [clues.join_id]
    if not clues.image_columns:
        return grid.named(_UNNAMED, columns[:1])
    leading = [index for index in columns if index < clues.image_columns[0]]
    distinct = [index for index in leading if grid.distinct(index) == grid.distinct_rows]
    if grid.header:
        unnamed = [index for index in grid.named(_UNNAMED, columns[:1]) if index not in clues.joined]
        return sorted({*grid.named(INDEX_HEADERS, leading), *grid.named(("id",), distinct), *unnamed})
    empty = [index for index in leading if not any(grid.texts(index))]
    others = [index for index in columns if index not in empty]
    is_numbered = others and others[0] in distinct and all(map(is_number, grid.column(others[0])))
    return [*empty, others[0]] if is_numbered and (len(others) > 1 or has_label) else empty


def _label_rule(grid: Grid, columns: list[int], clues: Clues, argument: Argument) -> LabelRule | None:
    options, given = argument.options, argument.options.label_type
    if not columns:
        return _folder_label(grid, clues.paths, given) if clues.paths else None
    if given == "auto" and set(columns) & set(grid.encoded):  # only names ever need escaping
        given = "name"
    title, texts = grid.title(columns[0]), grid.texts(columns[0])
    column = LabelColumn(
        cells=grid.column(columns[0]),
        where=f"{grid.name}:{grid.first_line}",
        header=plain_name(title),
        delimiter=grid.delimiter,
        decimal_mark=grid.decimal_mark(options.decimal),
        is_decimal_given=options.decimal is not None,
        holds_classes=options.has_classes or texts == list(map(parent_folder, clues.paths)),
    )
    if len(columns) > 1:
        return _columns_rule(grid, columns, column, given)
    if given == "auto" and clues.paths and all(map(has_image_extension, filter(None, texts))) and any(texts):
        as_masks = Answer(f"{title} names each image's mask", {"mask_column": title})
        raise column.ambiguous(max(texts), "it is the name of an image", "text", first=[as_masks, NO_LABEL])
    return label_rule(column, given)


def _folder_label(grid: Grid, paths: list[str], given: str) -> LabelRule | None:
    """A list of paths into class folders reads as those folders would."""
    folders = list(map(parent_folder, paths))
    if given != "folder" and all(map(is_plain_folder, folders)):
        return None
    above = {parent_folder(path.rpartition("/")[0]) for path in paths}
    is_one_place = len(set(folders)) == 1 and re.match(r"/|\w+:", paths[0])
    if given == "auto" and (is_one_place or sum(not is_plain_folder(name) for name in above) > 1):
        raise Ambiguous(
            f"{grid.name}: no column holds a label, and the folder of an image such as {min(paths)} may be one",
            [BY_FOLDER, NO_LABEL],
        )
    return folder_rule(folders, given)


def _columns_rule(grid: Grid, columns: list[int], first: LabelColumn, given: str) -> LabelRule:
    """One label from several columns. Where a value's place says what it is, a blank must not shift the rest."""
    rows = [[row[index] for index in columns] for row in grid.full_rows()]
    cells = [cell for row in rows for cell in row if not is_blank(cell)]
    if given == "multi-hot" or (given == "auto" and are_flags([row for row in rows if None not in row])):
        classes = tuple(map(grid.title, columns)) if grid.header else tuple(range(len(columns)))
        return LabelRule("name" if grid.header else "int", several=True, flags=classes, allows_blank=given != "auto")
    texts = [cell for cell in cells if isinstance(cell, str)]
    notation = notations(texts, first.delimiter, first.decimal_mark)[0]
    if given not in ("name", "text") and all(is_number(plain_number(text, notation)) for text in texts):
        notation = only_notation(first.where, texts, first.delimiter, first.decimal_mark)
    if given in KINDS:
        return LabelRule(KINDS[given], several=True, is_positional=given in ("int", "float"), notation=notation)
    numbers = [plain_number(cell, notation) for cell in cells]
    if not all(map(is_number, numbers)):
        return LabelRule("name", several=True)
    if None in (whole := set(map(whole_number, numbers))):
        return LabelRule("float", several=True, is_positional=True, notation=notation, is_inferred=given == "auto")
    may_be_flags = whole <= {1, 0, -1}
    if given == "auto" and (may_be_flags or numbered_labels(grid, columns) != columns):
        kinds = ("multi-hot", "float", "multi") if may_be_flags else ("float", "multi")
        raise Ambiguous(
            f"{first.where}: the label's columns hold whole numbers, which can be read in several ways",
            [Answer(f"together they are {MEANINGS[kind]}", {"label_type": kind}) for kind in kinds],
        )
    return LabelRule("int", several=True)
