"""Kaggle's CSV of masks: a row for each object, with pairs of a start and a length."""

import array
import itertools
import re
from collections.abc import Iterator

from beam_pipeline.errors import Rejected
from beam_pipeline.model.annotation import ROW_STRETCHES, STRETCHES, Instance, Outline
from beam_pipeline.model.sample import IMAGE_EXTENSION
from beam_pipeline.sources.description import ExportRules
from beam_pipeline.sources.names import CLASS_HEADERS, INDEX_HEADERS, PATH_HEADERS, rank
from beam_pipeline.sources.read.exports import shapes
from beam_pipeline.sources.read.exports.csv_rows import CsvRow, csv_rows, find_header, rows_by_image
from beam_pipeline.sources.read.exports.labelled import ANY_OBJECT, NO_CLASS, Candidates, Labelled
from beam_pipeline.sources.values import whole_number

RUN_ORDERS = {"columns": STRETCHES, "rows": ROW_STRETCHES}  # the kind of outline for each --run-order
_SURELY_RUNS = ("encoded_pixels", "rle_mask", "mask_rle")
_RUNS = (*_SURELY_RUNS, "rle", "encoding", "annotation", "segmentation", "pixels")
_IMAGE_AND_CLASS = ("image_id_class_id", "image_label")
_IMAGE_THEN_CLASS = re.compile(rf"(.*{IMAGE_EXTENSION}|.*(?=_))_(?P<name>.*)")
_WIDTH, _HEIGHT = ((side, f"img_{side}", f"image_{side}") for side in ("width", "height"))
_EMPTY = ("", "-1", "nan", "na")


def _column(titles: list[str], names: tuple[str, ...]) -> str:
    ranks = {title: place for title in titles if (place := rank(title, names)) is not None}
    return min(ranks, key=ranks.__getitem__, default="")


def _are_runs(numbers: list[int]) -> bool:
    starts = numbers[::2]
    return not len(numbers) % 2 and all(start < later for start, later in itertools.pairwise(starts))


def is_run_lengths(path: str, start: str) -> object:
    """Under a header that other lists have too, the cells must show it."""
    lines = iter(start.splitlines()[:200])
    if start.startswith(("{", "[", "<")) or not (header := find_header(lines, _RUNS)):
        return False
    dialect, titles = header
    if rank(column := _column(titles, _RUNS), _SURELY_RUNS) is not None:
        return True
    cells = (dict(zip(titles, dialect.split(line), strict=False)).get(column, "") for line in lines)
    beginnings = [words[:20] for words in map(str.split, cells) if len(words) >= 20]
    return beginnings and all(map(_look_like_runs, beginnings))


def _look_like_runs(words: list[str]) -> bool:
    numbers = [number for number in map(whole_number, words) if number is not None]
    return len(numbers) == len(words) and _are_runs([number for number in numbers if number])


def run_length_candidates(path: str, rules: ExportRules) -> Candidates:
    titles = list(next(csv_rows(path, rules, _RUNS), CsvRow(0, {})).cells)
    runs, image = _column(titles, _RUNS), _column(titles, _IMAGE_AND_CLASS)
    if image:
        return Candidates([image], [image], {"path_column": [image]})
    others = [one for one in titles if one != runs and rank(one, (*INDEX_HEADERS, *_WIDTH, *_HEIGHT)) is None]
    images = [image] if (image := _column(others, PATH_HEADERS)) else others
    classes = [one for one in others if rank(one, CLASS_HEADERS) is not None]
    classes = classes or [NO_CLASS, *(one for one in others if [one] != images)]
    return Candidates(classes, classes, {"path_column": images})


def read_run_lengths(path: str, rules: ExportRules) -> Iterator[Labelled]:
    images, classes = rules.choices.get("path_column", ""), rules.choices.get("label_column", NO_CLASS)
    kind = RUN_ORDERS[rules.choices.get("run_order", "columns")]

    def image_and_class(row: CsvRow) -> tuple[str, str]:
        image = row.cells.get(images, "")
        if images == classes and (both := _IMAGE_THEN_CLASS.fullmatch(image)):
            return both[1], both["name"]
        return image, ANY_OBJECT if classes == NO_CLASS else row.cells.get(classes, "")

    for rows in rows_by_image(path, rules, _RUNS, lambda row: image_and_class(row)[0]):
        line, first = rows[0]
        runs, width, height = (_column(list(first), names) for names in (_RUNS, _WIDTH, _HEIGHT))
        filled = [row for row in rows if row.cells[runs].lower() not in _EMPTY]
        objects = tuple(_instance(row.line, image_and_class(row)[1], row.cells[runs], kind) for row in filled)
        yield Labelled(
            image_and_class(rows[0])[0],
            line,
            objects,
            tuple(dict.fromkeys(one.name for one in objects)) if rules.task == "classes" else (),
            shapes.stated_size(first[width], first[height]) if width and height else None,
            fields={title: cell for title, cell in first.items() if title != runs},
        )


def _instance(line: int, name: str, runs: str, kind: str) -> Instance:
    found, number = shapes.object_of(line, name, _stretches, runs, kind), whole_number(name)
    return found._replace(number=number) if number is not None and 0 <= number < 2**31 else found


def _stretches(text: str, kind: str) -> Instance:
    if not _are_runs(numbers := list(map(int, text.split()))):
        raise Rejected("its runs are not pairs of a start and a length, with rising starts")
    return Instance(0, outline=Outline(kind, (array.array("I", numbers).tobytes(),)))
