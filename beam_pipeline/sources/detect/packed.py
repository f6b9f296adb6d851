"""Files that hold their images and labels themselves: Parquet, TFRecords, CIFAR's, and datasets of ours."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any

from beam_pipeline import storage
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.annotation import DETECTION, SEGMENTATION
from beam_pipeline.model.features import BYTES, FLOAT, INT64, Record
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.model.schemas import SCHEMAS
from beam_pipeline.sources.description import (
    CifarDescription,
    DatasetDescription,
    ParquetDescription,
    RecordsDescription,
)
from beam_pipeline.sources.detect.glimpse import Glimpse, glimpse_of
from beam_pipeline.sources.detect.grid import Grid
from beam_pipeline.sources.detect.labels import LabelColumn, check_not_free_text
from beam_pipeline.sources.detect.masks import check_values
from beam_pipeline.sources.detect.objects import object_roles
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.roles import Clues, assign_roles
from beam_pipeline.sources.detect.sampling import SAMPLE_ROWS
from beam_pipeline.sources.detect.signatures import cifar_label_bytes, image_columns
from beam_pipeline.sources.detect.splits import with_split
from beam_pipeline.sources.names import LABEL_HEADERS, MASK_HEADERS, rank
from beam_pipeline.sources.options import ReadOptions, parse_shape
from beam_pipeline.sources.read.parquet import declared_classes, image_bytes
from beam_pipeline.sources.read.records import foreign_image
from beam_pipeline.sources.read.stored import has_objects
from beam_pipeline.sources.read.typed_rows import parquet_file, parquet_records
from beam_pipeline.sources.values import cell_text
from beam_pipeline.tfrecord import foreign
from beam_pipeline.tfrecord.files import open_records
from beam_pipeline.tfrecord.framing import frames
from beam_pipeline.tfrecord.parse import feature_list_names, parse_example
from beam_pipeline.wording import first_few

_SIDE = re.compile(r"(im(a?g|age)[/_])?(height|width|rows|cols|depth|channels?)")
_FORMAT = re.compile(r"im(a?g|age)[/_](format|colorspace|key/sha256)")
_FILE_NAME = re.compile(r"(image[/_])?file_?name")
_SAMPLED_RECORDS, _SAMPLED_BYTES = 200, 4 << 20
_LOOKED_AT = 40
_MASK_COLUMNS = (*MASK_HEADERS, "annotation", "label", "labels", "segmentation_mask", "semantic_mask")


def _skipped(options: ReadOptions) -> list[str]:
    return [name for name, kind in options.feature.items() if kind == "skip"]


def describe_cifar(argument: Argument) -> CifarDescription:
    label_bytes: Any = cifar_label_bytes(argument.path)
    has_labels = argument.options.label_type != "none"
    return with_split(CifarDescription(path=argument.path, label_bytes=label_bytes, has_labels=has_labels), argument)


def describe_dataset(argument: Argument) -> DatasetDescription:
    labels: Any = {"none": "none", "name": "by name"}.get(argument.options.label_type, "as stored")
    left_out = tuple(_skipped(argument.options))
    return DatasetDescription(path=argument.path, split=argument.split, labels=labels, left_out=left_out)


def holds_its_images(argument: Argument) -> bool:
    """A Parquet list of files may have a column of masks or thumbnails too, and stays a list."""
    options, path = argument.options, argument.path
    if not options.image or options.path_column is not None:
        return options.image and options.path_column in image_columns(path)
    with parquet_file(path) as file:
        rows = next(file.iter_batches(batch_size=8)).to_pylist()
    root = storage.absolute(options.root or storage.parent(path) or "/")
    texts = (cell for row in rows for cell in row.values() if isinstance(cell, str) and has_image_extension(cell))
    return not any(
        storage.exists(text) or storage.exists(storage.join(root, text)) for text in texts if "://" not in text
    )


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
        check_values(argument, _glimpses(argument.path, masks))
        argument = argument.with_options(label_type="none")
    seen = functools.cache(lambda: dict(zip(map(id, cells), _glimpses(argument.path, column), strict=False)))
    roles, by_name = object_roles(grid, 0, argument, lambda row: seen().get(id(row))), False
    roles = roles or assign_roles(grid, Clues(image_columns=[0]), argument)
    if options.label_type == "name" and roles.label and len(roles.label.columns) == 1:
        label = roles.label.columns[0]
        if all(declared_classes(path, label) for path in files) and not isinstance(rows[0].get(label), str):
            as_numbers = argument.with_options(label_type="multi" if isinstance(rows[0].get(label), list) else "int")
            roles, by_name = (
                assign_roles(grid, Clues(image_columns=[0]), as_numbers.with_options(label_column=label)),
                True,
            )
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
    first = next(_glimpses(argument.path, column), None)
    return bool(not has_label and first and first.values and not first.is_lossy)


def _glimpses(path: str, column: str) -> Iterator[Glimpse | None]:
    """Of the first rows."""
    with parquet_file(path) as file:
        rows = parquet_records(file, range(file.num_row_groups), columns=[column], batch_rows=8)
        files = [image_bytes(row, column)[0] for row in itertools.islice(rows, _LOOKED_AT)]
    return (glimpse_of(data) if data else None for data in files)


def _keys(argument: Argument, files: tuple[str, ...], column: str) -> Any:
    """Hugging Face's `path` is only a hint, and rows that share one would share their split and their place."""
    if isinstance(known := argument.context.memory.description_of(argument.path, argument.options), ParquetDescription):
        return known.keys
    names: list[str] = []
    for path in files[:8]:
        with parquet_file(path) as file:
            rows = parquet_records(file, range(file.num_row_groups), columns=[f"{column}.path"], batch_rows=4096)
            names += filter(None, (row.get(f"{column}/path") for row in itertools.islice(rows, 100_000)))
    return "path" if len(set(names)) == len(names) else "row"


