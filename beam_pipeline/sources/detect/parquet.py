"""Parquet files that hold their images."""

import functools
import itertools
from collections.abc import Iterator
from typing import Literal

from beam_pipeline import storage
from beam_pipeline.errors import UsageError
from beam_pipeline.model.annotation import SEGMENTATION
from beam_pipeline.model.formats import image_format
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.description import (
    ParquetDescription,
    Roles,
)
from beam_pipeline.sources.detect.grid import Grid
from beam_pipeline.sources.detect.image_facts import ImageFacts, facts_of_bytes
from beam_pipeline.sources.detect.masks import check_values
from beam_pipeline.sources.detect.objects import object_roles
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.roles import Clues, assign_roles
from beam_pipeline.sources.detect.sampling import SAMPLE_ROWS
from beam_pipeline.sources.detect.splits import with_split
from beam_pipeline.sources.names import LABEL_HEADERS, MASK_HEADERS, rank
from beam_pipeline.sources.read.parquet import declared_classes, image_bytes
from beam_pipeline.sources.read.typed_rows import parquet_file, parquet_records
from beam_pipeline.sources.values import RawCell

_LOOKED_AT = 40
_MASK_COLUMNS = (*MASK_HEADERS, "annotation", "label", "labels", "segmentation_mask", "semantic_mask")


def image_columns(path: str) -> list[str]:
    """Those of a Parquet file that hold image files' bytes."""
    with parquet_file(path) as file:
        names = [one.name for one in file.schema_arrow if "binary" in str(one.type) and "list" not in str(one.type)]
        first = next(file.iter_batches(batch_size=8, columns=names), None) if names else None
        rows = first.to_pylist() if first else []
    return [name for name in names if any(_is_image(row[name]) for row in rows)]


def _is_image(cell: RawCell) -> bool:
    data = cell.get("bytes") if isinstance(cell, dict) else cell
    return isinstance(data, bytes) and image_format(data) is not None


def holds_its_images(argument: Argument) -> bool:
    """A Parquet list of files may have a column of masks or thumbnails too, and stays a list."""
    options, path = argument.options, argument.path
    if not options.image or options.path_column is not None:
        return options.image and options.path_column in image_columns(path)
    with parquet_file(path) as file:
        rows = next(file.iter_batches(batch_size=8)).to_pylist()
    root = storage.absolute(options.root or storage.parent(path) or "/")
    texts = (cell for row in rows for cell in row.values() if isinstance(cell, str) and has_image_extension(cell))
    paths = (path for text in texts if "://" not in text for path in (text, storage.join(root, text)))
    return not any(map(storage.exists, paths))


def describe_parquet(arguments: list[Argument]) -> ParquetDescription:
    """The files of one split in one folder are one source."""
    argument, files = arguments[0], tuple(one.path for one in arguments)
    options, (column, masks) = argument.options, _image_and_mask(argument)
    with parquet_file(argument.path) as file:
        others = [other for other in file.schema_arrow.names if other not in (column, masks)]
        records = parquet_records(file, range(file.num_row_groups), columns=others)
        rows = list(itertools.islice(records, SAMPLE_ROWS)) or [{}]
    header = list(dict.fromkeys([column, *(key for row in rows for key in row)]))
    cells = [[row.get(key) for key in header] for row in rows]
    grid = Grid(argument.name, header, cells, list(range(1, len(rows) + 1)), None)
    if masks:  # a mask is all the label that an image has
        check_values(argument, _facts_of(argument.path, masks))
        argument = argument.with_options(label_type="none")
    seen = functools.cache(lambda: dict(zip(map(id, cells), _facts_of(argument.path, column), strict=False)))
    roles = object_roles(grid, 0, argument, lambda row: seen().get(id(row))) or _roles(grid, argument)
    label = roles.label.columns[0] if roles.label and len(roles.label.columns) == 1 else ""
    first_label = rows[0].get(label)
    if label and options.label_type == "text" and declared_classes(argument.path, label):
        raise UsageError(f"--label-type text would store the class numbers of {argument.name}; use --label-type name")
    wants_names = bool(label) and options.label_type == "name" and not isinstance(first_label, str)
    if by_name := wants_names and all(declared_classes(path, label) for path in files):
        as_numbers = "multi" if isinstance(first_label, list) else "int"
        roles = _roles(grid, argument.with_options(label_column=label, label_type=as_numbers))
    description = ParquetDescription(
        path=argument.path,
        split=argument.split,
        files=files,
        columns=tuple(header),
        roles=roles,
        mask_column=masks,
        keys=_keys(argument, files, column),
        labels_by_name=by_name,
    )
    return description if roles.split else with_split(description, argument)


def _roles(grid: Grid, argument: Argument) -> Roles:
    return assign_roles(grid, Clues(image_columns=[0]), argument)


def _image_and_mask(argument: Argument) -> tuple[str, str]:
    """The columns of those. The second may be none."""
    options, columns = argument.options, image_columns(argument.path)
    if options.mask_column is not None and (options.mask_column not in columns or len(columns) < 2):
        raise UsageError(
            f"--mask-column {options.mask_column}: {argument.name} has images only in {', '.join(columns)}"
        )
    masks = str(options.mask_column or "")
    named = [one for one in columns if rank(one, _MASK_COLUMNS) is not None and one != options.path_column]
    if not masks and len(named) == 1 < len(columns) and _are_masks(argument, named[0], columns):
        masks = named[0]
    others = [one for one in columns if one != masks]
    if options.path_column is not None or len(others) == 1:
        return str(options.path_column or others[0]), masks
    as_masks = [
        Answer(f"{one} holds the masks of {others[0]}", {"path_column": others[0], "mask_column": one})
        for one in ([] if masks else others[1:])
    ]
    answers = [*as_masks, *(Answer(f"{one} holds the images", {"path_column": one}) for one in others)]
    raise Ambiguous(f"{argument.name} has images in several columns; the others are stored as they are", answers)


def _are_masks(argument: Argument, column: str, columns: list[str]) -> bool:
    """The schema says so; or they have few values, and nothing else could be the label."""
    options = argument.options
    is_told = (options.path_column, options.label_column, options.label_type) != (None, None, "auto")
    if is_told or len(columns) > 2 or options.schema not in (None, "standard"):
        return options.schema == SEGMENTATION
    with parquet_file(argument.path) as file:
        has_label = any(rank(one, LABEL_HEADERS) is not None for one in file.schema_arrow.names if one not in columns)
    first = next(_facts_of(argument.path, column), None)
    return bool(not has_label and first and first.values and not first.is_lossy)


def _facts_of(path: str, column: str) -> Iterator[ImageFacts | None]:
    """Of the first rows."""
    with parquet_file(path) as file:
        rows = parquet_records(file, range(file.num_row_groups), columns=[column], batch_rows=8)
        files = [image_bytes(row, column)[0] for row in itertools.islice(rows, _LOOKED_AT)]
    return (facts_of_bytes(data) if data else None for data in files)


def _keys(argument: Argument, files: tuple[str, ...], column: str) -> Literal["path", "row"]:
    """Hugging Face's `path` is only a hint, and rows that share one would share their split and their place."""
    known = argument.context.last_build.description_of(argument.path, argument.options)
    if isinstance(known, ParquetDescription):
        return known.keys
    names: list[str] = []
    for path in files[:8]:
        with parquet_file(path) as file:
            rows = parquet_records(file, range(file.num_row_groups), columns=[f"{column}.path"], batch_rows=4096)
            names += filter(None, (row.get(f"{column}/path") for row in itertools.islice(rows, 100_000)))
    return "path" if len(set(names)) == len(names) else "row"
