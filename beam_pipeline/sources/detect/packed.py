"""Files that hold their images and labels themselves: TFRecords, CIFAR's, and datasets of ours."""

import itertools
import re
from collections.abc import Callable
from typing import Any

from beam_pipeline import storage
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.inputs.streams import first_bytes
from beam_pipeline.model.annotation import DETECTION
from beam_pipeline.model.features import BYTES, FLOAT, INT64, Record
from beam_pipeline.model.schemas import SCHEMAS
from beam_pipeline.sources.description import (
    CifarDescription,
    DatasetDescription,
    Description,
    LabelRule,
    RecordsDescription,
)
from beam_pipeline.sources.detect.labels import LabelColumn, check_not_free_text, label_rule
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.splits import with_split
from beam_pipeline.sources.options import ReadOptions, parse_shape
from beam_pipeline.sources.read.cifar import PIXEL_BYTES
from beam_pipeline.sources.read.record_objects import has_objects, keypoint_names
from beam_pipeline.sources.read.records import foreign_image
from beam_pipeline.sources.values import cell_text
from beam_pipeline.tfrecord import foreign
from beam_pipeline.tfrecord.files import open_records
from beam_pipeline.tfrecord.framing import frames, is_record_start
from beam_pipeline.tfrecord.parse import feature_list_names, parse_example
from beam_pipeline.wording import first_few

_SIDE = re.compile(r"(im(a?g|age)[/_])?(height|width|rows|cols|depth|channels?)")
_FORMAT = re.compile(r"im(a?g|age)[/_](format|colorspace|key/sha256)")
_FILE_NAME = re.compile(r"(image[/_])?file_?name")
_SAMPLED_RECORDS, _SAMPLED_BYTES = 200, 4 << 20


def _skipped(options: ReadOptions) -> list[str]:
    return [name for name, kind in options.feature.items() if kind == "skip"]


def _labels_of(options: ReadOptions) -> Any:
    return {"none": "none", "name": "by name"}.get(options.label_type, "as stored")


def _cifar_label_bytes(path: str) -> int | None:
    if not path.endswith(".bin") or not (stat := storage.at(path).stat(path)) or not stat.size:
        return None
    return next((count for count in (1, 2) if stat.size % (count + PIXEL_BYTES) == 0), None)


def _is_cifar(path: str, _: bytes) -> bool:
    return _cifar_label_bytes(path) is not None


def _describe_cifar(argument: Argument) -> CifarDescription:
    label_bytes: Any = _cifar_label_bytes(argument.path)
    labels = _labels_of(argument.options)
    return with_split(CifarDescription(path=argument.path, label_bytes=label_bytes, labels=labels), argument)


def describe_dataset(argument: Argument) -> DatasetDescription:
    labels = _labels_of(argument.options)
    left_out = tuple(_skipped(argument.options))
    return DatasetDescription(path=argument.path, split=argument.split, labels=labels, left_out=left_out)


def _is_records(_: str, start: bytes) -> bool:
    return is_record_start(start)


def _sampled_records(argument: Argument, having: str = "") -> list[Record]:
    records: list[Record] = []
    size = 0
    with open_records(argument.path) as stream:
        found = frames(stream, argument.path)
        wanted = (frame for frame in found if not having or parse_example(frame.payload, only=(having,)))
        for frame in itertools.islice(wanted, _SAMPLED_RECORDS):
            record = parse_example(frame.payload)
            if not records and (record is None or feature_list_names(frame.payload)):
                raise DataError(
                    f"{argument.name} holds records other than tf.train.Examples, which cannot be built from"
                )
            records.append(record or {})
            size += len(frame.payload)
            if size > _SAMPLED_BYTES or ((boxes := records[-1].get(SCHEMAS[DETECTION]["xmin"])) and boxes.values):
                break
    return records


def _describe_records(argument: Argument) -> RecordsDescription:
    name, options = argument.name, argument.options
    records = _sampled_records(argument)
    if options.label_column is not None and not any(options.label_column in record for record in records):
        records += _sampled_records(argument, having=str(options.label_column))
    features: Record = {}  # each as the first record to have it holds it: one without objects may lack theirs
    for record in records:
        features = record | {one: feature for one, feature in features.items() if feature.values}
    for flag, given in (("--path-column", options.path_column), ("--label-column", options.label_column)):
        if given is not None and given not in features:
            raise UsageError(f"{flag} {given}: {name} has no such feature; it has {first_few(sorted(features), 30)}")
    if not (image := str(options.path_column or foreign.guess_image(features) or "")):
        raise DataError(f"{name} holds no image, only {first_few(list(features), 10)}; name one with --path-column")
    with_objects = options.schema == DETECTION or has_objects(features, SCHEMAS[DETECTION])
    label = "" if with_objects or options.label_type == "none" else _label_feature(argument, features)
    kind: Any = {BYTES: "name", FLOAT: "float"}.get(str(features[label].kind), "int") if label else "none"
    if label_list := _label_list(argument, [list(one[label].values) for one in records if label in one], kind):
        kind = label_list.type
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
        label_list=label_list,
        is_label_unseen=not label and not with_objects and options.label_type != "none",
        key=next(filter(_FILE_NAME.fullmatch, features), ""),
        has_objects=with_objects,
        keypoint_names=keypoint_names(records[-1], SCHEMAS[DETECTION]),
        left_out=tuple(sorted({*stale, *_skipped(options)})),
    )
    return with_split(description, argument)


def _label_list(argument: Argument, labels: list[Any], kind: str) -> LabelRule | None:
    """Several integers are flags, class ids or a vector, as in any other source."""
    given = argument.options.label_type
    if kind in ("int", "float") and given in ("multi", "multi-hot"):
        return label_rule(LabelColumn(labels, argument.name), given)
    if kind == "int" and given in ("auto", "name", "float") and any(len(label) > 1 for label in labels):
        return label_rule(LabelColumn(labels, argument.name), "float" if given == "float" else "auto")
    return None


def _label_feature(argument: Argument, features: Record) -> str:
    if argument.options.label_column is not None:
        return str(argument.options.label_column)
    usual, *others = foreign.label_names(features) or [""]
    if others and usual not in ("label", "image/class/label"):
        answers = (Answer(f"{one} is the label", {"label_column": one}) for one in (usual, *others))
        raise Ambiguous(f"{argument.name}: several features could be the label", answers)
    return usual


# A test of a file's path and its first 512 bytes, and the detector of the files that pass it.
PACKED: dict[Callable[[str, bytes], bool], Callable[[Argument], Description]] = {
    _is_cifar: _describe_cifar,
    _is_records: _describe_records,
}


def describe_packed(argument: Argument) -> Description:
    start = first_bytes(argument.path)
    describe = next(describe for has_signature, describe in PACKED.items() if has_signature(argument.path, start))
    return describe(argument)