def _sampled_records(argument: Argument) -> list[Record]:
    records: list[Record] = []
    size = 0
    with open_records(argument.path) as stream:
        for frame in itertools.islice(frames(stream, argument.path), _SAMPLED_RECORDS):
            record = parse_example(frame.payload)
            if not records and (record is None or feature_list_names(frame.payload)):
                raise DataError(
                    f"{argument.name} holds records other than tf.train.Examples, which cannot be built from"
                )
            records.append(record or {})
            size += len(frame.payload)
            if size > _SAMPLED_BYTES or has_objects(records[-1], SCHEMAS[DETECTION]):
                break
    return records


def describe_records(argument: Argument) -> RecordsDescription:
    name, options = argument.name, argument.options
    records = _sampled_records(argument)
    features: Record = {}  # each as the first record to have it holds it: one without objects may lack theirs
    for record in records:
        features = record | {name: feature for name, feature in features.items() if feature.values}
    for flag, given in (("--path-column", options.path_column), ("--label-column", options.label_column)):
        if given is not None and given not in features:
            raise UsageError(f"{flag} {given}: {name} has no such feature; it has {first_few(sorted(features), 30)}")
    if not (image := str(options.path_column or foreign.guess_image(features) or "")):
        raise DataError(f"{name} holds no image, only {first_few(list(features), 10)}; name one with --path-column")
    with_objects = options.schema == DETECTION or has_objects(features, SCHEMAS[DETECTION])
    label = "" if with_objects or options.label_type == "none" else _label_feature(argument, features)
    kind: Any = {BYTES: "name", FLOAT: "float"}.get(str(features[label].kind), "int") if label else "none"
    if label and options.label_type in ("name", "text") and (kind == "name" or options.label_type == "name"):
        kind = options.label_type
    elif kind == "name":
        texts = [cell_text(value) for record in records if label in record for value in record[label].values]
        check_not_free_text(LabelColumn([], name, holds_classes=options.has_classes), texts)
    # These describe the stored image, and would be wrong of the new one.
    stale = [
        one for one in features if _FORMAT.fullmatch(one) or (_SIDE.fullmatch(one) and features[one].kind == INT64)
    ]
    description = RecordsDescription(
        path=argument.path,
        image=image,
        is_file=isinstance(foreign_image(features, image, options.shape, name), bytes),
        shape=parse_shape(options.shape) if options.shape else (),
        label=label,
        label_type=kind,
        key=next(filter(_FILE_NAME.fullmatch, features), ""),
        has_objects=with_objects,
        left_out=tuple(sorted({*stale, *_skipped(options)})),
    )
    return with_split(description, argument)


def _label_feature(argument: Argument, features: Record) -> str:
    if argument.options.label_column is not None:
        return str(argument.options.label_column)
    usual, *others = foreign.label_names(features) or [""]
    if others and usual not in ("label", "image/class/label"):
        answers = (Answer(f"{one} is the label", {"label_column": one}) for one in (usual, *others))
        raise Ambiguous(f"{argument.name}: several features could be the label", answers)
    return usual
