"""COCO files: where their images are, and which of them are about the same objects."""

import itertools

from msgspec.structs import replace

from beam_pipeline.errors import DataError
from beam_pipeline.sources.description import CocoDescription, Description
from beam_pipeline.sources.detect.draft import last_root
from beam_pipeline.sources.detect.exports import images_of_rows
from beam_pipeline.sources.detect.grid import Grid
from beam_pipeline.sources.detect.locate import locate
from beam_pipeline.sources.detect.question import Argument
from beam_pipeline.sources.detect.sampling import SAMPLE_ROWS
from beam_pipeline.sources.detect.splits import with_split
from beam_pipeline.sources.read.coco import FILE_NAME, read_categories
from beam_pipeline.sources.read.typed_rows import json_items


def holds_objects(path: str) -> bool:
    """Captions and panoptic segments come in COCO's form too."""
    first = next(json_items(path, "annotations.item"), None)
    return not isinstance(first, dict) or first.keys().isdisjoint(("caption", "segments_info"))


def describe_coco(argument: Argument) -> CocoDescription:
    path, name = argument.path, argument.name
    if not argument.context.once(("objects", path), lambda: holds_objects(path)) or not _categories(argument, path)[0]:
        raise DataError(
            f"{name} has no categories or no boxes, so it is no file of objects; give instances or keypoints"
        )
    images = itertools.islice(json_items(path, "images.item"), SAMPLE_ROWS)
    rows = [[one.get(FILE_NAME)] for one in images if isinstance(one, dict)]
    grid = Grid(name, [FILE_NAME], rows, list(range(1, len(rows) + 1)), None)
    _, paths = locate([grid], argument, last_root(argument))
    return with_split(CocoDescription(path=path, images=paths), argument, images_of_rows(grid, paths).values())


def takes_keypoints(argument: Argument, first: Description, second: Description) -> CocoDescription | None:
    """A file of instances, with the file of keypoints for the same images joined to it."""
    assert isinstance(first, CocoDescription) and isinstance(second, CocoDescription)
    if first.keypoints_path or (first.split, first.images.root) != (second.split, second.images.root):
        return None
    (names, keypoints), (their_names, their_keypoints) = (_categories(argument, one.path) for one in (first, second))
    if keypoints or not their_keypoints or not their_names.items() <= names.items():
        return None
    return replace(first, keypoints_path=second.path) if _images(second.path) <= _images(first.path) else None


def _categories(argument: Argument, path: str) -> tuple[dict[str, str], tuple[str, ...]]:
    return argument.context.once(("categories", path), lambda: read_categories(path))


def _images(path: str) -> set[str]:
    return {f"{one.get('id')} {one.get(FILE_NAME)}" for one in json_items(path, "images.item") if isinstance(one, dict)}
