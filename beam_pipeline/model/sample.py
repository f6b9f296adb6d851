"""The one element type that sources yield."""

import functools
import re
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

from beam_pipeline.errors import UsageError
from beam_pipeline.model.annotation import WITH_ITS_IMAGE, Annotation
from beam_pipeline.model.refs import InnerImage

DEFAULT_SPLIT = "train"
SPLIT_WORDS = ("train", "val", "valid", "validation", "test")
SPLIT_NAME = re.compile(r"[A-Za-z0-9_]+")
_EXTENSIONS = "jpg jpeg jpe jfif png gif bmp tif tiff webp avif avifs heic heif mpo ppm pgm pbm pnm"
IMAGE_EXTENSION = r"\.(?i:" + "|".join(_EXTENSIONS.split()) + ")"
_ENDINGS = tuple(f".{extension}" for extension in _EXTENSIONS.split())


class Sample(NamedTuple):
    """One listed row. It names an image or, if that lies in no file of its own, holds it."""

    key: str  # decides split and order, and is stored as the filename
    path: str = ""  # the image or array; empty for a row of a table
    # An int, a float, a class name (str), free text (bytes), a tuple of ints, floats or names, or None.
    label: Any = None
    split: str = DEFAULT_SPLIT
    features: dict[str, Any] | None = None
    group: str | None = None  # samples of one group stay in one split
    source: str = ""  # the list, folder or array that names it
    line: int = 0
    problem: str | None = None  # set on a row that could not be read; a filter should let those through
    source_number: int = 0  # with `line`, the order of an unshuffled dataset
    array_row: InnerImage | None = None  # private: set where the image is one row of the file at `path`
    image: Any = None  # the image itself: a file's bytes, a NumPy array or a Pillow image
    annotation: Annotation | None = None  # private: its objects or its mask, as the steps take them
    objects: Any = None  # a list of `Object`s, or of dicts of their fields
    mask: Any = None  # of class ids: a path, a file's bytes, a NumPy array or a Pillow image
    is_pinned: bool | None = None  # private: its split is final, even if that is train

    @property
    def is_divisible(self) -> bool:
        """Whether --split decides its split."""
        return self.split == DEFAULT_SPLIT and not self.is_pinned

    @property
    def image_bytes(self) -> int:
        """Roughly, to bound batches."""
        return _held_bytes(self.image) + _held_bytes(self.mask)


def _held_bytes(image: object) -> int:
    if isinstance(image, bytes):
        return len(image)
    return int(getattr(image, "nbytes", 0) or 3 * getattr(image, "width", 0) * getattr(image, "height", 0))


# From all its fields, in half the time that the class takes.
sample_of: Callable[[tuple[Any, ...]], Sample] = functools.partial(tuple.__new__, Sample)


class Reject(NamedTuple):
    source: str
    line: int
    path: str
    reason: str


def line_suffix(reject: Reject) -> str:
    """What follows the source's name in a message. A folder, an archive or a glob of images has no lines."""
    folder = re.sub(r"^(\.*/)+|^\.+$", "", reject.source).rstrip("/")
    holds_it = not folder or "*" in folder or f"/{folder}/" in f"/{reject.path}"
    return "" if reject.path and reject.source and holds_it else f":{reject.line}"


class ObjectReject(Reject):
    """An object that is in no record."""


class PassedOver(NamedTuple):
    """What a source holds besides samples."""

    files: int = 0
    comments: int = 0
    beyond_limit: int = 0


class Listed(NamedTuple):
    """A batch of what a source holds."""

    samples: list[Sample]
    passed_over: PassedOver = PassedOver()
    strays: tuple[ObjectReject, ...] = ()  # objects of no listed image


def objects_of_rejected(annotation: Annotation | None, path: str) -> list[ObjectReject]:
    if annotation is None:
        return []
    return [ObjectReject(annotation.source, one.line, path, WITH_ITS_IMAGE) for one in annotation.objects]


def has_image_extension(name: str) -> bool:
    return name.lower().endswith(_ENDINGS)


def normal_text(text: str) -> str:
    """macOS spells accents differently from other systems; NFC makes them one."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text)


def check_split_name(name: str) -> str:
    if not SPLIT_NAME.fullmatch(name):
        raise UsageError(f"{name!r} cannot name a split; use letters, digits and underscores only")
    return name


def split_in_name(file_name: str) -> str | None:
    """The split that exactly one whole word of a name stands for, in any letter case."""
    words = [word for word in re.split(r"[\W_]+", file_name.lower()) if word in SPLIT_WORDS]
    return words[0] if len(words) == 1 else None
