"""How to read sources, where looking at them does not settle it."""

import codecs
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

from beam_pipeline.errors import UsageError, check_choice
from beam_pipeline.model.geometry import Shape
from beam_pipeline.model.partitions import BY_LABEL, BY_SOURCE
from beam_pipeline.model.recipe import CHANNELS
from beam_pipeline.model.settings import flag_name
from beam_pipeline.sources.description import BoxFormat, BoxUnits

LABEL_TYPES = ("auto", "int", "name", "text", "float", "multi", "multi-hot", "folder", "none")
FEATURE_TYPES = ("int64", "float", "bytes", "int64-list", "float-list", "bytes-list", "skip")
DELIMITERS = {"space": " ", "tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
CHOICES = {
    "decimal": ("point", "comma"),
    "box_format": get_args(BoxFormat),
    "box_units": get_args(BoxUnits),
    "unannotated": ("skip", "keep"),
    "annotation": ("first", "last"),
    "run_order": ("columns", "rows"),
}
_BY_KEY = "key:"  # before a regular expression, in --split-by

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each field is the `build` flag of the same name. A column is a name, or a number counted from 1."""

    root: PathLike | None = None
    list_encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    path_column: str | int | None = None
    label_column: str | int | None = None
    split_column: str | int | None = None
    split_by: str | int | None = None
    path_pattern: str | None = None
    replace_prefix: Mapping[str, str] = field(default_factory=dict)
    label_type: str = "auto"
    feature: Mapping[str, str] = field(default_factory=dict)
    image: bool = True
    labels: PathLike | Sequence[PathLike] = ()
    shape: str | Sequence[int] | None = None
    masks: PathLike | None = None
    mask_column: str | int | None = None
    ignore: str | Sequence[str] = ()
    decimal: str | None = None
    box_format: str | None = None
    box_units: str | None = None
    unannotated: str | None = None
    paired_images: bool = False
    annotation: str | None = None
    run_order: str | None = None
    sheet: str | None = None
    # These follow from Spec, and `build` repeats them here because they decide what is read.
    schema: str | None = None
    instance_masks: bool = False
    mask_values: str | None = None
    exif: bool = True
    max_rejects: int | str = 0
    given_classes: tuple[str, ...] = ()
    first_class_number: int | None = 0  # as in `ClassFile`, and so is the next
    classes_state_zero: bool = False
    class_aliases: Mapping[str, str] = field(default_factory=dict)
    curation_files: tuple[str, ...] = ()  # which are no labels, even if they lie among the images
    is_divided: bool = False  # by --split
    shard_by: str | None = None

    @property
    def has_classes(self) -> bool:
        return bool(self.given_classes)

    def __post_init__(self) -> None:
        check_choice("--label-type", self.label_type, LABEL_TYPES)
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) is not None:
                check_choice(flag_name(name), value, choices)
        if self.masks is not None and self.mask_column is not None:
            raise UsageError("give --masks or --mask-column, not both")
        for name, kind in self.feature.items():
            check_choice(f"--feature {name}", kind, FEATURE_TYPES)
        if self.delimiter is not None and self.delimiter not in DELIMITERS.values():
            check_choice("--delimiter", self.delimiter, DELIMITERS)
        if self.path_pattern is not None and "{" not in self.path_pattern:
            raise UsageError(f"--path-pattern {self.path_pattern} needs {{}} where the id goes, as in 'train/{{}}.jpg'")
        if not self.image and (self.path_column or self.path_pattern or self.label_type == "folder"):
            raise UsageError("--no-image leaves no path to find; drop --path-column, --path-pattern and folder labels")
        try:
            re.compile(self.group_pattern)
        except re.error as error:
            raise UsageError(f"--split-by {self.split_by} is no regular expression: {error}") from None
        try:
            if self.list_encoding is not None:
                codecs.lookup(self.list_encoding)
                "".encode(self.list_encoding)  # refuses codecs that are not for text
        except LookupError:
            raise UsageError(f"--list-encoding {self.list_encoding} is unknown; try gbk, shift_jis or cp1252") from None

    @property
    def group_pattern(self) -> str:
        return str(self.split_by).removeprefix(_BY_KEY) if str(self.split_by).startswith(_BY_KEY) else ""

    @property
    def group_column(self) -> str | int | None:
        return None if self.group_pattern else self.split_by

    @property
    def shard_column(self) -> str | None:
        """What --shard-by names, if that is a column."""
        return None if self.shard_by in (BY_SOURCE, BY_LABEL) else self.shard_by

    @property
    def ignored(self) -> tuple[str, ...]:
        return (self.ignore,) if isinstance(self.ignore, str) else tuple(self.ignore)


def is_mask_suffix(masks: object) -> bool:
    """A pattern such as `{}.seg.png` names no folder, since each mask lies with its image."""
    return str(masks).startswith("{}")


def parse_shape(shape: str | Sequence[int]) -> tuple[int, ...]:
    parts = shape.lower().replace(",", "x").split("x") if isinstance(shape, str) else [str(side) for side in shape]
    if len(parts) not in (2, 3) or not all(part.isdecimal() and int(part) for part in parts):
        raise UsageError(f"--shape {shape} must be HEIGHTxWIDTH or HEIGHTxWIDTHxCHANNELS, such as 28x28 or 32x32x3")
    return tuple(map(int, parts))


class RowShape(NamedTuple):
    shape: Shape
    is_channels_first: bool  # in the file


def as_image(sides: tuple[int, ...]) -> RowShape | None:
    match sides:
        case (height, width):
            return RowShape(Shape(height, width, 1), False)
        case (height, width, channels) if channels in CHANNELS:
            return RowShape(Shape(height, width, channels), False)
        case (channels, height, width) if channels in CHANNELS:
            return RowShape(Shape(height, width, channels), True)
    return None
