"""Find the column that names the images, and where they are, by looking for them."""

import math
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected, UsageError
from beam_pipeline.model.annotation import SEGMENTATION
from beam_pipeline.model.sample import IMAGE_EXTENSION, has_image_extension
from beam_pipeline.sources.description import ImagePaths
from beam_pipeline.sources.detect.box_columns import box_headers
from beam_pipeline.sources.detect.grid import Grid
from beam_pipeline.sources.detect.probe import Probed, named_rows, probe
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.search import Search
from beam_pipeline.sources.detect.splits import split_in_file_name
from beam_pipeline.sources.names import (
    INDEX_HEADERS,
    LABEL_HEADERS,
    MASK_HEADERS,
    PATH_HEADERS,
    is_plain_folder,
    is_training,
    plain_name,
    rank,
    split_in_any_spelling,
)
from beam_pipeline.sources.read.paths import GAP, PathResolver
from beam_pipeline.sources.values import cell_text, is_number, items
from beam_pipeline.storage import archives

_SEARCHED_GUESSES = 8
_FEWEST_PIXELS = 64
_NUMBERED = re.compile(rf"{IMAGE_EXTENSION}#[0-9]+\Z")
_NO_IMAGES = Answer("it is a table without images", {"image": False})


class Located(NamedTuple):
    grid: Grid
    paths: ImagePaths

    @property
    def column(self) -> int:
        return self.grid.place(self.paths.column)

    @property
    def holds_numbers(self) -> bool:
        """Bare numbers match the files of any dataset that numbers its images."""
        return not self.paths.pattern and self.grid.holds_numbers(self.column)


def locate(grids: list[Grid], argument: Argument, last_root: str | None) -> Located:
    """`grids` are the sampled rows in each possible dialect.

    `last_root` is where the last build found the images. Files of the same names elsewhere must not stand in for them.
    """
    roots = _roots(argument)
    guesses = [guess for root in roots for guess in _guesses(grids, root, argument)]
    search, offers = Search(argument, roots[0]), []
    for of_numbers in (False, True):
        some = [guess for guess in guesses if guess.holds_numbers == of_numbers]
        at_home = [guess for guess in some if guess.paths.root == roots[0]][:_SEARCHED_GUESSES]
        for guess, places in _places(some, at_home, search):
            trusted = [one for one in places if _is_trusted(guess, one, argument, roots, last_root)]
            if trusted:
                found = _one_place(argument, trusted, roots[0])
                _check_no_rival(guess.grid, found, argument)
                return Located(guess.grid, found.with_suffixes(argument.name))
            offers += [_offer(guess, one) for one in places]
    if guesses:
        offers += [one.as_answer() for one in search.by_bare_names(*guesses[0])]
    raise _not_found(argument, guesses[0] if guesses else None, grids[0], last_root, offers)


def _places(guesses: list[Located], to_search: list[Located], search: Search) -> Iterator[tuple[Located, list[Probed]]]:
    for guess in guesses:
        grid, paths = guess
        found = probe(grid, paths)
        if not found.hits and grid.top:  # a download that has only begun has the first images
            found = probe(grid.top, paths)
        if found.hits:  # if they are few, perhaps only an example lies beside the list
            yield guess, [found] if found.is_mostly_found else search.places(grid, paths) or [found]
    yield from ((guess, search.places(*guess)) for guess in to_search)


def _is_trusted(guess: Located, found: Probed, argument: Argument, roots: list[str], last_root: str | None) -> bool:
    """Otherwise the files may have those names by chance, and are only offered."""
    root, grid, options = found.paths.root, guess.grid, argument.options
    if last_root:
        return root == last_root
    split = argument.split or split_in_file_name(argument)
    if split == "test" and root not in roots and is_training(split_in_any_spelling(storage.base_name(root))):
        return False
    if not guess.holds_numbers:
        return True
    if not (root + "/").startswith(roots[0] + "/"):
        return False
    if options.path_column is not None or grid.named(PATH_HEADERS, [guess.column]) or box_headers(grid):
        return True
    repeats = grid.distinct(guess.column) * 2 <= grid.distinct_rows
    return not repeats and not grid.named(LABEL_HEADERS + INDEX_HEADERS, [guess.column])


