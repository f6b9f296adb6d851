"""Decide what each column of a list is for."""

import itertools
import posixpath
import re
import shlex
from dataclasses import dataclass, field

from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.sample import SPLIT_WORDS, normal_text
from beam_pipeline.sources.labels import KINDS, LabelRule, are_flags, label_rule
from beam_pipeline.sources.lists.grid import INDEX_HEADERS, LABEL_HEADERS, Grid, plain_name
from beam_pipeline.sources.lists.locate import PathColumn
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.values import (
    FeatureRule,
    RawCell,
    cell_text,
    feature_rule,
    is_blank,
    is_number,
    whole_number,
)

SPLIT_LIKE = (*SPLIT_WORDS, "training", "testing", "dev", "eval", "trainval")
_PLAIN_FOLDERS = {*SPLIT_LIKE, "", ".", "..", "images", "image", "imgs", "img", "data", "jpegimages", "jpg", "photos"}
_NUMBERED_LABEL = re.compile(r"(label|class|tag)_?[0-9]+")


@dataclass
class Roles:
    labels: list[int] = field(default_factory=list)
    label: LabelRule | None = None  # with no columns: the label is the image's folder
    only_folder: str | None = None  # that of all the first rows, if a second one would have made it a label
    split: int | None = None
    any_split_name: bool = False
    group: int | None = None
    features: list[FeatureRule] = field(default_factory=list)
    ignored: list[int] = field(default_factory=list)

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


def is_split_column(cells: list[RawCell]) -> bool:
    return sum(cell_text(cell).lower() in SPLIT_LIKE for cell in cells) > 0.9 * len(cells)


def is_plain_folder(name: str) -> bool:
    """Whether a folder's name says that it holds images in general, and no one class."""
    if not any(map(str.isalpha, name)):
        return name in _PLAIN_FOLDERS
    return re.sub(r"[\W_0-9]*(images?|set)?[\W_0-9]*$", "", name.lower()) in _PLAIN_FOLDERS


def parent_folder(path: str) -> str:
    return posixpath.basename(posixpath.dirname(path))


def assign_roles(grid: Grid, paths: PathColumn | None, options: ReadOptions) -> Roles:
    roles = Roles()
    free = [index for index in range(grid.width) if paths is None or index != paths.column]
    declared = {grid.find("--feature", name): kind for name, kind in options.feature.items() if _has(grid, name)}
    if options.split_by is not None:
        roles.group = grid.find("--split-by", options.split_by)
    if options.label_column is not None:
        wanted = str(options.label_column)
        names = [wanted] if _has(grid, wanted) else wanted.split(",")
        roles.labels = [grid.find("--label-column", name) for name in names]
    free = [index for index in free if index not in roles.labels]
    _find_split(grid, free, roles, options, is_table=paths is None)
    free = [index for index in free if index != roles.split]
    open_columns = [index for index in free if index not in declared and index != roles.group]
    roles.ignored = _ids(grid, open_columns, paths, has_label=bool(roles.labels))
    roles.ignored += [index for index in free if declared.get(index) == "skip"]
    if options.label_type in ("none", "folder"):
        roles.labels = []
        roles.ignored += grid.named(("label",), open_columns) if paths else []
    elif not roles.labels and paths:
        roles.labels = _label_columns(grid, [index for index in open_columns if index not in roles.ignored], options)
        if options.label_type == "auto" and len(roles.labels) == 1:
            _refuse_an_id(grid, roles.labels[0], _folders(grid, paths))
    roles.label = _label_rule(grid, roles, paths, options)
    for index in free:
        if index not in roles.labels and index not in roles.ignored:
            rule = feature_rule(index, grid.title(index), grid.column(index), declared.get(index), grid.delimiter)
            if any(rule.name == other.name for other in roles.features):
                raise DataError(f"{grid.name}: two columns are called {rule.name!r}; rename one in the header")
            roles.features.append(rule)
    return roles


def _has(grid: Grid, column: str) -> bool:
    try:
        grid.find("", column)
    except UsageError:
        return False
    return True


def _find_split(grid: Grid, free: list[int], roles: Roles, options: ReadOptions, is_table: bool) -> None:
    if options.split_column is not None:
        if options.split_column != "none":
            roles.split, roles.any_split_name = grid.find("--split-column", options.split_column), True
        return
    named = [index for index in grid.named(("split",), free) if not any(map(is_number, grid.column(index)))]
    labels = grid.named(LABEL_HEADERS, free)
    by_content = [i for i in free[:200] if i not in labels and not is_table and is_split_column(grid.column(i))]
    roles.split, roles.any_split_name = next(iter(named + by_content), None), bool(named)


