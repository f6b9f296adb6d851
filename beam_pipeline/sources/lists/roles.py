"""Decide what each column of a list is for."""

import re
import shlex
from dataclasses import dataclass, field, replace

from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.lots import names_column
from beam_pipeline.model.sample import normal_text
from beam_pipeline.sources.labels import KINDS, LabelColumn, LabelRule, are_flags, folder_rule, label_rule
from beam_pipeline.sources.lists.features import FeatureRule, feature_rule
from beam_pipeline.sources.lists.grid import INDEX_HEADERS, LABEL_HEADERS, Grid
from beam_pipeline.sources.lists.label_choice import choose_label, refuse_an_id
from beam_pipeline.sources.names import is_plain_folder, is_split_column, parent_folder
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.values import RawCell, cell_text, is_blank, is_number, whole_number


@dataclass
class Roles:
    labels: list[int] = field(default_factory=list)
    label: LabelRule | None = None  # with no columns: the label is the image's folder
    only_folder: str | None = None  # that of all the sampled rows, if a second one would have made it a label
    split: int | None = None
    any_split_name: bool = False
    group: int | None = None
    features: list[FeatureRule] = field(default_factory=list)
    ignored: list[int] = field(default_factory=list)

    def label_cell(self, cells: list[RawCell]) -> RawCell:
        if len(self.labels) == 1:
            return cells[self.labels[0]]
        return [cells[index] for index in self.labels]

    def describe(self, grid: Grid) -> list[str]:
        parts = []
        if self.label is None:
            parts.append("no labels")
        else:
            titles = [grid.title(index) for index in self.labels]
            place = f"{titles[0]} to {titles[-1]}" if len(titles) > 2 else " and ".join(titles) or "the folder"
            parts.append(f"label: {place} ({self.label.describe()})")
        if self.split is not None:
            parts.append(f"split: {grid.title(self.split)}")
        if self.features:
            more = f" and {len(self.features) - 8} more" if len(self.features) > 8 else ""
            parts.append(f"features: {', '.join(rule.describe() for rule in self.features[:8])}{more}")
        if self.ignored:
            parts.append(f"left out: {', '.join(map(grid.title, self.ignored))}")
        return parts


@dataclass(kw_only=True)
class Clues:
    """What is known of a list besides its cells."""

    image_columns: range  # empty for a table
    has_paths: bool
    joined: range = range(0)  # the columns that come from --labels
    join_id: int | None = None
    held_back: list[int] = field(default_factory=list)  # columns that a sibling, such as a test list, lacks
    lacks_label: bool = False  # which a sibling has
    had_single_names: bool = False


def label_names(grid: Grid, given: str | int) -> list[str]:
    return [str(given)] if grid.has(given) else str(given).split(",")


def assign_roles(grid: Grid, clues: Clues, options: ReadOptions) -> Roles:
    roles = Roles()
    declared = {grid.find("--feature", name): kind for name, kind in options.feature.items() if grid.has(name)}
    if options.split_by is not None:
        roles.group = grid.find("--split-by", options.split_by)
    if options.label_column is not None and not clues.lacks_label:
        roles.labels = [grid.find("--label-column", name) for name in label_names(grid, options.label_column)]
    free = [index for index in range(grid.width) if index not in clues.image_columns and index not in roles.labels]
    _find_split(grid, free, roles, options, clues)
    free = [index for index in free if index != roles.split]
    open_columns = [index for index in free if index not in declared and index != roles.group]
    lots = [grid.find("--shard-by", options.shard_column)] if options.shard_column else []
    if len(open_columns) > len(lots) or roles.labels:  # it is a feature, unless only it can be the label
        open_columns = [index for index in open_columns if index not in lots]
    roles.ignored = _ids(grid, open_columns, clues, has_label=bool(roles.labels))
    roles.ignored += [index for index in free if declared.get(index) == "skip"]
    if options.label_type in ("none", "folder"):
        roles.labels = []
        roles.ignored += grid.named(("label",), open_columns) if clues.image_columns else []
    elif not roles.labels and (clues.image_columns or clues.joined) and not clues.lacks_label:
        candidates = [c for c in open_columns if c not in roles.ignored and (c in clues.joined or not clues.joined)]
        roles.labels = choose_label(grid, candidates, clues.held_back, options.label_type)
        if options.label_type == "auto" and len(roles.labels) == 1 and clues.has_paths and not clues.joined:
            refuse_an_id(grid, roles.labels[0], _folders(grid, clues))
    if not clues.lacks_label:
        roles.label = _label_rule(grid, roles, clues, options.label_type)
    for index in free:
        if index not in roles.labels and index not in roles.ignored:
            rule = feature_rule(grid, index, declared.get(index, "bytes" if index in lots else None))
            if any(rule.name == other.name for other in roles.features):
                raise DataError(f"{grid.name}: two columns are called {rule.name!r}; rename one in the header")
            roles.features.append(rule)
    for index in lots:
        _check_lot_column(grid, index, roles, str(options.shard_column))
    return roles


