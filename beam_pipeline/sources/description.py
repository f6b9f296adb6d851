"""How a source is read, as plain values. Readers follow these, `describe` prints them and a dataset records them.

Paths are absolute. A column is named by its header, or else as `column_1`, `column_2` and so on.
"""

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import msgspec

ListFormat = Literal["text", "json-lines", "json-array", "json-object", "parquet"]
LabelKind = Literal["int", "name", "text", "float", "blank"]
FeatureKind = Literal["int64", "float", "bytes", "number", "any", "typed"]
BoxFormat = Literal["xyxy", "xywh", "cxcywh", "yxyx"]
BoxUnits = Literal["pixels", "fractions"]
SplitFolders = Literal["ignore", "follow", "reject"]
LabelOrigin = Literal["class folders", "parent folder", "lists", "sidecars", "none"]

_PATH_FIELDS = ("path", "root", "files", "key_root", "labels_path", "keypoints_path", "mask_path", "names_path")


class Frozen(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class ListSyntax(Frozen, frozen=True, kw_only=True):
    format: ListFormat = "text"
    encoding: str = "utf-8"
    sheet: str = ""  # of a workbook, whose rows are read as lines of tab-separated text
    columns: tuple[str, ...]
    has_header: bool = False
    first_line: int = 1  # above it are titles and the header
    delimiter: str = ""  # none: each line is one cell
    quote: str = '"'  # none: quotation marks are text
    path_at: int | None = None  # these three are explained in `Dialect`
    after_path: int | None = None
    last: int | None = None
    encoded: tuple[int, ...] = ()  # the places of percent-encoded columns


class ImagePaths(Frozen, frozen=True, kw_only=True):
    """From the text in a column to a file."""

    column: str
    root: str
    pattern: str = ""  # as --path-pattern takes it
    suffixes: tuple[str, ...] = ()  # for ids without an extension, the commonest first
    prefixes: dict[str, str] = {}  # as --replace-prefix takes them
    slash_is_root: bool = False  # a path that starts with a slash is first looked for below the root
    was_uploaded: bool = False  # so a name may have lost its file's spaces and punctuation


class Notation(Frozen, frozen=True):
    decimal: Literal[".", ","] = "."
    thousands: str = ""


PLAIN_NUMBERS = Notation()


class LabelRule(Frozen, frozen=True):
    type: LabelKind  # blank: the column has nothing in it yet
    columns: tuple[str, ...] = ()  # none: the label is a folder's name, or lies in another file
    several: bool = False
    on_spaces: bool = False  # a space parts the members of a list
    flags: tuple[int | str, ...] = ()  # the class of each multi-hot flag
    notation: Notation = PLAIN_NUMBERS
    allows_blank: bool = False  # as no label or, among flags, as 0
    is_positional: bool = False  # a list with a member for each column
    is_inferred: bool = False  # nobody declared the type, so a cell that contradicts it is a reject
    allows_null: bool = False  # as no label, whereas an empty text or list is one


class FeatureRule(Frozen, frozen=True):
    type: FeatureKind  # number, any: each cell's spelling decides; typed: JSON or Parquet says
    several: bool = False
    notation: Notation = PLAIN_NUMBERS


class SplitColumn(Frozen, frozen=True):
    column: str
    names: dict[str, str] = {}  # the split of each code, such as 0 or True
    takes_any_name: bool = False


class BoxColumns(Frozen, frozen=True, kw_only=True):
    box: tuple[str, ...]  # four columns, or one that holds four numbers
    label: str | None = None
    size: tuple[str, ...] = ()  # the image's width and height
    flags: dict[str, str] = {}  # the column of each flag


class ObjectColumns(BoxColumns, frozen=True, kw_only=True):
    """All objects of an image in its row. The box, label, area and flags are named as they are inside `parent`."""

    parent: str  # it holds a list for each of those, or a list of objects; none: those lists are columns
    area: str | None = None
    box_format: BoxFormat | None = None  # none: no sampled row had a box
    box_units: BoxUnits = "pixels"


class Roles(Frozen, frozen=True, kw_only=True):
    """What the columns are for, apart from the image's."""

    label: LabelRule | None = None
    split: SplitColumn | None = None
    group: str | None = None
    objects: ObjectColumns | None = None
    features: dict[str, FeatureRule] = {}
    left_out: tuple[str, ...] = ()


class PixelColumns(Frozen, frozen=True, kw_only=True):
    first: str
    count: int
    shape: tuple[int, int, int]  # height, width, channels
    is_channels_first: bool = False
    dtype: Literal["|u1", "<f4"] = "|u1"


class SecondList(Frozen, frozen=True, kw_only=True):
    """The list of --labels. Its columns, but for the id, follow those of the first list."""

    path: str
    syntax: ListSyntax
    own_id: str  # the column of the first list
    id: str
    by_file_name: bool = False  # only the last part of a path counts


class MaskPattern(Frozen, frozen=True, kw_only=True):
    mask_path: str  # with {} for the image's name, without its extension
    keeps_folders: bool = True  # {} has the image's subfolders too
    image_ending: str = ""  # which {} leaves out, as in 7_sat.jpg and 7_mask.png
    image_folder: str = ""  # which it leaves out too, as in images/a/7.jpg and masks/a/7.png


class Description(Frozen, frozen=True, kw_only=True, tag_field="kind"):
    path: str
    split: str | None = None  # none: each row says
    # What a folder such as val/ in an image's path does: nothing, name the row's split, or make the row a reject.
    split_folders: SplitFolders = "ignore"
    id_salt: str = ""  # if another source uses the same image ids, these are hashed with it
    # For --split-by: an attribute of each annotated image, or else a regular expression that is sought in each key.
    group_field: str = ""
    group_pattern: str = ""


class ListDescription(Description, frozen=True, kw_only=True, tag="list"):
    syntax: ListSyntax
    images: ImagePaths | None = None
    pixels: PixelColumns | None = None
    second_list: SecondList | None = None
    roles: Roles
    masks: MaskPattern | None = None
    mask_column: ImagePaths | None = None


class BoxesDescription(Description, frozen=True, kw_only=True, tag="boxes"):
    syntax: ListSyntax
    images: ImagePaths
    columns: BoxColumns | None = None  # none: the last cell holds all boxes, each as four numbers and a class
    box_format: BoxFormat
    box_units: BoxUnits
    notation: Notation = PLAIN_NUMBERS
    split_column: SplitColumn | None = None
    names_path: str = ""  # the list that names the class numbers, from 0
    left_out: tuple[str, ...] = ()


class Subset(Frozen, frozen=True, kw_only=True):
    """The images below one folder of a source."""

    folder: str = ""  # relative to the source; it ends in a slash
    split: str
    labels: LabelOrigin


class Sidecars(Frozen, frozen=True, kw_only=True):
    endings: tuple[str, ...]
    left_out: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()  # the names of integer labels


class FolderDescription(Description, frozen=True, kw_only=True, tag="folder"):
    glob: str = ""  # below the path: only the files that match it...
    files: tuple[str, ...] = ()  # ...or only these
    key_root: str = ""  # where keys start, if not at the path
    ignore: tuple[str, ...] = ()
    subsets: tuple[Subset, ...]
    label: LabelRule | None = None  # of folders' names, or of a field of the sidecars
    sidecars: Sidecars | None = None
    lists: tuple[ListDescription, ...] = ()
    masks: MaskPattern | None = None
    paired_images: bool = False  # images that pair with others are photos too


class CocoDescription(Description, frozen=True, kw_only=True, tag="coco"):
    images: ImagePaths
    keypoints_path: str = ""  # a second file, about the same objects


class ExportRules(Frozen, frozen=True, kw_only=True):
    """What is taken from a labelling tool's files."""

    format: str  # a name in `read/exports/table.py`
    task: Literal["detection", "segmentation", "classes"] = "detection"
    has_several_classes: bool = False
    is_inferred: bool = False  # nobody chose the task, so an image that has something else too is a reject
    choices: dict[str, str] = {}  # whatever else its format leaves open


class ExportDescription(Description, frozen=True, kw_only=True, tag="export"):
    rules: ExportRules
    images: ImagePaths


class PerImageDescription(Description, frozen=True, kw_only=True, tag="per-image"):
    rules: ExportRules
    images: str  # a folder below the path, as is the next
    annotations: str  # of the files about the images
    sets: dict[str, str] = {}  # below the path: the list of each split's images
    unannotated: Literal["reject", "skip", "keep"] = "reject"
    ignore: tuple[str, ...] = ()


class ImageSet(Frozen, frozen=True):
    split: str
    path: str  # a folder or a list
    root: str = ""  # where a list's paths start, if not in its folder...
    cut: int = 0  # ...once they have lost this many folders of another machine


class YoloDescription(Description, frozen=True, kw_only=True, tag="yolo"):
    """The path is that of the YAML file, which names the classes; or of Darknet's file, a list or a folder."""

    sets: tuple[ImageSet, ...]
    has_yaml: bool = True
    names_path: str = ""  # the list of classes, if no YAML file has them
    unannotated: Literal["keep", "skip"] = "keep"
    ignore: tuple[str, ...] = ()


class ArrayDescription(Description, frozen=True, kw_only=True, tag="array"):
    member: str = ""  # of a .npz
    shape: tuple[int, int, int]
    is_channels_first: bool = False
    labels_path: str = ""
    labels_member: str = ""
    labels_encoding: str | None = None  # of a text file
    label: LabelRule | None = None
    is_one_hot: bool = False


class CifarDescription(Description, frozen=True, kw_only=True, tag="cifar"):
    label_bytes: Literal[1, 2]
    labels: Literal["as stored", "by name", "none"] = "as stored"


class ParquetDescription(Description, frozen=True, kw_only=True, tag="parquet"):
    files: tuple[str, ...]
    columns: tuple[str, ...]  # the first holds the images
    roles: Roles
    mask_column: str = ""
    mask_classes: tuple[str, ...] = ()
    keys: Literal["path", "row"] = "path"
    labels_by_name: bool = False  # integer labels are read as the names that their file gives them


class RecordsDescription(Description, frozen=True, kw_only=True, tag="tfrecords"):
    image: str
    is_file: bool = True  # else bare pixels
    shape: tuple[int, ...] = ()
    label: str = ""
    label_type: Literal["int", "name", "text", "float", "none"] = "none"
    label_list: LabelRule | None = None  # if a label has several numbers
    is_label_unseen: bool = False  # no sampled record had one, so a record that has is a reject
    key: str = ""
    has_objects: bool = False
    keypoint_names: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()


class DatasetDescription(Description, frozen=True, kw_only=True, tag="dataset"):
    labels: Literal["as stored", "by name", "none"] = "as stored"
    left_out: tuple[str, ...] = ()


if TYPE_CHECKING:
    AnyDescription = Description
else:  # msgspec tells the kinds apart by their tags
    AnyDescription = functools.reduce(operator.or_, Description.__subclasses__())


def with_paths(value: Any, change: Callable[[str], str]) -> Any:
    """A description, or a part of one, with each of its paths changed."""
    if isinstance(value, tuple):
        return tuple(with_paths(member, change) for member in value)
    if not isinstance(value, Frozen):
        return value
    changed = {}
    for name, member in msgspec.structs.asdict(value).items():
        if name not in _PATH_FIELDS or not member:
            changed[name] = with_paths(member, change)
        else:
            changed[name] = change(member) if isinstance(member, str) else tuple(map(change, member))
    return type(value)(**changed)
