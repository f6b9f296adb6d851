"""Arrays: which hold the images, of what shape, and which the labels."""

import dataclasses
import math
import re

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.inputs.array_files import ArrayFile, check_type, is_array, members, open_array
from beam_pipeline.inputs.streams import first_bytes
from beam_pipeline.model.sample import split_in_name
from beam_pipeline.sources.arguments import Named, listed_paths
from beam_pipeline.sources.description import ArrayDescription
from beam_pipeline.sources.detect.labels import LabelColumn, are_flags, label_rule
from beam_pipeline.sources.detect.locate import possible_shapes
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.roles import NO_LABEL
from beam_pipeline.sources.detect.sampling import SAMPLE_ROWS
from beam_pipeline.sources.detect.splits import with_split
from beam_pipeline.sources.options import ReadOptions, RowShape, as_image, parse_shape
from beam_pipeline.sources.read.arrays import ArrayLabels

_LABEL_NAME = re.compile(r"(.*_)?(y|labels?|targets?|class(es)?)(_(?!names?$).*)?|arr_1", re.I)
_SIBLINGS = (
    (r"images|imgs|data", "labels"),
    (r"(?<![a-zA-Z])[xX](?![a-zA-Z])", "y"),
    (r"(?<![a-zA-Z])X(?![a-zA-Z])", "Y"),
)


def with_member(name: str) -> tuple[str, str]:
    """A file and, in a .npz, perhaps one of its arrays."""
    found = re.fullmatch(r"(.+\.npz):(.+)", name, re.I)
    return (storage.absolute(found[1]), found[2]) if found else (storage.absolute(name), "")


def sibling_labels(images: str) -> str | None:
    """As train-labels-idx1-ubyte lies beside train-images-idx3-ubyte, and y_train.npy beside x_train.npy."""
    name = storage.base_name(images).replace("idx3", "idx1")
    paths = (
        storage.join(storage.parent(images), re.sub(*swap, name)) for swap in _SIBLINGS if re.search(swap[0], name)
    )
    return next(filter(storage.exists, paths), None)


def describe_arrays(argument: Argument) -> list[ArrayDescription]:
    """A .npz may hold several splits, as Keras's do; each becomes a source."""
    names, options = members(argument.path), argument.options
    if argument.member and argument.member not in names:
        raise UsageError(f"{argument.path} has no array {argument.member!r}; it has {', '.join(names)}")
    arrays = [open_array(argument.path, name) for name in names]
    images = [array for array in arrays if array.member == argument.member]
    if not images:
        images = [array for array in arrays if len(array.shape) > 2 or _fits(array, options)]
        splits = {split_in_name(array.member) for array in images}
        if not images or (len(images) > 1 and (None in splits or len(splits) < len(images) or options.labels)):
            raise _which_array(argument, arrays)
    others = [array for array in arrays if array not in images]
    return [_describe(argument, one, others, is_alone=len(images) == 1) for one in images]


def _which_array(argument: Argument, arrays: list[ArrayFile]) -> Ambiguous:
    held = ", ".join(f"{one.member} {one.shape}" for one in arrays)
    answers = (
        Answer(f"{member} holds the images", sources=[Named(argument.split, f"{argument.name}:{member}", {})])
        for member in (one.member for one in arrays if len(one.shape) > 1)
    )
    return Ambiguous(f"{argument.name} holds {held}; name the images", answers)


def _describe(argument: Argument, images: ArrayFile, others: list[ArrayFile], is_alone: bool) -> ArrayDescription:
    options = argument.options
    shape, is_channels_first = _image_shape(images, options)
    description = ArrayDescription(
        path=images.path,
        member=images.member,
        shape=(shape.height, shape.width, shape.channels),
        is_channels_first=is_channels_first,
    )
    if options.label_type != "none" and (where := _find_labels(images, others, is_alone, options)):
        description = _with_labels(description, *where, options)
    return with_split(description, dataclasses.replace(argument, member=images.member))


def _with_labels(description: ArrayDescription, path: str, member: str, options: ReadOptions) -> ArrayDescription:
    labels = ArrayLabels(path, member, options.list_encoding)
    cells, given, is_one_hot = labels.cells(0, min(labels.total(), SAMPLE_ROWS)), options.label_type, False
    lists = [cell for cell in cells if isinstance(cell, list)]
    if given in ("auto", "int") and lists and are_flags(lists):
        given, is_one_hot = "multi-hot", sum(flags.count(1) == 1 for flags in lists) >= 0.98 * len(lists)
    return replace(
        description,
        labels_path=path,
        labels_member=member,
        labels_encoding=options.list_encoding,
        label=label_rule(LabelColumn(cells, labels.name, holds_classes=options.has_classes), given),
        is_one_hot=is_one_hot,
    )


def _fits(array: ArrayFile, options: ReadOptions) -> bool:
    return bool(options.shape) and math.prod(array.row_shape) == math.prod(parse_shape(options.shape or ()))


def _image_shape(array: ArrayFile, options: ReadOptions) -> RowShape:
    check_type(array, "biuf")
    if not array.shape or 0 in array.shape:
        raise DataError(f"{array.name} has no rows")
    sides, count = array.row_shape, math.prod(array.row_shape)
    if options.shape:
        if not _fits(array, options):
            raise UsageError(f"--shape {options.shape} does not fit {array.name}: its rows hold {count} values")
        sides = parse_shape(options.shape)
    if found := as_image(sides):
        return found
    raise Ambiguous(
        f"{array.name} has the shape {array.shape}, whose rows are no images of 1, 3 or 4 channels. For flat rows give "
        "--shape, such as 28x28 or, with channels first, 3x32x32; an array of labels goes after --labels",
        possible_shapes(count) if count > 1 else (),
    )


def _find_labels(
    images: ArrayFile, others: list[ArrayFile], is_alone: bool, options: ReadOptions
) -> tuple[str, str] | None:
    """Labels are found by their name. Another array with a row for each image may be labels, or ids or masks."""
    if given := listed_paths(options.labels):
        path, member = with_member(given[0])
        names = [member] if member or not is_array(first_bytes(path)) else members(path)
        if len(names) > 1:
            raise UsageError(f"--labels {path} holds {', '.join(names)}; name one, as {storage.shortened(path)}:NAME")
        return path, names[0]
    if not images.member:
        return (sibling, "") if (sibling := sibling_labels(images.path)) else None
    splits = {split_in_name(images.member), *([None] if is_alone else [])}
    near = [array for array in others if split_in_name(array.member) in splits]
    paired = [array for array in near if array.shape[:1] == images.shape[:1]]
    named = [array for array in near if _LABEL_NAME.fullmatch(array.member)]
    named = [array for array in named if array in paired] or [a for a in named if "class" not in a.member.lower()]
    if len(named) == 1 or not (named or paired):
        return next(((array.path, array.member) for array in named), None)
    name, possible = storage.shortened(images.path), [array.member for array in named or paired]
    answers = [Answer(f"{member} holds the labels", {"labels": [f"{name}:{member}"]}) for member in possible]
    raise Ambiguous(f"{' or '.join(possible)} could label {images.name}", [*answers, NO_LABEL])