def _check_lot_column(grid: Grid, column: int, roles: Roles, given: str) -> None:
    """Rows get their lot from the feature that `given` names. That is text, so no other day can change its type."""
    name = next((rule.name for rule in roles.features if rule.column == column), None)
    if name is not None:
        if not names_column(given, name):
            raise UsageError(f"--shard-by {given}: give that column's name, as in --shard-by {shlex.quote(name)}")
        return
    if column == roles.split:
        raise UsageError(f"--shard-by {given}: that is the split, and each split has its own shards anyway; drop it")
    raise UsageError(
        f"--shard-by {given}: that column of {grid.name} is not stored as a feature. If it is the label, use "
        "--shard-by label; otherwise name the label with --label-column, or use --label-type none"
    )


def _find_split(grid: Grid, free: list[int], roles: Roles, options: ReadOptions, clues: Clues) -> None:
    if options.split_column is not None:
        if options.split_column != "none":
            roles.split, roles.any_split_name = grid.find("--split-column", options.split_column), True
        return
    named = [index for index in grid.named(("split",), free) if not any(map(is_number, grid.column(index)))]
    by_content = []
    if clues.image_columns:
        share = 1 if grid.width == 2 else 0.9  # `train` is a class too, beside `truck`
        labels = grid.named(LABEL_HEADERS, free)
        by_content = [i for i in free[:200] if i not in labels and is_split_column(grid.column(i), share)]
    roles.split, roles.any_split_name = next(iter(named + by_content), None), bool(named)


def _ids(grid: Grid, columns: list[int], clues: Clues, has_label: bool) -> list[int]:
    """Row numbers, leading ids and empty margins: they change as the list is sorted and say nothing of the image."""
    if clues.join_id in columns:
        return [clues.join_id]
    if not clues.image_columns:
        return grid.named(INDEX_HEADERS[:2], columns[:1])
    leading = [index for index in columns if index < clues.image_columns.start]
    if grid.header:
        unnamed = [index for index in grid.named(INDEX_HEADERS[:2], columns[:1]) if index not in clues.joined]
        return sorted({*grid.named(("id", *INDEX_HEADERS), leading), *unnamed})
    empty = [index for index in leading if all(map(is_blank, grid.column(index)))]
    others = [index for index in columns if index not in empty]
    first = others[0] if others and others[0] in leading else None
    if first is None or len(set(grid.column(first))) < len(grid.rows):
        return empty
    if len(others) > 1 or has_label:
        return [*empty, first]
    return empty


def _folders(grid: Grid, clues: Clues) -> list[str]:
    return [parent_folder(cell_text(cell).replace("\\", "/")) for cell in grid.column(clues.image_columns.start)]


def _label_rule(grid: Grid, roles: Roles, clues: Clues, given: str) -> LabelRule | None:
    if given == "auto" and set(roles.labels) & set(grid.encoded):  # only names ever need escaping
        given = "name"
    if len(roles.labels) == 1:
        column = grid.label_column(roles.labels[0])
        return label_rule(replace(column, had_single_names=clues.had_single_names), given)
    if roles.labels:
        return _columns_rule(grid, roles.labels, given)
    if not clues.has_paths or given == "none":
        return None
    folders = _folders(grid, clues)
    if given != "folder" and all(map(is_plain_folder, folders)):
        return None
    is_absolute = re.match(r"[/\\]|\w+:", cell_text(grid.column(clues.image_columns.start)[0]))
    if given == "auto" and len(set(folders)) == 1 and is_absolute:
        roles.only_folder = normal_text(folders[0])
        return None
    return folder_rule(folders, given)


def _columns_rule(grid: Grid, columns: list[int], given: str) -> LabelRule:
    """One label from several columns. Where a value's place says what it is, a blank must not shift the rest."""
    where = f"{grid.name}:{grid.first_line}"
    rows = [[row[index] for index in columns] for row in grid.full_rows()]
    filled = [[cell for cell in row if not is_blank(cell)] for row in rows]
    if given == "multi-hot" or (given == "auto" and are_flags([row for row in rows if None not in row])):
        hot = tuple(map(grid.title, columns)) if grid.header else tuple(range(len(columns)))
        return LabelRule("name" if grid.header else "int", True, hot=hot, allows_blank=given == "multi-hot")
    if given in KINDS:
        return LabelRule(given, True, is_positional=given in ("int", "float"))
    if given == "auto" and {whole_number(cell) for row in filled for cell in row} <= {1, 0, -1}:
        raise DataError(
            f"{where}: the label's columns hold only 1, 0, -1 and blanks; use --label-type multi-hot for flags, of "
            "which only 1 is set, or --label-type multi for class numbers"
        )
    rule = label_rule(LabelColumn(filled, where), "multi")
    return replace(rule, is_positional=rule.kind == "float")
