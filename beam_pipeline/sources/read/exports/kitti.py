"""KITTI's label file for an image: a line for each object, with its class and 14 numbers, and perhaps a score."""

import itertools
from collections.abc import Iterator

from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.annotation import IGNORED_REGION, Corners, Instance
from beam_pipeline.sources.description import ExportRules
from beam_pipeline.sources.read.dialect import mentions_image
from beam_pipeline.sources.read.exports import shapes
from beam_pipeline.sources.read.exports.labelled import Labelled
from beam_pipeline.sources.read.text import read_lines
from beam_pipeline.sources.values import is_number

_BOX = slice(3, 7)  # after truncation, occlusion and an angle
_PARTLY, _LARGELY = 1, 2  # occluded; 3 means unknown


def _fields(line: str) -> tuple[str, list[float]] | None:
    first, *rest = line.split()
    words = list(itertools.takewhile(lambda word: not is_number(word), rest))
    numbers = rest[len(words) :]
    if len(numbers) not in (14, 15) or not all(map(is_number, numbers)):
        return None
    return " ".join([first, *words]), list(map(float, numbers))


def is_kitti(path: str, start: str) -> object:
    """YOLO's rows may be as long, but hold fractions, and a list's rows start with an image."""
    if not start.strip() or not path.lower().endswith(".txt") or not (fields := _fields(start.strip().splitlines()[0])):
        return False
    name, numbers = fields
    left, top, right, bottom = numbers[_BOX]
    is_box = left <= right and top <= bottom and max(right, bottom) > 2
    return is_box and numbers[0] <= 1 and numbers[1] in range(-1, 4) and not mentions_image(name)


def read_kitti(path: str, rules: ExportRules) -> Iterator[Labelled]:
    try:
        lines = read_lines(path, None)
    except DataError as error:
        raise Rejected(str(error)) from None
    yield Labelled(objects=tuple(itertools.starmap(_instance, lines)))


def _instance(line: int, text: str) -> Instance:
    if not (fields := _fields(text)):
        return Instance(line, problem="its line is not a class and 14 numbers")
    name, numbers = fields
    found = shapes.object_of(line, name, shapes.rectangle, Corners(*numbers[_BOX]))
    if name.lower() == "dontcare":
        return found._replace(problem=IGNORED_REGION)
    flags = ("truncated", int(numbers[0] > 0)), ("occluded", int(numbers[1] in (_PARTLY, _LARGELY)))
    return found._replace(flags=flags)