def _offer(guess: Located, found: Probed) -> Answer:
    answer = found.as_answer()
    if guess.holds_numbers and guess.grid.width > 1:
        return answer._replace(options={"path_column": guess.paths.column, **answer.options})
    return answer


def _one_place(argument: Argument, places: list[Probed], home: str) -> Probed:
    stem = storage.base_name(argument.path).partition(".")[0]
    split = _kind_of_split(argument.split or stem)

    def is_near(found: Probed) -> bool:
        """Two levels below the parent may lie another dataset."""
        return found.paths.root.startswith(home + "/") or found.paths.root.count("/") <= home.count("/")

    def has_the_lists_name(found: Probed) -> bool:
        folders = found.paths.root.removeprefix(home + "/").removeprefix(storage.parent(home)).split("/")
        return any(plain_name(one) == plain_name(stem) or (split and _kind_of_split(one) == split) for one in folders)

    for is_preferred in (is_near, has_the_lists_name):
        places = list(filter(is_preferred, places)) or places
    plain = [one for one in places if is_plain_folder(storage.base_name(one.paths.root))]
    own = [one for one in places if one.paths.root.startswith(home + "/")]
    if len(own) == 1 and own == plain:  # its own images/, and a neighbouring batch with the same file names
        return own[0]
    if len(places) > 1:
        raise Ambiguous(f"{argument.name}: its images are in more than one place", map(Probed.as_answer, places))
    return places[0]


def _kind_of_split(name: str) -> str | None:
    split = split_in_any_spelling(name)
    return "val" if split in ("valid", "validation", "dev") else split


def _check_no_rival(grid: Grid, found: Probed, argument: Argument) -> None:
    """If another column names other images, the names of the two must say which is which."""
    options, own = argument.options, found.paths.column
    is_told = options.path_column is not None or options.mask_column is not None or options.path_pattern
    if is_told or options.schema == SEGMENTATION:
        return
    rivals = []
    for place in _likely_columns(grid):
        title = grid.title(place)
        other = Located(grid, ImagePaths(column=title, root=found.paths.root, prefixes=found.paths.prefixes))
        if title == own or rank(title, MASK_HEADERS) is not None:
            continue
        has_fewer_values = grid.distinct(place) < len(named_rows(grid, found.paths))
        if other.holds_numbers and (rank(own, PATH_HEADERS) is not None or has_fewer_values):
            continue  # such numbers match files by chance
        if (probed := probe(*other)).is_mostly_found and probed.files != found.files:
            rivals.append(title)
    if rivals:
        answers = [
            Answer(f"{one} names the masks of {own}", {"path_column": own, "mask_column": one}) for one in rivals
        ]
        answers += [Answer(f"{one} names the images", {"path_column": one}) for one in (own, *rivals)]
        raise Ambiguous(f"{grid.name}: the columns {own} and {', '.join(rivals)} all name images", answers)


def _roots(argument: Argument) -> list[str]:
    """The list's folder, else the working folder, unless --root says."""
    if argument.options.root is not None:
        return [storage.absolute(argument.options.root)]
    home = storage.parent(argument.path) or "/"
    return [home] if storage.is_remote(home) else list(dict.fromkeys([home, os.getcwd()]))


def _guesses(grids: list[Grid], root: str, argument: Argument) -> Iterator[Located]:
    options = argument.options
    prefixes = {old.replace("\\", "/"): new.replace("\\", "/") for old, new in options.replace_prefix.items()}
    for grid in grids:
        try:
            columns = _likely_columns(grid)
            if options.path_column is not None:
                columns = [grid.find("--path-column", options.path_column)]
            pattern = _with_titles(options.path_pattern or "", grid)
        except UsageError:  # a column that the flags name is not there
            if grid is grids[0]:
                raise
            continue
        is_root_given = options.root is not None
        paths = ImagePaths(column="", root=root, pattern=pattern, prefixes=prefixes, slash_is_root=is_root_given)
        for column in columns:
            if not grid.dialect or grid.dialect.path_at in (None, column):
                yield Located(grid, replace(paths, column=grid.title(column)))


