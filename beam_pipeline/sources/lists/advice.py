"""Say why none of a list's images was found, having tried what is advised."""

import math
import re
import shlex
from dataclasses import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.sample import IMAGE_EXTENSION
from beam_pipeline.sources.lists.grid import Grid
from beam_pipeline.sources.lists.paths import DRIVE, PathColumn
from beam_pipeline.sources.lists.probe import probe
from beam_pipeline.sources.lists.search import Search
from beam_pipeline.sources.names import split_in_any_spelling
from beam_pipeline.sources.values import cell_text, is_blank, is_number, items
from beam_pipeline.storage import archives

_FEWEST_PIXELS = 64
_NUMBERED = re.compile(rf"({IMAGE_EXTENSION})#[0-9]+\Z")


def not_found(grid: Grid, guess: PathColumn | None, search: Search, last_root: str | None = None) -> DataError:
    if other := _other_kind_of_list(grid):
        return DataError(f"{grid.name} {other}")
    top = grid.top or grid
    rows = zip(top.lines, top.full_rows(), strict=True)
    named = [(line, guess.text(row)) for line, row in rows if guess and not is_blank(row[guess.column])]
    if not guess or not named:
        return DataError(f"{grid.name}: no column names images; give --path-column, or --no-image for a plain table")
    line, text = named[0]
    try:
        path = guess.rule.resolve(text).path
    except Rejected as reason:
        return DataError(f"{grid.name}:{line}: {text[:120]!r}: {reason}")
    place = f"in {last_root}, where the last build found them" if last_root else f"at {path[:300]}"
    return DataError(
        f"{grid.name}: none of the sampled images exists. Line {line} names {text[:120]!r}, "
        f"which was looked for {place}. {_advice(grid, guess, search, text, path)}"
    )


def _other_kind_of_list(grid: Grid) -> str | None:
    row = grid.rows[0]
    if any(cell_text(cell).startswith(("http://", "https://")) for cell in row) and not any(
        re.fullmatch(rf"[^:]+{IMAGE_EXTENSION}", cell_text(cell)) for cell in row
    ):
        return "lists web addresses, which are not fetched; download the images first, with img2dataset for example"
    counts = [sum(map(is_number, members)) for members in (*map(items, row), row)]
    if (count := max(counts)) < _FEWEST_PIXELS:
        return None
    shape = "HEIGHTxWIDTH"
    for pixels in (count, count - 1):  # a label may be one of the numbers
        for channels, ending in ((1, ""), (3, "x3")):
            if (side := math.isqrt(pixels // channels)) ** 2 * channels == pixels:
                shape = f"{side}x{side}{ending}"
    return (
        f"names no image that exists, but has {count:,} numbers in a row. If they are pixels, give their shape, as in "
        f"--shape {shape}; for a plain table, use --no-image"
    )


def _advice(grid: Grid, guess: PathColumn, search: Search, text: str, path: str) -> str:
    if _NUMBERED.search(text):
        bare = replace(grid, rows=[[_NUMBERED.sub(r"\1", cell_text(cell)) for cell in row] for row in grid.rows])
        if probe(bare, guess).hits or search.find(bare, guess):
            ending = text[text.rindex("#") :]
            return f"The files exist without the {ending}; remove those endings, as `sed -E 's/#[0-9]+//'` does"
    if storage.at(path).is_folder(path.rstrip("/")):
        return "The rows name folders, which exist, but a row must name one image; list the files in them"
    if passed_over := search.find(grid, guess):
        flags = passed_over.paths.as_flags(grid)
        return f"Files of those names lie elsewhere; if they are the right ones, build with {flags}"
    if found := search.by_bare_names(grid, guess):
        paths = found[0].paths
        flags = paths.as_flags(grid)
        if paths.rule.root == guess.rule.root and not paths.pattern:
            flags = shlex.join(["--replace-prefix", "=".join(paths.rule.prefixes[0])])
        return f"Files of those names exist without the folders before them: try {flags}"
    root = guess.rule.root
    if beside := list(filter(archives.ENDINGS.search, storage.at(root).some_children(root, 1000))):
        split = split_in_any_spelling(storage.base_name(grid.name))
        packed = max(beside, key=lambda name: split_in_any_spelling(name) == split)
        return f"If they are in {packed}, use --root {shlex.quote(storage.shortened(root + packed))}"
    if DRIVE.match(text.replace("\\", "/")):
        return "Swap another machine's folder for yours with --replace-prefix OLD=NEW"
    return (
        "They are in no folder nearby either. Say where the paths start with --root DIR; for ids use --path-pattern, "
        "and for a table --no-image"
    )
