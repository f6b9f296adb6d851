"""Find the column that names the images, and where they are, by looking for them."""

import os
import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.lists.grid import INDEX_HEADERS, LABEL_HEADERS, PATH_HEADERS, Grid
from beam_pipeline.sources.lists.paths import SUFFIXES, PathRule, advice_for_missing
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.values import RawCell, cell_text, is_blank
from beam_pipeline.storage import exists

_PROBES = 24


class PathColumn(NamedTuple):
    column: int
    rule: PathRule
    pattern: tuple[str | int, ...] = ()  # text, and columns whose cells go between it

    def text(self, cells: list[RawCell]) -> str:
        if not self.pattern:
            return cell_text(cells[self.column])
        return "".join(part if isinstance(part, str) else cell_text(cells[part]) for part in self.pattern)

    def is_found(self, cells: list[RawCell]) -> bool:
        try:
            return exists(self.rule.resolve(self.text(cells)).path)
        except (Rejected, IndexError):
            return False


def path_rules(list_path: str, options: ReadOptions) -> list[PathRule]:
    """The list's folder, else the working directory, unless --root says."""
    if options.root is not None:
        roots = [storage.absolute(options.root)]
    else:
        roots = [list_path.rpartition("/")[0], *([] if storage.is_remote(list_path) else [os.getcwd()])]
    swaps = [(old.replace("\\", "/"), new.replace("\\", "/")) for old, new in options.replace_prefix.items()]
    prefixes = tuple(sorted(swaps, key=lambda swap: -len(swap[0])))
    return [PathRule(root.rstrip("/") + "/", options.root is not None, prefixes) for root in dict.fromkeys(roots)]


def path_candidates(grid: Grid, options: ReadOptions, rule: PathRule, only: int | None = None) -> list[PathColumn]:
    if options.path_column is not None:
        columns = [grid.find("--path-column", options.path_column)]
    else:
        columns = _likely_columns(grid)
    return [PathColumn(c, rule, _pattern(grid, options.path_pattern, c)) for c in columns if only in (None, c)]


def _likely_columns(grid: Grid) -> list[int]:
    everything = list(range(min(grid.width, 200)))
    named = grid.named(PATH_HEADERS, everything)
    texts = {index: [cell_text(cell) for cell in grid.column(index) if not is_blank(cell)] for index in everything}
    with_extension = [
        i for i in everything if sum(bool(has_image_extension(t)) for t in texts[i]) * 2 >= len(grid.rows)
    ]
    if with_extension:
        return sorted(with_extension, key=lambda index: named.index(index) if index in named else len(named))
    # Labels and row numbers also match files that are named by numbers, so they are the last resort.
    unlikely = grid.named(LABEL_HEADERS, everything) + grid.named(INDEX_HEADERS, everything)
    others = sorted(everything[:4], key=lambda index: (index in unlikely, -len(set(texts[index]))))
    most = max((len(set(texts[index])) for index in others), default=0)
    return named or [index for index in others if len(set(texts[index])) * 2 > most]


def _pattern(grid: Grid, pattern: str | None, column: int) -> tuple[str | int, ...]:
    parts = re.split(r"\{([^{}]*)\}", pattern) if pattern else []
    return tuple(
        part if place % 2 == 0 else grid.find("--path-pattern", part) if part else column
        for place, part in enumerate(parts)
    )


def _texts(grid: Grid, found: PathColumn) -> list[tuple[int, str]]:
    rows = zip(grid.lines, (row + [None] * (grid.width - len(row)) for row in grid.rows), strict=True)
    return [(line, found.text(row)) for line, row in rows if not is_blank(row[found.column])]


def confirm(grid: Grid, found: PathColumn) -> PathColumn | None:
    """Return the column, with the extensions that its ids need, if some of its images exist."""
    texts = [text for _, text in _texts(grid, found)]
    texts = texts[:: max(1, len(texts) // _PROBES)]

    def suffixes_of(text: str) -> list[str]:
        choices = ("",) if has_image_extension(text) else SUFFIXES
        try:
            paths = {suffix: found.rule.resolve(text + suffix).path for suffix in choices}
        except Rejected:
            return []
        # A disk that ignores letter case has both 1.jpg and 1.JPG.
        hits = list({suffix.lower(): suffix for suffix in reversed(paths) if exists(paths[suffix])}.values())
        if len(hits) > 1 and "" not in hits:
            raise DataError(
                f"{grid.name}: the id {text!r} matches both {' and '.join(text + hit for hit in hits[:2])}; "
                f"choose with --path-pattern '{{}}{hits[-1]}'"
            )
        return hits[-1:]

    hits = Counter(suffix for hits in storage.in_parallel(found.rule.root, suffixes_of, texts) for suffix in hits)
    if not hits:
        return None
    suffixes = tuple(suffix for suffix, _ in hits.most_common())
    return found._replace(rule=replace(found.rule, suffixes=suffixes if any(suffixes) else ()))


def not_found(grid: Grid, guesses: list[PathColumn]) -> DataError:
    texts = _texts(grid, guesses[0]) if guesses else []
    if not texts:
        return DataError(f"{grid.name}: no column names images; give --path-column, or --no-image for a plain table")
    line, text = texts[0]
    try:
        path = guesses[0].rule.resolve(text).path
    except Rejected as reason:
        return DataError(f"{grid.name}:{line}: {text[:200]!r}: {reason}")
    return DataError(
        f"{grid.name}: none of the first images exists. Line {line} names {text[:200]!r}, "
        f"which was looked for at {path[:400]}. {advice_for_missing(guesses[0].rule, text)}"
    )