def _ids(grid: Grid, columns: list[int], paths: PathColumn | None, has_label: bool) -> list[int]:
    """Row numbers, leading ids and empty margins: they change as the list is sorted and say nothing of the image."""
    if paths is None:
        return grid.named(INDEX_HEADERS[:2], columns[:1])
    leading = [index for index in columns if index < paths.column]
    if grid.header:
        return sorted({*grid.named(("id", *INDEX_HEADERS), leading), *grid.named(INDEX_HEADERS[:2], columns[:1])})
    empty = [index for index in leading if all(map(is_blank, grid.column(index)))]
    others = [index for index in columns if index not in empty]
    first = others[0] if others and others[0] in leading else None
    if first is None or len(set(grid.column(first))) < len(grid.rows):
        return empty
    if len(others) > 1 or has_label:
        return [*empty, first]
    return empty


def _label_columns(grid: Grid, columns: list[int], options: ReadOptions) -> list[int]:
    coordinates = grid.named(("y",), columns) if grid.named(("x",), columns) else []
    if named := [index for index in grid.named(LABEL_HEADERS, columns) if index not in coordinates]:
        return named[:1]
    rows = [[row[index] for index in columns] for row in grid.rows if len(row) > max(columns, default=0)]
    if len(columns) < 2 or options.label_type in ("multi", "multi-hot"):
        return columns
    if are_flags(rows) and (grid.header or len(columns) > 2):
        return columns
    if numbered := [index for index in columns if _NUMBERED_LABEL.fullmatch(plain_name(grid.title(index)))]:
        return numbered
    # A class followed by things that it determines, such as its name or its species.
    classes = {str(row[0]) for row in rows}
    if not grid.header and len(classes) == len(set(map(str, rows))) <= len(rows) / 2:
        return columns[:1]
    titles = ", ".join(map(grid.title, columns[:12])) + (", ..." if len(columns) > 12 else "")
    raise DataError(
        f"{grid.name}:{grid.first_line}: any of {titles} could be the label. Use --label-column "
        f"{shlex.quote(grid.title(columns[0]))} (the others become features), --label-type multi (they are all labels) "
        "or --label-type none"
    )


def _folders(grid: Grid, paths: PathColumn) -> list[str]:
    return [parent_folder(cell_text(cell).replace("\\", "/")) for cell in grid.column(paths.column)]


def _refuse_an_id(grid: Grid, column: int, folders: list[str]) -> None:
    """The one column beside the path is the label, unless it looks like an id and the folders like classes."""
    cells = grid.column(column)
    has_classes = len(set(folders)) * 2 <= len(folders) and not all(map(is_plain_folder, folders))
    if not grid.header:
        numbers = [whole_number(cell) for cell in cells]
        counts_up = all(a is not None and b == a + 1 for a, b in itertools.pairwise(numbers))
        why = "counts the rows" if counts_up and len(cells) >= (10 if has_classes else 1000) else None
    else:
        is_named_so = plain_name(grid.title(column)).split("_")[-1] == "id" and not grid.named(LABEL_HEADERS, [column])
        follows_folders = len(set(zip(folders, map(str, cells), strict=True))) == len(set(folders))
        why = "does not follow the folders" if is_named_so and has_classes and not follows_folders else None
    if why:
        raise DataError(
            f"{grid.name}: column {column + 1} {why}, so it may be an id and no label; "
            f"use --label-column {column + 1} if it is the label, else --label-type folder or --label-type none"
        )


def _label_rule(grid: Grid, roles: Roles, paths: PathColumn | None, options: ReadOptions) -> LabelRule | None:
    given = options.label_type
    if given == "auto" and set(roles.labels) & set(grid.encoded):  # only names ever need escaping
        given = "name"
    if len(roles.labels) == 1:
        header = plain_name(grid.title(roles.labels[0]))
        return label_rule(grid.column(roles.labels[0]), header, given, f"{grid.name}:{grid.first_line}", grid.delimiter)
    if roles.labels:
        return _columns_rule(grid, roles.labels, given)
    if paths is None or given == "none":
        return None
    folders = _folders(grid, paths)
    if given != "folder" and all(map(is_plain_folder, folders)):
        return None
    if given == "auto" and len(set(folders)) == 1 and re.match(r"[/\\]|\w+:", cell_text(grid.column(paths.column)[0])):
        roles.only_folder = normal_text(folders[0])
        return None
    return folder_rule(folders, given)


def _columns_rule(grid: Grid, columns: list[int], given: str) -> LabelRule:
    """One label from several columns. Where a value's place says what it is, a blank must not shift the rest."""
    where = f"{grid.name}:{grid.first_line}"
    rows = [[row[index] if index < len(row) else None for index in columns] for row in grid.rows]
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
    rule = label_rule(filled, "", "multi", where)
    return rule._replace(is_positional=rule.kind == "float")


def folder_rule(folders: list[str], given: str) -> LabelRule:
    """Folders named by numbers give those numbers."""
    if given in KINDS:
        return LabelRule(given)
    return LabelRule("int" if all(re.fullmatch(r"[+-]?[0-9]+", name) for name in folders) else "name")
