"""Look for the images that some rows name."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.lists.grid import Grid
from beam_pipeline.sources.lists.paths import SUFFIXES, PathColumn, PathRule
from beam_pipeline.sources.values import RawCell, is_blank

_PROBES = 24


class Hit(NamedTuple):
    text: str
    path: str
    suffix: str
    rival: str  # another extension that the id matches too


class Probed(NamedTuple):
    paths: PathColumn
    hits: list[Hit]
    tried: int

    @property
    def is_mostly_found(self) -> bool:
        return len(self.hits) * 2 > self.tried

    @property
    def files(self) -> set[str]:
        return {hit.path for hit in self.hits}

    def with_suffixes(self, list_name: str) -> PathColumn:
        """The column, with the extensions that its ids need."""
        for text, _, suffix, rival in self.hits:
            if rival:
                raise DataError(
                    f"{list_name}: the id {text!r} matches both {text + suffix} and {text + rival}; "
                    f"choose with --path-pattern '{{}}{suffix}'"
                )
        counts = Counter(hit.suffix for hit in self.hits)
        suffixes = tuple(sorted(counts, key=lambda suffix: (-counts[suffix], SUFFIXES.index(suffix))))
        return replace(self.paths, rule=replace(self.paths.rule, suffixes=suffixes if any(suffixes) else ()))


def named_rows(grid: Grid, paths: PathColumn) -> list[list[RawCell]]:
    """One row for each image."""
    return list({paths.text(row): row for row in grid.full_rows() if not is_blank(row[paths.column])}.values())


def probe(grid: Grid, paths: PathColumn) -> Probed:
    rows = named_rows(grid, paths)
    texts = [paths.text(row) for row in rows[:: max(1, len(rows) // _PROBES)]]
    rule = replace(paths.rule, suffixes=())
    hits = storage.in_parallel(rule.root, lambda text: _look_for(text, rule), texts)
    return Probed(paths, list(filter(None, hits)), len(texts))


def _look_for(text: str, rule: PathRule) -> Hit | None:
    choices = ("",) if has_image_extension(text) or rule.is_spread else SUFFIXES
    try:
        paths = {suffix: rule.resolve(text + suffix).path for suffix in choices}
    except Rejected:
        return None
    found: dict[str, str] = {}
    for suffix, path in paths.items():
        if storage.exists(path):
            found.setdefault(suffix.lower(), suffix)  # a disk that ignores letter case has both 1.jpg and 1.JPG
    if not found:
        return None
    suffix, *others = found.values()
    return Hit(text, paths[suffix], suffix, others[0] if suffix and others else "")