def _with_titles(pattern: str, grid: Grid) -> str:
    return GAP.sub(lambda gap: "{" + (gap[1] and grid.title(grid.find("--path-pattern", gap[1]))) + "}", pattern)


def _likely_columns(grid: Grid) -> list[int]:
    everything = range(min(grid.width, 200))
    named, masks = grid.named(PATH_HEADERS, everything), grid.named(MASK_HEADERS, everything)
    with_extension = [
        index for index in everything if len(list(filter(has_image_extension, grid.texts(index)))) * 2 >= len(grid.rows)
    ]
    if set(with_extension) - set(masks):
        return sorted(with_extension, key=lambda index: (index in masks, [*named, index].index(index)))
    # Labels and row numbers also match files that are named by numbers, so they come last.
    unlikely = grid.named(LABEL_HEADERS, everything) + grid.named(INDEX_HEADERS, everything)
    of_boxes = boxes.columns if (boxes := box_headers(grid)) else ()
    others = [index for index in everything[:4] if index not in of_boxes and not (of_boxes and index in unlikely)]
    values = {index: len(grid.values(index)) for index in others}
    others = [index for index in others if values[index] * 2 > max(values.values())]
    others.sort(key=lambda index: (index in unlikely, -values[index]))
    if not named:
        return others
    return named + [index for index in others if index not in (*named, *unlikely) and not grid.holds_numbers(index)]


def _not_found(
    argument: Argument, guess: Located | None, grid: Grid, last_root: str | None, offers: list[Answer]
) -> DataError:
    name, row = argument.name, grid.rows[0]
    texts = list(map(cell_text, row))
    has_path = any(re.fullmatch(rf"[^:]+{IMAGE_EXTENSION}", text) for text in texts)
    if not has_path and any(text.startswith(("http://", "https://")) for text in texts):
        return DataError(f"{name} lists web addresses, which are not fetched; download the images first")
    if (count := max(sum(map(is_number, members)) for members in (*map(items, row), row))) >= _FEWEST_PIXELS:
        problem = f"{name} names no image that exists, but has {count:,} numbers in a row; for pixels, give --shape"
        return Ambiguous(problem, [*possible_shapes(count), _NO_IMAGES])
    top = (guess.grid.top or guess.grid) if guess else grid
    if not guess or not (rows := named_rows(top, guess.paths)):
        problem = f"{name}: no column names images; give --path-column, or --no-image for a plain table"
        return Ambiguous(problem, [_NO_IMAGES])
    text, cells = next(iter(rows.items()))
    line, root = top.lines[top.full_rows().index(cells)], guess.paths.root
    try:
        path = PathResolver(guess.paths, top.titles).resolve(text).path
    except Rejected as reason:
        return DataError(f"{name}:{line}: {text[:120]!r}: {reason}")
    place = f"in {last_root}, where the last build found them" if last_root else f"at {path[:300]}"
    problem = f"{name}: none of the sampled images exists"
    problem += f". Line {line} names {text[:120]!r}, which was looked for {place}"
    if _NUMBERED.search(text):
        ending = text[text.rindex("#") :]
        return DataError(f"{problem}. Remove endings such as {ending}, as `sed -E 's/#[0-9]+//'` does")
    if storage.at(path).is_folder(path.rstrip("/")):
        return DataError(f"{problem}. The rows name folders, which exist, but a row must name one image")
    packed = list(filter(archives.ENDINGS.search, storage.at(root).some_children(root, 1000)))[:4]
    offers += [Answer(f"the images are in {one}", {"root": storage.shortened(f"{root}/{one}")}) for one in packed]
    advice = "Say where the paths start with --root DIR; for ids use --path-pattern, and for a table --no-image"
    return Ambiguous(f"{problem}. {advice}", offers)


def possible_shapes(count: int) -> Iterator[Answer]:
    for pixels in (count, count - 1):  # a label may be one of the numbers
        for channels in (1, 3):
            side = math.isqrt(pixels // channels)
            if side * side * channels == pixels:
                shapes = [f"{side}x{side}"] if channels == 1 else [f"{side}x{side}x3", f"3x{side}x{side}"]
                yield from (Answer(f"each row is an image of {shape}", {"shape": shape}) for shape in shapes)
